import os
import sys

import pytest
from cluster import wait_until
from samples import dataset_of, make_rows, rows_of, write_rows

from fleetfeed.common.gil import short_switch_interval


@pytest.fixture
def usual():
    wait_until(lambda: sys.getswitchinterval() > 1e-3, "earlier work in the background to end")
    yield (seconds := sys.getswitchinterval())
    sys.setswitchinterval(seconds)


def test_the_interval_is_short_only_while_a_preload_reads(tmp_path, usual):
    os.mkfifo(path := tmp_path / "slow")
    dataset = dataset_of([path])
    dataset.preload_into_memory()
    wait_until(lambda: sys.getswitchinterval() < usual, "a short interval")
    write_rows(path, make_rows(5))
    dataset.wait_preload_done()
    assert rows_of(dataset) == make_rows(5)
    wait_until(lambda: sys.getswitchinterval() == usual, "the usual interval")


def test_the_programs_own_interval_stands(usual):
    with short_switch_interval():
        with short_switch_interval():
            pass
        assert sys.getswitchinterval() < usual
        sys.setswitchinterval(0.25)
    assert sys.getswitchinterval() == 0.25


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_child_gets_the_usual_interval(usual):
    with short_switch_interval():
        if (child := os.fork()) == 0:
            os._exit(sys.getswitchinterval() != usual)
    assert os.waitpid(child, 0)[1] == 0
