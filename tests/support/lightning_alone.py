"""A model for Lightning on one trainer, and its checkpoints as JSON.

Run with a release installed, this writes that release's checkpoints to the path given.
"""

import json
import sys
import tempfile
from pathlib import Path

import lightning
import torch
from click_log import draw_rows, log_dataset, write_log
from lightning.pytorch.callbacks import ModelCheckpoint

import fleetfeed as ff

ROWS = draw_rows(40)
KINDS = {"shuffled": {}, "stream": {"kind": ff.QueueDataset, "shuffle_buffer": 8}}
_QUIET = ["logger", "enable_progress_bar", "enable_model_summary"]


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.zeros(1)), []

    def training_step(self, batch, index):
        self.seen.append(batch["n"].tolist())
        return self.weight.sum()

    def predict_step(self, batch, index):
        return batch["n"].tolist()

    validation_step = training_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def trainer_with(*callbacks, **options):
    options = {"max_epochs": 2, "enable_checkpointing": bool(callbacks), **options}
    quiet = dict.fromkeys(_QUIET, False)
    return lightning.Trainer(accelerator="cpu", callbacks=list(callbacks), **quiet, **options)


def loader_of(folder, kind="shuffled", rows=ROWS, **options):
    dataset = log_dataset(write_log(folder / "log", rows), batch_size=10, **KINDS[kind])
    return ff.torch.DataLoader(dataset, **{"seed": 7, **options})


def write_checkpoint(stored, path):
    torch.save({**stored, "state_dict": Model().state_dict()}, path)
    return path


def _stored_runs(folder, kind):
    every_step = ModelCheckpoint(folder, "{step}", save_top_k=-1, every_n_train_steps=1)
    every_epoch = ModelCheckpoint(folder, "{epoch}", save_top_k=-1)
    trainer_with(every_step, every_epoch).fit(model := Model(), loader_of(folder, kind))
    (cut := trainer_with(max_steps=6)).fit(Model(), loader_of(folder, kind))
    cut.save_checkpoint(folder / "max_steps.ckpt")
    for name in "step=2", "step=4", "epoch=0", "step=7", "max_steps":
        saved = torch.load(folder / f"{name}.ckpt") | {"state_dict": None, "callbacks": {}}
        yield f"{kind}, {name}", {"checkpoint": saved, "rest": model.seen[saved["global_step"] :]}


if __name__ == "__main__":
    lines = []
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as folder:
            for name, run in _stored_runs(Path(folder), kind):
                lines.append(f"{json.dumps(name)}: {json.dumps(run)}")
    Path(sys.argv[1]).write_text("{\n" + ",\n".join(lines) + "\n}\n")
