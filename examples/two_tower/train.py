"""Which film will this user rate next? torchrun --nproc-per-node 2 train.py FOLDER [EPOCHS]

One tower sums up a user's earlier films, and the other embeds a film. They train on sampled
negatives, and are scored on each user's last rating, which training never sees.
"""

import sys
from pathlib import Path

import torch
from torch import distributed, nn

import fleetfeed as ff
from fleetfeed.torch import DataLoader, TensorBatch

EPOCHS, HISTORY, NEGATIVES, WIDTH, USERS_PER_STEP, TOP = 5, 30, 64, 64, 8, 20
RATINGS = [
    ff.Slot("user", "int64", [], columns=["user_id:token"]),
    ff.Slot("film", "int64", [], columns=["item_id:token"]),
    ff.Slot("time", "time", [], columns=["timestamp:float"], unit="s"),
]


class TwoTowers(nn.Module):
    def __init__(self, films: int) -> None:
        super().__init__()
        self.films, self.biases = nn.Embedding(films, WIDTH), nn.Embedding(films, 1)
        self.earlier = nn.Embedding(films, WIDTH, padding_idx=0)
        for table in self.films, self.biases, self.earlier:
            nn.init.normal_(table.weight, std=0.05)
        self.recency = nn.Parameter(torch.linspace(-3, 0, HISTORY))
        self.dropout = nn.Dropout(0.3)

    def users(self, earlier: torch.Tensor) -> torch.Tensor:
        # A short history gives as long a vector as a full one.
        weights = nn.functional.normalize(self.recency.exp() * (earlier > 0), dim=1) / 4
        pooled = nn.functional.embedding_bag(
            earlier, self.earlier.weight, per_sample_weights=weights, mode="sum"
        )
        return self.dropout(pooled)

    def forward(self, earlier: torch.Tensor, films: torch.Tensor) -> torch.Tensor:
        """The score of each row's candidates."""
        likeness = self.films(films) @ self.users(earlier)[..., None]
        return (likeness + self.biases(films))[..., 0]


def hits(model: TwoTowers, batch: TensorBatch) -> torch.Tensor:
    """For each held-out film, whether it is among the best of those that its user had not rated."""
    rows = batch["is_last"].bool()
    film, seen = batch["film"][rows], batch["seen"][rows]
    scores = model.users(batch["earlier"][rows]) @ model.films.weight.T + model.biases.weight.T
    scores = scores.scatter(1, seen, -torch.inf)
    scores[:, 0] = -torch.inf  # A film that training has not seen is a miss.
    return (scores.topk(TOP).indices == film[:, None]).any(1)


def main(folder: Path, epochs: int) -> None:
    distributed.init_process_group("gloo")
    fleet = ff.init()
    ratings = ff.read(
        folder / "ml-100k.inter",
        RATINGS,
        data_format="csv",
        group_by="user",
        order_by="time",
        batch_size=USERS_PER_STEP // fleet.worker_num(),
        last_batch="pad",
    )
    is_last = ff.later_rows() == 0
    train = ratings.filter(~is_last)
    films = train.build_vocabulary("film")["film"]
    film = ff.col("film").lookup(films)
    earlier = film.history(HISTORY).pad(HISTORY, side="left")
    most = int(ratings.describe(ff.later_rows())["later_rows"].max)
    seen = film.history(most)
    negatives = ff.negatives(films, NEGATIVES, exclude=[film, seen])
    train.set_features(ff.Features(film=film, earlier=earlier, negatives=negatives))
    # The last rating's history is made of the others, so scoring reads all ratings.
    ratings.set_features(
        ff.Features(film=film, earlier=earlier, seen=seen.pad(most), is_last=is_last)
    )
    loader, validation = DataLoader(train, seed=7), DataLoader(ratings, shuffle=False)

    torch.manual_seed(0)
    model, log_q = TwoTowers(len(films)), torch.from_numpy(films.log_probabilities())
    replicated = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.02, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, epochs * len(loader))
    for epoch in range(epochs):
        model.train()
        for batch in loader:
            candidates = torch.cat([batch["film"][:, None], batch["negatives"]], 1)[batch.mask]
            # Popular films are drawn more often, which the logQ correction takes back.
            logits = replicated(batch["earlier"][batch.mask], candidates) - log_q[candidates]
            optimizer.zero_grad()
            (-logits.log_softmax(1)[:, 0].sum()).backward()
            optimizer.step()
            schedule.step()
        model.eval()
        with torch.no_grad():
            own = torch.cat([hits(model, batch) for batch in validation])
        found, users = fleet.util.all_reduce([int(own.sum()), len(own)])
        if fleet.is_first_worker():
            print(
                f"epoch {epoch}: recall at {TOP} {found / users:.3f} for {users} users", flush=True
            )
    fleet.close()
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else EPOCHS)
