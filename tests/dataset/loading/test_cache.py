import io
import mmap
import os
import resource
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
import warnings
from pathlib import Path

import pytest
from cluster import outcome_of
from samples import (
    NO_TEXT,
    dataset_of,
    loaded,
    make_rows,
    read_ahead,
    rows_of,
    shards,
    write_parts,
    write_rows,
)
from web_server import serving

import fleetfeed as ff
from fleetfeed.dataset.formats import lines, registry
from fleetfeed.dataset.io import pieces
from fleetfeed.dataset.loading import cache, cache_draft

KINDS = [ff.InMemoryDataset, ff.QueueDataset]
IDS = {"use_var": [ff.Slot("a", "int64", shape=[1])], **NO_TEXT}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache"


def watch_parsing(patch):
    """The pieces that any format is asked to read, from now on."""
    seen = []
    for reader in set(registry.READERS.values()):

        def read(self, piece, stop, original=reader.read):
            seen.append((os.path.basename(piece.path), piece.start, piece.size))
            return original(self, piece, stop)

        patch(reader, "read", read)
    return seen


@pytest.fixture
def parsed(monkeypatch):
    return watch_parsing(monkeypatch.setattr)


def read(paths, kind=ff.InMemoryDataset, **settings):
    """The rows, the skipped lines and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        dataset = dataset_of(paths, kind, **settings)
        if kind is ff.InMemoryDataset:
            dataset.load_into_memory()
        rows, skipped = rows_of(dataset), dataset.get_skipped_lines()
    return rows, (skipped.count, list(map(str, skipped.first))), [str(w.message) for w in caught]


def names(parsed):
    found = sorted({name for name, *_ in parsed})
    parsed.clear()
    return found


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(lines, "CHUNK_BYTES", 700)
    monkeypatch.setattr(cache_draft, "_BLOCK_BYTES", 1000)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 9000)


@pytest.mark.parametrize("first", KINDS)
@pytest.mark.parametrize("second", KINDS)
def test_a_sliding_window_parses_only_new_files(
    tmp_path, folder, parsed, small_parts, first, second
):
    paths, rows = write_parts(tmp_path, [300, 0, 500, 40])
    assert read(paths[:3], first, cache_dir=folder, thread_num=3) == (rows[:800], (0, []), [])
    assert len(names(parsed)) == 3
    assert read(paths[1:], second, cache_dir=folder, batch_size=7) == (rows[300:], (0, []), [])
    assert names(parsed) == ["part-003.txt"]


def shuffle_cached(paths, cache_dir):
    pieces.PIECE_BYTES = 2000
    parsed, fleet = watch_parsing(setattr), ff.init()
    dataset = dataset_of([], cache_dir=cache_dir, thread_num=2)
    dataset.set_filelist(paths, share_among=fleet)
    dataset.load_into_memory()
    dataset.global_shuffle(fleet, seed=7)
    return rows_of(dataset), len(set(map(tuple, parsed)))


def test_another_number_of_trainers_parses_only_the_ends_of_its_parts(cluster, tmp_path, folder):
    paths, rows = write_parts(tmp_path, [900, 400])
    counts = []
    for ranks in 2, 3, 3:
        results = cluster.run(shuffle_cached, ranks, paths=paths, cache_dir=str(folder))
        assert [held for held, _ in results] == shards(rows, 7, 0, ranks)
        counts.append([count for _, count in results])
    assert min(counts[0]) > 15
    assert max(counts[1]) <= 3
    assert counts[2] == [0, 0, 0]


def test_a_changed_file_is_never_served_stale(tmp_path, folder):
    path = tmp_path / "ids"
    for value in range(5):
        path.write_text("1 7\n" * 5000 + f"1 {value}\n" + "1 7\n" * 5000)
        os.utime(path, (1000, 1000))
        assert read([path], cache_dir=folder, **IDS)[0][5000] == [[value]]
    assert len(os.listdir(folder)) == 1


@pytest.mark.parametrize("scheme", ["", "file://"])
@pytest.mark.parametrize("place", [None, "/dev/shm"], ids=["on disk", "in memory"])
def test_writes_through_a_memory_map_are_noticed(folder, parsed, small_parts, place, scheme):
    with tempfile.NamedTemporaryFile(dir=place, buffering=0) as file:
        file.write(b"1 7\n" * 9000)
        with mmap.mmap(file.fileno(), 0) as mapped:
            for value in range(3):
                mapped[20_002] = ord(str(value))
                rows = [[[7]]] * 5000 + [[[value]]] + [[[7]]] * 3999
                for is_new in True, False:
                    held = read([scheme + file.name], cache_dir=folder, thread_num=2, **IDS)
                    assert (held, bool(names(parsed))) == ((rows, (0, []), []), is_new)


def test_a_member_of_an_archive_is_not_cached(tmp_path, folder):
    for value in range(2):
        with tarfile.open(tmp_path / "a.tar", "w") as archive:
            member = tarfile.TarInfo("ids")
            member.size, member.mtime = 4, 1_700_000_000
            archive.addfile(member, io.BytesIO(b"1 %d\n" % value))
        rows, _, (warning,) = read([f"tar://ids::file://{tmp_path}/a.tar"], cache_dir=folder, **IDS)
        assert (rows, "is not cached" in warning) == ([[[value]]], True)


def test_a_relative_path_is_of_the_folder_that_it_is_read_in(tmp_path, folder, monkeypatch):
    for value in range(2):
        (tmp_path / str(value)).mkdir()
        monkeypatch.chdir(tmp_path / str(value))
        Path("ids").write_text(f"1 {value}\n")
        assert read(["ids"], cache_dir=folder, **IDS)[0] == [[[value]]]
    assert len(os.listdir(folder)) == 2


def test_whatever_changes_the_rows_makes_another_entry(tmp_path, folder):
    (path := tmp_path / "t.csv").write_text("a,b\n1|0,\n2,5\n")
    a, b = ff.Slot("a", "int64"), ff.Slot("b", "float32", shape=[1])
    usual = {"data_format": "csv", "use_var": [a, b], "list_separator": "|", "missing_value": 0}
    seen = []
    for change in [
        {},
        {"missing_value": 9},
        {"drop_zeros": True},
        {"null_values": ["5"]},
        {"use_var": [b, a]},
        {"use_var": [ff.Slot("a", "int64", hashed=True), b]},
        {"use_var": [a, ff.Slot("b", "float32", shape=[1], default=8)]},
        {"use_var": [ff.Slot("a", "int64", columns=["b"]), b]},
        {"pipe_command": "tr 2 3", "cache_tag": "1"},
        {"pipe_command": "tr 2 4", "cache_tag": "1"},
    ]:
        settings = {**usual, **NO_TEXT, **change}
        seen.append(read([path], **settings | {"cache_tag": ""}))
        assert [read([path], cache_dir=folder, **settings) for _ in range(2)] == [seen[-1]] * 2
    assert len(set(map(str, seen))) == len(os.listdir(folder)) == len(seen)


def test_a_pipe_command_needs_a_tag_and_runs_once_for_each(tmp_path, folder):
    paths, rows = write_parts(tmp_path, [30])
    settings = {"cache_dir": folder, "pipe_command": f"echo >> '{tmp_path}/runs'; cat"}
    with pytest.raises(ff.ConfigError, match="set cache_tag"):
        loaded(paths, **settings)
    for tag, runs in ("a", 1), ("a", 1), ("b", 2):
        assert rows_of(loaded(paths, cache_tag=tag, **settings)) == rows
        assert (tmp_path / "runs").read_text() == "\n" * runs


def test_a_failed_or_abandoned_read_leaves_nothing(tmp_path, folder, small_parts, monkeypatch):
    read_ahead(monkeypatch, 1)
    paths, _ = write_parts(tmp_path, [100])
    with pytest.raises(ff.DataError, match="status 1"):
        loaded(paths, cache_dir=folder, cache_tag="1", pipe_command="cat; false")
    settings = {"cache_dir": folder, "prefetch_batches": 0}
    batches = iter(dataset_of(paths, ff.QueueDataset, **settings))
    next(batches)
    batches.close()
    assert os.listdir(folder) == []


def write_with_bad_lines(path):
    good = Path(write_rows(path, make_rows(400))).read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(line + b"\xffbad\n" * (n % 31 == 5) for n, line in enumerate(good)))


@pytest.mark.parametrize("kind", KINDS)
def test_skipped_lines_are_still_reported(tmp_path, folder, parsed, small_parts, kind):
    write_with_bad_lines(path := tmp_path / "dirty")
    expected = read([path], kind, on_error="skip")
    assert expected[1][0] == 13
    read([path], kind, on_error="skip", cache_dir=folder)
    parsed.clear()
    assert read([path], kind, on_error="skip", cache_dir=folder) == expected
    with pytest.raises(ff.DataError, match=r"line 7.*more bad lines than max_errors=5"):
        read([path], kind, on_error="skip", cache_dir=folder, max_errors=5)
    assert parsed == []
    with pytest.raises(ff.DataError, match="line 7"):
        read([path], kind, cache_dir=folder)


def test_conflicts_between_files_and_absent_names_are_still_found(tmp_path, folder, parsed):
    paths, settings = [], {"data_format": "criteo", "use_var": ff.criteo_slots(), **NO_TEXT}
    for name, text in {"hexadecimal": "68fd1e64", "decimal": "10"}.items():
        paths.append(path := tmp_path / name)
        path.write_text("\t".join(["1"] * 14 + [text] * 26) + "\n")
        read([path], cache_dir=folder, **settings)
    parsed.clear()
    with pytest.raises(ff.DataError, match="set id_base"):
        read(paths, cache_dir=folder, **settings)
    assert parsed == []
    (pairs := tmp_path / "pairs").write_text("b:1\n")
    settings |= {"data_format": "slot:value", "use_var": [ff.Slot(n, "int64") for n in "ab"]}
    for is_new in True, False:
        with pytest.raises(ff.DataError, match="no record has a value named 'a'"):
            read([pairs], cache_dir=folder, **settings)
        assert names(parsed) == ["pairs"] * is_new


@pytest.mark.parametrize("kind", KINDS)
def test_any_damage_is_parsed_again_with_a_warning(
    tmp_path, folder, small_parts, monkeypatch, kind
):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 1 << 20)
    write_with_bad_lines(path := tmp_path / "dirty")
    rows, skipped, warned = read([path], kind, on_error="skip", cache_dir=folder)
    (entry,) = folder.iterdir()
    whole = entry.read_bytes()
    places = [*range(0, len(whole), len(whole) // 23), len(whole) - 1]
    damaged = [whole[:at] for at in places] + [whole[:2000] + whole[4000:]]
    damaged += [whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in places]
    for contents in damaged:
        entry.write_bytes(contents)
        again = read([path], kind, on_error="skip", cache_dir=folder)
        assert (again[0], again[1], again[2][1:]) == (rows, skipped, warned)
        assert "parsing again" in again[2][0]
        assert not entry.exists() or entry.read_bytes() == whole


def test_an_entry_of_another_build_is_replaced(tmp_path, folder, monkeypatch):
    paths, rows = write_parts(tmp_path, [20])
    read(paths, cache_dir=folder)
    monkeypatch.setattr(cache, "_build", lambda: "later")
    held, _, (warning,) = read(paths, cache_dir=folder)
    assert (held, "another build" in warning) == (rows, True)
    assert read(paths, cache_dir=folder) == (rows, (0, []), [])


def test_the_least_recently_used_go_first(tmp_path, folder, parsed):
    paths = [write_rows(tmp_path / name, make_rows(200)) for name in "abcd"]
    read(paths[:1], cache_dir=folder)
    (size,) = [each.stat().st_size for each in folder.iterdir()]
    (folder / "notes.txt").write_text("x" * 10 * size)
    settings = {"cache_dir": folder, "cache_limit": int(3.5 * size)}
    for name in "bcad":
        for entry in folder.iterdir():  # Time passes.
            os.utime(entry, (entry.stat().st_mtime - 10,) * 2)
        read([tmp_path / name], **settings)
    parsed.clear()
    read([tmp_path / name for name in "acdb"], **settings)
    assert names(parsed) == ["b"]
    assert len(os.listdir(folder)) == 3 + 1
    rows, _, (warning,) = read(paths[:1], cache_dir=folder, cache_tag="new", cache_limit=size // 2)
    assert (rows, "over cache_limit" in warning) == (make_rows(200), True)
    assert os.listdir(folder) == ["notes.txt"]


def load_with_no_room(paths, cache_dir):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, usual[1]))
    result = read(paths, cache_dir=cache_dir)
    resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    return result


@pytest.mark.parametrize("count", [40, 900])
def test_a_full_disk_only_warns(cluster, tmp_path, folder, count):
    paths, rows = write_parts(tmp_path, [count])
    ((held, _, (warning,)),) = cluster.run(load_with_no_room, 1, paths=paths, cache_dir=str(folder))
    assert (held, "is not cached" in warning, os.listdir(folder)) == (rows, True, [])


def test_jobs_share_a_folder_while_one_evicts(tmp_path, folder, small_parts):
    paths, rows = write_parts(tmp_path, [400, 300])
    outcomes = []

    def job(limit):
        for _ in range(6):
            dataset = dataset_of(paths, cache_dir=folder, cache_limit=limit, thread_num=2)
            outcome = outcome_of(dataset.load_into_memory)
            outcomes.append(outcome["error"] or rows_of(dataset) == rows)

    threads = [threading.Thread(target=job, args=[limit]) for limit in (None, None, 20_000)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(60)
    assert outcomes == [True] * 18


@pytest.mark.parametrize("has_etags", [True, False])
def test_a_web_file_is_cached_only_until_its_etag_changes(folder, parsed, has_etags):
    with serving() as web:
        web.has_etags = has_etags
        for value, is_new in (1, True), (1, False), (2, True):
            web.files["/ids"] = b"1 %d\n" % value
            rows, _, warned = read([f"{web.url}/ids"], cache_dir=folder, **IDS)
            assert (rows, len(warned)) == ([[[value]]], not has_etags)
            assert names(parsed) == ["ids"] * (is_new or not has_etags)


DATED_TAGS = {
    "none": None,
    "weak": 'W/"1"',
    "nginx": '"65920080-4"',
    "Apache": '"4-60dd710212005"',
    "aiohttp": '"17a61016e3979b00-4"',
    "Flask": '"1704067200.25-4-123"',
}


@pytest.mark.parametrize("etag", DATED_TAGS.values(), ids=DATED_TAGS)
def test_a_date_does_not_vouch_for_a_web_file(folder, etag):
    with serving() as web:
        web.headers = {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
        web.headers |= {"ETag": etag} if etag else {}
        for value in range(2):
            web.files["/ids"] = b"1 %d\n" % value
            rows, _, (warning,) = read([f"{web.url}/ids"], cache_dir=folder, **IDS)
            assert (rows, "is not cached" in warning) == ([[[value]]], True)


def test_an_etag_is_of_the_url_that_a_redirect_leads_to(folder):
    with serving() as web:
        web.headers["ETag"] = '"1"'
        for value in range(2):
            web.files[f"/{value}"], web.redirects["/latest"] = b"1 %d\n" % value, f"/{value}"
            assert read([f"{web.url}/latest"], cache_dir=folder, **IDS)[0] == [[[value]]]


def test_a_commands_output_is_never_mixed_with_that_of_another_run(tmp_path, folder, small_parts):
    paths, rows = write_parts(tmp_path, [300])
    settings = {"cache_dir": folder, "pipe_command": "shuf", "cache_tag": "1"}
    read(paths, **settings)
    (entry,) = folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:9000])
    assert sorted(read(paths, **settings)[0]) == sorted(rows)


def test_a_download_is_not_cached_since_a_change_would_not_show(folder):
    settings = {"download_cmd": "echo 1 5; true", "cache_dir": folder, "cache_tag": "1", **IDS}
    rows, _, (warning,) = read(["afs:/logs/day"], **settings)
    assert (rows, "is not cached" in warning, os.listdir(folder)) == ([[[5]]], True, [])


def test_an_entry_holds_nothing_of_the_files_before_it(tmp_path, folder):
    (first := tmp_path / "1").write_text('{"a": 1.5, "b": 1}\n')
    (second := tmp_path / "2").write_text('{"a": -0}\n')
    settings = {**IDS, "data_format": "jsonl", "use_var": [ff.Slot(n, "float32") for n in "ab"]}
    expected = read([first, second], **settings)
    assert repr(read([first, second], cache_dir=folder, **settings)) == repr(expected)
    with pytest.raises(ff.DataError, match="no record has a value named 'b'"):
        read([second], cache_dir=folder, **settings)


def test_a_cache_inside_the_input_is_not_input(tmp_path, folder):
    _, rows = write_parts(tmp_path, [10])
    assert [read([tmp_path], cache_dir=folder) for _ in range(2)] == [(rows, (0, []), [])] * 2


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"cache_dir": "s3://bucket/cache"}, "a folder on a disk"),
        ({"cache_dir": ""}, "a folder on a disk"),
        ({"cache_dir": 5}, "must be a path"),
        ({"cache_dir": "/dev/null/x"}, "cannot be a folder"),
        ({"cache_limit": "1GB"}, "in bytes"),
    ],
)
def test_bad_settings_are_named(tmp_path, settings, words):
    with pytest.raises(ff.ConfigError, match=words):
        loaded(write_parts(tmp_path, [1])[0], **settings)


def test_the_command_lists_and_clears(tmp_path, folder, small_parts):
    def run(*arguments):
        command = [sys.executable, "-m", "fleetfeed", "cache", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        return done.returncode, (done.stdout + done.stderr).splitlines()

    paths, _ = write_parts(tmp_path, [500, 5])
    read(paths, cache_dir=folder)
    shutil.copy(paths[1], folder / "mine.txt")
    status, (*entries, total) = run(folder)
    assert (status, sorted(line.split()[-1] for line in entries)) == (0, paths)
    assert total.startswith("entries: 2 (")
    assert run(folder, "--clear") == (0, [total.replace("entries", "removed")])
    assert os.listdir(folder) == ["mine.txt"]
    status, (message,) = run(tmp_path / "none")
    assert (status, "cannot list the folder" in message) == (1, True)
