"""The loader in each real framework on two trainers: unbroken, and killed and resumed."""

import json
from pathlib import Path

import numpy as np
import pytest
from click_log import rows_in
from cluster import outcome_of, own_rank
from forked import (
    EPOCHS,
    ROWS,
    STEPS,
    Forks,
    assert_whole_epochs,
    clicks,
    die_on_rank_1,
    linear_model,
    loss_of,
)
from loader_runs import by_number, flat, interleaved
from samples import global_order

import fleetfeed as ff

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(400), pytest.mark.xdist_group("frameworks")]
SAVED, KILLED = STEPS + 2, STEPS + 3  # After so many steps in all.


@pytest.fixture
def forks(cluster, tmp_path, monkeypatch):
    return Forks(cluster, tmp_path, monkeypatch)


def assert_resumed(unbroken, resumed, steps=SAVED):
    """Each is a list of the ranks' batches and final weights."""
    for whole, rest in zip(unbroken, resumed, strict=True):
        assert rest["batches"] == whole["batches"][steps:]
        assert rest["weights"] == pytest.approx(whole["weights"], rel=1e-5)


def run_three_ways(forks, function):
    unbroken = forks.run(function, mode="unbroken")
    assert_whole_epochs([rank["batches"] for rank in unbroken])
    forks.run_until_killed(function, mode="killed")
    assert_resumed(unbroken, forks.run(function, mode="resumed"))


def fit_lightning(fleet, kind, saves=False, resume=None):
    import lightning
    import torch
    from lightning.pytorch.callbacks import ModelCheckpoint

    seen = {"batches": [], "validated": []}

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.linear = linear_model()

        def training_step(self, batch, index):
            if saves == "and dies" and self.global_step == KILLED:
                die_on_rank_1()
            seen["batches"].append(rows_in([batch]))
            self.log("loss", loss := loss_of(self.linear, batch), on_epoch=True)
            return loss

        def on_validation_start(self):
            seen["validated"].clear()

        def validation_step(self, batch, index):
            seen["validated"].append(rows_in([batch]))
            self.log("mean", batch["n"].double().mean(), on_epoch=True, sync_dist=True)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1, momentum=0.5)

    every_step = ModelCheckpoint(kind, "{step}", save_top_k=-1, every_n_train_steps=1)
    every_epoch = ModelCheckpoint(kind, "{epoch}", save_top_k=-1)
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=fleet.worker_num(),
        strategy="ddp",
        max_epochs=EPOCHS,
        callbacks=[every_step, every_epoch] if saves else [],
        enable_checkpointing=bool(saves),
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    settings = {"kind": ff.QueueDataset, "shuffle_buffer": 20} if "stream" in kind else {}
    train = ff.torch.DataLoader(clicks(fleet, **settings), fleet, seed=7)
    valid = ff.torch.DataLoader(clicks(fleet), fleet, shuffle=False)
    model, path = Model(), resume and f"{kind}/{resume}.ckpt"
    trainer.fit(model, train, valid if "validated" in kind else None, ckpt_path=path)
    if "validated" in kind and not resume:
        (seen["logged"],) = trainer.validate(model, valid, verbose=False)
    return {**seen, "weights": model.linear.weight.flatten().tolist()}


def lightning_runs(kind, runs):
    with ff.init() as fleet:
        return [fit_lightning(fleet, kind, **options) for options in runs]


@pytest.mark.parametrize("kind", ["plain", "validated", "stream", "validated-stream"])
def test_lightning(forks, kind):
    unbroken = [run for (run,) in forks.run(lightning_runs, kind=kind, runs=[{}])]
    batches = [rank["batches"] for rank in unbroken]
    steps = len(batches[0]) // EPOCHS
    if "stream" in kind:
        epochs = [[each[e * steps : (e + 1) * steps] for each in batches] for e in range(EPOCHS)]
        assert list(map(by_number, epochs)) == [ROWS] * EPOCHS
        assert epochs[0] != epochs[1] != epochs[2]
    else:
        assert_whole_epochs(batches)
    if "validated" in kind:
        assert by_number(rank["validated"] for rank in unbroken) == ROWS
        # Only the batches' true sizes weigh their means into that of all rows.
        assert unbroken[0]["logged"]["mean"] == pytest.approx((len(ROWS) - 1) / 2)

    forks.run_until_killed(lightning_runs, kind=kind, runs=[{"saves": "and dies"}])
    saved = {f"step={step}": step for step in (2, steps, SAVED)} | {"epoch=0": steps}
    resumed = forks.run(lightning_runs, kind=kind, runs=[{"resume": name} for name in saved])
    for index, step in enumerate(saved.values()):
        assert_resumed(unbroken, [rank[index] for rank in resumed], step)


