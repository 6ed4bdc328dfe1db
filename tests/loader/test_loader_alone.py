"""The loader's rules, on one trainer."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from types import SimpleNamespace

import prometheus_client
import pytest
from checkout import FIXTURES
from click_log import draw_rows, log_dataset, rows_in, write_log
from loader_runs import flat, read_pass
from samples import dataset_of, global_order, loaded, rows_of, write_parts

import fleetfeed as ff

ROWS = draw_rows(200)
KEYED = {"uid_slot": "id", "shuffle_by_uid": True}


@pytest.fixture
def folder(tmp_path):
    return write_log(tmp_path / "log", ROWS)


@pytest.fixture
def loader(folder):
    return ff.Loader(log_dataset(folder), seed=7)


def test_a_peek_moves_nothing(loader):
    before = loader.state_dict()
    assert rows_in([next(iter(loader))]) == global_order(ROWS, 7, 0)[:64]
    assert loader.state_dict() == before
    assert (loader.epoch, rows_in(loader), loader.epoch) == (0, global_order(ROWS, 7, 0), 1)


@pytest.mark.parametrize("kind", [ff.InMemoryDataset, ff.QueueDataset])
@pytest.mark.parametrize("shuffle", [True, False])
def test_passes_that_are_left_early_go_on(folder, kind, shuffle):
    def make():
        dataset = log_dataset(folder, kind=kind, batch_size=30)
        return ff.Loader(dataset, seed=7, shuffle=shuffle)

    unbroken, cut, seen = make(), make(), []
    expected = rows_in(unbroken) + rows_in(unbroken)
    while cut.epoch < 2:
        next(iter(cut), None)
        seen += rows_in(islice(cut, 3))
    assert seen == expected


def test_peeking_on_and_on_is_refused(loader):
    for _ in range(8):
        next(iter(loader))
    with pytest.raises(ff.ConfigError, match=r"call iter\(loader\) once"):
        next(iter(loader))
    assert rows_in(loader) == global_order(ROWS, 7, 0)


@pytest.mark.parametrize("is_held", [False, True])
def test_a_peek_within_a_pass_disturbs_nothing(folder, is_held):
    loader, seen, held = ff.Loader(log_dataset(folder, batch_size=10), seed=7), [], []
    for batch in loader:
        seen.append(batch)
        next(peek := iter(loader))
        if is_held:
            held.append(peek)
        else:
            del peek
            assert loader.state_dict() == loader.state_dict(batch)
    assert (rows_in(seen), rows_in(loader)) == tuple(global_order(ROWS, 7, e) for e in range(2))


def test_two_loops_cannot_share_a_loader(loader):
    with pytest.raises(ff.ConfigError, match="give each loop a loader of its own"):
        list(zip(loader, loader, strict=True))


def test_a_stream_that_is_read_by_count_gives_no_empty_pass(folder):
    loader = ff.Loader(log_dataset(folder, kind=ff.QueueDataset), shuffle=False)
    assert [rows_in(islice(loader, 4)) for _ in range(3)] == [ROWS] * 3


def test_other_data_after_a_pass_that_was_left_early_names_the_cure(folder):
    loader = ff.Loader(dataset := log_dataset(folder), seed=7)
    list(islice(loader, 2))
    dataset.set_filelist(f"{folder}/part-0")
    dataset.load_into_memory()
    with pytest.raises(ff.ConfigError, match=r"left early.* set_epoch"):
        list(loader)
    loader.set_epoch(1)
    assert rows_in(loader) == global_order(ROWS[:66], 7, 1)


def test_no_state_is_guessed_beside_a_thread_that_reads(loader):
    batches = iter(loader)
    with ThreadPoolExecutor(1) as pool:
        first, _ = pool.submit(lambda: list(islice(batches, 2))).result()
    for action in loader.state_dict, lambda: list(loader):
        with pytest.raises(ff.ConfigError, match="another thread read this pass"):
            action()
    loader.load_state_dict(loader.state_dict(first))
    assert rows_in(loader) == global_order(ROWS, 7, 0)[64:]


@pytest.mark.parametrize("kind", [ff.InMemoryDataset, ff.QueueDataset])
def test_a_dataset_that_a_loader_reads_has_no_state_of_its_own(folder, kind):
    dataset = log_dataset(folder, kind=kind)
    list(islice(ff.Loader(dataset), 2))
    with pytest.raises(ff.ConfigError, match="save the loader's"):
        dataset.state_dict()


def test_an_evaluation_leaves_the_datasets_settings_alone(folder):
    dataset = log_dataset(folder, last_batch="drop")
    for _ in ff.Loader(dataset, shuffle=False):
        assert (len(dataset), dataset.get_left_out_size()) == (3, 8)


def test_len_never_shuffles(folder):
    dataset = log_dataset(folder)
    loader = ff.Loader(dataset, seed=7)
    assert (len(loader), dataset.get_shuffle_data_size()) == (4, 0)
    dataset.update_settings(group_by="user")
    with pytest.raises(TypeError, match="after a pass has begun"):
        len(loader)
    assert dataset.get_shuffle_data_size() == 0


def test_a_reader_that_stops_at_the_length_gets_the_next_epoch(loader):
    for epoch in range(2):
        batches = iter(loader)
        assert rows_in(next(batches) for _ in range(len(loader))) == global_order(ROWS, 7, epoch)


def test_set_epoch_keeps_a_resume_only_in_its_epoch(loader):
    loader.set_epoch(3)
    state = loader.state_dict(next(iter(loader)))
    loader.load_state_dict(state)
    loader.set_epoch(3)
    assert rows_in(loader) == global_order(ROWS, 7, 3)[64:]
    loader.load_state_dict(state)
    loader.set_epoch(0)
    assert rows_in(loader) == global_order(ROWS, 7, 0)
    list(islice(loader, 2))
    loader.set_epoch(loader.epoch)
    assert rows_in(loader) == global_order(ROWS, 7, 1)


def test_a_state_brings_its_drawn_seed(folder):
    first, second = (ff.Loader(log_dataset(folder)) for _ in range(2))
    second.load_state_dict(first.state_dict())
    assert rows_in(second) == rows_in(first) == global_order(ROWS, first.state_dict()["seed"], 0)


def test_a_reader_that_runs_ahead_says_how_far_it_trained(folder):
    loader = ff.Loader(log_dataset(folder), seed=7, transform=lambda batch: rows_in([batch]))
    batches = list(loader)
    with pytest.raises(ff.ConfigError, match=r"use state_dict\(steps="):
        loader.state_dict(batches[0])
    with pytest.raises(ff.ConfigError, match="has given 4 batches"):
        loader.state_dict(steps=5)
    loader.load_state_dict(loader.state_dict(steps=1))
    assert list(loader) == batches[1:]


def test_the_next_pass_reads_what_was_loaded_since(folder):
    dataset = log_dataset(folder)
    loader = ff.Loader(dataset, seed=7)
    assert rows_in(loader) == global_order(ROWS, 7, 0)
    dataset.set_filelist(f"{folder}/part-0")
    dataset.load_into_memory()
    assert (len(loader), rows_in(loader)) == (2, global_order(ROWS[:66], 7, 1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"loader_version": 3}, "loader_version 3"),
        ({"seed": 8}, "contradicts"),
        ({"shuffle": False}, "shuffle=False"),
        ({"epoch": -1}, "epoch"),
        ({"resume": "{"}, "damaged"),
        ({"resume": '{"seed": 7, "epoch": 0}'}, "it lacks"),
    ],
)
def test_a_wrong_state_is_refused_and_changes_nothing(loader, change, message):
    with pytest.raises(ff.ConfigError, match=message):
        loader.load_state_dict(loader.state_dict() | change)
    assert rows_in(loader) == global_order(ROWS, 7, 0)


def test_a_state_of_other_data_fails_the_pass_and_is_kept(loader, folder):
    state = loader.state_dict(next(iter(loader)))
    other = ff.Loader(log_dataset(f"{folder}/part-0"), seed=7)
    other.load_state_dict(state)
    with pytest.raises(ff.ConfigError, match="other data"):
        list(other)
    assert other.state_dict() == state


def test_wrong_arguments_are_refused(folder):
    dataset = log_dataset(folder)
    with pytest.raises(ff.ConfigError, match="one of fleetfeed's"):
        ff.Loader([1, 2])
    with pytest.raises(ff.ConfigError, match="transform must be"):
        ff.Loader(dataset, transform=1)
    with pytest.raises(ff.ConfigError, match="not loaded"):
        ff.Loader(dataset_of(folder))
    dataset.global_shuffle(seed=7)
    dataset.load_state_dict(dataset.state_dict())
    with pytest.raises(ff.ConfigError, match="pass it to the loader's"):
        ff.Loader(dataset)


@pytest.mark.parametrize(("name", "settings"), [("plain", {}), ("keyed", KEYED)])
def test_a_released_dataset_state_resumes(tmp_path, name, settings):
    paths, rows = write_parts(tmp_path, [30, 20])
    loader = ff.Loader(loaded(paths, **settings))
    loader.load_state_dict(json.loads((FIXTURES / "state-v1.json").read_text())[name])
    assert (loader.epoch, len(loader), rows_of(loader)) == (3, 4, global_order(rows, 7, 3)[16:])
    assert rows_of(loader) == global_order(rows, 7, 4)


def stored_kinds(paths):
    return {
        "shuffled": ff.Loader(loaded(paths), seed=7),
        "keyed": ff.Loader(loaded(paths, **KEYED), seed=7),
        "held": ff.Loader(loaded(paths), shuffle=False),
        "stream": ff.Loader(dataset_of(paths, ff.QueueDataset, shuffle_buffer=8), seed=7),
    }


@pytest.mark.parametrize("version", [1, 2])
def test_stored_states_resume(tmp_path, version):
    paths, _ = write_parts(tmp_path, [30, 20])
    stored = json.loads((FIXTURES / f"loader-state-v{version}.json").read_text())
    for name, loader in stored_kinds(paths).items():
        loader.load_state_dict(stored[name]["state"])
        assert flat(batch["id"].ravel().tolist() for batch in loader) == stored[name]["rest"]


def test_states_are_written_as_the_latest_stored_ones(tmp_path):
    stored = json.loads((FIXTURES / "loader-state-v2.json").read_text())
    for name, loader in stored_kinds(write_parts(tmp_path, [30, 20])[0]).items():
        loader.set_epoch(3)
        assert loader.state_dict(next(iter(loader))) == stored[name]["state"]


def test_a_stream_has_no_length_and_keeps_its_order_for_evaluation(folder):
    stream = log_dataset(folder, kind=ff.QueueDataset, shuffle_buffer=50, last_batch="drop")
    loader = ff.Loader(stream, shuffle=False)
    with pytest.raises(TypeError, match="has no len"):
        len(loader)
    assert [flat(read_pass(loader)["batches"]) for _ in range(2)] == [ROWS, ROWS]


def test_the_wait_is_the_loaders_time_and_not_the_loops(folder, monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr("fleetfeed.loader.perf_counter", lambda: clock.now)

    def slow(batch):
        clock.now += 2

    registry = prometheus_client.CollectorRegistry()
    ff.prometheus.register(registry)
    before = registry.get_sample_value("fleetfeed_loader_wait_seconds_total")
    loader = ff.Loader(log_dataset(folder), transform=slow)
    for _ in loader:
        clock.now += 100
    assert loader.wait_seconds == 4 * 2
    after = registry.get_sample_value("fleetfeed_loader_wait_seconds_total")
    assert after - before == pytest.approx(4 * 2)


def test_a_state_that_counts_steps_needs_the_same_rows_in_the_same_order(folder):
    dataset = log_dataset(folder)
    dataset.local_shuffle(seed=1)
    loader = ff.Loader(dataset, shuffle=False)
    state = loader.state_dict(next(iter(loader)))
    dataset.local_shuffle(seed=2)
    loader.load_state_dict(state)
    with pytest.raises(ff.ConfigError, match="another order of them: the checksum"):
        list(loader)


def test_a_peek_does_not_end_a_resume_with_one_step_left(loader):
    loader.load_state_dict(loader.state_dict(list(loader)[-2]))
    next(iter(loader))
    assert rows_in(loader) == global_order(ROWS, 7, 0)[192:]
    assert rows_in(loader) == global_order(ROWS, 7, 1)


def resume_on_rank_0_only(folder):
    fleet = ff.init()
    loader = ff.Loader(log_dataset(folder, fleet), fleet, shuffle=False)
    state = loader.state_dict(next(iter(loader)))
    if fleet.is_first_worker():
        loader.load_state_dict(state)
    with pytest.raises(ff.FleetError) as raised:
        list(loader)
    return str(raised.value)


def test_ranks_that_resume_at_other_steps_are_refused(cluster, folder):
    assert all(
        "the loaded state" in each for each in cluster.run(resume_on_rank_0_only, 2, folder=folder)
    )
