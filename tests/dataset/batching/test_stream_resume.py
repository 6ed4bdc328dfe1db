import gzip
import json
from contextlib import nullcontext
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from checkout import ROOT
from cluster import outcome_of
from samples import NO_TEXT, dataset_of, loaded, rows_of, write_parts

import fleetfeed as ff
from fleetfeed.dataset.batching import stream_pass
from fleetfeed.dataset.formats import lines
from fleetfeed.dataset.io import pieces
from fleetfeed.dataset.loading import pipeline
from fleetfeed.dataset.store.budget import Budget

NUMBERS = {"use_var": [ff.Slot("n", "int64", shape=[])], **NO_TEXT}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 3000)
    monkeypatch.setattr(lines, "CHUNK_BYTES", 500)


def queue_of(paths, state=None, **settings):
    queue = dataset_of(paths, ff.QueueDataset, **settings)
    if state:
        queue.load_state_dict(json.loads(json.dumps(state)))
    return queue


def numbers_in(batches):
    return [number for batch in batches for number in batch["n"].tolist()]


def write_numbers(path, numbers):
    path.write_text("".join(f"1 {number}\n" for number in numbers))
    return path


def state_after(queue, steps):
    return queue.state_dict(list(islice(queue, steps))[-1])


@pytest.mark.parametrize("last_batch", ["keep", "drop", "pad"])
@pytest.mark.parametrize("shuffle_buffer", [0, 5, 32, 100, 10**6])
def test_a_resume_from_any_step_gives_the_rest(tmp_path, shuffle_buffer, last_batch):
    paths, _ = write_parts(tmp_path, [150, 0, 1, 64, 22])
    Path(paths[3]).write_bytes(gzip.compress(Path(paths[3]).read_bytes()))
    settings = {"shuffle_buffer": shuffle_buffer, "last_batch": last_batch}
    queue = queue_of(paths, thread_num=3, **settings)
    queue.shuffle_files(seed=2**64 - 1, epoch=3)
    states, batches = [queue.state_dict()], []
    for batch in queue:
        states.append(queue.state_dict())
        batches.append(batch)
    assert [queue.state_dict(batch) for batch in batches] == states[1:]
    assert queue.state_dict() == states[-1] | {"is_over": True}
    assert all(list(state) == list(states[0]) for state in states)
    for step, state in enumerate(states):
        resumed = queue_of(paths, state, prefetch_batches=step % 3, **settings)
        assert resumed.state_dict() == state
        rest = list(resumed)
        assert rows_of(rest) == rows_of(batches[step:])
        assert list(map(resumed.state_dict, rest)) == states[step + 1 :]
        assert resumed.get_left_out_size() == queue.get_left_out_size()
    assert rows_of(resumed) == rows_of(batches)


def write_parquet(path, numbers):
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.table({"n": numbers}), path, row_group_size=100)


WRITERS = {
    "multislot": write_numbers,
    "csv": lambda path, numbers: path.write_text("\n".join(["n", *map(str, numbers)])),
    "jsonl": lambda path, numbers: path.write_text("".join(f'{{"n": {n}}}\n' for n in numbers)),
    "parquet": write_parquet,
}


@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize("data_format", WRITERS)
def test_a_resume_reads_only_from_the_piece_where_it_stopped(
    tmp_path, monkeypatch, data_format, is_cached
):
    paths = [tmp_path / "a", tmp_path / "b"]
    for index, path in enumerate(paths):
        WRITERS[data_format](path, list(range(5000 * index, 5000 * index + 5000)))
    settings = {**NUMBERS, "data_format": data_format, "batch_size": 100, "shuffle_buffer": 70}
    settings["cache_dir"] = tmp_path / "cache" if is_cached else None
    batches = list(queue := queue_of(paths, **settings))
    counted = []
    monkeypatch.setattr(pipeline.metrics, "add", lambda **counts: counted.append(counts))
    resumed = queue_of(paths, queue.state_dict(batches[89]), **settings)
    assert numbers_in(resumed) == numbers_in(batches[90:])
    assert 1000 <= sum(each.get("loaded_rows", 0) for each in counted) <= 1000 + 70 + 3000 / 5