def resume_lightning_from(steps):
    with ff.init() as fleet:
        return [fit_lightning(fleet, "plain", resume=f"step={step}") for step in steps]


@pytest.mark.parametrize("world_size", [1, 3])
def test_lightning_resumes_on_another_number_of_trainers(forks, world_size):
    forks.run_until_killed(lightning_runs, kind="plain", runs=[{"saves": "and dies"}])
    steps = [2, 3, 4]
    by_step = zip(*forks.run(resume_lightning_from, world_size, steps=steps), strict=True)
    for step, ranks in zip(steps, by_step, strict=True):
        rest = [global_order(ROWS, 7, 0)[step * 2 * 16 :], ROWS, ROWS]
        assert by_number(rank["batches"] for rank in ranks) == by_number([rest])


def read_beside_partners():
    """Four ranks hold two copies of a model."""
    import lightning
    from lightning.fabric.strategies import ModelParallelStrategy

    strategy = ModelParallelStrategy(lambda model, mesh: model, 2, 2)
    fabric = lightning.Fabric(accelerator="cpu", devices=4, strategy=strategy)
    fabric.launch()
    with ff.init() as fleet, pytest.raises(ff.ConfigError, match=r"ff\.init\(group="):
        fabric.setup_dataloaders(ff.torch.DataLoader(clicks(fleet)))
    with ff.init(group=strategy.device_mesh["data_parallel"]) as fleet:
        loader = ff.torch.DataLoader(clicks(fleet))
        return [rows_in([batch]) for batch in fabric.setup_dataloaders(loader)]


def test_tensor_parallel_partners_get_the_same_batches_even_without_a_seed(forks):
    first, its_partner, second, others_partner = forks.run(read_beside_partners, 4)
    assert (first, second) == (its_partner, others_partner)
    assert by_number([first, second]) == ROWS


def train_with_accelerate(mode):
    import torch
    from accelerate import Accelerator

    accelerator, batches = Accelerator(cpu=True), []
    assert accelerator.num_processes == 2
    with ff.init() as fleet:
        model = linear_model()
        model, optimizer, loader = accelerator.prepare(
            model,
            torch.optim.SGD(model.parameters(), 0.1, momentum=0.5),
            ff.torch.DataLoader(clicks(fleet), fleet, seed=7, device=accelerator.device),
        )
        if mode == "resumed":
            accelerator.load_state("saved")
        for _ in range(loader.epoch, EPOCHS):
            for batch in loader:
                optimizer.zero_grad()
                accelerator.backward(loss_of(model, batch))
                optimizer.step()
                batches.append(rows_in([batch]))
                if (mode, len(batches)) == ("killed", SAVED):
                    accelerator.save_state("saved")
                if (mode, len(batches)) == ("killed", KILLED):
                    die_on_rank_1()
    return {"batches": batches, "weights": model.module.weight.flatten().tolist()}


def test_accelerate(forks):
    run_three_ways(forks, train_with_accelerate)


def misuse_accelerate():
    import torch
    from accelerate import Accelerator, DataLoaderConfiguration
    from torch.utils.data import DataLoader

    outcomes = []
    with ff.init() as fleet:
        dataset = clicks(fleet)
        dataset.global_shuffle(fleet, seed=7)
        for dispatch, size in (False, 1), (False, None), (True, 1):
            configuration = DataLoaderConfiguration(dispatch_batches=dispatch)
            accelerator = Accelerator(cpu=True, dataloader_config=configuration)
            plain = accelerator.prepare(DataLoader(ff.torch.IterableDataset(dataset), size))
            outcomes.append(outcome_of(lambda plain=plain: rows_in(plain)))
        ours = accelerator.prepare(ff.torch.DataLoader(dataset, fleet, seed=7))
        skipping = outcome_of(lambda: rows_in(accelerator.skip_first_batches(ours, 2)))

        loader = ff.torch.DataLoader(dataset)
        optimizer = torch.optim.SGD(linear_model().parameters(), 0.1)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, total_iters=len(loader))
        accelerator.prepare(optimizer, loader, schedule)
        with pytest.raises(ff.ConfigError, match="would run 2 times too fast"):
            next(iter(loader))
    return outcomes, skipping


