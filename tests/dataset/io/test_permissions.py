"""Files that hold users' data open it to nobody new."""

import os
import struct
from contextlib import contextmanager
from pathlib import Path

import pytest
from checkout import FIXTURES
from samples import loaded, rows_of, write_parts

import fleetfeed as ff
from fleetfeed.cli import caches

ACL, NOBODY = "system.posix_acl_access", 65534
WRITERS = {
    "features": lambda path: ff.Features.load(FIXTURES / "features-v2.bin").save(path),
    "records": lambda path: ff.FileInstantDataset.write(
        path, [ff.Slot("id", "int64", shape=[1])], [{"id": [7]}]
    ),
    "tree": lambda path: ff.write_tdm_tree(path, [7, 8]),
}
pytestmark = pytest.mark.filterwarnings("ignore:these features were never set")
with_each_writer = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


@pytest.fixture(autouse=True)
def _lax_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def mode_of(path):
    return path.lstat().st_mode & 0o7777


def acl_that_admits(user):
    """The owner and that user may read, and the group may not."""
    entries = [(1, 6, -1), (2, 4, user), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)


@with_each_writer
@pytest.mark.parametrize("old_mode", [None, 0o400, 0o600, 0o640, 0o644])
def test_a_new_file_is_private_and_a_later_one_keeps_the_mode(tmp_path, write, old_mode):
    path = tmp_path / "saved"
    if old_mode:
        path.touch(old_mode)
    write(path)
    assert (mode_of(path), list(tmp_path.iterdir())) == (old_mode or 0o600, [path])
    assert path.stat().st_size


def test_a_file_is_private_while_it_is_written(tmp_path):
    modes = []

    def batches():
        yield {"id": [7]}
        modes.extend(map(mode_of, tmp_path.glob(".*")))

    ff.FileInstantDataset.write(tmp_path / "a", [ff.Slot("id", "int64", shape=[1])], batches())
    assert modes == [0o600]


def test_a_link_lends_no_mode_since_its_target_may_lie_in_a_private_folder(tmp_path):
    (tmp_path / "target").touch(0o644)
    (link := tmp_path / "link").symlink_to("target")
    WRITERS["features"](link)
    assert mode_of(link) == 0o600


@pytest.mark.heavy
def test_the_owner_the_group_and_the_acl_are_kept_and_none_is_added(tmp_path):
    with_acl, without = tmp_path / "a", tmp_path / "b"
    for path in with_acl, without:
        path.touch(0o640)
        os.chown(path, NOBODY, NOBODY)
    os.setxattr(with_acl, ACL, acl_that_admits(1234))
    os.setxattr(tmp_path, "system.posix_acl_default", acl_that_admits(4321))
    for path in with_acl, without:
        WRITERS["features"](path)
        assert (path.stat().st_uid, path.stat().st_gid, mode_of(path)) == (NOBODY, NOBODY, 0o640)
    assert (os.getxattr(with_acl, ACL), os.listxattr(without)) == (acl_that_admits(1234), [])


@contextmanager
def as_nobody(folder, monkeypatch):
    """Names must be relative, since the folders above are root's."""
    folder.chmod(0o777)
    monkeypatch.chdir(folder)
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)


@pytest.mark.heavy
def test_a_file_whose_group_cannot_be_kept_becomes_private(tmp_path, monkeypatch):
    WRITERS["features"](path := tmp_path / "saved")
    os.chown(path, NOBODY, 4321)
    path.chmod(0o640)
    with as_nobody(tmp_path, monkeypatch):
        WRITERS["features"]("saved")
    assert mode_of(path) == 0o600


def test_the_caches_entries_are_private(tmp_path):
    paths, _ = write_parts(tmp_path, [5, 5])
    loaded(paths, cache_dir=tmp_path / "cache")
    assert list(map(mode_of, (tmp_path / "cache").iterdir())) == [0o600] * 2


@pytest.mark.heavy
@pytest.mark.filterwarnings("error")
def test_users_of_one_cache_leave_each_others_entries_alone(tmp_path, monkeypatch):
    _, rows = write_parts(tmp_path, [5])
    (name,) = os.listdir(tmp_path)
    monkeypatch.chdir(tmp_path)
    loaded([name], cache_dir="cache")
    monkeypatch.setattr(os, "geteuid", lambda: NOBODY)
    assert rows_of(loaded([name], cache_dir="cache")) == rows
    with as_nobody(tmp_path, monkeypatch):
        listing = caches.listing(Path("cache"))
    assert (listing.count("(another user's)"), listing.splitlines()[-1][:10]) == (2, "entries: 2")
