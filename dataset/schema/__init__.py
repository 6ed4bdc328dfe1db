"""What a row holds, and the batches that show it."""
