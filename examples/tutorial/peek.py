"""Prints the first batch."""

import clicks

batch = next(iter(clicks.load("logs/train", batch_size=3)))
print("clicked", batch["clicked"])
print("price  ", batch["price"].shape, batch["price"].dtype)
print("values ", batch["interests"].values)
print("offsets", batch["interests"].offsets)
