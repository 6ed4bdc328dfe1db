"""What the data looks like, and how that has changed: counting it, comparing it and drawing it."""
