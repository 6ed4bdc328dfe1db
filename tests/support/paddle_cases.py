"""Runs a case in the form of fixtures/paddle-cases.json through fleetfeed."""

import gzip

import fleetfeed as ff


def write_files(case, folder):
    for name, text in case["files"].items():
        data = text.encode()
        (folder / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return [str(folder / name) for name in case["files"]]


def batches_of(case, folder):
    slots = [
        ff.Slot(slot["name"], slot["dtype"], None if slot["lod_level"] else slot["shape"])
        for slot in case["slots"]
    ]
    dataset = getattr(ff, case["dataset"])()
    in_memory = case["dataset"] == "InMemoryDataset"
    dataset.init(use_var=slots, drop_zeros=in_memory, extra_tokens="ignore", **case["settings"])
    dataset.set_filelist(write_files(case, folder))
    for step in case["steps"]:
        name, *arguments = [step] if isinstance(step, str) else step
        getattr(dataset, "global_shuffle" if name == "merge_by_lineid" else name)(*arguments)
    return [{name: _as_recorded(value) for name, value in batch.items()} for batch in dataset]


def _as_recorded(value):
    if isinstance(value, ff.Ragged):
        shape = [len(value.values), 1]
        return {"values": value.values.tolist(), "offsets": value.offsets.tolist(), "shape": shape}
    return {"values": value.ravel().tolist(), "offsets": None, "shape": list(value.shape)}
