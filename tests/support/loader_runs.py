"""What the tests of the loader share: reading it, and putting the ranks' batches together."""

from itertools import zip_longest

from click_log import rows_in


def read_pass(loader):
    """One pass's epoch, its batches' real rows, and the states before, in and after it."""
    seen = {"epoch": loader.epoch, "batches": [], "states": [loader.state_dict()]}
    for batch in loader:
        seen["batches"].append(rows_in([batch]))
        seen["states"].append(loader.state_dict())
        assert loader.state_dict(batch) == loader.state_dict()
    return {**seen, "after": loader.state_dict()}


def flat(batches):
    return [row for batch in batches for row in batch]


def interleaved(batches_by_rank):
    """The global order of a shuffle without a key."""
    return [row for row in flat(zip_longest(*map(flat, batches_by_rank))) if row is not None]


def by_number(batches_by_rank):
    return sorted(flat(flat(batches_by_rank)), key=lambda row: row["n"])
