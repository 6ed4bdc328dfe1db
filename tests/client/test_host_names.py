"""Host names that only the system's name services know, as on clusters with LDAP or NIS."""

import logging
import subprocess

import pytest
from checkout import SUPPORT
from cluster import outcome_of, wait_until

import fleetfeed as ff

pytestmark = pytest.mark.heavy


@pytest.fixture
def named_hosts(tmp_path, hosts, monkeypatch):
    """On each, "head" is the first."""
    library, switch = tmp_path / "libnss_site.so.2", tmp_path / "nsswitch.conf"
    subprocess.run(["cc", "-shared", "-fPIC", SUPPORT / "nss_site.c", "-o", library], check=True)
    switch.write_text("hosts: files site\n")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=":")
    monkeypatch.delenv("GRPC_DNS_RESOLVER", raising=False)
    (tmp_path / "hosts").write_text("")
    mount = f"mount --bind {switch} /etc/nsswitch.conf; mount --bind {tmp_path}/hosts /etc/hosts"
    within = "unshare", "--mount", "sh", "-ec", f'{mount}; exec "$@"', "-"
    return [(*host, *within) for host in hosts]


def count_trainers():
    with ff.init() as fleet:
        return fleet.util.all_reduce(1)


def test_such_a_name_can_be_dialled_and_listened_on(cluster, named_hosts):
    settings = [{"listen": "head"}, {"advertise": "head"}, {}]
    first, _, last = named_hosts
    trainers = [
        cluster.start(
            count_trainers, rank, 3, settings={"coordinator": "head:7000", **own}, prefix=host
        )
        for rank, (own, host) in enumerate(zip(settings, [first, first, last], strict=True))
    ]
    assert [trainer.result() for trainer in trainers] == [3] * 3


def join_and_say_so():
    logging.basicConfig(level=logging.INFO)
    with ff.init(join_timeout=30) as fleet:
        return fleet.util.all_reduce(1)


def test_a_name_may_appear_late_as_a_pods_does(cluster, named_hosts, tmp_path):
    options = {"settings": {"coordinator": "late:7000"}}
    second = cluster.start(join_and_say_so, 1, 2, prefix=named_hosts[1], **options)
    wait_until(lambda: "has waited" in second.output, "a failed lookup")
    (tmp_path / "hosts").write_text("192.0.2.1 late\n")
    first = cluster.start(count_trainers, 0, 2, prefix=named_hosts[0], **options)
    assert [first.result(), second.result()] == [2, 2]


def try_to_join():
    return outcome_of(lambda: ff.init(coordinator="head:7000", join_timeout=2))["message"]


def test_a_lookup_that_fails_in_grpcs_own_resolver_says_so(cluster, named_hosts, monkeypatch):
    monkeypatch.setenv("GRPC_DNS_RESOLVER", "ares")
    message = cluster.start(try_to_join, 1, 2, prefix=named_hosts[1]).result()
    assert "waiting for rank 0 at head:7000" in message
    assert "set GRPC_DNS_RESOLVER=native" in message