def test_accelerate_never_shares_the_rows_out_again(forks):
    for outcomes, skipping in forks.run(misuse_accelerate):
        for outcome in outcomes:
            assert outcome["error"] == "ConfigError", outcome
            assert "pass accelerator.prepare a fleetfeed.torch.DataLoader" in outcome["message"]
        assert skipping["error"] == "ConfigError", skipping
        assert "load_state_dict in place of" in skipping["message"]


def read_with_distributed_checkpoint(mode):
    from torch.distributed import checkpoint

    batches = []
    with ff.init() as fleet:
        loader = ff.torch.DataLoader(clicks(fleet), fleet, seed=7 if mode == "killed" else None)
        if mode == "resumed":
            checkpoint.load({"data": loader}, checkpoint_id="saved")
        for _ in range(loader.epoch, EPOCHS):
            batches.append([])
            for batch in loader:
                batches[-1].append(rows_in([batch]))
                if (mode, len(flat(batches))) == ("killed", SAVED):
                    checkpoint.save({"data": loader}, checkpoint_id="saved")
                if (mode, len(flat(batches))) == ("killed", KILLED):
                    die_on_rank_1()
    return batches


def test_a_distributed_checkpoint_loads_on_any_number_of_trainers(forks):
    forks.run_until_killed(read_with_distributed_checkpoint, mode="killed")
    position = (SAVED - STEPS) * 2 * 16
    for world_size in 1, 3:
        ranks = forks.run(read_with_distributed_checkpoint, world_size, mode="resumed")
        rest, last = map(list, zip(*ranks, strict=True))
        first = position % world_size
        assert interleaved(rest[first:] + rest[:first]) == global_order(ROWS, 7, 1)[position:]
        assert interleaved(last) == global_order(ROWS, 7, 2)


def read_with_torchdata(mode):
    import torch
    from torchdata.stateful_dataloader import StatefulDataLoader

    batches, path, first = [], f"saved-{own_rank()}", 0
    with ff.init() as fleet:
        dataset = clicks(fleet)
        options = {"batch_size": None, "num_workers": 2, "multiprocessing_context": "fork"}
        loader = StatefulDataLoader(ff.torch.IterableDataset(dataset), **options)
        if mode == "resumed":
            first, state = torch.load(path)
            loader.load_state_dict(state)
        for epoch in range(first, EPOCHS):
            dataset.global_shuffle(fleet, seed=7, epoch=epoch)
            for batch in loader:
                batches.append(rows_in([batch]))
                if (mode, len(batches)) == ("killed", SAVED + 1):  # The workers stand unevenly.
                    torch.save((epoch, loader.state_dict()), path)
                if (mode, len(batches)) == ("killed", KILLED + 1):
                    die_on_rank_1()
    return batches


def test_torchdatas_stateful_loader_with_workers(forks):
    unbroken = forks.run(read_with_torchdata, mode="unbroken")
    assert_whole_epochs(unbroken)
    forks.run_until_killed(read_with_torchdata, mode="killed")
    resumed = forks.run(read_with_torchdata, mode="resumed")
    assert resumed == [batches[SAVED + 1 :] for batches in unbroken]


