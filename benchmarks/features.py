"""From Criteo's raw TSV to shuffled, model-ready batches, beside Polars and Ray Data."""

import argparse
import json
import math
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from measuring import ISOLATED, measure_in_turn, process_status, script, show

ROWS, BATCH_SIZE, MIN_COUNT = 5_000_000, 4096, 2
MEMORY_LIMIT = 200 * 10**6
COUNTS, CATEGORIES = [f"I{n}" for n in range(1, 14)], [f"C{n}" for n in range(1, 27)]
# As in Criteo's logs, a slot has between a few ids and millions, and some slots are often empty.
CARDINALITIES = np.geomspace(3, 10**7, len(CATEGORIES)).astype(int)
EMPTY_SHARES = np.resize([0, 0.03, 0, 0.44, 0], len(COUNTS) + len(CATEGORIES))


def generate(folder: Path) -> tuple[Path, int, float]:
    """The file, the sum of its labels and indices, and that of its logarithms."""
    path = folder / f"skewed-{ROWS}.tsv"
    if not (record := path.with_suffix(".json")).exists():
        import polars as pl

        folder.mkdir(parents=True, exist_ok=True)
        random = np.random.default_rng(0)
        labels = (random.random(ROWS) < 0.25).astype(np.int8)
        columns, id_sum, log_sum = {"label": pl.Series(labels)}, int(labels.sum()), 0.0
        for name, empty_share in zip(COUNTS + CATEGORIES, EMPTY_SHARES, strict=True):
            is_empty = random.random(ROWS) < empty_share
            if name in COUNTS:
                counts = random.lognormal(1.5, 1.8, ROWS).astype(np.int32) - 1
                log_sum += np.log1p(counts[~is_empty].clip(0)).sum()
                column = pl.Series(counts)
            else:
                # Zipf's law: the chance of the nth id falls as 1 / n.
                size = CARDINALITIES[CATEGORIES.index(name)]
                ranks = ((size + 1) ** random.random(ROWS)).astype(np.uint32)
                ids = (ranks * np.uint32(0x9E3779B1)).astype(">u4")
                column = pl.Series(np.frombuffer(ids.tobytes().hex().encode(), "S8")).cast(
                    pl.String
                )
                seen = np.sort(np.bincount(ranks[~is_empty]))[::-1]
                id_sum += int((seen * np.arange(1, len(seen) + 1))[seen >= MIN_COUNT].sum())
            columns[name] = column.set(pl.Series(is_empty), None)
        pl.DataFrame(columns).write_csv(path, include_header=False, separator="\t")
        record.write_text(json.dumps([id_sum, log_sum]))
    return path, *json.loads(record.read_text())


def consume(batches: Iterable[Iterable[np.ndarray]]) -> dict[str, float]:
    """Reads every value, as a model would."""
    id_sum, log_sum = 0, 0.0
    for arrays in batches:
        for array in arrays:
            if array.dtype.kind == "f":
                log_sum += float(array.sum())
            else:
                id_sum += int(array.sum())
    return {"bit_sum": id_sum, "log_sum": log_sum}


def with_fleetfeed(path: str, memory_limit: str = "") -> None:
    import fleetfeed as ff

    started = time.perf_counter()
    dataset = ff.InMemoryDataset()
    dataset.init(BATCH_SIZE, thread_num=2, use_var=ff.criteo_slots(), data_format="criteo")
    if memory_limit:
        dataset.update_settings(spill_dir=Path(path).parent, memory_limit=int(memory_limit))
    dataset.set_filelist(path)
    dataset.load_into_memory()
    loaded = time.perf_counter()
    vocabularies = dataset.build_vocabulary(CATEGORIES, min_count=MIN_COUNT)
    counted = time.perf_counter()
    indices = {name: ff.col(name).lookup(vocabularies[name]).pad(1) for name in CATEGORIES}
    dataset.set_features(ff.Features(dense=ff.col("dense").clip(0, None).log1p(), **indices))
    dataset.global_shuffle(seed=1)
    shuffled = time.perf_counter()
    result = consume(batch.values() for batch in dataset)
    ended = time.perf_counter()
    result |= {"seconds": ended - started, "peak": process_status("VmHWM")}
    dataset.set_features(None)
    consume((getattr(slot, "values", slot) for slot in batch.values()) for batch in dataset)
    result["phases"] = {
        "load": loaded - started,
        "vocabularies": counted - loaded,
        "features and shuffle": shuffled - counted,
        "pass": ended - shuffled,
        "a plain pass": time.perf_counter() - ended,
    }
    print(json.dumps(result))


def main() -> None:
    peers = ["polars_integers", "polars_categories", "polars_streaming", "ray"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--data", type=Path, default=Path("build/benchmarks"))
    parser.add_argument("--peers", nargs="*", default=peers)
    options = parser.parse_args()
    path, id_sum, log_sum = generate(options.data)
    ours = script("features.py", "run", path)
    commands = {"fleetfeed": ours, "fleetfeed, spilling": [*ours, MEMORY_LIMIT]}
    for peer in options.peers:
        commands[peer] = [*ISOLATED, *script("peer_features.py", peer, path.resolve())]
    results = measure_in_turn(commands, [path], id_sum, options.rounds)
    for name, rounds in results.items():
        # Libraries round a logarithm's last bit differently.
        if not all(math.isclose(each["log_sum"], log_sum, rel_tol=1e-5) for each in rounds):
            sys.exit(f"{name} ended with other logarithms than the file has")
    print(f"{ROWS:,} raw Criteo rows, {path.stat().st_size / 1e6:.0f} MB")
    show("from the file to the last batch, seconds", results, "seconds")
    show("peak memory, MB", results, "peak", 1e6)
    own = [each["phases"] for each in results["fleetfeed"]]
    phases = {name: [{"seconds": each[name]} for each in own] for name in reversed(own[0])}
    show("fleetfeed's phases, seconds", phases, "seconds")


if __name__ == "__main__":
    if sys.argv[1:2] == ["run"]:
        with_fleetfeed(*sys.argv[2:])
    else:
        main()
