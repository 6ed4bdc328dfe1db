import os
import subprocess
from contextlib import ExitStack

import pytest
import switch
from checkout import ROOT

pytest.register_assert_rewrite("cluster", "jobs", "trial")

from cluster import Cluster  # noqa: E402
from proxy import Proxy  # noqa: E402
from trial import Trial  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--encrypted", action="store_true", help="trainers run on hosts of their own")


def pytest_configure(config):
    if config.getoption("encrypted"):
        switch.start()


@pytest.fixture(autouse=True)
def _no_inherited_fleet(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("FLEETFEED_", "SLURM_", "PMI_")) or name in ("RANK", "WORLD_SIZE"):
            monkeypatch.delenv(name)


@pytest.fixture(params=["grpc", "auto"])
def transport(request, monkeypatch, _no_inherited_fleet):
    """Runs a test on each transport. Its trainers inherit the variable."""
    monkeypatch.setenv("FLEETFEED_TRANSPORT", request.param)
    return request.param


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
def hosts():
    """Three network namespaces on a bridge in the first, with no way out."""
    names = [f"fleetfeed-{os.getpid()}-{rank}" for rank in range(3)]

    def ip(arguments):
        subprocess.run(["ip", *arguments.split()], check=True)

    with ExitStack() as stack:
        for name in names:
            ip(f"netns add {name}")
            stack.callback(ip, f"netns delete {name}")
            ip(f"-n {name} link set lo up")
        ip(f"-n {names[0]} link add eth0 up type bridge")
        for rank, name in enumerate(names):
            if rank:
                far_end = f"peer eth0 netns {name}"
                ip(f"-n {names[0]} link add port{rank} up master eth0 type veth {far_end}")
                ip(f"-n {name} link set eth0 up")
            ip(f"-n {name} address add 192.0.2.{rank + 1}/24 dev eth0")
            ip(f"-n {name} address add 2001:db8::{rank + 1}/64 dev eth0 nodad")
        yield [("ip", "netns", "exec", name) for name in names]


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
