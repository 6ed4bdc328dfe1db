"""The loader: a dataset's epochs as one iterable, for loops that cannot call `global_shuffle`."""
