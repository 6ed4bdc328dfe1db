"""Serving the rows of a shuffle."""
