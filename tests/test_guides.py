"""The code in the guides runs, each page's as one script."""

import re
import runpy
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
import tutorial
from checkout import ROOT
from click_log import draw_rows, log_dataset, write_log
from format_samples import hashes
from samples import rows_of

import fleetfeed as ff


def code_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S))


@pytest.mark.parametrize(
    ("page", "claim"),
    [
        ("features.md", "batch['tags'].shape == (batch.size, 3)"),
        ("vocabularies.md", "edges.shape == (3, 2) and len(tomorrow['item']) == rows"),
        ("selections.md", "'weight' in next(iter(both)) and 0 < len(long) < len(ds)"),
        ("negatives.md", "correction.shape == (batch.size, 20) and correction.max() < 0"),
        ("serving.md", "inputs['clicks'].shape == (3, 3) and list(hours.inputs) == ['time']"),
        ("groups.md", "batch['seen'].shape == (starts[-1], 50)"),
    ],
)
def test_a_page_of_rules(page, claim, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {
        "ff": ff,
        "fleet": None,
        "ds": log_dataset(write_log(tmp_path / "log", draw_rows(500))),
    }
    exec(code_of(page), names)
    assert eval(claim, names)


def test_the_page_of_slots(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [log] = re.findall(r'title="log.csv"\n(.*?)```', (ROOT / "docs/slots.md").read_text(), re.S)
    (tmp_path / "log.csv").write_text(log)
    with ff.init():
        exec(code_of("slots.md"), names := {"ff": ff})
    assert rows_of([names["batch"]]) == [
        [["r-001"], [1772323200123000], [17], hashes("cars", "sport"), [300, 250], ["unknown"]],
        [["r-002"], [1772323204500000], [-1], [], [728, 90], ["unknown"]],
    ]


def test_the_page_of_profiles(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(tutorial.FOLDER / "make_log.py"))
    with ff.init():
        exec(code_of("profile.md"), {"ff": ff})
    [table] = re.findall(r"```text\n(.*?)```", (ROOT / "docs/profile.md").read_text(), re.S)
    assert capsys.readouterr().out == table
    assert ">shop<" in (tmp_path / "report.html").read_text()


def test_the_page_of_joins(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/joins.md").read_text()
    for name, text in re.findall(r'title="(.*?)"\n(.*?)```', page, re.S):
        (tmp_path / name).write_text(text)
    with ff.init():
        exec(code_of("joins.md"), names := {"ff": ff})
    rows = names["labelled"].to_arrow().to_pylist()
    lines = [f"| {' | '.join(map(str, row.values()))} |" for row in rows]
    assert lines == re.findall(r"\| r-.*", page)
    assert names["branded"].to_arrow()["brand"].to_pylist() == ["Acme", "Apex", "Acme"]


def test_the_recipes_on_two_trainers(tmp_path):
    tutorial.copy_scripts(tmp_path)
    subprocess.run([sys.executable, "make_log.py"], cwd=tmp_path, check=True)
    script = code_of("recipes.md").replace(
        "features = ff.Features.load", "fleet.barrier_worker()\nfeatures = ff.Features.load"
    )
    sizes = "*(each.get_memory_data_size(fleet) for each in (window, mixed))"
    report = f"print({sizes}, inputs['ad'] > 0)"
    (tmp_path / "job.py").write_text(f"{script}\n{report}\nfleet.close()\n")
    command = [sys.executable, "-m", "fleetfeed", "launch", "-n", "2", "job.py"]
    printed = subprocess.check_output(command, text=True, cwd=tmp_path)
    assert sorted(printed.splitlines()) == [f"[{rank}] 40000 64000 [ True]" for rank in range(2)]
    predictions = pq.read_table(sorted(tmp_path.glob("predictions-*")))
    (log,) = (tmp_path / "logs/test").iterdir()
    ids = [line.partition(",")[0] for line in log.read_text().splitlines()[1:]]
    assert predictions["request_id"].to_pylist() == ids
