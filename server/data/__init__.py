"""Receiving the rows of a shuffle."""