@pytest.mark.parametrize("source", ["pipe", "table", "binary", "bad lines"])
def test_every_kind_of_input_resumes(tmp_path, source):
    path = write_numbers(tmp_path / "n", range(2000))

    def make():
        queue = queue_of([path], shuffle_buffer=50, **NUMBERS)
        if source == "pipe":
            queue.update_settings(pipe_command="tac")
        elif source == "table":
            queue.set_data({"n": np.arange(2000)})
        elif source == "binary":
            ff.FileInstantDataset.write(tmp_path / "bin", NUMBERS["use_var"], queue)
            queue = dataset_of([tmp_path / "bin"], ff.FileInstantDataset, **NUMBERS)
        else:
            write_numbers(path, [n if n % 90 else "x" for n in range(2000)])
            queue.update_settings(on_error="skip")
        return queue

    resumed = make()
    resumed.load_state_dict(state_after(make(), 70))
    with pytest.warns(RuntimeWarning, match="skipped") if source == "bad lines" else nullcontext():
        assert numbers_in(resumed) == numbers_in(make())[70 * 16 :]


def test_an_error_after_a_resume_names_its_line_in_the_file(tmp_path):
    path = write_numbers(tmp_path / "n", [*range(3000), "x"])
    state = state_after(queue_of([path], **NUMBERS), 150)
    with pytest.raises(ff.DataError, match="line 3001"):
        list(queue_of([path], state, **NUMBERS))


def test_the_buffer_shuffles_each_window_by_seed_and_epoch_alone(tmp_path):
    path = write_numbers(tmp_path / "n", range(2050))

    def order(seed, epoch, **settings):
        queue = queue_of([path], shuffle_buffer=500, **NUMBERS, **settings)
        queue.shuffle_files(seed, epoch)
        return numbers_in(queue)

    first = order(0, 1)
    windows = [first[start : start + 500] for start in range(0, 2050, 500)]
    assert [number for window in windows for number in sorted(window)] == list(range(2050))
    assert len({tuple(number % 500 for number in window) for window in windows}) == 5
    assert abs(np.corrcoef(windows[0], range(500))[0, 1]) < 0.15
    assert order(0, 1, batch_size=1200, thread_num=3, memory_limit=1) == first
    assert len({tuple(each) for each in (first, order(1, 0), order(0, 2), order(1, 1))}) == 4


