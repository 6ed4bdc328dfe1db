"""Writes some days of an ad server's logs: python make_days.py FOLDER

A purchase is logged on the day of its click or on the next, and some clicks lead to two. From the
third day on, the clicks also say which device they came from.
"""

import csv
import random
import sys
from pathlib import Path

DAYS, CLICKS_PER_DAY, FIRST_DAY_WITH_DEVICES = 5, 1500, 2


def write(path: Path, rows: list[dict[str, object]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def main(folder: Path) -> None:
    draw = random.Random(0)
    purchases: list[list[dict[str, object]]] = [[] for _ in range(DAYS + 1)]
    for day in range(DAYS):
        clicks = []
        for number in range(CLICKS_PER_DAY):
            ad, device = draw.randrange(20 + 5 * day), draw.choice(["phone", "desktop"])
            click: dict[str, object] = {"request": f"r-{day}-{number}", "ad": f"ad-{ad}"}
            clicks.append(click | {"device": device} if day >= FIRST_DAY_WITH_DEVICES else click)
            if draw.random() < (0.9 if ad % 2 else 0.3) * (1 if device == "desktop" else 0.2):
                for _ in range(draw.choice([1, 1, 2])):
                    purchase = {"request": click["request"], "revenue": draw.randrange(5, 100)}
                    purchases[day + draw.randrange(2)].append(purchase)
        write(folder / f"day-{day}/clicks.csv", clicks)
        write(folder / f"day-{day}/purchases.csv", purchases[day])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
