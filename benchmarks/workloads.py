"""The data, generated from fixed seeds, with the sums that any reader must arrive at."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

FILES = 10  # Of the log. A longer log lists them again.
MIN_COUNT = 2  # Of an id in a vocabulary.
COUNTS, CATEGORIES = [f"I{n}" for n in range(1, 14)], [f"C{n}" for n in range(1, 27)]
LABEL = ("label", "int64", [1])
SLOTS: dict[str, list[Any]] = {
    "criteo": [LABEL, ("dense", "float32", [13]), *((name, "int64", None) for name in CATEGORIES)],
    "ragged": [LABEL, *((f"S{n}", "int64", None) for n in range(100))],
}

# These are fitted to 1,999 rows of Criteo's display advertising log. Each begins with the share of
# its cells that are missing. Columns with the same share go missing together, as they do there.
# fmt: off
_COUNT_LAWS = [  # Then the mean and the deviation of the logarithm.
    (0.44, 0.1, 1.7), (0, 1.7, 2.8), (0.22, 2.0, 1.5), (0.21, 1.6, 1.1), (0.05, 7.5, 2.4),
    (0.25, 3.6, 1.8), (0.05, 1.2, 1.7), (0, 2.0, 1.2), (0.05, 3.6, 1.7), (0.44, 0.0, 0.4),
    (0.05, 0.5, 1.0), (0.78, -0.9, 1.5), (0.21, 1.8, 1.2),
]
_ID_LAWS = [  # Then a number of ids, and Zipf's exponent that gives the sample's variety of them.
    (0, 1500, 2.0), (0, 600, 1.35), (0.03, 10_000_000, 1.05), (0.03, 2_000_000, 1.1),
    (0, 300, 2.65), (0.13, 24, 2.0), (0, 12_000, 0.9), (0, 600, 2.45), (0, 3, 4.2),
    (0, 100_000, 1.1), (0, 6000, 0.95), (0.03, 8_000_000, 1.05), (0, 3000, 0.95), (0, 27, 1.5),
    (0, 15_000, 1.1), (0.03, 5_000_000, 1.05), (0, 10, 1.5), (0, 6000, 1.2), (0.48, 2000, 1.4),
    (0.48, 4, 0.6), (0.03, 7_000_000, 1.05), (0.82, 18, 2.0), (0, 15, 1.75), (0.03, 300_000, 1.2),
    (0.48, 100, 2.3), (0.48, 150_000, 1.1),
]
# fmt: on
_CLICK_SHARE = 0.21
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


class Input(NamedTuple):
    files: list[Path]
    rows: int
    bit_sum: int


class CriteoRows(NamedTuple):
    """A column in each line. A missing cell is masked, and 0."""

    labels: np.ndarray
    counts: np.ma.MaskedArray
    ids: np.ma.MaskedArray

    @property
    def bit_sum(self) -> int:
        floats = self.counts.data.astype(np.float32)
        return sum(map(bit_sum, (self.labels, floats, self.ids.data)))


def bit_sum(values: np.ndarray) -> int:
    """The sum of the values' bit patterns, modulo 2^64: the same in any order."""
    return int(np.add.reduce(values.view(_UNSIGNED[values.itemsize]), None, _UNSIGNED[8]))


def criteo_rows(rows: int, seed: int) -> CriteoRows:
    random = np.random.default_rng(seed)
    shares = sorted({law[0] for law in _COUNT_LAWS + _ID_LAWS})
    is_missing = {share: random.random(rows) < share for share in shares}

    def masked(columns: list[np.ndarray], laws: list[Any]) -> np.ma.MaskedArray:
        mask = np.stack([is_missing[law[0]] for law in laws])
        return np.ma.MaskedArray(np.stack(columns) * ~mask, mask)

    counts = [random.lognormal(mean, deviation, rows) for _, mean, deviation in _COUNT_LAWS]
    counts = [column.clip(max=10**7).astype(np.int32) for column in counts]
    counts[1] -= 1  # The one column with negative counts.
    ids = []
    for column, (_, size, exponent) in enumerate(_ID_LAWS):
        power = 1 - exponent
        ranks = (1 + random.random(rows) * ((size + 1) ** power - 1)) ** (1 / power)
        # The factor is odd, so different ranks give different ids, and none gives 0.
        ids.append((ranks.astype(np.uint32) + (column << 24)) * np.uint32(0x9E3779B1))
    labels = (random.random(rows) < _CLICK_SHARE).astype(np.uint8)
    return CriteoRows(labels, masked(counts, _COUNT_LAWS), masked(ids, _ID_LAWS))


