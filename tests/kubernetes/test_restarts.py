"""A pod is lost in mid-epoch, and the job ends with the rows of an unbroken run."""

import json
import shutil

import pytest
import trainer
from jobs import write_ids
from namespace import Namespace, ending_of, job_running, rank_of
from samples import global_order

pytestmark = [pytest.mark.kubernetes, pytest.mark.timeout(1800)]
# An epoch is 10 steps of 100 rows, and a checkpoint follows every fourth step.
STEPS = 20


def start(namespace, *stops):
    shutil.copy(trainer.__file__, namespace.work)
    write_ids(namespace.work)
    namespace.start(job_running("python", "trainer.py", *map(str, stops)))


def await_stop(namespace, fleet):
    """Returns the names of that fleet's pods, once all stand at its stop."""
    folder = namespace.work / f"fleets/{fleet}"
    namespace.node.wait_until(lambda: len(list(folder.glob("stopped-*"))) == 4, "the stop", 300)
    pods = namespace.node.wait_until(
        lambda: len(running := namespace.pods("Running")) == 4 and running, "four running pods"
    )
    return [pod["metadata"]["name"] for pod in pods]


def steps_of_fleets(namespace):
    """For each fleet that formed, {step: (epoch, the rows of the global batch)}."""
    fleets = []
    for folder in sorted((namespace.work / "fleets").iterdir()):
        notes = [(folder / str(rank)).read_text().splitlines() for rank in range(4)]
        fleets.append(steps := {})
        for lines in zip(*notes, strict=True):
            numbers, epochs, batches = zip(*map(json.loads, lines), strict=True)
            ((step, epoch),) = set(zip(numbers, epochs, strict=True))
            assert step not in steps
            steps[step] = epoch, [row for turn in zip(*batches, strict=True) for row in turn]
    return fleets


def assert_resumed(namespace, unbroken, *spans):
    """Each fleet took that span of the unbroken run's steps."""
    assert namespace.await_end() == "CompletionsReached"
    assert steps_of_fleets(namespace) == [{step: unbroken[step] for step in span} for span in spans]


@pytest.fixture(scope="module")
def unbroken(node, tmp_path_factory):
    namespace = Namespace(node, "unbroken", tmp_path_factory.mktemp("unbroken") / "work")
    try:
        start(namespace)
        assert namespace.await_end() == "CompletionsReached"
    finally:
        namespace.close()
    (steps,) = steps_of_fleets(namespace)
    return steps


def test_an_unbroken_run_has_the_reference_order(unbroken):
    assert list(unbroken) == list(range(STEPS))
    assert [(epoch, row) for epoch, rows in unbroken.values() for row in rows] == [
        (epoch, row) for epoch in range(2) for row in global_order(list(range(1000)), 7, epoch)
    ]


def test_a_deleted_pod_restarts_the_fleet_from_its_checkpoint(namespace, unbroken):
    start(namespace, 6)
    namespace.kubectl("delete", "pod", await_stop(namespace, 0)[2])
    assert_resumed(namespace, unbroken, range(6), range(4, STEPS))
    survivors = namespace.pods("Failed")
    assert [rank_of(pod) for pod in survivors] == [0, 1, 3]
    for pod in survivors:
        assert "FleetError" in ending_of(pod)["message"]
        assert "rank 2" in ending_of(pod)["message"]


def test_rank_0_is_deleted_and_in_the_next_epoch_evicted(namespace, unbroken):
    start(namespace, 6, 15)
    namespace.kubectl("delete", "pod", await_stop(namespace, 0)[0])
    namespace.evict(await_stop(namespace, 1)[0])
    assert_resumed(namespace, unbroken, range(6), range(4, 15), range(12, STEPS))


def test_replacements_that_meet_the_old_rank_0_join_the_new_one(namespace, unbroken):
    start(namespace, 6)
    old = await_stop(namespace, 0)
    (busy := namespace.work / "busy-0").touch()
    namespace.node.wait_until((namespace.work / "is-busy-0").exists, "rank 0 to be busy")
    namespace.kubectl("delete", "pod", old[2])

    def has_asked(pod):
        is_new = pod["metadata"]["name"] not in old
        return is_new and "its last fleet is closing" in namespace.log_of(pod)

    namespace.node.wait_until(
        lambda: any(map(has_asked, namespace.pods("Running") + namespace.pods("Failed"))),
        "a replacement to ask the old rank 0",
    )
    busy.unlink()
    assert_resumed(namespace, unbroken, range(6), range(4, STEPS))
