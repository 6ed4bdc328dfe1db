import datetime
import subprocess

import pytest
import trustme
from cluster import TOKEN, await_mark, mark, outcome_of, own_rank
from network import listening_hosts, tls_files
from samples import loaded, rows_of, shards, write_parts

import fleetfeed as ff
from fleetfeed.client.bootstrap.config import resolve

REMOTE = {"rank": 1, "world_size": 2, "coordinator": "trainer-0.invalid:7000"}


def shuffle_and_report(paths):
    fleet = ff.init()
    dataset = loaded([paths[own_rank()]])
    dataset.global_shuffle(fleet, seed=7)
    assert TOKEN not in repr([fleet, vars(fleet), vars(fleet._grpc._node)])
    return {"rows": rows_of(dataset), "hosts": listening_hosts()}


def assert_shuffles(cluster, tmp_path, settings, prefixes=((),) * 3):
    paths, rows = write_parts(tmp_path, [300, 20, 10])
    trainers = [
        cluster.start(shuffle_and_report, rank, 3, paths=paths, settings=settings, prefix=prefix)
        for rank, prefix in enumerate(prefixes)
    ]
    results = [trainer.result() for trainer in trainers]
    assert [result["rows"] for result in results] == shards(rows, 7, 0, 3)
    return [result["hosts"] for result in results]


def test_a_loopback_coordinator_means_loopback_listeners_and_no_proxy(
    cluster, tmp_path, monkeypatch
):
    monkeypatch.setenv("grpc_proxy", "http://127.0.0.1:1")
    settings = {"coordinator": f"localhost:{cluster.port}", "token": ""}
    assert assert_shuffles(cluster, tmp_path, settings) == [["127.0.0.1"]] * 3


def test_any_other_coordinator_needs_a_token_or_mutual_tls_or_consent(tmp_path):
    tls = tls_files(tmp_path / "tls", trustme.CA())
    for settings in {}, {"token": ""}, {**tls, "tls_mutual": False}:
        with pytest.raises(ff.ConfigError, match=r"FLEETFEED_TOKEN.*tls_cert.*insecure=True"):
            resolve({**REMOTE, **settings})
    for settings in {"token": TOKEN}, tls, {"insecure": True}:
        assert TOKEN not in repr(resolve({**REMOTE, **settings}))


def test_no_error_shows_a_secret():
    for action in (
        lambda: ff.init(token=TOKEN.encode()),
        lambda: ff.InMemoryDataset().init(fs_ugi=TOKEN.encode()),
    ):
        with pytest.raises(ff.ConfigError) as raised:
            action()
        assert TOKEN not in str(raised.value)


@pytest.mark.parametrize("mutual", [True, False])
def test_a_shuffle_over_tls(cluster, tmp_path, mutual):
    settings = {**tls_files(tmp_path / "tls", trustme.CA()), "tls_mutual": mutual}
    assert_shuffles(cluster, tmp_path, {**settings, "token": "" if mutual else TOKEN})


def test_wrong_tls_files_are_named_before_connecting(tmp_path):
    ca = trustme.CA()
    good = tls_files(tmp_path / "good", ca)
    long_ago = datetime.datetime(2020, 1, 1)
    for settings, words in [
        (tls_files(tmp_path / "a", ca, name="other"), "Hostname mismatch"),
        (tls_files(tmp_path / "b", ca, not_after=long_ago), "has expired"),
        (tls_files(tmp_path / "c", ca, trusted=[trustme.CA()]), "issuer certificate"),
        ({**good, "tls_key": str(tmp_path / "a/key")}, "and its unencrypted key"),
        ({**good, "tls_ca": good["tls_key"]}, "holds no PEM certificate"),
        ({**good, "tls_cert": "missing"}, "cannot read tls_cert missing"),
        ({"tls_cert": good["tls_cert"]}, "needs tls_key and tls_ca"),
    ]:
        with pytest.raises(ff.ConfigError, match=words):
            resolve({**REMOTE, **settings})


def try_to_join():
    return outcome_of(lambda: ff.init().util.all_reduce(1))


@pytest.mark.parametrize(
    ("stranger", "words"),
    [
        ("wrong token", "the token is missing or wrong"),
        ("distrusts rank 0", "certificate of rank 0 is not trusted"),
        ("is distrusted", "refuses this trainer's certificate"),
        ("no tls", "uses TLS, and this trainer does not"),
        ("only it has tls", "does not use TLS"),
    ],
)
def test_a_stranger_is_told_why_and_the_fleet_forms_without_it(cluster, tmp_path, stranger, words):
    ours, theirs = trustme.CA(), trustme.CA()
    good = {} if stranger == "only it has tls" else tls_files(tmp_path / "good", ours)
    bad = {
        "wrong token": {**good, "token": "another"},
        "distrusts rank 0": tls_files(tmp_path / "a", theirs),
        "is distrusted": tls_files(tmp_path / "b", theirs, trusted=[theirs, ours]),
        "no tls": {},
        "only it has tls": tls_files(tmp_path / "c", ours),
    }[stranger]
    trainers = [cluster.start(try_to_join, rank, 3, settings=good) for rank in (0, 1)]
    outsider = cluster.start(try_to_join, 2, 3, settings=bad)
    assert words in outsider.result(20)["message"]
    trainers.append(cluster.start(try_to_join, 2, 3, settings=good))
    assert [(trainer.result()["value"], trainer.output) for trainer in trainers] == [(3, "")] * 3


@pytest.mark.heavy
@pytest.mark.parametrize("coordinator", ["192.0.2.1:7000", "[2001:db8::1]:7000"])
def test_a_shuffle_across_hosts(cluster, tmp_path, hosts, coordinator):
    # Rank 1 shares rank 0's host, and rank 2 must still find it.
    listeners = assert_shuffles(
        cluster, tmp_path, {"coordinator": coordinator}, [hosts[0], hosts[0], hosts[2]]
    )
    assert all(each in (["::"], ["0.0.0.0"]) for each in listeners)


def wait_in_a_barrier():
    fleet = ff.init()
    fleet.barrier_worker()
    mark(f"joined-{own_rank()}")
    if own_rank() == 2:
        await_mark("cut")
    return outcome_of(fleet.barrier_worker)


@pytest.mark.heavy
def test_a_host_that_is_cut_off_is_named(cluster, hosts):
    settings = {"coordinator": "192.0.2.1:7000", "liveness_timeout": 4}
    trainers = [
        cluster.start(wait_in_a_barrier, rank, 3, settings=settings, prefix=prefix)
        for rank, prefix in enumerate(hosts)
    ]
    await_mark("joined-2")
    subprocess.run([*hosts[0], "ip", "link", "set", "port2", "down"], check=True)
    mark("cut")
    assert [trainer.result()["ranks"] for trainer in trainers] == [[2], [2], [0]]
