"""The loader on several trainers, for each kind of dataset."""

import pytest
from click_log import draw_rows, log_dataset, write_log
from cluster import Cluster, outcome_of
from loader_runs import by_number, flat, interleaved, read_pass
from samples import global_order

import fleetfeed as ff

pytestmark = pytest.mark.xdist_group("loader_fleet")
ROWS = draw_rows(301)
EARLY = [row for row in ROWS if row["n"] < 120]
ADS = [{"n": n} for n in range(301)]
STEP = 2  # Where the runs are resumed.
KINDS = {
    "plain": ROWS,
    "padded": ROWS,
    "spilled": ROWS,
    "features": [row | {"bucket": row["n"] % 7} for row in ROWS],
    "selection": EARLY,
    "groups": ROWS,
    "page views": ADS,
    "single page views": ADS,
    "instances of page views": ADS,
    "keyed": ROWS,
    "stream": ROWS,
}
ELASTIC = ["plain", "padded", "spilled", "features", "selection", "groups"]


def write_ads(path):
    path.write_text("".join(f"1 {n:011x}0de01{n**3 % 97:016x} 1 {n}\n" for n in range(len(ADS))))


def page_views(folder, fleet, phase, merged):
    dataset = ff.DatasetFactory().create_dataset("InMemoryDataset")
    dataset.init(batch_size=4, use_var=[ff.Slot("n", "int64", [])], parse_logkey=True)
    dataset.set_enable_pv_merge(True)
    dataset.set_merge_by_sid(merged)
    dataset.set_pv_batch_size(3)
    dataset.set_filelist(f"{folder}/ads", share_among=fleet)
    dataset.load_into_memory()
    dataset.set_current_phase(phase)
    return dataset


def dataset_for(kind, folder, fleet):
    if "page views" in kind:
        phase = int(kind != "instances of page views")
        return page_views(folder, fleet, phase, merged=kind != "single page views")
    settings = {
        "padded": {"last_batch": "pad"},
        "spilled": {"spill_dir": f"{folder}/spill", "memory_limit": 6000},
        "groups": {"group_by": "user", "order_by": "time", "batch_size": 4},
        "keyed": {"uid_slot": "user", "shuffle_by_uid": True},
        "stream": {"kind": ff.QueueDataset, "shuffle_buffer": 20},
    }.get(kind, {})
    dataset = log_dataset(f"{folder}/log", fleet, **{"batch_size": 16, **settings})
    if kind == "features":
        dataset.set_features(ff.Features(bucket=ff.col("n") % 7))
    return dataset.filter(ff.col("n") < len(EARLY), fleet) if kind == "selection" else dataset


def read_passes(loader, count):
    passes = []
    for _ in range(count):
        length = outcome_of(lambda: len(loader)).get("value")
        passes.append({"length": length, **read_pass(loader)})
    return passes


def read_kinds(folder):
    """For each kind, with and without shuffling: some epochs, and the same after a resume."""
    seen = {}
    with ff.init() as fleet:
        for kind in KINDS:
            for shuffle, name in (True, kind), (False, f"held {kind}"):
                loader, again = (
                    ff.Loader(dataset_for(kind, folder, fleet), fleet, seed=7, shuffle=shuffle)
                    for _ in range(2)
                )
                seen[name] = read_passes(loader, 2)
                again.load_state_dict(seen[name][0]["states"][STEP])
                seen[f"resumed {name}"] = read_passes(again, 2)
        parts = log_dataset(f"{folder}/log", fleet, last_batch="drop").split([0.8, 0.2], fleet)
        seen["split"] = [read_passes(ff.Loader(each, fleet, shuffle=False), 1)[0] for each in parts]
        seen["drawn"] = ff.Loader(parts[0], fleet).state_dict()
        seed = fleet.worker_index()
        seen["two seeds"] = outcome_of(lambda: ff.Loader(parts[0], fleet, seed=seed))
    return seen


def resume_kinds(folder, states):
    seen = {}
    with ff.init() as fleet:
        for name, state in states.items():
            dataset = dataset_for(name.removeprefix("held "), folder, fleet)
            loader = ff.Loader(dataset, fleet, shuffle=state["shuffle"])
            loader.load_state_dict(state)
            seen[name] = outcome_of(lambda loader=loader: read_passes(loader, 2))
    return seen


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """What two trainers saw, and then three that resumed from their states."""
    folder = tmp_path_factory.mktemp("loader")
    write_log(folder / "log", ROWS)
    write_ads(folder / "ads")
    cluster = Cluster(folder / "cluster")
    try:
        two = cluster.run(read_kinds, 2, folder=str(folder))
        names = [*KINDS, "held plain"]
        states = {name: two[0][name][0]["states"][STEP] for name in names}
        return two, cluster.run(resume_kinds, 3, folder=str(folder), states=states)
    finally:
        cluster.close()


