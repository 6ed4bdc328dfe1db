"""Rank 0's part: membership, collective calls and the decision to commit."""
