"""Paddle 2.6's real parameter servers, in a network that has only loopback."""

import json
import random
import sys

import pytest
from checkout import PADDLE_2, SUPPORT
from jobs import Job

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(400)]
SCRIPT = SUPPORT / "paddle_server_job.py"
ONE_OF_EACH = (
    'TRAINING_ROLE=PSERVER "$@" & TRAINING_ROLE=TRAINER PADDLE_TRAINER_ID=0 "$@"; exit $?',
    {
        "PADDLE_PSERVERS_IP_PORT_LIST": "127.0.0.1:7001",
        "PADDLE_PORT": "7001",
        "POD_IP": "127.0.0.1",
        "PADDLE_TRAINERS_NUM": "1",
        "PADDLE_TRAINER_ENDPOINTS": "127.0.0.1:7002",
    },
)


def write_rows(folder, sizes):
    """Each row has an id of its own, some zeros among its tags, and a label that is mostly 1."""
    folder.mkdir(exist_ok=True)
    draw, prices = random.Random(0), {}
    for part, size in enumerate(sizes):
        named, bare = [], []
        for _ in range(size):
            number = len(prices)
            prices[f"row{number}"] = price = [number / 4, draw.randrange(8) / 8]
            tags = [draw.choice([0, 1, 2, 2**64 - 1]) for _ in range(draw.randint(1, 4))]
            line = f"1 {int(draw.random() < 0.9)} 2 {price[0] / 64} {price[1]} 1 {100 + number}"
            bare.append(f"{line} {len(tags)} {' '.join(map(str, tags))}\n")
            named.append(f"1 row{number} 1 note{number} {bare[-1]}")
        (folder / f"part-{part}").write_text("".join(named))
        (folder / f"bare-{part}").write_text("".join(bare))
    return {name: [first / 64, second] for name, (first, second) in prices.items()}


def parsed(lines):
    """Each line as its id, its content, and the values of own, pooled, price and score."""
    for name, content, *fields in (line.split("\t") for line in lines):
        yield (
            name,
            content,
            *([float(v) for v in field.split(":")[2].split(",")] for field in fields),
        )


def test_two_servers_and_two_trainers_train_every_row_once(tmp_path):
    prices = write_rows(tmp_path, [150, 51])
    places = "--servers=127.0.0.1:7001,127.0.0.1:7002", "--workers=127.0.0.1:7003,127.0.0.1:7004"
    launch = [sys.executable, "-m", "paddle.distributed.launch", *places]
    with Job(tmp_path, [*launch, SCRIPT, "fleetfeed", "shuffled"], PYTHONPATH=PADDLE_2) as job:
        job.finish()
    results = [json.loads((tmp_path / f"result-{rank}").read_text()) for rank in range(2)]
    assert [(each["total"], len(each["trained"])) for each in results] == [(201, 101), (201, 100)]
    for name in "trained", "scored":
        rows = list(parsed(results[0][name] + results[1][name]))
        assert sorted(row[0] for row in rows) == sorted(prices)
        for row_id, content, own, _, price, _ in rows:
            assert content == row_id.replace("row", "note")
            assert price == pytest.approx(prices[row_id], abs=1e-5)
            assert any(own) == (name == "scored")  # A row's own vector moves with that row alone.
    for rank, result in enumerate(results):
        ours, paddles, threads = result["errors"]
        assert ours.startswith(f"DataError: bad-{rank}, line 151")
        assert paddles.startswith("SystemError")
        assert threads.endswith("cannot change to 1: pass thread=2")
        assert result["after"] != result["pulled"] == results[1]["pulled"]
        assert {int(row[0][3:]) < 150 for row in parsed(result["trained"])} == {False, True}
        assert result["before"]["fc_0.b_0"] == [0]
        assert result["after"]["fc_0.b_0"][0] > 0
        assert result["after"]["fc_0.w_0"] != result["before"]["fc_0.w_0"]


def test_one_trainer_reaches_paddles_weights(tmp_path):
    script, variables = ONE_OF_EACH

    def start(reader):
        write_rows(tmp_path / reader, [30, 11, 20])
        command = ["sh", "-c", script, "-", sys.executable, SCRIPT, reader, "in_order"]
        return Job(tmp_path / reader, command, PYTHONPATH=PADDLE_2, **variables)

    with start("paddle") as first, start("fleetfeed") as second:
        first.finish()
        second.finish()
    paddles, ours = (
        json.loads((tmp_path / reader / "result-0").read_text())
        for reader in ("paddle", "fleetfeed")
    )
    assert ours == paddles
    assert ours["after"]["fc_0.b_0"] != [0]
    assert [any(own) for _, _, own, *_ in parsed(ours["scored"])] == [True] * 41
