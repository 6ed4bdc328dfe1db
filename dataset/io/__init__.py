"""From names to bytes."""
