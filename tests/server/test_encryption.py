"""Beyond loopback, a token alone keeps the link private."""

import os
import socket
import subprocess
import sys
from contextlib import suppress

import pytest
import trustme
from cluster import TOKEN, await_mark, mark, outcome_of, own_rank, wait_until
from cryptography import x509
from injection import inject
from network import tls_files
from samples import loaded, rows_of, shards, write_parts

import fleetfeed as ff
from fleetfeed.client.bootstrap.config import resolve
from fleetfeed.server.wire import authority


@pytest.fixture
def outward(cluster):
    """fleetfeed takes 127.1 for a name, and so for another host. It leads to loopback."""
    return {"coordinator": f"127.1:{cluster.port}", "listen": "127.0.0.1"}


def count_trainers(routes=None):
    inject(routes=routes)
    return outcome_of(lambda: ff.init().util.all_reduce(1))


def shuffle(paths, routes):
    inject(routes=routes[own_rank()])
    with ff.init() as fleet:
        dataset = loaded([paths[own_rank()]], transport="grpc")
        dataset.global_shuffle(fleet, seed=7)
        return rows_of(dataset)


@pytest.mark.parametrize("insecure", [False, True])
def test_the_link_shows_the_token_and_rows_only_if_insecure(
    cluster, tmp_path, proxy, outward, insecure
):
    paths, rows = write_parts(tmp_path, [50, 50])
    links = [proxy(), proxy()]
    routes = [{1: links[0].address}, {0: links[1].address}]
    settings = {**outward, "insecure": insecure}
    expected = shards(rows, 7, 0, 2)
    assert cluster.run(shuffle, 2, paths=paths, routes=routes, settings=settings) == expected
    for link, sent in zip(links, [rows[50:], rows[:50]], strict=True):
        shows_a_row = any(row[0].encode() in link.replies for row in sent)
        assert (TOKEN.encode() in link.requests, shows_a_row) == (insecure, insecure)


@pytest.mark.parametrize("insecure", [False, True])
def test_a_recording_takes_a_ranks_place_only_if_insecure(cluster, proxy, outward, insecure):
    link, settings = proxy(), {**outward, "insecure": insecure}
    first = cluster.start(count_trainers, 0, 2, settings=settings)
    wait_until(lambda: is_open(cluster.port), "rank 0")
    cluster.start(count_trainers, 1, 2, settings=settings, routes={0: link.address}).result()
    first.result()

    first = cluster.start(count_trainers, 0, 2, settings=settings)
    wait_until(lambda: is_open(cluster.port), "the next job's rank 0")
    with socket.create_connection(("127.0.0.1", cluster.port), timeout=60) as replay:
        replay.sendall(link.requests)
        answers = b""
        # TLS hangs up. In the clear, the roster's socket names show that Join was answered.
        with suppress(ConnectionError):
            while b"fleetfeed-" not in answers and (more := replay.recv(65536)):
                answers += more
    assert (b"fleetfeed-" in answers) == insecure
    if not insecure:
        second = cluster.start(count_trainers, 1, 2, settings=settings)
        assert [first.result()["value"], second.result()["value"]] == [2, 2]


def is_open(port):
    with socket.socket() as caller:
        return caller.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize(
    ("fleets", "strangers", "words"),
    [
        ({}, {"token": TOKEN + "x"}, "the token is wrong; every trainer needs the same"),
        ({}, {"insecure": True}, "rank 0 uses TLS, and this trainer does not"),
        ({"insecure": True}, {}, "rank 0 does not use TLS"),
        ("files", {}, "rank 0 has certificates of its own"),
        ({}, "files", "the certificate of rank 0 is not trusted"),
    ],
)
def test_a_stranger_is_told_why_in_seconds(cluster, tmp_path, outward, fleets, strangers, words):
    files = tls_files(tmp_path / "tls", trustme.CA())
    good, bad = ({**outward, **(files if x == "files" else x)} for x in (fleets, strangers))
    first = cluster.start(count_trainers, 0, 2, settings=good)
    assert words in cluster.start(count_trainers, 1, 2, settings=bad).result(20)["message"]
    second = cluster.start(count_trainers, 1, 2, settings=good)
    assert [first.result()["value"], second.result()["value"]] == [2, 2]


def test_a_proxy_that_hangs_up_until_rank_0_is_there_is_no_refusal(cluster, proxy, outward):
    link = proxy(target=cluster.port)
    behind = {**outward, "coordinator": f"127.1:{link.port}"}
    second = cluster.start(count_trainers, 1, 2, settings=behind)
    wait_until(lambda: link.callers >= 12, "several looks at rank 0")
    first = cluster.start(count_trainers, 0, 2, settings=outward)
    assert [first.result()["value"], second.result()["value"]] == [2, 2]


@pytest.mark.parametrize(
    ("settings", "encrypts"),
    [
        ({"coordinator": "localhost:1"}, False),
        ({"coordinator": "[::1]:1", "listen": "127.0.0.2", "advertise": "localhost"}, False),
        ({"coordinator": "head:1"}, True),
        ({"coordinator": "localhost:1", "listen": "0.0.0.0"}, True),
        ({"coordinator": "localhost:1", "advertise": "192.0.2.1"}, True),
    ],
)
def test_whatever_leaves_loopback_needs_a_token_and_encrypts(settings, encrypts):
    settings = {"rank": 1, "world_size": 2, **settings}
    assert resolve({**settings, "token": TOKEN}).encrypts_by_token == encrypts
    assert not resolve({**settings, "token": TOKEN, "insecure": True}).encrypts_by_token
    assert outcome_of(lambda: resolve(settings))["error"] == ("ConfigError" if encrypts else None)


def test_a_line_break_is_no_part_of_the_token():
    assert resolve({"token": f"{TOKEN}\r\n"}).token == TOKEN


def test_every_version_derives_the_same_authority():
    """Otherwise trainers of two versions would blame the token."""
    root = x509.load_pem_x509_certificate(authority.tls_from(b"token").authority)
    assert f"{root.public_key().public_numbers().x:x}"[:32] == "7daa66d94160557027e6a5395a26c275"


def join_and_tell_the_year():
    import datetime

    with ff.init() as fleet:
        return fleet.util.all_gather(datetime.date.today().year)


@pytest.mark.heavy
def test_clocks_may_be_decades_apart(cluster, outward):
    """None is ahead: gRPC gives the kernel deadlines, and faketime does not fake its clock."""
    clocks = [["faketime", "--exclude-monotonic", f"{year}-06-01"] for year in (1971, 1999, 2025)]
    trainers = [
        cluster.start(join_and_tell_the_year, rank, 3, settings=outward, prefix=clock)
        for rank, clock in enumerate(clocks)
    ]
    assert [trainer.result() for trainer in trainers] == [[1971, 1999, 2025]] * 3


def join_and_stay():
    with ff.init():
        mark(f"joined-{own_rank()}")
        await_mark("leave")


@pytest.mark.parametrize("encrypts", [True, False])
def test_the_health_command_needs_the_token_where_it_encrypts(cluster, outward, encrypts):
    def probe(token):
        command = ["health", f"127.0.0.1:{cluster.port}", "--service=fleet"]
        run = subprocess.run(
            [sys.executable, "-m", "fleetfeed", *command],
            env={**os.environ, "FLEETFEED_TOKEN": token},
            capture_output=True,
            text=True,
        )
        return run.returncode, "FLEETFEED_TOKEN" in run.stderr

    cluster.start_all(join_and_stay, 2, settings=outward if encrypts else {})
    await_mark("joined-0")
    assert [probe(TOKEN), probe("")] == [(0, False), (encrypts, encrypts)]
