"""What the measured processes of fleetfeed share. It uses only what the baseline has too."""

import json
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from measuring import process_status
from prometheus_client import REGISTRY
from workloads import SLOTS, bit_sum

import fleetfeed as ff
import fleetfeed.prometheus

BATCH_SIZE = 1024


def dataset_for(files: Sequence[str], **settings: Any) -> ff.InMemoryDataset:
    """The files' suffix tells their slots and their format."""
    suffix = files[0].rpartition(".")[2]
    slots = [ff.Slot(*slot) for slot in SLOTS["ragged" if suffix == "ragged" else "criteo"]]
    dataset = ff.InMemoryDataset()
    if suffix == "tsv":
        slots, settings["data_format"] = ff.criteo_slots(), "criteo"
    dataset.init(**{"batch_size": BATCH_SIZE, "use_var": slots, **settings})
    return dataset


def sum_of(batches: Iterable[ff.Batch]) -> int:
    """Reads every value."""
    slots = (slot for batch in batches for slot in batch.values())
    return sum(bit_sum(s.values if isinstance(s, ff.Ragged) else s) for s in slots) % 2**64


def held_bytes() -> float:
    """The rows in memory, with their index."""
    ff.prometheus.register()
    return REGISTRY.get_sample_value("fleetfeed_held_bytes")


class Trainer:
    """One of a fleet, with its share of the files loaded."""

    def __init__(self, files: Sequence[str], **settings: Any) -> None:
        self.fleet = ff.init()
        self.reduce = self.fleet.util.all_reduce
        self.dataset = dataset_for(files, **settings)
        self.dataset.set_filelist(files, share_among=self.fleet)
        self._idle = process_status("VmRSS") - process_status("RssFile")
        self.dataset.load_into_memory()
        self.rows = self.dataset.get_memory_data_size(self.fleet)
        self.held = self.reduce(held_bytes())

    def timed(self, action: Callable[[], Any]) -> tuple[float, float, Any]:
        """The seconds of the slowest trainer, the CPU seconds of all, and the action's result."""
        self.fleet.barrier_worker()
        started, processor = time.perf_counter(), time.process_time()
        result = action()
        seconds = self.reduce(time.perf_counter() - started, "max")
        # Only now, since a trainer that is done may still serve the others.
        return seconds, self.reduce(time.process_time() - processor), result

    def own_peak(self) -> int:
        """Beyond the idle process, and without the pages of its libraries."""
        return process_status("VmHWM") - process_status("RssFile") - self._idle

    def total(self, own: int) -> int:
        return sum(self.fleet.util.all_gather(own % 2**64)) % 2**64

    def finish(self, result: dict[str, Any]) -> None:
        if self.fleet.is_first_worker():
            print(json.dumps({"rows": self.rows, "held": self.held, **result}))
        self.fleet.close()