@pytest.mark.parametrize("shuffle_buffer", [200_000, 10**9])
def test_a_single_window_is_charged_once_and_for_the_rows_of_the_files(
    tmp_path, monkeypatch, shuffle_buffer
):
    monkeypatch.setattr(Budget, "for_work", lambda budget: budget)
    rows = range(10**6, 10**6 + 200_000)
    paths = [write_numbers(tmp_path / str(each), rows[each::8]) for each in range(8)]
    settings = {**NUMBERS, "shuffle_buffer": shuffle_buffer, "batch_size": 50_000}
    with pytest.raises(ff.DataError, match="one window of shuffle_buffer") as raised:
        list(queue_of(paths, memory_limit=20_000, **settings))
    needed = int(str(raised.value).partition("would need ")[2].split()[0])
    with pytest.raises(ff.DataError, match="one window of shuffle_buffer"):
        list(queue_of(paths, memory_limit=needed * 9 // 10, **settings))
    assert sorted(numbers_in(queue_of(paths, memory_limit=needed * 11 // 10, **settings))) == [
        *rows
    ]


@pytest.mark.parametrize("batch_size", [70, 1200])
def test_windows_beyond_the_limit_go_to_disk_or_are_refused(tmp_path, monkeypatch, batch_size):
    monkeypatch.setattr(Budget, "for_work", lambda budget: budget)
    path = write_numbers(tmp_path / "n", range(2050))
    settings = {"shuffle_buffer": 1000, "batch_size": batch_size, **NUMBERS}
    expected = numbers_in(queue_of([path], **settings))
    with pytest.raises(ff.DataError, match=r"shuffle_buffer=1000 .*=20000 leaves") as raised:
        list(queue_of([path], memory_limit=20_000, **settings))
    needed = int(str(raised.value).partition("would need ")[2].split()[0])
    enough = needed * 11 // 10  # It is estimated from the first rows.
    assert numbers_in(queue_of([path], memory_limit=enough, **settings)) == expected

    settings |= {"memory_limit": 20_000, "spill_dir": tmp_path / "spill"}
    assert numbers_in(queue_of([path], **settings)) == expected
    assert (tmp_path / "spill").exists()
    steps = 1200 // batch_size
    queue = queue_of([path], **settings)
    state = queue.state_dict(list(islice(queue, steps))[-1])
    assert numbers_in(queue_of([path], state, **settings)) == expected[steps * batch_size :]


def test_without_shuffle_files_each_whole_pass_is_the_next_epoch(tmp_path):
    path = write_numbers(tmp_path / "n", range(100))
    queue = queue_of([path], shuffle_buffer=100, **NUMBERS)
    epochs = [list(queue) for _ in range(3)]
    assert len({tuple(numbers_in(each)) for each in epochs}) == 3
    resumed = queue_of([path], queue.state_dict(epochs[1][1]), shuffle_buffer=100, **NUMBERS)
    assert numbers_in([*resumed, *resumed]) == numbers_in(epochs[1][2:] + epochs[2])


def test_a_resume_holds_until_its_pass_ends_or_the_order_or_files_change(tmp_path):
    path = write_numbers(tmp_path / "n", range(100))
    queue = queue_of([path], **NUMBERS)
    queue.shuffle_files(7, 2)
    state = state_after(queue, 2)
    queue.load_state_dict(state)
    with pytest.raises(ff.ConfigError, match="is of seed 7 and epoch 2, not of seed 7 and epoch 0"):
        queue.shuffle_files(7, 0)
    queue.set_filelist(path)
    older = iter(queue)
    assert numbers_in([next(older)]) == list(range(32, 48))
    queue.shuffle_files(7, 2)
    assert numbers_in(queue) == list(range(32, 100))
    next(older)
    assert queue.state_dict()["step"] == 7
    for change in lambda: queue.shuffle_files(7, 3), lambda: queue.set_filelist(path):
        queue.load_state_dict(state)
        next(iter(queue))
        change()
        assert queue.state_dict()["step"] == 0
        assert numbers_in(queue) == list(range(100))


def test_files_may_move_but_not_change(tmp_path):
    state = state_after(queue_of([write_numbers(tmp_path / "n", range(1000, 4000))], **NUMBERS), 99)
    (tmp_path / "moved").mkdir()
    path = (tmp_path / "n").rename(tmp_path / "moved" / "n")
    assert numbers_in(queue_of([path], state, **NUMBERS)) == list(range(1000 + 99 * 16, 4000))
    for settings, message in [
        ({"batch_size": 8}, "batch_size was 16, and is now 8"),
        ({"shuffle_buffer": 8}, "shuffle_buffer was 0, and is now 8"),
        ({"pipe_command": "tac"}, "can now be read only from its start"),
        ({"use_var": [ff.Slot("n", "float32")]}, "other slots"),
    ]:
        with pytest.raises(ff.ConfigError, match=message):
            list(queue_of([path], state, **{**NUMBERS, **settings}))
    for numbers, message in (range(5000, 8000), "other data"), (range(1000, 4001), "other files"):
        with pytest.raises(ff.ConfigError, match=message):
            list(queue_of([write_numbers(path, numbers)], state, **NUMBERS))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"version": 3}, "knows up to 2"),
        ({"step": -1}, "step must be from 0"),
        ({"step": 1}, "beyond its step"),
        ({"seed": "7"}, "seed must be an integer"),
        ({"seek_points": None}, "must be a list"),
        ({"seek_points": [[0, 0]]}, "is damaged"),
    ],
)
def test_a_damaged_state_is_refused(tmp_path, damage, message):
    queue = queue_of([write_numbers(tmp_path / "n", range(2000))], **NUMBERS)
    with pytest.raises(ff.ConfigError, match=message):
        queue.load_state_dict({**state_after(queue, 99), **damage})


