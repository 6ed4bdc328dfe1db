"""A generated token travels only where it is private."""

import json
import os
import socket
import stat
from types import SimpleNamespace

import pytest
from cluster import TOKEN, await_mark, gather_through_marks, mark, outcome_of, own_rank
from network import listening_hosts

import fleetfeed as ff
from fleetfeed.client.bootstrap.config import resolve
from fleetfeed.client.bootstrap.endpoint import neighbourhood_id
from fleetfeed.client.bootstrap.rendezvous import AllGather, Directory, Offer
from fleetfeed.client.control import offers

LINE_TO_PASTE = "\n    export FLEETFEED_TOKEN=$(openssl rand -hex 32)"
UNSET = {"coordinator": "", "token": ""}


def join_group(method):
    from torch import distributed

    os.environ["GLOO_SOCKET_IFNAME"] = "eth0"
    distributed.init_process_group("gloo", method, rank=own_rank(), world_size=3)


def meet(way, place=None, absent=None):
    if way == "group":
        join_group(place)

    def join():
        ways = {"function": {"all_gather": gather_through_marks}, "directory": {"directory": place}}
        with ff.init(**ways.get(way, {})) as fleet:
            hosts = listening_hosts()
            return fleet.util.all_reduce(1), fleet._grpc.is_encrypted, hosts == ["127.0.0.1"]

    outcome = None if own_rank() == absent else outcome_of(join)
    # Rank 0 may hold the store.
    mark(f"met-{own_rank()}")
    for rank in range(3):
        await_mark(f"met-{rank}")
    return outcome


def test_ranks_of_one_machine_need_no_token_and_stay_on_loopback(cluster):
    outcomes = cluster.run(meet, 3, settings=UNSET, way="function")
    assert [each["value"] for each in outcomes] == [[3, False, True]] * 3
    assert json.loads(await_mark("gathered-0"))[:3] == ["", 0, ""]


def test_a_confined_offer_is_neither_given_to_another_user_nor_taken_from_one(monkeypatch):
    offer = Offer("127.0.0.1", 1, "generated", neighbourhood_id())
    with offers.fit_to_publish(offer) as published:
        meeting = SimpleNamespace(obtain=lambda *_: published)
        config = SimpleNamespace(rank=1, join_timeout=60)
        assert offers.obtain(config, meeting) == offer
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        with pytest.raises(ff.FleetError, match="belongs to another user"):
            offers.obtain(config, meeting)
        with socket.socket(socket.AF_UNIX) as link:
            link.connect(f"\0{published.socket_name}")
            assert link.recv(1000) == b""


def test_a_users_token_is_not_shown_to_an_address_that_anyone_could_have_given(cluster):
    settings = {"coordinator": "", "listen": "127.0.0.1"}
    outcomes = cluster.run(meet, 3, settings=settings, way="function")
    assert [each["value"] for each in outcomes] == [[3, True, True]] * 3
    assert TOKEN not in await_mark("gathered-0")


def test_a_token_from_a_public_place_is_never_taken():
    def forge(own):
        return [json.dumps(Offer("192.0.2.1", 1, "known to the forger", "")), own]

    place, offer = {"rank": 1, "world_size": 2, "all_gather": forge}, AllGather(forge).obtain(1, 1)
    assert resolve({**place, "token": TOKEN}).met(offer).token == TOKEN
    with pytest.raises(ff.ConfigError, match="and rank 1 has none"):
        resolve(place).met(offer)


def test_a_directory_is_private_only_if_its_files_can_be(tmp_path, monkeypatch):
    (directory := Directory(tmp_path)).open(0, 1)
    assert directory.is_private
    with monkeypatch.context() as patch:  # As on a mounted bucket.
        patch.setattr(os, "fstat", lambda _: SimpleNamespace(st_mode=stat.S_IFREG | 0o644))
        directory.open(0, 1)
    assert not directory.is_private


def test_a_store_at_an_outward_address_is_refused_before_it_is_dialled(monkeypatch):
    variables = {"RANK": 1, "WORLD_SIZE": 2, "MASTER_ADDR": "192.0.2.1", "MASTER_PORT": 29500}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    with pytest.raises(
        ff.ConfigError, match=r"torch's store at 192.0.2.1.*insecure=True"
    ) as raised:
        resolve({})
    assert str(raised.value).endswith(LINE_TO_PASTE)
    assert [resolve(each).world_size for each in ({"token": TOKEN}, {"insecure": True})] == [2, 2]
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert resolve({}).one_machine
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "1")
    monkeypatch.setenv("MASTER_ADDR", "localhost")
    assert resolve({}).token is None
    monkeypatch.setenv("MASTER_ADDR", "head")
    with pytest.raises(ff.ConfigError, match="spans several hosts"):
        resolve({})


def on_two_hosts(cluster, hosts, settings, **arguments):
    """They have one name, so only `advertise` can tell where rank 0 is."""
    trainers = []
    for rank, host in enumerate([0, 0, 1]):
        own = {"advertise": f"192.0.2.{host + 1}"} if settings.get("advertise") else {}
        options = {"prefix": hosts[host], "settings": {**UNSET, **settings, **own}}
        trainers.append(cluster.start(meet, rank, 3, **options, **arguments))
    return [trainer.result(100) for trainer in trainers]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("way", "place", "absent"),
    [
        ("function", "", None),
        ("group", "file://{}/store", 1),
    ],
)
def test_across_hosts_every_rank_asks_for_a_token(cluster, hosts, tmp_path, way, place, absent):
    """A launcher may end a rank before it asks, and rank 0 must not wait for that one."""
    settings = {"join_timeout": 600}  # Longer than the test may take.
    arguments = {"way": way, "place": place.format(tmp_path), "absent": absent}
    outcomes = on_two_hosts(cluster, hosts, settings, **arguments)
    for outcome in (each for rank, each in enumerate(outcomes) if rank != absent):
        assert "this job spans several hosts" in outcome["message"]
        assert outcome["message"].endswith(LINE_TO_PASTE)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("way", "settings", "encrypts"),
    [
        ("directory", {}, True),
        ("function", {"token": TOKEN}, True),
        ("function", {"insecure": 1}, False),
    ],
)
def test_across_hosts_a_directory_a_token_or_consent_will_do(
    cluster, hosts, tmp_path, way, settings, encrypts
):
    settings = {**settings, "advertise": True}
    outcomes = on_two_hosts(cluster, hosts, settings, way=way, place=str(tmp_path / "meet"))
    assert [each["value"] for each in outcomes] == [[3, encrypts, False]] * 3
