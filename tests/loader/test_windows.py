"""Across hosts, a loader leaves the rows where they are, and gives what a global shuffle would."""

import os
import threading
from itertools import islice

import pytest
from click_log import draw_rows, log_dataset, rows_in, write_log
from cluster import Cluster, outcome_of, own_rank, wait_until
from injection import wrap
from loader_runs import flat, read_pass
from pass_trial import HOSTS, use_small_windows

import fleetfeed as ff
from fleetfeed import _native
from fleetfeed.common import metrics
from fleetfeed.dataset.shuffle import protocol

pytestmark = pytest.mark.xdist_group("windows")
ROWS = draw_rows(1003)
GROUPS = {"group_by": "user", "order_by": "time", "batch_size": 5}
KINDS = {
    "plain": {},
    "padded": {"last_batch": "pad"},
    "dropped": {"last_batch": "drop"},
    "unprefetched": {"prefetch_batches": 0},
    "large batches": {"batch_size": 100, "last_batch": "drop"},
    "groups": GROUPS,
    "dropped groups": {**GROUPS, "last_batch": "drop"},
    "selection": {},
    "three rows": {},
    "no rows": {},
    "shuffled before": {},
}
STEP = 2  # Where the runs are resumed.


def dataset_for(kind, folder, fleet, **settings):
    settings = {"batch_size": 12, **HOSTS["mixed"][0][own_rank()], **KINDS[kind], **settings}
    dataset = log_dataset(f"{folder}/log", fleet, **settings)
    if kind == "shuffled before":
        dataset.global_shuffle(seed=1)
        dataset.local_shuffle(seed=2)
    below = {"selection": 500, "three rows": 3, "no rows": 0}.get(kind)
    return dataset if below is None else dataset.filter(ff.col("n") < below)


def counting(owner, name):
    calls = []
    wrap(owner, name)(lambda original, *arguments: (calls.append(None), original(*arguments))[1])
    return calls


def read_both_ways(kind, folder, fleet, votes):
    """Two epochs and a resumed one: by a loader alone, and by one after `global_shuffle`."""
    seen = {}
    for way in "windows", "commit":
        dataset, passes = dataset_for(kind, folder, fleet), []
        loader = ff.Loader(dataset, seed=7)
        for epoch in 1, 2, 1:
            loader.set_epoch(epoch)
            if len(passes) == 2:
                loader.load_state_dict(seen.get("windows", passes)[0]["states"][: STEP + 1][-1])
            if way == "commit":
                dataset.global_shuffle(seed=7, epoch=epoch)
            before = len(votes)
            passes.append({**read_pass(loader), "votes": len(votes) - before, "steps": len(loader)})
            passes[-1]["left out"] = dataset.get_left_out_size() if len(passes) < 3 else None
        seen[way] = passes
    return seen


def grown(name, action):
    before = metrics.totals[name]
    action()
    return metrics.totals[name] - before


def read_everything(folder):
    use_small_windows()
    votes, scans = counting(protocol, "_vote"), counting(_native, "Outbox")
    with ff.init() as fleet:
        seen = {kind: read_both_ways(kind, folder, fleet, votes) for kind in KINDS}

        dataset = dataset_for("plain", folder, fleet)
        loader, as_loaded = ff.Loader(dataset, seed=7), rows_in(dataset)
        scans.clear()
        peek = rows_in([next(iter(loader))])
        parts = [rows_in(islice(loader, 10)) for _ in range(3)]
        seen["in parts"] = {"peek": peek, "rows": flat(parts), "scans": len(scans)}
        seen["is as loaded"] = rows_in(dataset) == as_loaded

        loader.set_epoch(1)
        other = ff.Loader(dataset, seed=7)
        other.set_epoch(2)
        pairs = [(rows_in([a]), rows_in([b])) for a, b in zip(loader, other, strict=True)]
        seen["side by side"] = list(map(list, zip(*pairs, strict=True)))

        loader.load_state_dict(seen["plain"]["commit"][0]["states"][20])
        seen["rows fetched to resume"] = grown("received_rows", lambda: list(loader))
        seen["shuffled size"] = dataset.get_shuffle_data_size(fleet)
        seen["next epoch"] = dataset.global_shuffle().epoch

        seen["steps without the key"] = turn_a_key_off(folder, fleet)
        dataset._epochs(loader._fleet).open(loader._tracker.position)  # It is never begun.
        seen["votes"] = count_votes(folder, fleet, votes)
        seen["other rows"] = resume_on_other_rows(folder, fleet, seen["plain"]["commit"][0])
        seen["forked"] = go_on_in_a_child(dataset_for("plain", folder, fleet))

        wait_until(lambda: not fleet._grpc._node.supplies._open, "the passes to end")
        names = (thread.name for thread in threading.enumerate())
        seen["threads"] = [name for name in names if name.startswith("preparation")]
    return seen