class Workloads(NamedTuple):
    """Writes each file when it is first asked for."""

    folder: Path
    rows_per_file: int

    def log(self, files: int, repeats: bool = True) -> Input:
        """Criteo's raw TSV. Without repeats, every file brings more rare ids."""
        return self._files("tsv", files, _write_tsv, repeats)

    def parquet(self, files: int) -> Input:
        """The log's rows with a number each: uncompressed, of the narrowest types, and no null."""
        # The rows repeat, but their numbers differ in each copy.
        return self._files("parquet", files, _write_parquet, repeats=False)

    def multislot(self, workload: str) -> Input:
        """Paddle's text. A ragged row is much longer, so there are fewer."""
        if workload == "criteo":
            return self._files("multislot", 1, _write_multislot)
        return self._replace(rows_per_file=self.rows_per_file // 10)._files(
            "ragged", 1, _write_ragged
        )

    def log_sum(self) -> float:
        """The sum of the logarithms of the whole log's counts."""

        def work_out() -> float:
            parts = (criteo_rows(self.rows_per_file, seed) for seed in range(FILES))
            return sum(np.log1p(part.counts.data.clip(0)).sum() for part in parts)

        return self._once(f"{self.rows_per_file}-logarithms", work_out)

    def index_sum(self, files: int, max_size: int = sys.maxsize) -> tuple[int, int]:
        """Of a log without repeats: the sum of its labels and indices, and its distinct ids."""

        def work_out() -> tuple[int, int]:
            parts = [criteo_rows(self.rows_per_file, seed) for seed in range(files)]
            total, distinct = sum(bit_sum(part.labels) for part in parts), 0
            for columns in zip(*(part.ids for part in parts), strict=True):
                ids = np.concatenate([column.compressed() for column in columns])
                seen = np.sort(np.unique(ids, return_counts=True)[1])[::-1]
                kept = seen[seen >= MIN_COUNT][: max_size - 1]
                total += int((kept * np.arange(1, len(kept) + 1)).sum())
                distinct += len(seen)
            return total, distinct

        return self._once(f"{self.rows_per_file}-indices-{files}-{max_size}", work_out)

    def _files(
        self, suffix: str, count: int, write: Callable[[Path, int, int], int], repeats: bool = True
    ) -> Input:
        files, total = [], 0
        for place in range(count):
            number = place % FILES if repeats else place
            files.append(path := self.folder / f"{self.rows_per_file}-{number}.{suffix}")
            total += self._once(path.name, lambda p=path, n=number: write(p, self.rows_per_file, n))
        return Input(files, count * self.rows_per_file, total % 2**64)

    def _once(self, name: str, work: Callable[[], Any]) -> Any:
        if not (record := self.folder / f"{name}.json").exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            record.write_text(json.dumps(work()))
        return json.loads(record.read_text())


def _write_tsv(path: Path, count: int, number: int) -> int:
    import pyarrow as pa
    from pyarrow import csv

    def hexadecimal(ids: np.ma.MaskedArray) -> Any:
        letters = np.frombuffer(ids.data.astype(">u4").tobytes().hex().encode(), "S8")
        return pa.array(letters, mask=ids.mask).cast(pa.string())

    rows = criteo_rows(count, number)
    columns = [rows.labels, *map(pa.array, rows.counts), *map(hexadecimal, rows.ids)]
    options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    csv.write_csv(pa.table(columns, ["label", *COUNTS, *CATEGORIES]), path, options)
    return rows.bit_sum


def _write_parquet(path: Path, count: int, number: int) -> int:
    import pyarrow as pa
    from pyarrow import parquet

    rows = criteo_rows(count, number % FILES)
    numbers = np.arange(count, dtype=np.int32) + number * count
    columns = [numbers, rows.labels, *rows.counts.data.astype(np.float32), *rows.ids.data]
    table = pa.table(columns, ["number", "label", *COUNTS, *CATEGORIES])
    parquet.write_table(table, path, 125_000, compression="none", use_dictionary=False)
    return rows.bit_sum


def _write_multislot(path: Path, count: int, number: int) -> int:
    """Paddle refuses an empty slot, so a missing id is 0."""
    rows = criteo_rows(count, number)
    template = "1 %d 13" + " %d" * len(COUNTS) + " 1 %d" * len(CATEGORIES) + "\n"
    table = np.vstack([rows.labels, rows.counts.data, rows.ids.data]).T
    with path.open("w") as file:
        file.writelines(template % tuple(row.tolist()) for row in table)
    return rows.bit_sum


def _write_ragged(path: Path, count: int, number: int) -> int:
    random = np.random.default_rng(number)
    labels = random.integers(0, 2, count, dtype=np.uint64)
    lengths = random.geometric(1 / 3, (count, 100))
    # Paddle drops the id 0.
    ids = random.integers(1, 2**64, lengths.sum(), dtype=np.uint64)
    tokens = np.insert(ids, lengths.cumsum() - lengths.ravel(), lengths.ravel().astype(np.uint64))
    per_row = np.split(tokens, (lengths.sum(axis=1) + 100).cumsum()[:-1])
    with path.open("w") as file:
        for label, row in zip(labels.tolist(), per_row, strict=True):
            print(1, label, " ".join(map(str, row.tolist())), file=file)
    return bit_sum(labels) + bit_sum(ids)
