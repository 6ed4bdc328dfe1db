"""torchrun starts the trainers again after one is killed."""

import json

import pytest
from checkout import SUPPORT
from click_log import write_log
from forked import ROWS, assert_whole_epochs
from jobs import TORCHRUN, Job

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(300)]


def test_a_restarted_job_ends_with_the_rows_of_an_unbroken_one(tmp_path):
    write_log(tmp_path / "log", ROWS)
    options = ["--standalone", "--nproc-per-node=2", "--max-restarts=1"]
    with Job(tmp_path, [*TORCHRUN, *options, SUPPORT / "restarted_trainer.py", "8"]) as job:
        job.finish()

    def batches(attempt, rank):
        paths = sorted(tmp_path.glob(f"rows-{attempt}-{rank}-*"))
        return [json.loads(path.read_text()) for path in paths]

    # The last checkpoint was after 6 steps, so two are trained on again.
    assert batches(0, 1)[6:] == batches(1, 1)[:2]
    assert_whole_epochs([batches(0, rank)[:6] + batches(1, rank) for rank in range(2)])