def count_votes(folder, fleet, votes):
    """Of the shuffles that keep their commit, in one epoch."""
    spilled = {"spill_dir": f"{folder}/spill", "memory_limit": 6000 if own_rank() else None}
    keyed, counts = {"uid_slot": "user", "shuffle_by_uid": True}, {}
    for name, settings in {"spilled": spilled, "keyed": keyed, "prepared": {}}.items():
        dataset = dataset_for("plain", folder, fleet, **settings)
        if name == "prepared":
            dataset.prepare_shuffle(seed=7, epoch=0)
        votes.clear()
        list(ff.Loader(dataset, seed=7))
        counts[name] = len(votes), dataset._state.now.pending is None
    return counts


def turn_a_key_off(folder, fleet):
    dataset = dataset_for("plain", folder, fleet, uid_slot="user", shuffle_by_uid=True)
    loader = ff.Loader(dataset, seed=7)
    dataset.update_settings(shuffle_by_uid=False)
    return sum(1 for _ in loader), len(loader)


def resume_on_other_rows(folder, fleet, one_pass):
    loader = ff.Loader(dataset_for("selection", folder, fleet))
    loader.load_state_dict(one_pass["states"][STEP])
    return outcome_of(lambda: list(loader))


def go_on_in_a_child(dataset):
    batches = iter(ff.Loader(dataset, seed=7))
    next(batches)
    if (child := os.fork()) == 0:
        os._exit("forked child" not in outcome_of(lambda: list(batches)).get("message", ""))
    return os.waitpid(child, 0)[1], 1 + len(list(batches))


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("windows")
    write_log(folder / "log", ROWS)
    cluster = Cluster(folder / "cluster")
    try:
        return cluster.run(read_everything, 3, folder=str(folder))
    finally:
        cluster.close()


@pytest.mark.parametrize("kind", KINDS)
def test_batches_steps_and_states_are_those_of_a_global_shuffle(ranks, kind):
    for rank in ranks:
        assert rank[kind]["windows"] == rank[kind]["commit"]
        first, second, resumed = rank[kind]["windows"]
        assert (first["votes"], second["votes"], resumed["votes"]) == (0, 0, 0)
        if "rows" not in kind:
            assert resumed["batches"] == first["batches"][STEP:] != []
    assert any(rank[kind]["windows"][0]["left out"] for rank in ranks) == (
        KINDS[kind].get("last_batch") == "drop"
    )


def test_a_peek_and_passes_that_go_on_scan_the_rows_once(ranks):
    rows = [row for rank in ranks for row in rank["in parts"]["rows"]]
    assert sorted(rows, key=lambda row: row["n"]) == ROWS
    for rank in ranks:
        assert rank["in parts"]["peek"] == rank["in parts"]["rows"][:12]
        assert (rank["in parts"]["scans"], rank["is as loaded"]) == (1, True)


def test_two_loaders_read_one_dataset_side_by_side(ranks):
    for rank in ranks:
        assert rank["side by side"] == [each["batches"] for each in rank["plain"]["commit"][:2]]


def test_a_resume_fetches_only_the_rest(ranks):
    rest = len(ROWS) - 3 * 12 * 20
    assert rest / 2 < sum(rank["rows fetched to resume"] for rank in ranks) < rest


def test_sizes_are_those_after_a_global_shuffle(ranks):
    for rank in ranks:
        assert (rank["shuffled size"], rank["steps without the key"]) == (len(ROWS), [28, 28])


def test_a_global_shuffle_goes_on_with_the_next_epoch(ranks):
    assert [rank["next epoch"] for rank in ranks] == [2] * 3


def test_other_shuffles_keep_their_commit_and_nothing_is_prepared(ranks):
    for rank in ranks:
        assert rank["votes"] == {name: [1, True] for name in ("spilled", "keyed", "prepared")}
        assert rank["threads"] == []


def test_a_state_of_other_rows_is_refused(ranks):
    for rank in ranks:
        assert rank["other rows"]["error"] == "ConfigError"
        assert "the number of instances was 1003" in rank["other rows"]["message"]


def test_a_forked_child_is_refused_and_its_parent_goes_on(ranks):
    assert [rank["forked"] for rank in ranks] == [[0, 28]] * 3
