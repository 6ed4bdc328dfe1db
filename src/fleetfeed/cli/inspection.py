"""`fleetfeed inspect`: what is in some files, and what it would take to train on them."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from fleetfeed import _native
from fleetfeed.cli import inference
from fleetfeed.dataset.io.listing import find_files
from fleetfeed.dataset.loading.inputs import Listing
from fleetfeed.dataset.loading.stream import Stream
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.columns import Columns
from fleetfeed.dataset.schema.ragged import Ragged
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.dataset.settings import Settings


@dataclass
class _SlotSummary:
    name: str
    dtype: str
    hashed: bool
    values: int = 0
    shortest: int | None = None
    longest: int | None = None
    empty_rows: int = 0
    least: float | None = None
    greatest: float | None = None
    not_finite: int = 0

    def add(self, slot: Any) -> None:
        if isinstance(slot, Ragged):
            values, lengths = slot.values, slot.lengths
        else:
            values, lengths = slot.ravel(), np.array([slot.size // max(1, len(slot))])
        self.values += len(values)
        self.empty_rows += int((lengths == 0).sum())
        self.shortest, self.longest = _widened(self.shortest, self.longest, lengths)
        usable = values.view(np.uint64) if self.dtype == "int64" else values[np.isfinite(values)]
        self.not_finite += len(values) - len(usable)
        self.least, self.greatest = _widened(self.least, self.greatest, usable)


def _widened(least: Any, greatest: Any, values: Any) -> tuple[Any, Any]:
    known = [] if least is None else [least, greatest]
    known += [values.min().item(), values.max().item()] if len(values) else []
    return min(known, default=None), max(known, default=None)


def inspect(paths: Sequence[str], settings: Settings, infer_format: bool, trainers: int) -> Any:
    """Reads the files once, in bounded memory. The result is plain JSON."""
    files = find_files(paths, settings)
    if not settings.binary and (infer_format or not settings.use_var):
        first = next((file for file in files if file.size != 0), files[0])
        settings = inference.inferred(first, settings, infer_format)
    if not settings.binary:
        settings = settings.updated({"on_error": "skip", "max_errors": 2**62})
    stream = Stream(Listing(tuple(paths)).resolve(settings), settings)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "skipped [0-9]+ bad lines")
        rows, held, slots = _summarise(stream, [each for each in settings.use_var if each.used])
    index = rows * _native.INDEX_BYTES_PER_ROW
    sums = {"held": held, "load": held + index, "shuffle": 2 * held + index}
    sums["shuffle_on_one_host"] = held + 3 * index
    return {
        "files": len(files),
        "bytes": sum(file.size or 0 for file in files),
        "format": "binary" if settings.binary else settings.data_format,
        "rows": rows,
        "slots": [
            {
                **asdict(slot),
                "mean_length": slot.values / max(1, rows),
                "empty_share": slot.empty_rows / max(1, rows),
            }
            for slot in slots
        ],
        "bad_lines": stream.skipped.count,
        "first_bad_lines": [
            {"path": error.path, "line": error.line, "slot": error.slot, "message": str(error)}
            for error in stream.skipped.first
        ],
        "trainers": trainers,
        "cache_bytes": held - index,
        "bytes_per_trainer": {name: math.ceil(size / trainers) for name, size in sums.items()},
    }


def _summarise(
    stream: Stream, variables: Sequence[Variable]
) -> tuple[int, int, list[_SlotSummary]]:
    slots = [_SlotSummary(each.name, each.dtype, each.hashed) for each in variables]
    rows = held = 0
    with stream:
        for store in stream.stores():
            rows, held = rows + len(store), held + store.memory
            batch = Batch(stream.schema, Columns.of(stream.schema, store))
            for slot in slots:
                slot.add(batch[slot.name])
    return rows, held, slots


def as_text(report: Any) -> str:
    table = [("slot", "type", "length", "mean", "empty", "range")]
    for slot in report["slots"]:
        extent = _span(slot["least"], slot["greatest"])
        table.append(
            (
                slot["name"] if slot["name"].isprintable() else repr(slot["name"]),
                "hashed" if slot["hashed"] else slot["dtype"],
                _span(slot["shortest"], slot["longest"]),
                f"{slot['mean_length']:.2f}",
                f"{slot['empty_share']:.1%}",
                extent + (f", and {slot['not_finite']} not finite" if slot["not_finite"] else ""),
            )
        )
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    memory = {name: readable_size(size) for name, size in report["bytes_per_trainer"].items()}
    return "\n".join(
        [
            f"rows: {report['rows']:,}   files: {report['files']:,} "
            f"({readable_size(report['bytes'])})   format: {report['format']}\n",
            *("  ".join(map(str.ljust, row, widths)).rstrip() for row in table),
            f"\nbad lines: {report['bad_lines']:,}",
            *(f"  {each['message']}" for each in report["first_bad_lines"]),
            f"memory per trainer, with {report['trainers']}: {memory['held']} held, "
            f"{memory['load']} during a load, {memory['shuffle']} during a shuffle "
            f"({memory['shuffle_on_one_host']} on one host)",
            f"disk for a cache_dir: {readable_size(report['cache_bytes'])} in all",
        ]
    )


def _span(least: float | None, greatest: float | None) -> str:
    ends = (f"{end:g}" if isinstance(end, float) else str(end) for end in (least, greatest))
    return "-" if least is None else " to ".join(dict.fromkeys(ends))


def readable_size(count: int) -> str:
    power = min(4, max(0, count.bit_length() - 1) // 10)
    return f"{count / 1024**power:.4g} {['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}"
