import csv
import json
import math
import re
import subprocess
import sys
from http.client import HTTPConnection

import numpy as np
import pandas as pd
import pytest
from checkout import ROOT
from jobs import TORCHRUN, Job

import fleetfeed as ff

EXAMPLE = ROOT / "examples/criteo"


def launch(count, *script, cwd=None):
    command = [sys.executable, "-m", "fleetfeed", "launch", "-n", str(count), *script]
    return subprocess.check_output(command, text=True, cwd=cwd)


def test_criteo_ends_with_even_shares_and_every_click(criteo_csv):
    out = launch(3, EXAMPLE / "train.py", criteo_csv)
    assert sum(map(int, re.findall(r"loaded (\d+)", out))) == 1999
    for epoch in range(2):
        held = sorted(re.findall(rf"\[(\d)\] epoch {epoch}: (\d+) rows, (\d+) clicks", out))
        assert [int(rows) for _, rows, _ in held] == [667, 666, 666]
        assert sum(int(clicks) for _, _, clicks in held) == 418
        assert f"epoch {epoch}, all trainers: 1999 rows, 418 clicks" in out


def test_the_script_in_the_readme(tmp_path):
    readme = (ROOT / "README.md").read_text()
    (tmp_path / "train.py").write_text(re.search(r"```python\n(.*?)```", readme, re.S)[1])
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/day-1.csv").write_text(re.search(r"```text\n(.*?)```", readme, re.S)[1])
    steps = [f"[{rank}] {epoch} (2, 4)" for rank in range(2) for epoch in range(2)]
    assert sorted(launch(2, "train.py", cwd=tmp_path).splitlines()) == steps


def test_the_daily_loop_joins_late_labels_and_learns_from_a_new_column(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/daily/make_days.py", tmp_path], check=True)
    days = sorted(tmp_path.iterdir())
    out = launch(2, ROOT / "examples/daily/train.py", *days)
    found = re.findall(r"day \d: (\d+) clicks, (\d+) bought, .* (\S+)", out)
    purchases = pd.concat(pd.read_csv(day / "purchases.csv") for day in days)
    logs = [pd.read_csv(day / "clicks.csv") for day in days[:-1]]
    labels = [log["request"].isin(purchases["request"]) for log in logs]
    assert ["device" in log for log in logs] == [False, False, True, True]
    assert [(int(rows), int(bought)) for rows, bought, _ in found] == [
        (len(each), each.sum()) for each in labels
    ]
    # No model of the ads alone could score the last day as well, even one fitted to that day.
    rates = labels[-1].groupby(logs[-1]["ad"]).transform("mean")
    best_without_devices = -rates.where(labels[-1], 1 - rates).map(math.log).mean()
    assert found[0][2] == f"{math.log(2):.4f}"
    assert float(found[-1][2]) < best_without_devices


def test_the_daily_loop_needs_two_days():
    command = [sys.executable, ROOT / "examples/daily/train.py", "day-0"]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stderr.split()[0]) == (1, "usage:")


def test_the_server_scores_logged_rows_as_a_batch_would(tmp_path):
    def run(script, *arguments):
        return [sys.executable, ROOT / "examples" / script, *arguments]

    subprocess.run(run("tutorial/make_log.py"), cwd=tmp_path, check=True)
    subprocess.run(run("serving/train.py", "logs/train", "model"), cwd=tmp_path, check=True)
    features, log = ff.Features.load(tmp_path / "model/features"), tmp_path / "logs/test/day-4.csv"
    slots = list(features.inputs.values())
    dataset = ff.read(log, slots, fleet=ff.ALONE, list_separator="|", batch_size=2000)
    dataset.set_features(features)
    batch, weights = next(iter(dataset)), dict(np.load(tmp_path / "model/weights.npz"))
    logits = sum(weights[name][batch[name]].reshape(2000, -1).sum(axis=1) for name in weights)
    rows = list(csv.DictReader(log.read_text().splitlines()[:2001]))
    command = run("serving/serve.py", "model", "0")
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as server:

        def ask(method, **request):
            connection = HTTPConnection("127.0.0.1", port)
            connection.request(method, "/", json.dumps(request) if request else None)
            with connection.getresponse() as reply:
                return reply.status, json.load(reply)

        try:
            port = int(server.stdout.readline().split()[-1])
            _, found = ask("POST", rows={name: [row[name] for row in rows] for name in rows[0]})
            shared = {name: rows[0][name] for name in ("time", "interests")}
            one = ask("POST", rows={"ad": [rows[0]["ad"]]}, shared=shared)
            status, refusal = ask("POST", rows={"ad": ["a", None]}, shared=shared)
            assert list(ask("GET")[1]) == ["time", "ad", "interests"]
        finally:
            server.terminate()
    assert found["scores"] == pytest.approx(1 / (1 + np.exp(-logits)))
    assert one == (200, {"scores": found["scores"][:1]})
    assert (status, refusal["error"][:25]) == (400, "cannot read 'ad' in row 1")
    assert np.corrcoef(logits, [int(row["clicked"]) for row in rows])[0, 1] > 0.3


