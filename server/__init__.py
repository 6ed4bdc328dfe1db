"""What a trainer serves: rows from its peers and, on rank 0, the collective calls."""
