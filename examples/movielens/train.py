"""Will this user like this film? torchrun --nproc-per-node 2 train.py FOLDER

The model attends to the user's earlier films and ratings. It trains on the earliest 80% of all
ratings, and is scored on the rest.
"""

import sys
from pathlib import Path

import torch
from torch import distributed, nn

import fleetfeed as ff
from fleetfeed.torch import DataLoader, TensorBatch

EPOCHS, HISTORY, WIDTH, USERS_PER_STEP = 4, 30, 16, 8
FORMAT = {"data_format": "csv", "list_separator": " ", "quote": ""}
RATINGS = [
    ff.Slot("user", "int64", [], columns=["user_id:token"]),
    ff.Slot("film", "int64", [], columns=["item_id:token"]),
    ff.Slot("stars", "int64", [], columns=["rating:float"]),
    ff.Slot("time", "int64", [], columns=["timestamp:float"]),
]
FILMS = [
    ff.Slot("film", "int64", [], columns=["item_id:token"]),
    ff.Slot("genres", "int64", columns=["class:token_seq"], hashed=True),
]


class AttentionModel(nn.Module):
    def __init__(self, films: int, genres: int) -> None:
        super().__init__()
        self.films, self.genres = nn.Embedding(films, WIDTH), nn.EmbeddingBag(genres, WIDTH)
        self.stars, self.biases = nn.Embedding(6, WIDTH), nn.Embedding(films, 1)
        for table in self.films, self.genres, self.biases:
            nn.init.normal_(table.weight, std=0.01)
        self.head = nn.Sequential(nn.Linear(2 * WIDTH, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, batch: TensorBatch) -> torch.Tensor:
        film = self.films(batch["film"]) + self.genres(*batch.embedding_bag_inputs("genres"))
        likeness = (self.films(batch["earlier_films"]) * film[:, None]).sum(2)
        attention = likeness.masked_fill(batch["earlier_stars"] == 0, -1e4).softmax(1)
        taste = (attention[..., None] * self.stars(batch["earlier_stars"])).sum(1)
        return (self.head(torch.cat([film, taste], 1)) + self.biases(batch["film"]))[:, 0]


def main(folder: Path) -> None:
    distributed.init_process_group("gloo")
    fleet = ff.init()
    # Every trainer needs the whole side table.
    catalogue = ff.read(folder / "ml-100k.item", FILMS, fleet=ff.ALONE, batch_size=10**6, **FORMAT)
    genres = catalogue.build_vocabulary("genres")["genres"]
    table = ff.Features(genres=ff.col("genres").lookup(genres))(next(iter(catalogue)))

    users = USERS_PER_STEP // fleet.worker_num()
    ratings = ff.read(folder / "ml-100k.inter", RATINGS, batch_size=users, **FORMAT)
    ratings.update_settings(group_by="user", order_by="time", last_batch="pad")
    is_late = ff.col("time") >= ratings.describe("time")["time"].quantiles(0.8)
    train = ratings.filter(~is_late)
    films = train.build_vocabulary("film", min_count=3)["film"]
    film = ff.col("film").lookup(films)
    features = ff.Features(
        film=film,
        genres=ff.col("film").join(table["film"], table["genres"]),
        earlier_films=film.history(HISTORY).pad(HISTORY, side="left"),
        earlier_stars=ff.col("stars").history(HISTORY).pad(HISTORY, side="left"),
        liked=ff.col("stars") >= 4,
        is_late=is_late,
    )
    train.set_features(features)
    # A late rating's history has early ones in it, so scoring reads all ratings.
    ratings.set_features(features)
    loader, validation = DataLoader(train, seed=7), DataLoader(ratings, shuffle=False)

    torch.manual_seed(0)
    model = AttentionModel(len(films), len(genres))
    replicated = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    for epoch in range(EPOCHS):
        for batch in loader:
            optimizer.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(
                replicated(batch), batch["liked"].float(), batch.mask.float(), reduction="sum"
            ).backward()
            optimizer.step()
        with torch.no_grad():
            parts = [(b["liked"], model(b), b["is_late"], b["user"]) for b in validation]
        liked, scores, late, users = map(torch.cat, zip(*parts, strict=True))
        auc = ff.metrics.auc(liked, scores, fleet=fleet, mask=late, groups=users)
        scored = fleet.util.all_reduce(int(late.sum()))
        if fleet.is_first_worker():
            print(f"epoch {epoch}: per-user AUC {auc:.3f} on {scored} late ratings", flush=True)
    fleet.close()
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
