"""Globs, directories and web servers, and sharing files out by bytes."""

import glob
import gzip
import io
import os
import random
import threading
from pathlib import Path
from unittest.mock import Mock

import pyarrow.parquet as pq
import pytest
from cluster import outcome_of, own_rank
from format_samples import draw_rows, settings_for, table_of, text_of
from samples import dataset_of, loaded, make_rows, rows_of, shards, write_parts, write_rows

import fleetfeed as ff
from fleetfeed.dataset.io import pieces
from fleetfeed.dataset.io.hive import partition_of
from fleetfeed.dataset.io.listing import File, find_files
from fleetfeed.dataset.io.local import LocalFile
from fleetfeed.dataset.io.pieces import Piece
from fleetfeed.dataset.io.sharing import share_of
from fleetfeed.dataset.settings import Settings


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_globs_and_directories_are_sorted_and_leave_markers_out(tmp_path, scheme):
    names = [
        "_day=1/b",
        "a-10",
        "a-9",
        "sub/.hidden/x",
        "sub/c",
        "_SUCCESS",
        ".a.crc",
        "_temporary/y",
    ]
    root = tmp_path / "_data"
    for number, name in reversed(list(enumerate(names))):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        write_rows(root / name, make_rows(1, number))
    for pattern, expected in [
        ("", [0, 1, 2, 4]),
        ("/*", [0, 1, 2, 4]),
        ("/**", [0, 1, 2, 4]),
        ("/a-*", [1, 2]),
        ("/_temp*", [7]),
        ("/_SUCCESS", [5]),
    ]:
        assert rows_of(loaded(f"{scheme}{root}{pattern}")) == [make_rows(1, n)[0] for n in expected]
    with pytest.raises(ff.DataError, match="no file is there"):
        loaded(f"{scheme}{root}/z*")


def test_every_byte_goes_to_one_rank_and_shares_are_level():
    draw = random.Random(0)
    for _ in range(300):
        ranks = draw.randint(1, 9)
        sizes = [
            int(draw.paretovariate(0.7) * draw.choice([0, 1, 50]))
            for _ in range(draw.randrange(12))
        ]
        files = [Piece(File(str(place), size)) for place, size in enumerate(sizes)]
        fixed = {file.path for file in files if draw.random() < 0.3}
        owns = [share_of(files, r, ranks, lambda f: f.path not in fixed) for r in range(ranks)]  # noqa: B023
        for file in files:
            parts = sorted((p.start, p.size) for own in owns for p in own if p.path == file.path)
            assert [start for start, _ in parts] == [
                0,
                *(start + size for start, size in parts[:-1]),
            ]
            assert sum(size for _, size in parts) == file.size
            assert len(parts) == 1 or file.path not in fixed
        largest_whole = max([sum(sizes) / ranks / 32, *(sizes[int(path)] for path in fixed)])
        loads = [sum(piece.size for piece in own) for own in owns]
        assert max(loads) - min(loads) <= max(1, largest_whole)


def load_shares(cases):
    fleet, results = ff.init(), []
    for path, kind in cases:
        options = (
            settings_for(kind)
            if kind not in ("", "parquet")
            else {"data_format": kind or "multislot"}
        )
        dataset, queue = dataset_of([], **options), dataset_of([], ff.QueueDataset, **options)
        for each in dataset, queue:
            each.set_filelist(path, share_among=fleet)
        dataset.load_into_memory()
        assert rows_of(queue) == rows_of(dataset)
        held = dataset.get_memory_data_size()
        dataset.global_shuffle(fleet, seed=7)
        results.append([held, rows_of(dataset)])
    return results


def test_shared_out_files_keep_the_global_order(cluster, tmp_path):
    (tmp_path / "parts").mkdir()
    paths, rows = write_parts(tmp_path / "parts", [900, 2, 0, 98])
    Path(paths[3]).write_bytes(gzip.compress(Path(paths[3]).read_bytes()))
    pq.write_table(table_of(rows), tmp_path / "table", row_group_size=20)
    (tmp_path / "csv").write_text("A title\n" + text_of(draw_rows(1000), "csv"))
    (tmp_path / "tiny").write_text("A title\n" + text_of(draw_rows(1), "csv"))
    cases = [("parts", ""), ("table", "parquet"), ("csv", "csv"), ("tiny", "csv")]
    results = cluster.run(
        load_shares, 3, cases=[(str(tmp_path / name), kind) for name, kind in cases]
    )
    for by_rank, whole in zip(
        zip(*results, strict=True), [rows, rows, draw_rows(1000), draw_rows(1)], strict=True
    ):
        assert [own for _, own in by_rank] == shards(whole, 7, 0, 3)
        assert all(abs(held - len(whole) / 3) < 60 for held, _ in by_rank)


def share_badly(paths, bad):
    fleet, dataset = ff.init(), dataset_of([])
    dataset.set_filelist(paths[: 1 + own_rank()], share_among=fleet)
    dataset.load_into_memory()
    mismatch = outcome_of(lambda: dataset.global_shuffle(fleet))["message"]
    dataset.set_filelist(bad, share_among=fleet)
    return mismatch, outcome_of(dataset.load_into_memory).get("message")


