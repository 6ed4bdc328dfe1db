"""Runs of each framework with drawn options: unbroken, stopped at a drawn place, and resumed.

A run notes each step that it trains on, as a list with the numbers of each loader's rows. A stopped
run notes only those that its checkpoint holds.
"""

import json
import logging
import random
import warnings
from contextlib import suppress
from pathlib import Path

from cluster import own_rank
from forked import EPOCHS, clicks, linear_model, loss_of

import fleetfeed as ff

KINDS = {
    "plain": {},
    "keyed": {"uid_slot": "n", "shuffle_by_uid": True},
    "in order": {},
    "stream": {"kind": ff.QueueDataset, "shuffle_buffer": 20},
}


class Stop(Exception):
    pass


class Run:
    """A subclass draws its framework's options, and trains."""

    kinds = tuple(KINDS)
    saves_the_seed = True
    join = staticmethod(ff.init)

    def __init__(self, seed, mode, stop=None):
        """`stop` is the number of steps after which a stopped run saves."""
        self.mode, self.stop, self.steps = mode, stop if mode == "stopped" else None, []
        self.folder = Path(f"{type(self).__name__}-{seed}").absolute()
        draw = random.Random(seed)
        self.options = {
            "loaders": [self.draw_loader(draw)],
            "knows_the_seed": draw.random() < 0.5 or not self.saves_the_seed,
        }
        self.draw_options(draw, self.options)

    def draw_loader(self, draw):
        return draw.choice(self.kinds), draw.choice([13, 16, 25, 40])

    def loaders(self, **arguments):
        seed = 7 if self.mode != "resumed" or self.options["knows_the_seed"] else None
        return [
            ff.torch.DataLoader(
                clicks(ff.init(), batch_size=size, last_batch="pad", **KINDS[kind]),
                seed=seed,
                shuffle=kind != "in order",
                **arguments,
            )
            for kind, size in self.options["loaders"]
        ]

    def note(self, *batches):
        self.steps.append([batch and batch["n"][batch.mask].tolist() for batch in batches])

    @property
    def is_due(self):
        return self.stop is not None and len(self.steps) >= self.stop

    @property
    def has_whole_epochs(self):
        return True


def run_three_ways(framework, seeds):
    """For each seed, the options and the steps of each run."""
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    kind, results = FRAMEWORKS[framework], []
    with kind.join():
        for seed in seeds:
            runs, stop = {}, None
            for mode in "unbroken", "stopped", "resumed":
                run = runs[mode] = kind(seed, mode, stop)
                if own_rank() == 0:
                    print(f"seed {seed}, {mode}, stop {stop}: {run.options}", flush=True)
                with suppress(Stop):
                    run.train()
                stop = stop or random.Random(seed).randrange(1, len(run.steps))
                _barrier()
            steps = {mode: run.steps for mode, run in runs.items()}
            results.append({**steps, "options": run.options, "is_whole": run.has_whole_epochs})
    return results


def _barrier():
    from torch import distributed

    distributed.barrier()


