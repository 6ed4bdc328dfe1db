"""Trains a click model: torchrun --standalone --nproc-per-node 2 train.py"""

from pathlib import Path

import clicks
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits as log_loss

import fleetfeed as ff
from fleetfeed.torch import DataLoader, to_tensors

EPOCHS, GLOBAL_BATCH, CHECKPOINT = 3, 240, Path("checkpoint.pt")


class ClickModel(nn.Module):
    """Logistic regression, with a weight for each id and one for the price."""

    def __init__(self):
        super().__init__()
        self.ids = nn.EmbeddingBag(clicks.BUCKETS, 1, mode="sum")
        self.price = nn.Linear(1, 1)
        nn.init.zeros_(self.ids.weight)

    def forward(self, batch):
        logits = self.price(batch["price"])
        for name in "site", "ad", "interests":
            logits = logits + self.ids(*batch.embedding_bag_inputs(name))
        return logits[:, 0]


@torch.no_grad()
def evaluate(model, ds, fleet):
    """The mean log loss over all trainers' rows."""
    total = 0.0
    for batch in map(to_tensors, ds):
        total += log_loss(model(batch), batch["clicked"], reduction="sum").item()
    return fleet.util.all_reduce(total) / ds.get_memory_data_size(fleet)


torch.distributed.init_process_group("gloo")
fleet = ff.init()
train = clicks.load("logs/train", GLOBAL_BATCH // fleet.worker_num())
test = clicks.load("logs/test", 1024)
loader = DataLoader(train, seed=7)

torch.manual_seed(0)
model = ClickModel()
optimizer = torch.optim.Adagrad(model.parameters(), lr=0.1)
parts = {"model": model, "optimizer": optimizer, "data": loader}

if CHECKPOINT.exists():
    for name, state in torch.load(CHECKPOINT).items():
        parts[name].load_state_dict(state)
    if fleet.is_first_worker():
        print(f"resuming epoch {loader.epoch}")

ddp = nn.parallel.DistributedDataParallel(model)
for epoch in range(loader.epoch, EPOCHS):
    for step, batch in enumerate(loader, 1):
        optimizer.zero_grad()
        log_loss(ddp(batch), batch["clicked"]).backward()
        optimizer.step()
        if step % 100 == 0 and fleet.is_first_worker():
            torch.save({name: part.state_dict() for name, part in parts.items()}, "draft.pt")
            Path("draft.pt").replace(CHECKPOINT)  # A kill never leaves half a checkpoint.
    loss = evaluate(model, test, fleet)
    if fleet.is_first_worker():
        print(f"epoch {epoch}: test log loss {loss:.3f}")

if fleet.is_first_worker():
    torch.save(model.state_dict(), "model.pt")
fleet.close()
torch.distributed.destroy_process_group()
