"""Rows on disk, on one trainer. They must be what they are in memory."""

import os
import resource
import signal
import stat
from itertools import islice

import pytest
from cluster import await_mark, mark, outcome_of
from keyed_samples import draw_fragments, write_in_three
from samples import NO_TEXT, dataset_of, global_order, loaded, rows_of, write_parts, write_rows
from spill_files import bytes_moved, spill_files

import fleetfeed as ff

LIMIT = 60_000


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "spill"


@pytest.fixture
def parts(tmp_path):
    return write_parts(tmp_path, [3000, 0, 1, 2500])


def spilled(paths, folder, **settings):
    dataset = loaded(paths, **{"memory_limit": LIMIT, "spill_dir": folder, **settings})
    assert spill_files(folder)
    return dataset


def with_states(dataset):
    return [(rows_of([batch]), dataset.state_dict()) for batch in dataset]


@pytest.mark.parametrize("threads", [1, 3])
def test_a_load_keeps_the_order_of_the_files(parts, folder, threads):
    paths, rows = parts
    dataset = spilled(paths, folder, thread_num=threads)
    assert rows_of(dataset) == rows
    assert dataset.get_memory_data_size() == len(rows)
    dataset.preload_into_memory()
    dataset.wait_preload_done()
    assert rows_of(dataset) == rows


def test_passes_side_by_side_never_read_into_each_others_piles(parts, folder):
    paths, rows = parts
    dataset = spilled(paths, folder, batch_size=50, thread_num=2)
    dataset.global_shuffle(seed=7)
    expected, slow, seen = global_order(rows, 7, 0), iter(dataset), []
    for _ in range(3):
        seen += rows_of(islice(slow, 30))
        assert rows_of(dataset) == expected
    assert seen + rows_of(slow) == expected


def test_data_that_fits_never_touches_the_disk(parts, folder):
    for limit in 10**7, None:
        dataset = loaded(parts[0], spill_dir=folder, memory_limit=limit)
        assert dataset.global_shuffle(seed=7).bytes_spilled == 0
        assert not spill_files(folder)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"last_batch": "pad", "batch_size": 999},
        {"last_batch": "drop", "prefetch_batches": 0},
        {"uid_slot": "id", "shuffle_by_uid": True},
    ],
)
def test_shuffles_give_the_rows_and_states_of_memory(parts, folder, settings):
    on_disk, in_memory = spilled(parts[0], folder, **settings), loaded(parts[0], **settings)
    for _ in range(2):
        assert on_disk.global_shuffle(seed=7).bytes_spilled > LIMIT
        in_memory.global_shuffle(seed=7)
        on_disk.prepare_shuffle()
        assert with_states(on_disk) == with_states(in_memory)
        for dataset in on_disk, in_memory:
            dataset.local_shuffle(seed=3)
        assert rows_of(on_disk) == rows_of(in_memory)


@pytest.mark.parametrize("size", [2, "any"])
def test_merging_gives_the_rows_of_memory(tmp_path, folder, size):
    paths = write_in_three(tmp_path, draw_fragments(1, keys=2000))
    datasets = spilled(paths, folder, merge_size=size), loaded(paths, merge_size=size)
    for _ in range(2):
        on_disk, in_memory = (each.global_shuffle(seed=7) for each in datasets)
        assert (on_disk.dropped, on_disk.instances) == (in_memory.dropped, in_memory.instances)
        assert with_states(datasets[0]) == with_states(datasets[1])


def test_rows_larger_than_the_limit_spill_too(tmp_path, folder):
    rows = [[f"i{n}", "c", [n], [2**60] * (n % 3 * 20_000), [0.0, 1.0], []] for n in range(12)]
    dataset = spilled([write_rows(tmp_path / "wide", rows)], folder)
    dataset.global_shuffle(seed=7)
    assert rows_of(dataset) == global_order(rows, 7, 0)


def test_paddles_methods_give_the_rows_of_memory(tmp_path, folder):
    (path := tmp_path / "items").write_text(
        "".join(f"1 {n % 9 + 1} 1 1 1 {n}\n" for n in range(5000))
    )
    slots = [ff.Slot("item", "int64"), ff.Slot("label", "int64", [1]), ff.Slot("n", "int64")]
    ff.write_tdm_tree(tmp_path / "tree", range(1, 10))
    settings = {"use_var": slots, "fea_eval": True, "candidate_size": 50, **NO_TEXT}

    def results(dataset):
        dataset._set_generate_unique_feasigns(True, 3)
        yield [ids.tolist() for ids in dataset._generate_local_tables_unlock()]
        dataset.slots_shuffle(["n"], seed=1)
        yield rows_of(dataset)
        dataset.slots_shuffle([])
        dataset.tdm_sample("tree", tmp_path / "tree", [1, 2], 1, seed=7)
        yield rows_of(dataset)
        dataset.global_shuffle(seed=7)
        yield with_states(dataset)

    on_disk = spilled([path], folder, memory_limit=100_000, **settings)
    assert list(results(on_disk)) == list(results(loaded([path], **settings)))
    on_disk.update_settings(candidate_size=10**6)
    with pytest.raises(ff.ConfigError, match="candidate_size=1000000 needs about"):
        on_disk.slots_shuffle(["n"])


