import os

import numpy as np
import pytest

import fleetfeed as ff
from fleetfeed.common import parcels


def arrays_of(size):
    return [np.arange(size), np.zeros(0, np.float32), np.arange(size) % 3 == 0]


def assert_holds(parcel, size):
    opened, expected = parcel.open(), arrays_of(size)
    assert [(a.dtype, a.tolist()) for a in opened] == [(a.dtype, a.tolist()) for a in expected]


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="conda's Pythons lack memory files")
def test_a_file_is_used_again_only_once_its_parcel_is_opened():
    first, second = parcels.send(arrays_of(50_000)), parcels.send(arrays_of(7))
    assert_holds(first, 50_000)
    third = parcels.send(arrays_of(3))
    assert third.path == first.path != second.path
    with pytest.raises(ff.FleetFeedError, match="taken twice"):
        first.open()
    assert_holds(second, 7)
    assert_holds(third, 3)
