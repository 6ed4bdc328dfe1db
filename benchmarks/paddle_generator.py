"""Criteo's raw TSV to MultiSlot text, the way a Paddle user would."""

from collections.abc import Callable, Iterator

from paddle.distributed import fleet

NAMES = ["label", "dense", *(f"C{number}" for number in range(1, 27))]
Sample = list[tuple[str, list[str]]]


def sample_of(line: str) -> Sample:
    cells = line.rstrip("\n").split("\t")
    ids = ([str(int(cell or "0", 16))] for cell in cells[14:])
    return list(zip(NAMES, [cells[:1], [cell or "0" for cell in cells[1:14]], *ids], strict=True))


# The string generator is the faster of Paddle's two.
class Generator(fleet.MultiSlotStringDataGenerator):
    def generate_sample(self, line: str) -> Callable[[], Iterator[Sample]]:
        return lambda: iter([sample_of(line)])


Generator().run_from_stdin()