def batches_of(ranks, name, epoch):
    return [rank[name][epoch]["batches"] for rank in ranks]


each_kind = pytest.mark.parametrize("kind", KINDS)
each_way = pytest.mark.parametrize("way", ["", "held "], ids=["shuffled", "held"])


@each_kind
@each_way
def test_every_row_comes_once_in_equal_steps(runs, kind, way):
    first, second = (rank[way + kind] for rank in runs[0])
    for epoch, passes in enumerate(zip(first, second, strict=True)):
        rows = by_number(each["batches"] for each in passes)
        if kind in ("page views", "single page views"):
            assert {row["rank_offset"][0] for row in rows} == {1}
            rows = [{"n": row["n"]} for row in rows]
        assert rows == KINDS[kind]
        steps = len(passes[0]["batches"])
        expected = epoch, steps, None if kind == "stream" else steps
        for each in passes:
            assert (each["epoch"], len(each["batches"]), each["length"]) == expected


@each_kind
def test_only_a_shuffled_epoch_has_an_order_of_its_own(runs, kind):
    assert batches_of(runs[0], kind, 0) != batches_of(runs[0], kind, 1)
    assert batches_of(runs[0], f"held {kind}", 0) == batches_of(runs[0], f"held {kind}", 1)


@pytest.mark.parametrize("kind", ["plain", "padded", "spilled", "features", "selection"])
def test_the_order_is_that_of_a_global_shuffle(runs, kind):
    for epoch in range(2):
        assert interleaved(batches_of(runs[0], kind, epoch)) == global_order(KINDS[kind], 7, epoch)


@each_way
def test_a_group_is_whole_in_one_batch(runs, way):
    batches = flat(batches_of(runs[0], f"{way}groups", 0))
    users = flat({row["user"] for row in batch} for batch in batches)
    assert sorted(users) == sorted({row["user"] for row in ROWS})


@each_kind
@each_way
def test_states_always_have_the_same_keys_and_are_alike_on_all_ranks(runs, kind, way):
    first, second = (
        flat([*each["states"], each["after"]] for each in rank[way + kind]) for rank in runs[0]
    )
    assert first == second
    assert {tuple(state) for state in first} == {
        ("loader_version", "seed", "epoch", "shuffle", "resume")
    }


@each_kind
@each_way
def test_a_resumed_run_sees_the_batches_of_an_unbroken_one(runs, kind, way):
    for rank in runs[0]:
        unbroken, (rest, following) = rank[way + kind], rank[f"resumed {way}{kind}"]
        assert rest["batches"] == unbroken[0]["batches"][STEP:] != []
        assert (rest["length"], following) == (unbroken[0]["length"], unbroken[1])


@pytest.mark.parametrize("kind", ELASTIC)
def test_a_run_resumes_on_another_number_of_trainers(runs, kind):
    two, three = runs
    for epoch, first in enumerate([STEP, 0]):
        expected = [batches[first:] for batches in batches_of(two, kind, epoch)]
        found = [rank[kind]["value"][epoch]["batches"] for rank in three]
        assert len(set(map(len, found))) == 1
        assert by_number(found) == by_number(expected)
        if kind != "groups":
            next_rank = first * 16 * 2 % 3  # It holds the first position that is left.
            assert interleaved(found[next_rank:] + found[:next_rank]) == interleaved(expected)


@pytest.mark.parametrize("name", ["keyed", "stream", "instances of page views", "held plain"])
def test_a_state_that_counts_steps_needs_its_number_of_trainers(runs, name):
    for rank in runs[1]:
        assert rank[name]["error"] in ("ConfigError", "FleetError")
        assert "2" in rank[name]["message"]
        assert "3" in rank[name]["message"]


def test_the_parts_of_a_split_are_evaluated_whole(runs):
    train, valid = ([rank["split"][part] for rank in runs[0]] for part in range(2))
    assert by_number(each["batches"] for each in train + valid) == ROWS
    assert len(by_number(each["batches"] for each in valid)) == 60
    for part in train, valid:
        assert len({*(each["length"] for each in part), *(len(p["batches"]) for p in part)}) == 1


def test_ranks_share_a_drawn_seed_and_refuse_two(runs):
    first, second = runs[0]
    assert first["drawn"] == second["drawn"]
    for rank in runs[0]:
        assert rank["two seeds"]["error"] == "FleetError"
        assert "seed" in rank["two seeds"]["message"]


def read_no_files():
    dataset = ff.InMemoryDataset()
    dataset.init(use_var=[ff.Slot("n", "int64", [])])
    dataset.set_filelist([], share_among=ff.init())
    loader = ff.Loader(dataset, seed=7)
    return len(loader), list(loader), loader.epoch


def test_a_dataset_without_files_has_empty_epochs(cluster):
    assert cluster.run(read_no_files, 2) == [[0, [], 1]] * 2
