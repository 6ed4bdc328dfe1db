"""Twenty negatives for each row, beside numpy's `choice` with probabilities."""

import json
import sys
import time
from collections.abc import Iterable, Iterator

import numpy as np
from measuring import OURS, script
from report import Report, ratio, spread, times
from workloads import Input

ROWS, NEGATIVES, POWER, BATCH_SIZE = 1_000_000, 20, 0.75, 4096
NUMPY = "numpy's `choice`"
_ROWS_IN_A_CHOICE = 250_000  # Each call adds up all probabilities, so it gets many rows.


def measure(report: Report) -> None:
    rows = []
    for ids in 10_000, 1_000_000:
        commands = {name: script("negatives.py", name, ids) for name in (OURS, NUMPY)}
        results = report.measure(commands, Input([], ROWS, ROWS * NEGATIVES), 3)
        for name, runs in results.items():
            cost = spread(runs, "seconds", " ns", 1e9 / ROWS)
            rows.append([f"{name}, {ids:,} ids", cost, times(runs, results[OURS])])
        what = f"20 negatives from {ids:,} ids: CPU over that of numpy's choice"
        report.at_most(what, ratio(results[OURS], results[NUMPY]), 1)
    report.table(["20 negatives", "CPU a row", "Over fleetfeed's"], rows)


def with_fleetfeed(counts: np.ndarray, items: np.ndarray) -> Iterable[np.ndarray]:
    """Making the table and the batches is timed too, and so is excluding each row's own item."""
    import fleetfeed as ff

    dataset = ff.InMemoryDataset()
    dataset.init(batch_size=BATCH_SIZE, use_var=[ff.Slot("item", "int64", [])])
    dataset.set_data({"item": items})
    dataset.load_into_memory()
    vocabulary = ff.Vocabulary(np.arange(len(counts)), counts)

    def drawn() -> Iterator[np.ndarray]:
        others = ff.negatives(vocabulary, NEGATIVES, POWER, ff.col("item").lookup(vocabulary))
        dataset.set_features(ff.Features(others=others))
        yield from (batch["others"] for batch in dataset)

    return drawn()


def with_numpy(counts: np.ndarray, items: np.ndarray) -> Iterator[np.ndarray]:
    random, chances = np.random.default_rng(0), np.append(0, counts**POWER)
    chances /= chances.sum()
    for _ in range(len(items) // _ROWS_IN_A_CHOICE):
        yield random.choice(len(chances), (_ROWS_IN_A_CHOICE, NEGATIVES), p=chances)


def run(name: str, ids: int) -> dict[str, float]:
    counts = 10**7 // np.arange(1, ids + 1)
    items = np.random.default_rng(0).integers(0, ids, ROWS)
    parts = (with_fleetfeed if name == OURS else with_numpy)(counts, items)
    started, total, drawn = time.process_time(), 0, 0
    for part in parts:
        total, drawn = total + int(part.sum()), drawn + part.size
    seconds = time.process_time() - started
    mean = np.average(np.arange(1, ids + 1), weights=counts**POWER)
    if abs(total / drawn / mean - 1) > 0.01:
        sys.exit(f"the mean index is {total / drawn}, and should be {mean}")
    return {"bit_sum": drawn, "seconds": seconds}


if __name__ == "__main__":
    print(json.dumps(run(sys.argv[1], int(sys.argv[2]))))
