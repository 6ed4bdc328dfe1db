"""How to read the click log."""

import fleetfeed as ff

BUCKETS = 10_000
SLOTS = [
    ff.Slot("clicked", "float32", shape=[]),
    ff.Slot("price", "float32", shape=[1]),
    ff.Slot("site", "int64", hashed=True, buckets=BUCKETS),
    ff.Slot("ad", "int64", hashed=True, buckets=BUCKETS),
    ff.Slot("interests", "int64", hashed=True, buckets=BUCKETS),
]


def load(folder, batch_size, fleet=None):
    ds = ff.InMemoryDataset()
    ds.init(batch_size=batch_size, use_var=SLOTS, data_format="csv", list_separator="|")
    ds.set_filelist(folder, share_among=fleet)
    ds.load_into_memory()
    return ds
