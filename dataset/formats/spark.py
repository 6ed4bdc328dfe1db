"""Spark's vectors: structs that are sparse in some rows and dense in others."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetfeed.dataset.formats.cells import Cells
from fleetfeed.dataset.schema.ragged import offsets_of
from fleetfeed.dataset.schema.slot import MAX_WIDTH

_DENSE = 1


def is_vector(kind: Any) -> bool:
    names = [kind.field(number).name for number in range(kind.num_fields)]
    # Older pyarrows sort the fields of a struct whose type they infer.
    return sorted(names) == ["indices", "size", "type", "values"]


def indices_of(type: Cells, size: Cells, indices: Cells, values: Cells) -> Cells:
    """The index of each of `values`. Spark stores none for a dense row."""
    is_dense, lengths = type.values == _DENSE, _lengths_of(values)
    if (_lengths_of(indices) != np.where(is_dense, 0, lengths)).any():
        raise ValueError("a sparse vector has more indices than values, or fewer")
    offsets = offsets_of(lengths)
    every = np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)
    every[np.repeat(~is_dense, lengths)] = indices.values
    return Cells(every, offsets=offsets)


def dense_values_of(type: Cells, size: Cells, indices: Cells, values: Cells) -> Cells:
    """Each row with its zeros."""
    lengths = _lengths_of(values)
    sizes = np.where(type.values == _DENSE, lengths, size.values)
    every = indices_of(type, size, indices, values).values
    if ((sizes < 0) | (sizes > MAX_WIDTH)).any():
        raise ValueError("a vector is too long to be read whole: read its indices and its values")
    if ((every < 0) | (every >= np.repeat(sizes, lengths))).any():
        raise ValueError("a sparse vector has an index beyond its size")
    offsets = offsets_of(sizes)
    positions = every + np.repeat(offsets[:-1], lengths)
    dense, valid = np.zeros(offsets[-1], values.values.dtype), np.ones(offsets[-1], np.bool_)
    dense[positions], valid[positions] = (
        values.values,
        True if values.valid is None else values.valid,
    )
    return Cells(dense, None, valid, offsets)


def _lengths_of(lists: Cells) -> NDArray[np.int64]:
    if lists.offsets is None:
        raise TypeError("a vector's indices and values must be lists")
    return np.diff(lists.offsets)
