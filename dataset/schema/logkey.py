"""The numbers inside logkeys."""

import numpy as np
from numpy.typing import NDArray

from fleetfeed.dataset.schema.ragged import Ragged

CMATCH, RANK, SEARCH_ID = range(11, 14), range(14, 16), range(16, 32)


def read_number(logkeys: Ragged, characters: range) -> NDArray[np.int64]:
    """From as many of these characters as each key has. The parser has checked them."""
    numbers = np.zeros(len(logkeys), np.int64)
    starts, lengths = logkeys.offsets[:-1], logkeys.lengths
    for index in characters:
        present = lengths > index
        letters = logkeys.values[starts[present] + index]
        numbers[present] = numbers[present] << 4 | (letters & 15) + 9 * (letters >> 6)
    return numbers