@pytest.mark.parametrize("saves_on_disk", [False, True])
def test_a_state_saved_one_way_resumes_the_other(parts, folder, saves_on_disk):
    paths, rows = parts
    datasets = [loaded(paths), spilled(paths, folder)]
    saving, resuming = datasets[::-1] if saves_on_disk else datasets
    saving.global_shuffle(seed=7, epoch=2)
    before = rows_of(islice(saving, 100))
    resuming.load_state_dict(saving.state_dict())
    resuming.global_shuffle()
    assert before + rows_of(resuming) == global_order(rows, 7, 2)


def test_an_epoch_writes_once_and_reads_twice_and_a_late_resume_reads_the_rest(parts, folder):
    dataset = spilled(parts[0], folder)
    dataset.global_shuffle(seed=7)
    read, written = bytes_moved()
    size = dataset.global_shuffle().bytes_spilled
    states = [dataset.state_dict() for _ in dataset]
    assert bytes_moved()[0] - read == pytest.approx(2 * size, rel=0.03)
    assert bytes_moved()[1] - written == pytest.approx(size, rel=0.03)

    dataset.load_state_dict(states[len(states) * 9 // 10])
    dataset.global_shuffle()
    read, _ = bytes_moved()
    assert len(list(dataset)) > 30
    assert bytes_moved()[0] - read < size / 7


def test_files_are_private_have_no_name_and_end_with_their_rows(parts, folder):
    dataset = spilled(parts[0], folder)
    dataset.global_shuffle(seed=7)
    (file,) = spill_files(folder)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert list(folder.iterdir()) == []
    dataset.release_memory()
    assert spill_files(folder) == []


def spill_and_wait(paths, folder):
    dataset = spilled(paths, folder)
    dataset.prepare_shuffle()
    mark("spilled")
    await_mark("never")


def test_a_kill_leaves_nothing_behind(cluster, parts, folder):
    trainer = cluster.start(spill_and_wait, 0, 1, paths=parts[0], folder=str(folder))
    await_mark("spilled")
    assert spill_files(folder, trainer.process.pid)
    trainer.signal(signal.SIGKILL)
    trainer.wait()
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize("damage", ["flip", "cut"])
def test_a_damaged_pile_is_an_error_and_never_a_wrong_row(parts, folder, damage):
    paths, rows = parts
    dataset = spilled(paths, folder)
    dataset.global_shuffle(seed=7)
    (path,) = spill_files(folder)
    with path.open("r+b") as file:
        byte = os.pread(file.fileno(), 1, middle := path.stat().st_size // 2)[0]
        if damage == "flip":
            os.pwrite(file.fileno(), bytes([byte ^ 1]), middle)
        else:
            file.truncate(middle)
    seen = []
    with pytest.raises(ff.DataError, match="spilled here are damaged"):
        seen.extend(row for batch in dataset for row in rows_of([batch]))
    assert seen == global_order(rows, 7, 0)[: len(seen)]
    with pytest.raises(ff.DataError, match="spilled here are damaged"):
        dataset.global_shuffle()
    dataset.load_into_memory()
    assert rows_of(dataset) == rows


def fill_the_disk(paths, folder):
    dataset = spilled(paths, folder)
    before = rows_of(dataset)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    calls = dataset.global_shuffle, dataset.local_shuffle, dataset.load_into_memory
    outcomes = [outcome_of(call) for call in calls]
    return outcomes, rows_of(dataset) == before, len(spill_files(folder))


def test_a_write_that_fails_names_the_bytes_needed_and_keeps_the_old_rows(cluster, parts, folder):
    ((outcomes, kept, files),) = cluster.run(fill_the_disk, 1, paths=parts[0], folder=str(folder))
    assert [each["error"] for each in outcomes] == ["FleetError", "DataError", "DataError"]
    assert all("bytes of disk" in each["message"] for each in outcomes)
    assert (kept, files) == (True, 1)


def test_a_folder_that_cannot_be_used_fails_before_it_is_needed(parts):
    dataset = dataset_of(parts[0], spill_dir=f"{parts[0][0]}/below-a-file")
    with pytest.raises(ff.ConfigError, match=r"spill_dir .* cannot be used: Not a directory"):
        dataset.load_into_memory()


def test_a_folder_in_memory_warns(parts):
    with pytest.warns(RuntimeWarning, match="is in memory"):
        loaded(parts[0], spill_dir="/dev/shm", memory_limit=LIMIT)


@pytest.mark.slow
def test_a_limit_too_small_to_sort_in_names_one_that_is_enough(parts, folder):
    paths, rows = parts
    dataset = spilled(paths, folder, memory_limit=500)
    with pytest.raises(ff.FleetError, match=r"a memory_limit of \d+ is enough") as raised:
        dataset.global_shuffle(seed=7)
    dataset.update_settings(memory_limit=int(str(raised.value).split()[-3]))
    dataset.global_shuffle(seed=7)
    assert rows_of(dataset) == global_order(rows, 7, 0)
