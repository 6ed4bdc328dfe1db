"""Writes a made-up click log: three days to train on, and one to test on."""

import math
import random
from pathlib import Path

TOPICS = ["books", "cars", "food", "games", "music", "pets", "sport", "travel"]
ROWS_PER_DAY = 20_000

rng = random.Random(0)
appeal = [rng.gauss(0, 1) for _ in range(200)]  # Of each ad.
eagerness = {topic: rng.gauss(0, 0.7) for topic in TOPICS}


def impression(day: int, row: int) -> str:
    second = row * 86_400 // ROWS_PER_DAY
    ad = rng.randrange(len(appeal))
    interests = rng.sample(TOPICS, rng.randrange(4))
    price = round(rng.uniform(0.1, 2), 2)
    # Each day is a campaign on another site, and some sites get far more clicks.
    site, lift = [("news", -1), ("blog", 0), ("shop", 1), ("blog", 0)][day - 1]
    score = lift + appeal[ad] + sum(map(eagerness.get, interests)) - price
    clicked = int(rng.random() < 1 / (1 + math.exp(-score)))
    time = f"2026-03-0{day}T{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}"
    return f"{time},{site},ad-{ad},{'|'.join(interests)},{price},{clicked}\n"


for day, folder in enumerate(["train", "train", "train", "test"], 1):
    path = Path(f"logs/{folder}/day-{day}.csv")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as log:
        log.write("time,site,ad,interests,price,clicked\n")
        log.writelines(impression(day, row) for row in range(ROWS_PER_DAY))
