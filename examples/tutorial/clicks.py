"""How to read the click log."""

import fleetfeed as ff

BUCKETS = 10_000
SLOTS = [
    ff.Slot("clicked", "float32", shape=[]),
    ff.Slot("price", "float32", shape=[1]),
    ff.Slot("site", "int64", hashed=True, buckets=BUCKETS),
    ff.Slot("ad", "int64", hashed=True, buckets=BUCKETS),
    ff.Slot("interests", "int64", hashed=True, buckets=BUCKETS, separator="|"),
]


def load(folder, batch_size):
    return ff.read(folder, SLOTS, batch_size=batch_size)
