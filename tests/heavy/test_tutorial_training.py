"""The tutorial's torchrun commands."""

import re
import subprocess
import sys

import pytest
import tutorial
from jobs import Job

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(450)]
LOSS = re.compile(r"\d\.\d+$")


def test_two_trainers_learn_and_three_resume_to_the_same_weights(tmp_path):
    import torch

    tutorial.copy_scripts(tmp_path)
    subprocess.run([sys.executable, "make_log.py"], cwd=tmp_path, check=True, timeout=60)
    models = []
    for command, expected in tutorial.commands("torchrun"):
        with Job(tmp_path, command) as job:
            printed = re.findall(r"^(?:epoch|resuming) .*", job.finish(), re.M)
        assert [LOSS.sub("", line) for line in printed] == [LOSS.sub("", line) for line in expected]
        # Another processor may round the last digit differently.
        assert losses(printed) == pytest.approx(losses(expected), abs=0.0015)
        models.append(torch.load(tmp_path / "model.pt"))
        (tmp_path / "model.pt").unlink()
    whole, resumed = models
    torch.testing.assert_close(resumed, whole, rtol=1e-4, atol=1e-5)


def losses(lines):
    return [float(loss) for line in lines for loss in LOSS.findall(line)]
