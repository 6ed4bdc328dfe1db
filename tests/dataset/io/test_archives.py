"""Archives, compressions and other formats that we do not read are named, and the advice works."""

import bz2
import gzip
import io
import lzma
import re
import sqlite3
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from samples import NO_TEXT, loaded, rows_of, write_parts

import fleetfeed as ff
from fleetfeed.dataset.io import pieces
from fleetfeed.dataset.io.decoding import is_plain
from fleetfeed.dataset.io.signatures import foreign_format


@pytest.fixture
def member(tmp_path):
    (path,), rows = write_parts(tmp_path, [300])
    (tmp_path / "README").write_text("Not rows.\n")
    return Path(path), rows


def tar_of(member, name, compression):
    with tarfile.open(path := member.with_name(name), f"w:{compression}") as archive:
        archive.add(member.with_name("README"), "README")
        archive.add(member, "MEMBER")
    return path


def error_of(path, **settings):
    with pytest.raises(ff.DataError) as raised:
        loaded(path, on_error="skip", **settings)
    assert raised.value.path == str(path)
    return str(raised.value)


@pytest.mark.parametrize("data_format", ["multislot", "slot:value", "csv"])
@pytest.mark.parametrize(("name", "compression"), [("a", ""), ("a.tar.gz", "gz"), ("a.tgz", "gz")])
def test_a_tar_archive_is_named(member, name, compression, data_format, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 1000)
    path = tar_of(member[0], name, compression)
    advice = re.search(
        'a tar archive.*pipe_command="(.*)"', error_of(path, data_format=data_format)
    )
    assert rows_of(loaded(path, pipe_command=advice[1])) == member[1]


def test_a_tar_archive_that_a_command_prints_is_named(member):
    path = tar_of(member[0], "a.tar.bz2", "bz2")
    assert 'bzip2 data, not text; unpack it first, or set pipe_command="bzcat"' in error_of(path)
    assert 'add "| tar -xOf - MEMBER"' in error_of(path, pipe_command="bzcat")
    assert rows_of(loaded(path, pipe_command="bzcat | tar -xOf - MEMBER")) == member[1]


@pytest.mark.parametrize(("module", "command"), [(bz2, "bzcat"), (lzma, "xzcat")])
def test_other_compressions_are_named(member, module, command):
    path, rows = member
    path.write_bytes(module.compress(path.read_bytes()))
    assert f'pipe_command="{command}"' in error_of(path)
    assert rows_of(loaded(path, pipe_command=command)) == rows


def test_gzip_inside_gzip_is_named(member):
    (path := member[0].with_suffix(".gz")).write_bytes(
        gzip.compress(gzip.compress(member[0].read_bytes()))
    )
    assert 'gzip data, not text; unpack it first, or set pipe_command="zcat"' in error_of(path)
    assert rows_of(loaded(path, pipe_command="zcat")) == member[1]


def test_a_zip_archive_is_named_and_fsspec_can_look_into_it(member, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.write(member[0], "in/rows.txt")
    assert error_of(path).endswith("this is a zip archive, not text; unpack it first")
    for name in "in/rows.txt", "in/*.txt", "in":
        assert rows_of(loaded(f"zip://{name}::file://{path}")) == member[1]


def test_other_formats_are_named(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as database:
        database.execute("create table clicks (id)")
    np.save(array := io.BytesIO(), np.arange(5))
    with zipfile.ZipFile(workbook := io.BytesIO(), "w") as archive:
        archive.writestr("[Content_Types].xml", "<Types/>")
    for name, contents in {
        "SQLite": (tmp_path / "a.db").read_bytes(),
        "numpy": array.getvalue(),
        "Excel": workbook.getvalue(),
        "pickle": b"\x80\x04\x95\x09\0\0\0\0\0\0\0]\x94(K\x01K\x02e.",
        "Avro": b"Obj\x01\x04\x14avro.codec\x08null",
        "HDF5": b"\x89HDF\r\n\x1a\n" + bytes(40),
    }.items():
        assert name in (found := foreign_format(contents)).name
        (tmp_path / "a").write_bytes(contents)
        assert f"this is {found.name}, not text" in error_of(tmp_path / "a")


@pytest.mark.parametrize("damage", [b"", b"\x01\x1b[0m\xe9"])
def test_text_is_never_taken_for_another_format(damage):
    import puremagic

    for known in puremagic.magic_header_array:
        if re.fullmatch(rb"[ -~]+", known.byte_match):
            head = b"a\n".ljust(known.offset)[: known.offset] + known.byte_match + damage + b" 1\n"
            assert (foreign_format(head), is_plain(head)) == (None, True), head


def test_what_we_read_has_no_name():
    for head in b"", b"PAR1\x15\0\x15\0", "1 1\n".encode("utf-16"):
        assert foreign_format(head) is None


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("words", [["ab", "c"], ["\u4e0a\u6d77", "\u5317\u4eac"]])
def test_wide_text_needs_its_byte_order_mark(tmp_path, monkeypatch, encoding, words):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 100)
    text, path = "".join(f"{word}\n" for word in words) * 50, tmp_path / "a"
    settings = {"data_format": "csv", "column_names": ["w"], **NO_TEXT}
    settings["use_var"] = [ff.Slot("w", "int64", hashed=True)]
    path.write_bytes(text.encode())
    rows = rows_of(loaded(path, **settings))
    path.write_bytes(f"\ufeff{text}".encode(encoding))
    assert rows_of(loaded(path, **settings)) == rows
    path.write_bytes(text.encode(encoding))
    advice = re.search('without a byte order mark.*pipe_command="(.*)"', error_of(path, **settings))
    if encoding == "utf-16-le":
        assert rows_of(loaded(path, pipe_command=advice[1], **settings)) == rows


def test_cells_that_are_padded_with_nuls_get_their_cure(tmp_path):
    (path := tmp_path / "a").write_bytes(b"id,name\n1,a\0\0\n2,b\0\0\n")
    settings = {"data_format": "csv", "use_var": [ff.Slot("name", "string")], **NO_TEXT}
    command = re.search("the command (.*) removes", error_of(path, **settings))[1]
    (batch,) = loaded(path, pipe_command=command, **settings)
    assert batch["name"].tolist() == [["a"], ["b"]]


def test_a_log_with_a_hole_is_still_text(member):
    path, rows = member
    path.write_bytes(bytes(300) + b"\n" + path.read_bytes())
    with pytest.warns(RuntimeWarning, match="skipped 1 bad lines"):
        assert rows_of(loaded(path, on_error="skip")) == rows


@pytest.mark.parametrize("name", ["a.gz", "a.zst"])
@pytest.mark.parametrize("contents", [b"", b"\x1f"])
def test_compressed_data_is_never_shorter_than_its_mark(tmp_path, name, contents):
    (tmp_path / name).write_bytes(contents)
    assert "cut short" in error_of(tmp_path / name)
