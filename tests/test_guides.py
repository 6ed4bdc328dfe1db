"""Each guide's `python` blocks run as one script. Its `py` blocks are fragments, and do not."""

import json
import re
import runpy
import subprocess
import sys
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
import tutorial
from checkout import ROOT
from format_samples import hashes
from samples import rows_of

import fleetfeed as ff


def text_of(page):
    return (ROOT / "docs" / page).read_text()


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.S)


def launch(script):
    Path("job.py").write_text(script)
    command = [sys.executable, "-m", "fleetfeed", "launch", "-n", "2", "job.py"]
    return subprocess.check_output(command, text=True)


def run(page):
    """Returns the script's names, once it has printed what the page shows."""
    for name, text in re.findall(r'```text title="(.*?)"\n(.*?)```', text_of(page), re.S):
        Path(name).write_text(text)
    with ff.init(), redirect_stdout(StringIO()) as printed:
        exec("\n".join(blocks(page, "python")), names := {})
    if shown := blocks(page, "text"):
        assert printed.getvalue() == "".join(shown)
    return SimpleNamespace(**names)


def column(ds, name):
    return np.concatenate([batch[name] for batch in ds])


def size(ds):
    return ds.get_memory_data_size()


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("tutorial"))
        runpy.run_path(str(tutorial.FOLDER / "make_log.py"))
    return folder / "logs"


@pytest.fixture(autouse=True)
def beside_the_logs(logs, tmp_path, monkeypatch):
    (tmp_path / "logs").symlink_to(logs)
    monkeypatch.chdir(tmp_path)


def test_reading():
    page = run("reading.md")
    assert rows_of([page.batch]) == [
        [["r-001"], [1772323200123000], [17], hashes("cars", "sport"), [300, 250], ["unknown"]],
        [["r-002"], [1772323204500000], [-1], [], [728, 90], ["unknown"]],
    ]
    assert ">shop<" in Path("report.html").read_text()


def test_preparing():
    page = run("preparing.md")
    assert [size(each) for each in (page.train, page.valid, page.window)] == [54000, 6000, 40000]
    assert column(page.train, "price").std() == pytest.approx(1, abs=1e-4)
    assert (page.rows_to_add, len(page.shared), page.edges.shape) == (0, 1 + 3 + 8, (3,))

    assert size(page.late) == pytest.approx(6000, abs=60)
    assert size(page.sample) < size(page.early) / 2
    assert column(page.sample, "weight").sum() == pytest.approx(size(page.early), rel=0.02)
    assert not set(column(page.seen, "ad")) & set(column(page.unseen, "ad"))
    assert size(page.mixed) == 64000

    rows = page.labelled.to_arrow().to_pylist()
    lines = [f"| {' | '.join(map(str, row.values()))} |" for row in rows]
    assert lines == re.findall(r"\| r-.*", text_of("preparing.md"))
    assert column(page.branded, "brand").tolist() == ["Acme", "Apex", "Acme"]

    assert page.grouped["clicks"].shape == (page.starts[-1], 20)
    assert not page.grouped["clicks"][page.starts[:-1]].any()
    assert page.to_score.any()
    assert size(page.all_but_last) == 60000 - 200

    assert page.correction.shape == (page.sampled.size, 20)
    assert page.correction.max() < 0
    assert not (page.sampled["others"] == page.sampled["ad"][:, None]).any()


def test_training_resumes_and_preparing_runs_on_two_trainers():
    page = run("training.md")
    assert page.streamed == 60000
    (log,) = Path("logs/test").iterdir()
    times = [line.partition(",")[0] for line in log.read_text().splitlines()[1:]]
    assert pq.ParquetFile("predictions-0.parquet").read()["request"].to_pylist() == times

    state = json.loads(Path("checkpoint.json").read_text())["data"]
    assert (state["epoch"], json.loads(state["resume"])["step"]) == (1, 40)
    parts = [  # In one job, since starting it takes most of the time.
        blocks("training.md", "python")[0],
        "print(step, logits.tolist())",
        *blocks("preparing.md", "python")[:5],  # Up to the sliding window.
        "print('sizes', *(each.get_memory_data_size(fleet) for each in (window, mixed)))",
    ]
    printed = launch("\n".join(parts))
    ends = re.findall(r"\] (\d+) (\[.*)", printed)
    assert [int(steps) for steps, _ in ends] == [54 - 40] * 2
    assert all(json.loads(logits) == pytest.approx(page.logits) for _, logits in ends)
    shown = *blocks("training.md", "text"), *blocks("preparing.md", "text")
    assert [printed.count(line) for line in (*shown, "sizes 40000 64000\n")] == [2, 2, 2]


@pytest.mark.heavy
def test_frameworks():
    page = run("frameworks.md")
    assert len(page.losses) == 60
    assert max(page.losses[-10:]) < page.losses[0] - 0.02


def test_serving():
    page = run("serving.md")
    assert list(page.hours.inputs) == ["time"]


def test_memory():
    page = run("memory.md")
    in_memory = ff.read("logs/train", page.slots, fleet=ff.ALONE, batch_size=1000)
    assert in_memory.global_shuffle(seed=7).bytes_spilled == 0
    assert np.array_equal(column(page.ds, "time"), column(in_memory, "time"))


@pytest.mark.parametrize("page", ["cluster.md", "faults.md"])
def test_a_job_on_two_trainers(page):
    command, *shown = blocks(page, "console")[0].splitlines()
    assert command == "$ fleetfeed launch -n 2 job.py"
    assert sorted(launch(blocks(page, "python")[0]).splitlines()) == sorted(shown)


def test_paddles_names():
    assert run("paddle/names.md").dataset.drop_zeros


@pytest.mark.heavy
def test_switching_a_paddle_program():
    command, *shown = blocks("paddle/index.md", "console")[0].splitlines()
    assert command == "$ FLAGS_enable_pir_api=0 python train.py"
    script = [sys.executable, "-c", blocks("paddle/index.md", "python")[0]]
    printed = subprocess.check_output(["env", "FLAGS_enable_pir_api=0", *script], text=True)
    assert printed.splitlines() == shown
