"""Runs each program on Paddle's own classes, and again after `install()`. It fails if they differ.

Paddle is imported first, which is the order in which 2.6 breaks zlib.
"""

import paddle  # isort: skip

import gzip
import random
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from paddle.base.proto import trainer_desc_pb2
from paddle.distributed import fleet

import fleetfeed as ff
import fleetfeed.client.peers  # gRPC, whose import would end the process.

PADDLES = paddle.distributed.InMemoryDataset
PADDLES_LEGACY_BASE = paddle.base.dataset.DatasetBase
CPU = paddle.CPUPlace()
paddle.enable_static()


def write_files():
    draw, lines = random.Random(0), []
    for _ in range(50):
        words = [draw.choice([0, 0, 1, 2, 3]) for _ in range(draw.randint(1, 3))]
        dense = f"{draw.random()} {draw.choice([0, 1e-7])}"
        lines.append(f"{len(words)} {' '.join(map(str, words))} 2 {dense} 1 {draw.randrange(2)}\n")
    Path("a").write_text("".join(lines[:30]))
    Path("b.gz").write_bytes(gzip.compress("".join(lines[30:]).encode()))
    Path("whole").write_text("2 1 2 4 1 2 3 4 2 0 1\n1 3 2 5 6 1 1\n")


class Model:
    def __init__(self, rate=0.1):
        self.program, startup = paddle.static.Program(), paddle.static.Program()
        self.exe, self.scope = paddle.static.Executor(CPU), paddle.static.Scope()
        half = paddle.nn.initializer.Constant(0.5)
        with paddle.static.program_guard(self.program, startup), paddle.utils.unique_name.guard():
            words = paddle.static.data("words", [-1, 1], "int64", lod_level=1)
            dense = paddle.static.data("dense", [-1, 2], "float32")
            label = paddle.static.data("label", [-1, 1], "float32")
            vectors = paddle.static.nn.embedding(words, [4, 2], param_attr=half)
            pooled = paddle.static.nn.sequence_pool(vectors, "sum").reshape([-1, 2])
            score = paddle.static.nn.fc(paddle.concat([pooled, dense], 1), 1, weight_attr=half)
            paddle.optimizer.SGD(rate).minimize(((score - label) ** 2).mean())
        self.inputs = [words, dense, label]
        self.exe.run(startup, scope=self.scope)

    def dataset(self, kind="InMemoryDataset", files=("a", "b.gz"), **settings):
        dataset = getattr(paddle.distributed, kind)()
        dataset.init(**{"batch_size": 8, "use_var": self.inputs, **settings})
        return self._filled(dataset, kind, files)

    def legacy_dataset(self, kind):
        dataset = paddle.base.DatasetFactory().create_dataset(kind)
        dataset.set_use_var(self.inputs)
        return self._filled(dataset, kind, ["a", "b.gz"])

    def _filled(self, dataset, kind, files):
        dataset.set_filelist(list(files))
        if kind == "InMemoryDataset":
            dataset.load_into_memory()
        return dataset

    def train(self, dataset, method="train_from_dataset"):
        getattr(self.exe, method)(self.program, dataset, self.scope)
        return self.weights()

    def weights(self):
        names = [each.name for each in self.program.all_parameters()]
        return [np.array(self.scope.find_var(name).get_tensor()).tolist() for name in names]


def in_paddles_trainer():
    """That trainer runs these programs without a server too, and then in a fixed order."""
    return mock.patch.object(ff.paddle, "needs_paddles_trainer", return_value=True)


def by_executor():
    found = {}
    for kind in "InMemoryDataset", "QueueDataset":
        found[kind] = (model := Model()).train(model.dataset(kind))
        found["legacy", kind] = (model := Model()).train(model.legacy_dataset(kind))
    whole = (model := Model()).dataset(files=["whole"], input_type=1, batch_size=1)
    return {**found, "whole": model.train(whole)}


def by_data_loader(kind="InMemoryDataset"):
    """Without and with `drop_last`. On a queue, Paddle's own loader corrupts the heap at times."""
    found = []
    for drop_last in False, True:
        dataset = (model := Model()).dataset(kind)
        loader = paddle.base.io.DataLoader.from_dataset(dataset, [CPU], drop_last)
        for feeds in loader():
            model.exe.run(model.program, feeds, scope=model.scope)
        found.append(model.weights())
    return found


def differences():
    """Whether a scheduler's step changes the training, and whether inference changes weights."""
    schedules = [paddle.optimizer.lr.ExponentialDecay(0.1, 0.5) for _ in range(2)]
    models = list(map(Model, schedules))
    schedules[1].step()
    first, stepped = (model.train(model.dataset()) for model in models)
    return first != stepped, models[0].train(models[0].dataset(), "infer_from_dataset") != first


