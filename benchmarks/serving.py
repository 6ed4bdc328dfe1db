"""The CPU of a request to saved features, beside the baseline's."""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from measuring import BASELINE, ON_BASELINE, OURS, script
from report import Report, ratio, spread, times
from workloads import CATEGORIES, Input, criteo_rows

TRAINING_ROWS, CANDIDATES, SECONDS = 20_000, 500, 0.5
# How a request has its ids, and their slots. The baseline reads them all.
FORMS: dict[str, dict[str, Any]] = {
    "lists": {},  # Of one id or none, as in `criteo_slots`.
    "strings": {"shape": [], "hashed": True},
    "integers": {"shape": []},
    "arrays": {"shape": []},  # In the types of a batch, which is the baseline's fastest form.
}
SIZES = {
    "one": ("One request", 1, 1 / 20),
    "many": (f"{CANDIDATES} candidates", CANDIDATES, 1 / 10),
}


def measure(report: Report) -> None:
    rows = []
    for form in FORMS:
        own = script("serving.py", form)
        commands = {OURS: own, BASELINE: [*ON_BASELINE, *own]}
        results = report.measure(commands, Input([], CANDIDATES, len(SIZES)), 3)
        ours, baseline = results[OURS], results[BASELINE]
        for key, (name, _, goal) in SIZES.items():
            costs = (spread(runs, key, " µs", 1e6) for runs in (ours, baseline))
            rows.append([f"{name}, ids as {form}", *costs, times(baseline, ours, key)])
            what = f"{name}, ids as {form}: CPU over the baseline's"
            report.at_most(what, ratio(ours, baseline, key), goal)
    report.table(["28 features", OURS, BASELINE, "Over fleetfeed's"], rows)


def cells_of(form: str) -> dict[str, list[Any]]:
    """A log as Python's values, which is what a server has once it has parsed a request's JSON."""
    log = criteo_rows(TRAINING_ROWS, seed=0)
    spelt = {"lists": lambda id: [id] if id else [], "strings": "x{:08x}".format}
    ids = (list(map(spelt.get(form, int), column)) for column in log.ids.data.tolist())
    return {
        "dense": log.counts.data.T.astype(float).tolist(),
        **dict(zip(CATEGORIES, ids, strict=True)),
    }


def run(form: str) -> dict[str, float]:
    import fleetfeed as ff

    cells, dataset = cells_of(form), ff.InMemoryDataset()
    slots = [ff.Slot(name, "int64", **FORMS[form]) for name in CATEGORIES]
    dataset.init(batch_size=CANDIDATES, use_var=[ff.Slot("dense", "float32", [13]), *slots])
    dataset.set_data(cells)
    dataset.load_into_memory()
    vocabularies = dataset.build_vocabulary(CATEGORIES, min_count=2)
    indices = {name: ff.col(name).lookup(vocabularies[name]) for name in CATEGORIES}
    pair = ff.cross("C1", "C2", buckets=2**20)
    if form == "lists":
        indices, pair = {name: each.pad(1) for name, each in indices.items()}, pair.pad(1)
    features = ff.Features(dense=ff.col("dense").clip(0, None).log1p(), pair=pair, **indices)
    dataset.set_features(features)
    trained = next(iter(dataset))
    with tempfile.TemporaryDirectory() as folder:
        features.save(Path(folder, "features"))
        served = ff.Features.load(Path(folder, "features"))

    result = {"bit_sum": 0.0}  # It counts the requests that gave the values of training.
    for key, (_, rows, _) in SIZES.items():
        text = json.dumps({name: column[:rows] for name, column in cells.items()})
        request = json.loads(text)
        if form == "arrays":
            request = {n: np.array(cells, trained[n].dtype) for n, cells in request.items()}
        found = served(request)
        result["bit_sum"] += all(np.array_equal(found[n], trained[n][:rows]) for n in trained)
        started, calls = time.process_time(), 0
        while (seconds := time.process_time() - started) < SECONDS:
            for _ in range(10):
                served(request)
            calls += 10
        result[key] = seconds / calls
    return result


if __name__ == "__main__":
    print(json.dumps(run(sys.argv[1])))
