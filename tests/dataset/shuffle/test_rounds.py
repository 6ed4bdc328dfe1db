"""Shuffles across trainers, some or all of which spill."""

import resource
import shutil
import signal
from itertools import islice

import pytest
from click_log import use_large_slices
from cluster import outcome_of, own_rank
from keyed_samples import draw_fragments, write_in_three
from samples import in_messages_of, loaded, rows_of, shards, write_parts

import fleetfeed as ff

LIMIT = 20_000
ALL, FIRST = [LIMIT] * 3, [LIMIT, None, 10**8]


def load_own(paths, folder, limit, **settings):
    spilling = {"spill_dir": folder, "memory_limit": limit} if limit else {}
    return loaded([paths[own_rank()]], **in_messages_of(50), **spilling, **settings)


def compare_with_memory(paths, folder, limits, options):
    fleet = ff.init()
    use_large_slices()

    def epochs(dataset):
        for epoch in range(3):
            report = dataset.global_shuffle(fleet, seed=7)
            spilled.append(report.bytes_spilled > 0)
            if epoch == 0:
                dataset.prepare_shuffle(fleet)
            yield [(rows_of([batch]), dataset.state_dict()) for batch in dataset]
            yield report.instances_sent, report.instances_received, report.dropped
        dataset.load_state_dict(dataset.state_dict(next(islice(dataset, 4, None))))
        dataset.global_shuffle(fleet)
        yield rows_of(dataset)
        dataset.global_shuffle(fleet)
        dataset.global_shuffle(ff.ALONE)
        yield rows_of(dataset)

    spilled = []
    in_memory = list(epochs(load_own(paths, folder, None, **options)))
    assert list(epochs(load_own(paths, folder, limits[own_rank()], **options))) == in_memory
    return spilled[3:]


@pytest.mark.parametrize(
    ("limits", "options"),
    [
        (ALL, {}),
        (FIRST, {}),
        pytest.param(FIRST, {"uid_slot": "id", "shuffle_by_uid": True}, marks=pytest.mark.slow),
        pytest.param(ALL, {"merge_size": "any"}, marks=pytest.mark.slow),
    ],
    ids=["all", "one", "by_uid", "merged"],
)
def test_rows_and_states_are_those_of_memory(cluster, tmp_path, transport, limits, options):
    paths = write_in_three(tmp_path, draw_fragments(0, keys=600))
    arguments = {"paths": paths, "folder": str(tmp_path), "limits": limits, "options": options}
    trainers = cluster.start_all(compare_with_memory, 3, **arguments)
    assert [each.result() for each in trainers] == [[limit == LIMIT] * 3 for limit in limits]


def shuffle_once(paths, folder, limits, fault=None):
    fleet = ff.init()
    dataset = load_own(paths, folder, limits[own_rank()])
    before = rows_of(dataset)
    if fault == "known" and own_rank() == 1:
        usage = shutil.disk_usage(folder)._replace(free=1000)
        shutil.disk_usage = lambda folder: usage
    elif fault == "sudden" and own_rank() == 1:
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (15_000, 15_000))
    outcome = outcome_of(lambda: dataset.global_shuffle(fleet, seed=7).bytes_spilled)
    if outcome["error"]:
        return {**outcome, "kept": rows_of(dataset) == before}
    return {**outcome, "rows": rows_of(dataset)}


def test_a_rank_spills_when_only_its_new_rows_pass_the_limit(cluster, tmp_path, transport):
    paths, rows = write_parts(tmp_path, [0, 10, 1500])
    outcomes = cluster.run(shuffle_once, 3, paths=paths, folder=str(tmp_path), limits=FIRST)
    assert [each["rows"] for each in outcomes] == shards(rows, 7, 0, 3)
    assert [each["value"] > 0 for each in outcomes] == [True, False, False]


@pytest.mark.parametrize(
    ("fault", "words"), [("known", "more bytes of disk"), ("sudden", "rank 1: ")]
)
def test_a_full_disk_aborts_on_every_rank(cluster, tmp_path, transport, fault, words):
    paths, _ = write_parts(tmp_path, [600] * 3)
    arguments = {"paths": paths, "folder": str(tmp_path), "limits": ALL, "fault": fault}
    for outcome in cluster.run(shuffle_once, 3, **arguments):
        assert (outcome["error"], outcome["kept"]) == ("FleetError", True)
        assert words in outcome["message"]
        assert "bytes of disk" in outcome["message"]
