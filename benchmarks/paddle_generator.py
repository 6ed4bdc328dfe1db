"""Raw logs to MultiSlot text, the way a Paddle user would: python paddle_generator.py FORMAT"""

import sys
from collections.abc import Callable, Iterator

from paddle.distributed import fleet

NAMES = ["label", "dense", *(f"C{number}" for number in range(1, 27))]
Sample = list[tuple[str, list[str]]]


def from_pairs(line: str) -> Sample:
    values: dict[str, list[str]] = {name: [] for name in NAMES}
    for pair in line.split():
        name, value = pair.split(":")
        values[name].append(value)
    return [(name, each or ["0"]) for name, each in values.items()]


def from_criteo(line: str) -> Sample:
    cells = line.rstrip("\n").split("\t")
    ids = ([str(int(cell or "0", 16))] for cell in cells[14:])
    return list(zip(NAMES, [cells[:1], [cell or "0" for cell in cells[1:14]], *ids], strict=True))


# The string generator is the faster of Paddle's two.
class Generator(fleet.MultiSlotStringDataGenerator):
    def generate_sample(self, line: str) -> Callable[[], Iterator[Sample]]:
        return lambda: iter([convert(line)])


convert = from_criteo if sys.argv[1] == "criteo" else from_pairs
Generator().run_from_stdin()
