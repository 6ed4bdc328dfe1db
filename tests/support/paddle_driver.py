"""Reads cases with the real Paddle: a JSON list on stdin, and a file for their batches as argument.

It needs FLAGS_enable_pir_api=0, without which Paddle forgets lod_level.
"""

import json
import sys
from pathlib import Path

import numpy as np
import paddle
from paddle.base import core


def batches_of(case):
    with paddle.static.program_guard(paddle.static.Program()):
        variables = [paddle.static.data(**slot) for slot in case["slots"]]
    dataset = getattr(paddle.distributed, case["dataset"])()
    settings = dict(case["settings"])
    dataset.init(use_var=variables, batch_size=settings.pop("batch_size"))
    dataset.set_filelist(case["paths"])
    if case["dataset"] == "InMemoryDataset":
        dataset.update_settings(**settings)
        dataset.load_into_memory()
    dataset._prepare_to_run()
    dataset._dynamic_adjust_before_train(1)
    place = core.Place()
    place.set_place(core.CPUPlace())
    names = [variable.name for variable in variables]
    size = dataset.proto_desc.batch_size
    reader = core.IterableDatasetWrapper(dataset.dataset, names, [place], size, False)
    reader._start()
    return [{name: _recorded(batch[name]) for name in names} for (batch,) in iter(reader._next, [])]


def _recorded(tensor):
    array = np.array(tensor)
    offsets = next(iter(tensor.lod()), None)
    return {"values": array.ravel().tolist(), "offsets": offsets, "shape": list(array.shape)}


if __name__ == "__main__":
    paddle.enable_static()
    Path(sys.argv[1]).write_text(json.dumps([batches_of(case) for case in json.load(sys.stdin)]))
