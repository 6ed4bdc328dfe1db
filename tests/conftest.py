import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("cluster", "trial")

from cluster import Cluster  # noqa: E402
from proxy import Proxy  # noqa: E402
from trial import Trial  # noqa: E402

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def _no_inherited_fleet(monkeypatch):
    for name in list(os.environ):
        if name.startswith("FLEETFEED_"):
            monkeypatch.delenv(name)


@pytest.fixture
def cluster(tmp_path):
    cluster = Cluster(tmp_path / "cluster")
    yield cluster
    cluster.close()


@pytest.fixture
def trial(cluster, tmp_path):
    return Trial(cluster, tmp_path)


@pytest.fixture
def proxy():
    made = []

    def make(**faults):
        made.append(Proxy(**faults))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def criteo_csv():
    return _criteo_file("criteo-1999.csv")


@pytest.fixture
def criteo_pairs():
    return _criteo_file("criteo-slot-value-80.txt")


def _criteo_file(name):
    path = ROOT.parent / "shared/data" / name
    if not path.exists():
        pytest.skip("Criteo's rows may not be redistributed, and ../shared/data is absent")
    return path
