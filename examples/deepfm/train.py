"""DeepFM on Criteo rows, with DDP: torchrun --nproc-per-node 2 train.py FILES CHECKPOINT

Run it again after a kill, on any number of trainers that divides the global batch, and it goes on.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import distributed, nn

import fleetfeed as ff
from fleetfeed.torch import TensorBatch, to_tensors

BUCKETS, WIDTH, GLOBAL_BATCH, SCORE_BINS = 1000, 8, 120, 4096
SLOTS = ff.criteo_slots(buckets=BUCKETS)
CATEGORIES = [slot.name for slot in SLOTS if slot.shape is None]


class DeepFM(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        # An embedding's first number is its own weight, and the rest take part in the products.
        bags = [nn.EmbeddingBag(BUCKETS, 1 + WIDTH, mode="sum") for _ in CATEGORIES]
        self.bags = nn.ModuleList(bags)
        for bag in bags:
            nn.init.normal_(bag.weight, std=0.01)
        self.deep = nn.Sequential(
            nn.Linear(13 + len(bags) * WIDTH, 32), nn.Tanh(), nn.Linear(32, 1)
        )

    def forward(self, batch: TensorBatch) -> torch.Tensor:
        inputs = map(batch.embedding_bag_inputs, CATEGORIES)
        pooled = torch.stack([bag(*ids) for bag, ids in zip(self.bags, inputs, strict=True)], dim=1)
        weights, vectors = pooled[..., 0], pooled[..., 1:]
        products = (vectors.sum(1).square() - vectors.square().sum(1)).sum(1) / 2
        deep = self.deep(torch.cat([batch["dense"].asinh() / 4, vectors.flatten(1)], dim=1))
        return weights.sum(1) + products + deep[:, 0]


def train_step(
    model: nn.Module, optimizer: torch.optim.Optimizer, batch: TensorBatch, fleet: ff.Fleet
) -> None:
    losses = nn.functional.binary_cross_entropy_with_logits(
        model(batch), batch["label"][:, 0].float(), reduction="none"
    )
    real_rows = fleet.util.all_reduce(int(batch.mask.sum()))
    # DDP averages over the trainers; this makes that the mean over the real rows of all of them.
    loss = losses[batch.mask].sum() * fleet.worker_num() / real_rows
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


@torch.no_grad()
def area_under_curve(model: nn.Module, dataset: ff.InMemoryDataset, fleet: ff.Fleet) -> float:
    counts = np.zeros((2, SCORE_BINS), np.int64)  # By label and score.
    for batch in map(to_tensors, dataset):
        bins = (model(batch).sigmoid() * (SCORE_BINS - 1)).long()
        np.add.at(counts, (batch["label"][batch.mask, 0].numpy(), bins[batch.mask].numpy()), 1)
    others, clicks = fleet.util.all_reduce(counts)
    return float(clicks @ (others.cumsum() - others / 2) / (clicks.sum() * others.sum()))


def save(checkpoint: dict[str, object], path: Path) -> None:
    torch.save(checkpoint, draft := path.with_suffix(".draft"))
    draft.replace(path)


def main(files: str, path: Path, epochs: int) -> None:
    distributed.init_process_group("gloo")
    fleet = ff.init()
    batch_size, spare = divmod(GLOBAL_BATCH, fleet.worker_num())
    if spare:
        raise SystemExit(f"the number of trainers must divide {GLOBAL_BATCH}")
    dataset = ff.InMemoryDataset()
    dataset.init(batch_size=batch_size, use_var=SLOTS, data_format="criteo", last_batch="pad")
    dataset.set_filelist(files, share_among=fleet)
    dataset.load_into_memory()

    torch.manual_seed(0)
    model, first_epoch = DeepFM(), 0
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.5)
    if path.exists():
        checkpoint = torch.load(path)
        model.load_state_dict(checkpoint["model"])
        optimizer.load_state_dict(checkpoint["optimizer"])
        dataset.load_state_dict(checkpoint["data"])
        first_epoch = checkpoint["data"]["epoch"]
    replicated = nn.parallel.DistributedDataParallel(model)

    for epoch in range(first_epoch, epochs):
        dataset.global_shuffle(fleet, seed=7, epoch=epoch)
        if epoch + 1 < epochs:
            dataset.prepare_shuffle(fleet)
        for batch in map(to_tensors, dataset):
            train_step(replicated, optimizer, batch, fleet)
            if fleet.is_first_worker():
                parts = {"model": model, "optimizer": optimizer, "data": dataset}
                save(state := {name: part.state_dict() for name, part in parts.items()}, path)
                print(f"epoch {epoch}: saved after {state['data']['position']} rows", flush=True)
        auc = area_under_curve(model, dataset, fleet)
        if fleet.is_first_worker():
            print(f"epoch {epoch}: AUC on the training rows {auc:.4f}", flush=True)
    fleet.close()
    distributed.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files")
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()
    main(options.files, options.checkpoint, options.epochs)
