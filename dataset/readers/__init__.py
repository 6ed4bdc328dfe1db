"""From paths to bytes, and from the bytes of each format to rows."""
