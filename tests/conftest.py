import os
from pathlib import Path

import pytest
from cluster import Cluster

# Before any test imports gRPC, so that the settings for forking and logging apply here too.
import fleetfeed.server  # noqa: F401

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
def criteo_csv():
    path = ROOT.parent / "shared/data/criteo-1999.csv"
    if not path.exists():
        pytest.skip("Criteo's rows may not be redistributed, and ../shared/data is absent")
    return path
