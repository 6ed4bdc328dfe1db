"""Seeds for the calls that are given none."""

import random
import secrets

_source: random.Random = secrets.SystemRandom()


def draw_seed() -> int:
    return _source.getrandbits(53)  # It survives a trip through JSON's doubles.


def draw_as_partners_do(has_partners: bool) -> None:
    """Tensor-parallel partners are in different fleets, and yet must get the same batches."""
    global _source
    _source = random.Random(0) if has_partners else secrets.SystemRandom()