def check_hand_over(expected):
    with in_paddles_trainer():
        assert by_executor() == expected
        with_zeros = (model := Model()).dataset(drop_zeros=False)
        assert model.train(with_zeros) == expected["QueueDataset"]
        tight = (model := Model()).dataset()
        with mock.patch.object(type(tight._budget()), "at_hand", return_value=0):
            assert model.train(tight) == expected["InMemoryDataset"]
        with_zeros.use_ps_gpu = True
        with pytest.raises(ff.DataError, match="would remove this slot's zeros"):
            model.train(with_zeros)
        with pytest.raises(ff.ConfigError, match="the program reads 'dense'"):
            model.train(model.dataset(use_var=model.inputs[:1], extra_tokens="ignore"))
        loaders = [ff.Loader(model.dataset(), seed=7) for _ in range(2)]
        handed = Model().train(loaders[0])
    assert handed == Model().train(loaders[1])
    assert loaders[0].state_dict() == loaders[1].state_dict()


def check_resumed_hand_over():
    def rest_of_epoch():
        dataset = (model := Model()).dataset(drop_zeros=False, batch_size=30)
        dataset.global_shuffle(seed=7)
        dataset.load_state_dict(dataset.state_dict(next(iter(dataset))))
        dataset.global_shuffle()
        return model.train(dataset)

    with in_paddles_trainer():
        handed = rest_of_epoch()
    assert handed == rest_of_epoch()


class PSGPU:
    """Stands for the class that only a PS-GPU build has."""

    def begin_pass(self):
        CALLS.append("begin_pass")

    def end_pass(self):
        CALLS.append("end_pass")


CALLS = []


def check_ps_gpu(expected):
    def noting(name):
        def method(dataset, *arguments):
            CALLS.append((name, *arguments))
            return original(dataset, *arguments)

        original = getattr(PADDLES, name)
        return mock.patch.object(PADDLES, name, method)

    dataset = (model := Model()).dataset(files=[])
    dataset._set_use_ps_gpu(1)
    dataset.set_date("20260301")
    dataset.set_filelist(["a", "b.gz"])
    dataset.load_into_memory()
    with noting("_set_use_ps_gpu"), noting("set_date"), noting("load_into_memory"):
        PSGPU().begin_pass()
        assert model.train(dataset) == expected["InMemoryDataset"]
        PSGPU().end_pass()
    handed = [("_set_use_ps_gpu", True), ("set_date", "20260301"), ("load_into_memory",)]
    assert [*handed, "begin_pass", "end_pass"] == CALLS


def check_refusals():
    dataset = (model := Model()).dataset()
    model.program._fleet_opt = {"dump_fields": ["label"], "dump_fields_path": "dump"}
    with pytest.raises(ff.ConfigError, match="only with a parameter server"):
        model.train(dataset)
    model.program._fleet_opt = {"trainer": "DistMultiTrainer", "device_worker": "DownpourLite"}
    cure = "init_worker" if paddle.__version__ < "3" else "brings Paddle 2.6"
    with pytest.raises(ff.ConfigError, match=cure):
        model.train(dataset)


def check_paddles_own(model, dataset, expected):
    assert model.train(dataset) == expected["InMemoryDataset"]
    model.program._pipeline_opt = {}  # Paddle then makes a dataset by the factory's public name.
    # Only a GPU build could go on from there.
    step = mock.patch.object(PADDLES_LEGACY_BASE, "_prepare_to_run", side_effect=InterruptedError)
    with step, pytest.raises(InterruptedError):
        model.train(None)


write_files()
with mock.patch.dict("sys.modules", {"proto.trainer_desc_pb2": trainer_desc_pb2}):
    paddles, paddles_by_loader = by_executor(), by_data_loader()
    assert differences() == (False, True)
own_dataset = (own_model := Model()).dataset()

paddle.base.core.PSGPU = PSGPU
ff.paddle.install()
ff.paddle.install()
assert fleet.MultiSlotDataGenerator is ff.MultiSlotDataGenerator
assert fleet.MultiSlotStringDataGenerator is ff.MultiSlotStringDataGenerator
for made in fleet.InMemoryDataset(), paddle.base.InMemoryDataset(), fleet.FileInstantDataset():
    assert isinstance(made, fleet.DatasetBase)
    assert isinstance(made, ff.DatasetBase)
assert paddles["InMemoryDataset"] != paddles["QueueDataset"]  # So the zeros matter.
assert by_executor() == paddles
with_last, without_last = by_data_loader()
assert with_last == paddles_by_loader[0] != without_last != Model().weights()
assert paddles_by_loader[1] == (without_last if paddle.__version__ < "3" else Model().weights())
with_last, without_last = by_data_loader("QueueDataset")
assert with_last == paddles["QueueDataset"] != without_last != Model().weights()
assert differences() == (True, False)
check_ps_gpu(paddles)
check_hand_over(paddles)
check_resumed_hand_over()
check_refusals()
check_paddles_own(own_model, own_dataset, paddles)
print("checked on", paddle.__version__)
