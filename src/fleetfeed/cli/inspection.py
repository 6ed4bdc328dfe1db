"""`fleetfeed inspect`: what is in some files, and what it would take to train on them."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from fleetfeed import _native
from fleetfeed.cli import inference
from fleetfeed.cli.read_call import fitted, read_call
from fleetfeed.cli.summaries import summarise
from fleetfeed.dataset.io.listing import find_files
from fleetfeed.dataset.loading.inputs import Listing
from fleetfeed.dataset.loading.stream import Stream
from fleetfeed.dataset.paddle.datasets import QueueDataset
from fleetfeed.dataset.profiling.charts import require_matplotlib
from fleetfeed.dataset.profiling.profile import Profile, require_replaceable
from fleetfeed.dataset.profiling.table import aligned
from fleetfeed.dataset.profiling.wording import visible
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.shuffle.alone import ALONE
from fleetfeed.dataset.store.budget import Budget

_MOST_MESSAGE = 5000  # In characters, with a path.


def inspect(
    paths: Sequence[str], settings: Settings, infer_format: bool, trainers: int, html: str | None
) -> Any:
    """Reads the files once, in bounded memory, and again for a page. The result is plain JSON."""
    if html is not None:
        require_matplotlib()
        require_replaceable(html, paths)
    files, guesses_slots = find_files(paths, settings), not settings.use_var
    if html is not None:
        require_replaceable(html, (file.path for file in files))
    notes: Sequence[str] = ()
    if not settings.binary and (infer_format or guesses_slots):
        first = next((file for file in files if file.size != 0), files[0])
        settings, notes = inference.inferred(first, settings, infer_format)
    lenient = settings if settings.binary else replace(settings, on_error="skip", max_errors=2**62)
    stream = Stream(Listing(tuple(paths)).resolve(lenient), lenient, Budget().free_memory())
    if html is not None:
        stream.again("save them in one for --html")
    with _skipping_quietly():
        rows, held, slots = summarise(stream, guesses_slots and settings.data_format == "csv")
    if guesses_slots and settings.data_format != "criteo":
        pairs = zip(settings.use_var, slots, strict=True)
        settings = replace(settings, use_var=tuple(fitted(*each, len(files) > 1) for each in pairs))
        lenient = replace(lenient, use_var=tuple(map(_unfilled, lenient.use_var, settings.use_var)))
    if html is not None:
        found = (
            _profile_in_words(paths, lenient, rows) if guesses_slots else _profile(paths, lenient)
        )
        found.save(html)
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
        "call": read_call(paths, settings, notes),
        "bad_lines": stream.skipped.count,
        "first_bad_lines": [
            {"path": error.path, "line": error.line, "slot": error.slot, "message": str(error)}
            for error in stream.skipped.first
        ],
        "trainers": trainers,
        "cache_bytes": held - index,
        "bytes_per_trainer": {name: math.ceil(size / trainers) for name, size in sums.items()},
    }


@contextmanager
def _skipping_quietly() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "skipped [0-9]+ bad lines")
        yield


def _unfilled(guessed: Variable, fitting: Variable) -> Variable:
    """Without a stand-in for gaps, which a profile could not tell from real values."""
    return fitting if fitting.default in (None, (), guessed.default) else guessed


def _profile_in_words(paths: Sequence[str], settings: Settings, rows: int) -> Profile:
    """With strings for hashes, unless rows are lost so, as those with bytes that are no text."""
    slots = tuple(
        replace(slot, dtype="string", hashed=False) if slot.hashed is True else slot
        for slot in settings.use_var
    )
    found = _profile(paths, replace(settings, use_var=slots))
    return found if found.rows >= rows else _profile(paths, settings)


def _profile(paths: Sequence[str], settings: Settings) -> Profile:
    if settings.data_format == "criteo" and settings.missing_value is None:
        settings = replace(settings, missing_value=math.nan)  # Its usual 0 is also a count.
    dataset = QueueDataset()
    dataset._use(settings)
    dataset.set_filelist(paths, share_among=ALONE)
    with _skipping_quietly():
        return dataset.profile()


def as_text(report: Any) -> str:
    table = [("slot", "type", "length", "mean", "empty", "range")]
    for slot in report["slots"]:
        ends = [slot["least"], slot["greatest"]]
        if slot["dtype"] == "time" and slot["values"]:
            ends = [str(np.datetime64(end // 10**6, "s")) for end in ends]
        extent = _span(*ends)
        table.append(
            (
                visible(slot["name"]),
                "hashed" if slot["hashed"] else slot["dtype"],
                _span(slot["shortest"], slot["longest"]),
                f"{slot['mean_length']:.2f}",
                f"{slot['empty_share']:.1%}",
                extent + (f", and {slot['not_finite']} not finite" if slot["not_finite"] else ""),
            )
        )
    memory = {name: readable_size(size) for name, size in report["bytes_per_trainer"].items()}
    return "\n".join(
        [
            f"rows: {report['rows']:,}   files: {report['files']:,} "
            f"({readable_size(report['bytes'])})   format: {report['format']}\n",
            *aligned(table),
            f"\nbad lines: {report['bad_lines']:,}",
            *(f"  {visible(each['message'], _MOST_MESSAGE)}" for each in report["first_bad_lines"]),
            f"memory per trainer, with {report['trainers']}: {memory['held']} held, "
            f"{memory['load']} during a load, {memory['shuffle']} during a shuffle "
            f"({memory['shuffle_on_one_host']} on one host)",
            f"disk for a cache_dir: {readable_size(report['cache_bytes'])} in all",
            *([f"\n{report['call']}"] if report["call"] else []),
        ]
    )


def _span(least: float | None, greatest: float | None) -> str:
    ends = (f"{end:g}" if isinstance(end, float) else str(end) for end in (least, greatest))
    return "-" if least is None else " to ".join(dict.fromkeys(ends))


def readable_size(count: int) -> str:
    power = min(4, max(0, count.bit_length() - 1) // 10)
    return f"{count / 1024**power:.4g} {['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}"
