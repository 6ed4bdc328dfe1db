"""How many rows and bytes go between ranks, as the Count step carries them."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def encode(tallies: ArrayLike) -> bytes:
    """`tallies` has a pair of rows and bytes for each rank."""
    return np.asarray(tallies, "<u8").tobytes()


def decode(data: bytes) -> NDArray[np.uint64]:
    return np.frombuffer(data, "<u8").reshape(-1, 2)