def train_with_torchrec(mode):
    import torch
    import torchrec
    from torch.distributed import checkpoint
    from torchrec.distributed import DistributedModelParallel, TrainPipelineSparseDist
    from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder
    from torchrec.optim.keyed import KeyedOptimizerWrapper

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            table = torchrec.EmbeddingBagConfig(64, 4, "table", feature_names=["bucket"])
            self.bags = torchrec.EmbeddingBagCollection([table], device=torch.device("meta"))
            self.linear = torch.nn.Linear(4, 1)

        def forward(self, batch):
            scores = self.linear(self.bags(batch.sparse_features).values()).squeeze(1)
            return (scores - batch["label"]).square().mean(), batch

    class Sharder(EmbeddingBagCollectionSharder):
        def sharding_types(self, compute_device_type):
            return ["table_wise"]

    def with_features(batch):
        batch.sparse_features = batch.keyed_jagged_tensor(["bucket"])
        return batch

    torch.manual_seed(0)
    cpu, batches = torch.device("cpu"), []
    model = DistributedModelParallel(Model(), device=cpu, sharders=[Sharder()])
    dense = {name: each for name, each in model.named_parameters() if "linear" in name}
    optimizer = KeyedOptimizerWrapper(dense, lambda parameters: torch.optim.SGD(parameters, 0.1))
    pipeline = TrainPipelineSparseDist(model, optimizer, cpu)
    with ff.init() as fleet:
        dataset = clicks(fleet, last_batch="pad")
        dataset.set_features(ff.Features(bucket=ff.col("tags") % 64))
        loader = ff.torch.DataLoader(dataset, fleet, seed=7, transform=with_features)
        if mode == "resumed":
            # In one call, a rank that holds no part of a table would make torch misread the keys.
            for part in {"model": model}, {"data": loader}:
                checkpoint.load(part, checkpoint_id="saved")
        for _ in range(loader.epoch, EPOCHS):
            one_pass = iter(loader)
            for batch in iter(lambda one_pass=one_pass: pipeline.progress(one_pass), None):
                rows = rows_in([batch])
                assert all(row.pop("bucket") == [tag % 64 for tag in row["tags"]] for row in rows)
                batches.append(rows)
                if (mode, len(batches)) == ("killed", SAVED):
                    state = {"model": model, "data": loader.state_dict(batch)}
                    checkpoint.save(state, checkpoint_id="saved")
                if (mode, len(batches)) == ("killed", KILLED):
                    die_on_rank_1()
    assert pipeline._pipelined_modules, "the pipeline did not take over the sparse inputs"
    return {"batches": batches, "weights": dense["linear.weight"].flatten().tolist()}


def test_torchrecs_pipeline(forks):
    run_three_ways(forks, train_with_torchrec)


def fit_keras(fleet, mode, way):
    import jax
    import keras

    assert keras.backend.backend() == "jax"
    batches, path = [], f"saved-{way}-{own_rank()}"

    def inputs(batch):
        return {"dense": batch["dense"] / 1000, "n": batch["n"]}, batch["label"]

    def note(dense, numbers):
        rows = [ROWS[number] for number in numbers.tolist()]
        assert np.allclose(dense * 1000, [row["dense"] for row in rows])
        batches.append(rows)

    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            self.linear = keras.layers.Dense(1, kernel_initializer="ones")

        def call(self, x):
            return self.linear(x["dense"])

        def train_step(self, state, data):
            jax.debug.callback(note, data[0]["dense"], data[0]["n"], ordered=True)
            return super().train_step(state, data)

    class Saver(keras.callbacks.Callback):
        steps = 0

        def on_train_batch_end(self, index, logs=None):
            self.steps += 1
            if (mode, self.steps) == ("killed", SAVED + 2):  # One step of the epoch is left.
                weights = [each.tolist() for each in self.model.get_weights()]
                Path(path).write_text(json.dumps([weights, loader.state_dict(steps=index + 1)]))
            if (mode, way, self.steps) == ("killed", "torch", SAVED + 3):
                die_on_rank_1()

    kind = ff.Loader if way == "numpy" else ff.torch.DataLoader
    loader, model = kind(clicks(fleet), fleet, seed=7, transform=inputs), Model()
    model({"dense": np.zeros((1, 2)), "n": np.zeros(1)})
    model.compile(keras.optimizers.SGD(0.1), "mse")
    if mode == "resumed":
        weights, state = json.loads(Path(path).read_text())
        model.set_weights(list(map(np.array, weights)))
        loader.load_state_dict(state)
    options = {"shuffle": False, "verbose": 0, "callbacks": [Saver()]}
    if way == "torch":
        model.fit(loader, initial_epoch=loader.epoch, epochs=EPOCHS, **options)
    else:
        for _ in range(loader.epoch, EPOCHS):
            model.fit(iter(loader), **options)
    jax.effects_barrier()
    return {"batches": batches, "weights": model.get_weights()[0].ravel().tolist()}


def keras_runs(mode):
    with ff.init() as fleet:
        return {way: fit_keras(fleet, mode, way) for way in ("numpy", "torch")}


def test_keras_on_jax(forks):
    unbroken = forks.run(keras_runs, mode="unbroken")
    forks.run_until_killed(keras_runs, mode="killed")
    resumed = forks.run(keras_runs, mode="resumed")
    for way in "numpy", "torch":
        assert_whole_epochs([rank[way]["batches"] for rank in unbroken])
        assert_resumed([r[way] for r in unbroken], [r[way] for r in resumed], SAVED + 2)
