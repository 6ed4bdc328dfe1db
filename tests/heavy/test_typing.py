"""What a type checker tells users about their own scripts."""

import re
import subprocess
import sys

import pytest
from checkout import ROOT

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(300)]

# mypy must complain of exactly the lines that end in "wrong".
SCRIPT = """
import numpy as np
import fleetfeed as ff

slots = [ff.Slot("a", "int64", shape=[1]), ff.Slot("b", np.float32), *ff.criteo_slots()]
ff.Slot("a", "int32")  # wrong
dataset = ff.InMemoryDataset()
dataset.init(batch_size=8, use_var=slots, data_format="csv", last_batch="pad", merge_size="any")
dataset.init(batchsize=8)  # wrong
dataset.init(data_format="tsv")  # wrong
dataset.update_settings(batch_size=4, memory_limit=None)
dataset.update_settings(last_batch="skip")  # wrong
ff.QueueDataset().init(max_errors="many")  # wrong
fleet = ff.init(timeout=5)
ff.init(time_out=5)  # wrong
epoch: int = dataset.global_shuffle(fleet, seed=1).epoch
for batch in dataset:
    text: str = batch["a"]  # wrong
    if isinstance(ids := batch["a"], ff.Ragged):
        print(ids.offsets, batch.size)
ff.InMemoryDatset()  # wrong
"""


def test_misspelt_names_and_values_are_caught(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "mypy", "--cache-dir", tmp_path, tmp_path / "script.py"]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    found = {int(number) for number in re.findall(r"script.py:(\d+): error", report)}
    lines = enumerate(SCRIPT.splitlines(), 1)
    assert found == {number for number, line in lines if line.endswith("wrong")}, report
