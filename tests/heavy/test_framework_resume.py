"""In each real framework on two trainers, a run that is stopped anywhere sees the same rows.

To search further, give a range of seeds, as in FRAMEWORK_SEEDS=100-200.
"""

import os

import pytest
from forked import EPOCHS, ROWS, Forks
from framework_runs import run_three_ways
from loader_runs import flat

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(400), pytest.mark.xdist_group("frameworks")]
RUNS = {
    "lightning": 24,
    "tensor parallel": 3,
    "fabric": 6,
    "accelerate": 6,
    "trainer": 8,
    "keras": 4,
}


@pytest.mark.parametrize("framework", RUNS)
def test_a_stopped_run_and_its_resume_see_the_rows_of_an_unbroken_one(
    cluster, tmp_path, monkeypatch, framework
):
    seeds = range(*map(int, os.environ.get("FRAMEWORK_SEEDS", f"0-{RUNS[framework]}").split("-")))
    forks = Forks(cluster, tmp_path, monkeypatch)
    results = forks.run(run_three_ways, framework=framework, seeds=list(seeds))
    for seed, *ranks in zip(seeds, *results, strict=True):
        case = f"seed {seed}: {ranks[0]['options']}"
        for rank in ranks:
            assert rank["stopped"] + rank["resumed"] == rank["unbroken"], case
        first, second = (rank["unbroken"] for rank in ranks)
        assert len(first) == len(second), case
        if framework == "tensor parallel":
            assert first == second, case
            second = [[]] * len(first)
        if ranks[0]["is_whole"]:
            numbers = flat(flat(flat(zip(first, second, strict=True))))
            epochs = [sorted(numbers[n : n + len(ROWS)]) for n in range(0, len(numbers), len(ROWS))]
            assert epochs == [[row["n"] for row in ROWS]] * EPOCHS, case
