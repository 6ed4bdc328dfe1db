"""DeepFM on Criteo rows, with DDP: torchrun --nproc-per-node 2 train.py FILES CHECKPOINT

Run it again after a kill, on any number of trainers that divides the global batch, and it goes on.
"""

import argparse
from pathlib import Path

import torch
from torch import distributed, nn

import fleetfeed as ff
from fleetfeed.torch import DataLoader, TensorBatch

WIDTH, GLOBAL_BATCH = 8, 120
CATEGORIES = [f"C{i}" for i in range(1, 27)]


class DeepFM(nn.Module):
    def __init__(self, vocabularies: dict[str, ff.Vocabulary]) -> None:
        super().__init__()
        # An embedding's first number is its own weight, and the rest take part in the products.
        bags = [
            nn.EmbeddingBag(len(vocabularies[name]), 1 + WIDTH, mode="sum") for name in CATEGORIES
        ]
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
        deep = self.deep(torch.cat([batch["dense"], vectors.flatten(1)], dim=1))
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
def area_under_curve(model: nn.Module, loader: DataLoader, fleet: ff.Fleet) -> float:
    parts = [(batch["label"][:, 0], model(batch), batch.mask) for batch in loader]
    labels, scores, mask = map(torch.cat, zip(*parts, strict=True))
    return ff.metrics.auc(labels, scores, fleet=fleet, mask=mask)


def features_for(train: ff.InMemoryDataset) -> ff.Features:
    vocabularies = train.build_vocabulary(CATEGORIES, min_count=2)
    indices = {name: ff.col(name).lookup(vocabularies[name]) for name in CATEGORIES}
    return ff.Features(dense=ff.col("dense").clip(0, None).log1p() / 4, **indices)


def save(checkpoint: dict[str, object], path: Path) -> None:
    torch.save(checkpoint, draft := path.with_suffix(".draft"))
    draft.replace(path)


def main(files: str, path: Path, epochs: int) -> None:
    distributed.init_process_group("gloo")
    fleet = ff.init()
    batch_size, spare = divmod(GLOBAL_BATCH, fleet.worker_num())
    if spare:
        raise SystemExit(f"the number of trainers must divide {GLOBAL_BATCH}")
    dataset = ff.read(
        files, ff.criteo_slots(), data_format="criteo", batch_size=batch_size, last_batch="pad"
    )
    train, valid = dataset.split([0.8, 0.2], seed=1)
    features = features_for(train)
    train.set_features(features)
    valid.set_features(features)
    loader, validation = DataLoader(train, seed=7), DataLoader(valid, shuffle=False)

    torch.manual_seed(0)
    model = DeepFM(features.vocabularies)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.5)
    parts = {"model": model, "optimizer": optimizer, "data": loader}
    if path.exists():
        for name, state in torch.load(path).items():
            parts[name].load_state_dict(state)
    replicated = nn.parallel.DistributedDataParallel(model)

    for epoch in range(loader.epoch, epochs):
        for step, batch in enumerate(loader, 1):
            train_step(replicated, optimizer, batch, fleet)
            if fleet.is_first_worker():
                save({name: part.state_dict() for name, part in parts.items()}, path)
                print(f"epoch {epoch}: saved after {step} more steps", flush=True)
        auc = area_under_curve(model, validation, fleet)
        if fleet.is_first_worker():
            print(f"epoch {epoch}: AUC on the held-out rows {auc:.4f}", flush=True)
    fleet.close()
    distributed.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files")
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()
    main(options.files, options.checkpoint, options.epochs)