def test_ranks_must_share_out_the_same_files_and_lines_keep_their_numbers(cluster, tmp_path):
    paths, _ = write_parts(tmp_path, [50, 50])
    (tmp_path / "bad").write_text(Path(paths[0]).read_text() + "oops\n")
    results = cluster.run(share_badly, 2, paths=paths, bad=str(tmp_path / "bad"))
    assert all("with share_among: 1 files" in mismatch for mismatch, _ in results)
    assert results[0][1] is None
    assert "bad, line 51," in results[1][1]


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_unfinished_files_are_left_out_unless_they_are_asked_for(tmp_path, scheme, caplog):
    (tmp_path / "run.tmp").mkdir()
    names = ["a", "b.part", "c._COPYING_", "d.tmp", "e_.gstmp", "f.1a2b3c4d.partial", "g_$folder$"]
    for number, name in enumerate(names):
        write_rows(tmp_path / "run.tmp" / name, make_rows(1, number))
    for pattern, expected in ("", [0, 1]), ("/*", [0, 1]), ("/*.tmp", [3]), ("/c._COPYING_", [2]):
        rows = rows_of(loaded(f"{scheme}{tmp_path}/run.tmp{pattern}"))
        assert rows == [make_rows(1, number)[0] for number in expected]
    assert caplog.text == ""


@pytest.mark.parametrize(
    ("path", "partition"),
    [
        ("day=4/x/day=5/a%3Db=c%2F%C3%A9+d/name=no", {"day": "5", "a=b": "c/é+d"}),
        ("s3://b/day=__HIVE_DEFAULT_PARTITION__/at=/=1/a", {"day": None, "at": ""}),
        ("https://h/day%3D5/c=a%252Fb/a?hour=1/b=2/c", {"day": "5", "c": "a/b"}),
    ],
)
def test_hives_folders_are_decoded(path, partition):
    assert partition_of(path) == partition


def test_each_file_has_the_partition_of_its_path(tmp_path):
    (tmp_path / "day=5").mkdir()
    (tmp_path / "day=5/a").touch()
    for path in f"{tmp_path}", f"{tmp_path}/day=5/a", f"file://{tmp_path}/*", "afs:/day=5/a":
        assert [file.partition for file in find_files([path], Settings())] == [{"day": "5"}]


def test_a_folder_is_walked_once_however_many_matches_lie_in_it(tmp_path, monkeypatch):
    (deep := tmp_path.joinpath(*"abcdefgh")).mkdir(parents=True)
    (deep / "file").touch()
    monkeypatch.setattr(os, "listdir", listdir := Mock(wraps=os.listdir))
    assert [file.path for file in find_files([f"{tmp_path}/**"], Settings())] == [f"{deep}/file"]
    assert listdir.call_count == 9


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_globs_match_what_pythons_do(tmp_path, scheme):
    for name in "a/x.txt", "a/b/x.txt", "a/b/c/y.txt", "ab/x.csv", "x.txt", "[a]/x.txt":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    for pattern in (
        "*/x.txt",
        "**/x.*",
        "a*/",
        "a/**/c/*",
        "?/b/*.txt",
        "[!x]*/**",
        "[[]a]/*",
        "**/",
    ):
        matches = map(Path, glob.glob(f"{tmp_path}/{pattern}", recursive=True))
        files = {each for match in matches for each in [match, *match.rglob("*")] if each.is_file()}
        found = find_files([f"{scheme}{tmp_path}/{pattern}"], Settings())
        assert [file.path for file in found] == sorted(f"{scheme}{each}" for each in files)


@pytest.mark.parametrize("pattern", ["/*/a", "/**/a"])
@pytest.mark.parametrize("scheme", ["", "file://"])
def test_a_folder_that_cannot_be_listed_is_not_passed_over(tmp_path, monkeypatch, scheme, pattern):
    def scandir(path, original=os.scandir):
        if path.endswith("locked"):  # Modes would not stop a test that runs as root.
            raise PermissionError(13, "Permission denied")
        return original(path)

    for name in "open", "locked":
        (tmp_path / name).mkdir()
        (tmp_path / name / "a").touch()
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        with pytest.raises(ff.DataError, match=r"locked: .*Permission denied"):
            find_files([f"{scheme}{tmp_path}{pattern}"], Settings())


def test_the_pieces_of_a_long_line_do_not_each_read_the_rest_of_it(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 1 << 16)
    (tmp_path / "a").write_bytes(text := b"a\n" + b"b" * (4 << 20) + b"\nc\n")
    searched = []

    def read(file, size):
        searched.append(size)
        return io.FileIO.read(file, size)

    monkeypatch.setattr(LocalFile, "read", read)
    (file,), parts = find_files([str(tmp_path)], Settings()), []
    for piece in Piece(file).cut():
        with pieces.open_text(piece, None, threading.Event()) as own:
            parts.append(own.stream.readall())
    assert b"".join(parts) == text
    assert sum(searched) < 3 * len(text)


def test_an_unknown_scheme_names_what_it_needs():
    with pytest.raises(ff.ConfigError, match=r"needs fleetfeed\[remote\].*nonesuch"):
        loaded("nonesuch://bucket/a")
