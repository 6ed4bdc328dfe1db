"""A loaded dataset from a few columns."""

import fleetfeed as ff


def table(slots, settings=None, /, **columns):
    dataset = ff.InMemoryDataset()
    dataset.init(use_var=slots, **settings or {})
    dataset.set_data(columns)
    dataset.load_into_memory()
    return dataset