class LightningRun(Run):
    places = "step start", "step end", "max_steps", "should_stop", "validation", "epoch end"

    def draw_options(self, draw, options):
        options["loaders"] += [self.draw_loader(draw) for _ in range(draw.choice([0, 0, 1, 2]))]
        has_length = all(kind != "stream" for kind, _ in options["loaders"])
        options |= {
            "place": draw.choice(self.places),
            "mode": draw.choice(["max_size_cycle", "min_size", "max_size"]),
            "one_cycle": has_length and draw.random() < 0.5,
            "lr_find": draw.random() < 0.2,
            "validates": draw.random() < 0.5,
            "trainer": {
                "precision": draw.choice(["32-true", "64-true", "bf16-true"]),
                "accumulate_grad_batches": draw.choice([1, 1, 2]),
                "limit_train_batches": draw.choice([None, None, None, 2, 3, 100]),
                "val_check_interval": draw.choice([None, 2]),
                "reload_dataloaders_every_n_epochs": draw.choice([0, 0, 0, 1]),
            },
        }
        options["validates"] |= options["place"] == "validation"
        # A loader that is made in a later epoch has no state to take the seed from.
        options["knows_the_seed"] |= options["trainer"]["reload_dataloaders_every_n_epochs"] > 0

    @property
    def has_whole_epochs(self):
        options = self.options
        return len(options["loaders"]) == 1 and options["trainer"]["limit_train_batches"] in (
            None,
            100,
        )

    def strategy(self):
        return "ddp"

    def train(self):
        import lightning
        from lightning.pytorch.tuner import Tuner

        options, path = self.options, self.folder / "saved.ckpt"
        limits = {"max_epochs": EPOCHS}
        if self.stop and options["place"] == "max_steps":
            limits["max_steps"] = -(-self.stop // options["trainer"]["accumulate_grad_batches"])
        trainer = lightning.Trainer(
            accelerator="cpu",
            devices=2,
            strategy=self.strategy(),
            default_root_dir=self.folder,
            limit_val_batches=None if options["validates"] else 0,
            **dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False),
            enable_model_summary=False,
            **options["trainer"],
            **limits,
        )
        model = self.model(path)
        if self.stop and options["lr_find"]:
            stop, self.stop = self.stop, None
            Tuner(trainer).lr_find(model, num_training=3, update_attr=False)
            self.stop, self.steps = stop, []
        trainer.fit(model, ckpt_path=path if self.mode == "resumed" else None)
        if self.stop:
            trainer.save_checkpoint(path)

    def model(self, path):
        import lightning
        import torch
        from lightning.pytorch.utilities import CombinedLoader

        run, options = self, self.options

        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.linear = linear_model()

            def train_dataloader(self):
                loaders = run.loaders()
                return CombinedLoader(loaders, options["mode"]) if loaders[1:] else loaders[0]

            def val_dataloader(self):
                return ff.torch.DataLoader(clicks(ff.init(), batch_size=40), shuffle=False)

            def training_step(self, batch, index):
                run.note(*(batches := batch if isinstance(batch, list) else [batch]))
                return sum(loss_of(self.linear, each) for each in batches if each)

            def validation_step(self, batch, index):
                self.validated += batch.size

            def configure_optimizers(self):
                optimizer = torch.optim.SGD(self.parameters(), 0.01, momentum=0.5)
                if not options["one_cycle"]:
                    return optimizer
                assert self.trainer.estimated_stepping_batches > 0
                schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=999)
                return [optimizer], [{"scheduler": schedule, "interval": "step"}]

            def on_train_batch_start(self, batch, index):
                self.stop_at("step start")

            def on_train_batch_end(self, outputs, batch, index):
                self.stop_at("step end")
                self.trainer.should_stop = run.is_due and options["place"] == "should_stop"

            def on_validation_start(self):
                self.validated = 0

            def on_validation_end(self):
                if not self.trainer.sanity_checking:
                    assert ff.init().util.all_reduce(self.validated) == 150
                    self.stop_at("validation")

            def on_train_epoch_end(self):
                steps = self.trainer.fit_loop.epoch_loop.batch_progress.current.ready
                assert steps or run.mode == "resumed", "an epoch had no step"
                self.stop_at("epoch end")

            def stop_at(self, place):
                if run.is_due and place == options["place"]:
                    self.trainer.save_checkpoint(path)
                    raise Stop

        return Model()


class TensorParallelRun(LightningRun):
    """Both ranks hold one copy of the model, so each is a fleet of its own."""

    @staticmethod
    def join():
        from torch.distributed.device_mesh import init_device_mesh

        mesh = init_device_mesh("cpu", (1, 2), mesh_dim_names=("data", "tensor"))
        return ff.init(group=mesh["data"])

    def draw_options(self, draw, options):
        super().draw_options(draw, options)
        # Lightning cannot load this strategy's checkpoint from before the optimizer's first step.
        options["trainer"] |= {"precision": "32-true", "accumulate_grad_batches": 1}
        options["lr_find"] = False

    def strategy(self):
        from lightning.pytorch.strategies import ModelParallelStrategy

        return ModelParallelStrategy(1, 2, save_distributed_checkpoint=False)

    def model(self, path):
        from torch.distributed.tensor import Replicate
        from torch.distributed.tensor.parallel import RowwiseParallel, parallelize_module

        class Divided(type(super().model(path))):
            def configure_model(self):
                plan = RowwiseParallel(input_layouts=Replicate())
                parallelize_module(self.linear, self.device_mesh["tensor_parallel"], plan)

        return Divided()


class OwnLoopRun(Run):
    def draw_options(self, draw, options):
        options |= {"place": draw.choice(["step", "epoch"]), "peeks": draw.random() < 0.5}

    def loop(self, loader, batches, step, save):
        if self.options["peeks"]:
            next(iter(batches), None)
        for _ in range(loader.epoch, EPOCHS):
            for batch in batches:
                step(batch)
                self.note(batch)
                self.stop_at("step", save)
            self.stop_at("epoch", save)

    def stop_at(self, place, save):
        if self.is_due and place == self.options["place"]:
            save()
            raise Stop


class FabricRun(OwnLoopRun):
    def train(self):
        import lightning

        fabric = lightning.Fabric(accelerator="cpu", devices=2, strategy="ddp")
        fabric.launch()
        model, (loader,), path = fabric.setup(linear_model()), self.loaders(), self.folder / "saved"
        batches, state = fabric.setup_dataloaders(loader), {"model": model, "data": loader}
        if self.mode == "resumed":
            fabric.load(path, state)
        self.loop(
            loader,
            batches,
            step=lambda batch: fabric.backward(loss_of(model, batch)),
            save=lambda: fabric.save(path, state),
        )