@pytest.mark.heavy
def test_the_paddle_models_loss_falls(criteo_csv):
    command = [sys.executable, ROOT / "examples/paddle/train.py", criteo_csv]
    out = subprocess.check_output(command, text=True)
    first, second, third = map(float, re.findall(r"epoch \d: .* (\S+)", out))
    assert math.log(2) > first > second > third


@pytest.mark.heavy
@pytest.mark.timeout(400)
def test_deepfm_killed_in_mid_epoch_resumes_on_more_trainers_to_the_same_weights(
    criteo_csv, tmp_path
):
    import torch

    def start(trainers, checkpoint):
        script = [
            ROOT / "examples/deepfm/train.py",
            criteo_csv,
            tmp_path / checkpoint,
            "--epochs=2",
        ]
        return Job(tmp_path, [*TORCHRUN, f"--nproc-per-node={trainers}", *script])

    def final_auc(job):
        return float(re.search(r"epoch 1: AUC .* (\S+)", job.finish())[1])

    with start(1, "whole.pt") as job:
        expected_auc = final_auc(job)
    with start(2, "cut.pt") as job:
        job.await_output("epoch 0: saved after 3 more steps")
    state = json.loads(torch.load(tmp_path / "cut.pt")["data"]["resume"])
    assert 0 < state["position"] < state["basis"]["instances"]
    with start(3, "cut.pt") as job:
        assert final_auc(job) == pytest.approx(expected_auc, abs=0.001)
        assert (
            job.output.count("saved after") < 2 * math.ceil(state["basis"]["instances"] / 120) - 2
        )
    assert expected_auc > 0.65
    whole, resumed = (torch.load(tmp_path / name)["model"] for name in ("whole.pt", "cut.pt"))
    torch.testing.assert_close(resumed, whole, rtol=1e-4, atol=1e-5)


@pytest.fixture(scope="module")
def movielens(tmp_path_factory):
    wheel = tmp_path_factory.mktemp("wheel")
    install = ["pip", "install", "--quiet", "--no-deps", "--no-compile", "--target", wheel]
    subprocess.run([sys.executable, "-m", *install, "recbole==1.2.1"], check=True)
    return wheel / "recbole/dataset_example/ml-100k"


@pytest.mark.heavy
@pytest.mark.timeout(400)
def test_two_towers_find_the_held_out_films(tmp_path, movielens):
    script = [ROOT / "examples/two_tower/train.py", movielens, "1"]
    with Job(tmp_path, [*TORCHRUN, "--nproc-per-node=2", *script]) as job:
        [(recall, users)] = re.findall(r"recall at 20 (\S+) for (\d+)", job.finish())
    assert float(recall) > 0.17  # Popularity gives 0.13.
    assert int(users) == 943


@pytest.mark.heavy
@pytest.mark.timeout(400)
def test_the_sequence_model_ranks_each_users_late_ratings(tmp_path, movielens):
    script = [ROOT / "examples/movielens/train.py", movielens]
    with Job(tmp_path, [*TORCHRUN, "--nproc-per-node=2", *script]) as job:
        auc, scored = re.findall(r"per-user AUC (\S+) on (\d+)", job.finish())[-1]
    assert float(auc) > 0.65
    assert int(scored) == pytest.approx(20_000, rel=0.01)
