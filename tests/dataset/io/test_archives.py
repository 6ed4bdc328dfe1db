"""Archives and compressions that we do not read are named, and the advice works."""

import bz2
import lzma
import re
import tarfile
import zipfile
from pathlib import Path

import pytest
from samples import loaded, rows_of, write_parts

import fleetfeed as ff
from fleetfeed.dataset.io import pieces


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


def test_a_zip_archive_is_named_and_fsspec_can_look_into_it(member, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.write(member[0], "in/rows.txt")
    assert error_of(path).endswith("this is a zip archive, not text; unpack it first")
    for name in "in/rows.txt", "in/*.txt", "in":
        assert rows_of(loaded(f"zip://{name}::file://{path}")) == member[1]