class AccelerateRun(OwnLoopRun):
    def draw_options(self, draw, options):
        super().draw_options(draw, options)
        options["steps_scheduler"] = draw.random() < 0.5

    def train(self):
        import torch
        from accelerate import Accelerator

        is_stepped = self.options["steps_scheduler"]
        accelerator = Accelerator(cpu=True, step_scheduler_with_optimizer=is_stepped)
        optimizer = torch.optim.SGD((model := linear_model()).parameters(), 0.01)
        model, optimizer, loader = accelerator.prepare(model, optimizer, *self.loaders())
        schedule = accelerator.prepare(torch.optim.lr_scheduler.StepLR(optimizer, 5))
        if self.mode == "resumed":
            accelerator.load_state(self.folder)

        def step(batch):
            accelerator.backward(loss_of(model, batch))
            optimizer.step()
            schedule.step()
            own = batch["n"][batch.mask]
            everyones = [n for each in ff.init().util.all_gather(own.tolist()) for n in each]
            assert accelerator.gather_for_metrics(own).tolist() == everyones

        self.loop(loader, loader, step, save=lambda: accelerator.save_state(self.folder))


class TrainerRun(Run):
    saves_the_seed = False

    def draw_options(self, draw, options):
        is_stream = options["loaders"][0][0] == "stream"
        options["prepares"] = draw.random() < 0.5
        options["arguments"] = {
            "gradient_accumulation_steps": 1 if is_stream else draw.choice([1, 2, 3]),
            **({"max_steps": 9} if is_stream else {"num_train_epochs": EPOCHS}),
        }

    @property
    def has_whole_epochs(self):
        return "max_steps" not in self.options["arguments"]

    def train(self):
        import torch
        import transformers

        run = self

        class Model(torch.nn.Linear):
            def forward(self, dense, numbers):
                run.steps.append([numbers.tolist()])
                return {"loss": super().forward(dense / 1000).square().mean()}

        class Trainer(transformers.Trainer):
            def get_train_dataloader(self):
                (loader,) = run.loaders(
                    transform=lambda b: {"dense": b["dense"], "numbers": b["n"][b.mask]}
                )
                return self.accelerator.prepare(loader) if run.options["prepares"] else loader

        class Stopper(transformers.TrainerCallback):
            def on_step_end(self, args, state, control, **others):
                if run.is_due:
                    control.should_save = control.should_training_stop = True

        arguments = transformers.TrainingArguments(
            self.folder,
            use_cpu=True,
            report_to=[],
            disable_tqdm=True,
            save_strategy="no",
            **self.options["arguments"],
        )
        trainer = Trainer(Model(2, 1), arguments, callbacks=[Stopper()])
        trainer.train(resume_from_checkpoint=self.mode == "resumed" or None)


class KerasRun(Run):
    def draw_options(self, draw, options):
        is_stream = options["loaders"][0][0] == "stream"
        options["place"] = draw.choice(["step", "epoch"])
        options["fits_once"] = not is_stream and draw.random() < 0.6

    def train(self):
        import jax
        import keras
        import numpy as np

        run, path = self, Path(f"{self.folder}-{own_rank()}.json")

        def note(numbers):
            run.steps.append([[n for n in numbers.tolist() if n >= 0]])

        class Model(keras.Model):
            def __init__(self):
                super().__init__()
                self.linear = keras.layers.Dense(1)

            def call(self, x):
                return self.linear(x["dense"])

            def train_step(self, state, data):
                jax.debug.callback(note, data[0]["n"], ordered=True)
                return super().train_step(state, data)

        def stop_at(place, **position):
            jax.effects_barrier()
            if run.is_due and place == run.options["place"]:
                path.write_text(json.dumps(loader.state_dict(**position)))
                raise Stop

        def inputs(batch):
            numbers = batch["n"].where(batch.mask, -1)
            return {"dense": batch["dense"] / 1000, "n": numbers}, batch["label"]

        (loader,), model = self.loaders(transform=inputs), Model()
        model({"dense": np.zeros((1, 2)), "n": np.zeros(1)})
        model.compile(keras.optimizers.SGD(0.01), "mse")
        if self.mode == "resumed":
            loader.load_state_dict(json.loads(path.read_text()))
        saver = keras.callbacks.LambdaCallback(
            on_train_batch_end=lambda index, logs: stop_at("step", steps=index + 1),
            on_epoch_end=lambda epoch, logs: stop_at("epoch"),
        )
        options = {"shuffle": False, "verbose": 0, "callbacks": [saver]}
        if self.options["fits_once"]:
            model.fit(loader, initial_epoch=loader.epoch, epochs=EPOCHS, **options)
            return
        while loader.epoch < EPOCHS:
            batches = ([*map(_as_numpy, batch)] for batch in loader)
            if (first := next(batches, None)) is not None:  # Keras refuses an empty pass.
                model.fit((tuple(each) for part in ([first], batches) for each in part), **options)


def _as_numpy(tensors):
    if isinstance(tensors, dict):
        return {name: each.numpy() for name, each in tensors.items()}
    return tensors.numpy()


FRAMEWORKS = {
    "lightning": LightningRun,
    "tensor parallel": TensorParallelRun,
    "fabric": FabricRun,
    "accelerate": AccelerateRun,
    "trainer": TrainerRun,
    "keras": KerasRun,
}