def test_the_two_kinds_of_dataset_refuse_each_others_states_and_batches(tmp_path):
    paths, _ = write_parts(tmp_path, [40])
    queue, in_memory = queue_of(paths), loaded(paths)
    in_memory.global_shuffle(seed=1)
    for one, other in (queue, in_memory), (in_memory, queue):
        with pytest.raises(ff.ConfigError, match="is not a batch of"):
            one.state_dict(next(iter(other)))
        with pytest.raises(ff.ConfigError, match="another kind of pass"):
            one.load_state_dict(other.state_dict(next(iter(other))))


def test_a_state_of_version_1_resumes_with_the_same_rows(tmp_path):
    saved = json.loads((ROOT / "tests/fixtures/stream-state-v1.json").read_text())
    paths = [write_numbers(tmp_path / f"{n}.txt", range(n, n + 1000)) for n in (0, 1000, 2000)]
    queue = queue_of(paths, saved["state"], shuffle_buffer=100, **NUMBERS)
    assert numbers_in(queue) == saved["rest"]


def resume_in_equal_steps(paths, options, ranks_per_agreement):
    pieces.PIECE_BYTES = 3000
    stream_pass._RANKS_PER_AGREEMENT = ranks_per_agreement
    with ff.init() as fleet:

        def run(state=None):
            queue = queue_of([], state, batch_size=4, **options)
            queue.set_filelist(paths, share_among=fleet)
            queue.shuffle_files(7, 1)
            return [(rows_of([batch]), queue.state_dict()) for batch in queue.equal_steps(fleet)]

        batches, states = zip(*run(), strict=True)
        for step, state in enumerate(states, 1):
            assert [rows for rows, _ in run(state)] == list(batches[step:])
        return batches, states


@pytest.mark.parametrize(
    ("settings", "ranks_per_agreement"),
    [({"shuffle_buffer": 30}, 16), ({"last_batch": "drop"}, 16), ({"last_batch": "pad"}, 2)],
)
def test_equal_steps_have_one_state_for_all_trainers(
    cluster, tmp_path, settings, ranks_per_agreement
):
    paths, rows = write_parts(tmp_path, [190, 150])
    Path(paths[1]).write_bytes(gzip.compress(Path(paths[1]).read_bytes()))  # Uneven parts.
    given = {"paths": paths, "options": settings, "ranks_per_agreement": ranks_per_agreement}
    batches, states = zip(*cluster.run(resume_in_equal_steps, 3, **given), strict=True)
    assert states[0] == states[1] == states[2]
    assert any(row for _, _, row, _, _ in states[0][-1]["seek_points"])
    if "last_batch" not in settings:
        assert sorted(row for own in batches for batch in own for row in batch) == sorted(rows)


def resume_wrongly(paths):
    with ff.init() as fleet:
        queue = queue_of(fleet.util.get_file_shard(paths))
        shared = queue.state_dict(list(queue.equal_steps(fleet))[1])
        own = state_after(queue, 1)
        first_ranks = fleet.util.all_gather(own)[0]

        def resume(state, open_pass):
            queue.load_state_dict(state)
            return outcome_of(lambda: len(list(open_pass()))).get("message")

        one_forgot = {**shared, "step": fleet.worker_index()}
        return [
            resume(shared, lambda: queue),
            resume(own, lambda: queue.equal_steps(fleet)),
            resume(one_forgot, lambda: queue.equal_steps(fleet)),
            resume(first_ranks, lambda: queue),
        ]


def test_a_state_of_other_trainers_is_refused(cluster, tmp_path):
    paths, _ = write_parts(tmp_path, [40, 40])
    alone, together, forgot, borrowed = zip(
        *cluster.run(resume_wrongly, 2, paths=paths), strict=True
    )
    assert all("world_size was 2, and is now 1" in each for each in alone)
    assert all("world_size was 1, and is now 2" in each for each in together)
    assert all("differ in the steps taken" in each for each in forgot)
    assert borrowed[0] is None
    assert "other files" in borrowed[1]
