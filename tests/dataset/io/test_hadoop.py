"""hdfs: and afs: paths. The light tests have a stand-in for hadoop that records its arguments.

The heavy ones run Hadoop's own client, from pyspark's jars, with a local folder mounted as HDFS.
"""

import gzip
import json
import os
import re
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

import hadoop_stand_in
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from format_samples import table_of
from samples import dataset_of, loaded, make_rows, rows_of, write_rows

import fleetfeed as ff
from fleetfeed.dataset.io.listing import find_files
from fleetfeed.dataset.settings import Settings

AWKWARD = "a b \"$(touch injected)`touch injected`';$HOME %20#"
ROWS = make_rows(2000)
STAND_IN = """#!{python} -S
import sys
sys.path.append({support!r})
import hadoop_stand_in
hadoop_stand_in.main({root!r}, {log!r}, sys.argv[1:])
"""
REAL = """#!/bin/sh
shift
exec java -XX:TieredStopAtLevel=1 -cp {classes} org.apache.hadoop.fs.FsShell \\
  -D fs.defaultFS=hdfs://localhost \\
  -D fs.hdfs.impl=org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme \\
  -D fs.viewfs.mounttable.localhost.linkFallback={root} "$@"
"""
with_both_clients = pytest.mark.parametrize(
    "hadoop",
    ["stand-in", pytest.param("real", marks=[pytest.mark.heavy, pytest.mark.timeout(600)])],
    indirect=True,
)


class Hadoop:
    def __init__(self, folder, is_real):
        self.root, self._log = folder / "hdfs", folder / "log"
        self.path = folder / "home dir/bin/hadoop"
        self.path.parent.mkdir(parents=True)
        if is_real:
            jars = Path(find_spec("pyspark").origin).with_name("jars") / "*"
            (folder / "core-site.xml").write_text("<configuration/>")
            script = REAL.format(classes=shlex.quote(f"{folder}:{jars}"), root=self.root.as_uri())
        else:
            places = {"root": str(self.root), "log": str(self._log)}
            support = os.path.dirname(hadoop_stand_in.__file__)
            script = STAND_IN.format(python=sys.executable, support=support, **places)
        self.path.write_text(script)
        self.path.chmod(0o755)

    def put(self, name, rows=ROWS):
        (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
        write_rows(path, rows)
        if name.endswith(".gz"):
            path.write_bytes(gzip.compress(path.read_bytes()))
        elif name.endswith(".parquet"):
            pq.write_table(table_of(rows), path, row_group_size=100)

    @property
    def calls(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]


@pytest.fixture
def hadoop(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HADOOP_HOME", str(tmp_path / "home dir"))
    yield Hadoop(tmp_path, getattr(request, "param", "") == "real")
    assert not (tmp_path / "injected").exists()


@with_both_clients
def test_directories_and_globs_are_sorted_and_leave_markers_out(hadoop):
    names = ["a-10", "a-9.gz", f"day=5/{AWKWARD}[1]{{x}}*", "_SUCCESS", "b._COPYING_", "_tmp/c"]
    for number, name in enumerate(names):
        hadoop.put(f"data/{name}", make_rows(1, number))
    assert rows_of(loaded("hdfs://localhost/data/")) == make_rows(3)
    files = find_files(["hdfs:/data/*", "hdfs:///data//a-10"], Settings())
    paths = [*(f"hdfs:/data/{name}" for name in names[:3]), "hdfs:///data//a-10"]
    sizes = [(hadoop.root / "data" / name).stat().st_size for name in [*names[:3], names[0]]]
    assert [(file.path, file.size) for file in files] == list(zip(paths, sizes, strict=True))
    assert files[2].partition == {"day": "5"}


@with_both_clients
@pytest.mark.parametrize("path", ["hdfs:/none", "hdfs:/none*"])
def test_what_is_not_there_is_an_error(hadoop, path):
    hadoop.put("a")
    with pytest.raises(ff.DataError, match="No such file") as raised:
        loaded(path)
    assert raised.value.path == path


@with_both_clients
def test_parquet_and_delta_are_read(hadoop):
    hadoop.put("lake/a.parquet", ROWS[:500])
    for rows in ROWS[:9], ROWS[500:]:
        write_deltalake(hadoop.root / "lake/table", table_of(rows), mode="overwrite")
    assert rows_of(loaded("hdfs:/lake", data_format="parquet")) == ROWS


@with_both_clients
def test_commit_markers_are_followed(hadoop):
    for write in 1, 2:
        hadoop.put(f"lake/t[1]/part-0-tid-{write}-a", make_rows(1, write))
        (hadoop.root / f"lake/t[1]/_started_{write}").touch()
    (hadoop.root / "lake/t[1]/_committed_2").write_text('{"added":["part-0-tid-2-a"],"removed":[]}')
    assert rows_of(loaded("hdfs:/lake/t*")) == make_rows(1, 2)


def test_many_files_are_looked_up_in_few_calls(hadoop):
    for number in range(600):
        hadoop.put(str(number), [])
    files = find_files([f"hdfs:/{number}" for number in range(600)], Settings())
    assert ([file.size for file in files], len(hadoop.calls)) == ([0] * 600, 2)


def test_hadoop_is_called_by_default_with_each_datasets_own_settings(hadoop, monkeypatch):
    hadoop.put(AWKWARD)
    hadoop.put("b.gz")
    path = f"hdfs://nn/{AWKWARD}"
    first = dataset_of([path], fs_name="hdfs://nn:9000", fs_ugi="user,<pass &word")
    second = dataset_of(["afs:/b.gz"], ff.QueueDataset, pipe_command="tac")
    first.load_into_memory()
    monkeypatch.delenv("HADOOP_HOME")
    monkeypatch.setenv("PATH", str(hadoop.path.parent), prepend=os.pathsep)
    assert (rows_of(first), rows_of(second)) == (ROWS, ROWS[::-1])
    options = ["-Ddfs.client.block.write.retries=15", "-Ddfs.rpc.timeout=500000"]
    account = ["-D", "fs.default.name=hdfs://nn:9000"]
    account += ["-conf", "{'hadoop.job.ugi': 'user,<pass &word'}"]
    assert hadoop.calls == [
        ["fs", *account, *options, "-ls", "-d", path],
        ["fs", *account, *options, "-cat", path],
        ["fs", *options, "-text", "afs:/b.gz"],
    ]


@pytest.mark.heavy
@pytest.mark.parametrize("hadoop", ["real"], indirect=True)
def test_the_real_client_gets_the_account(hadoop):
    """Here the client takes it for a class, whose name is masked only if it arrived exactly."""
    script = re.sub(r"impl=\S+", "impl='${hadoop.job.ugi}'", hadoop.path.read_text())
    hadoop.path.write_text(script)
    with pytest.raises(ff.DataError, match=r"Class \*\*\* not found"):
        loaded(["hdfs:/part"], fs_ugi="user,<a & 'b'> é")


def test_download_cmd_gets_remote_paths_only_and_as_one_argument(hadoop):
    hadoop.put(f"{AWKWARD}\n")
    paths = [f"hdfs:/{AWKWARD}*\n", hadoop.root / f"{AWKWARD}\n"]
    assert rows_of(loaded(paths, download_cmd=f"'{hadoop.path}' get\n")) == ROWS * 2
    assert hadoop.calls == [["get", paths[0]]]


@pytest.mark.parametrize("pipe_command", ["cat", "cat | cat"])
def test_a_download_that_fails_after_its_output_fails_the_load(hadoop, pipe_command, capfd):
    hadoop.put("broken")
    with pytest.raises(ff.DataError, match="hadoop exited with status 1") as raised:
        loaded(["hdfs:/broken"], fs_ugi="user,secret", pipe_command=pipe_command)
    assert raised.value.path == "hdfs:/broken"
    assert "'hadoop.job.ugi': '***'" in str(raised.value)
    assert "'hadoop.job.ugi': '***'" in capfd.readouterr().err


def test_a_listing_that_fails_after_its_output_fails_the_load(hadoop):
    hadoop.put("broken/a")
    with pytest.raises(ff.DataError, match=r"hdfs:/broken: .*hadoop exited with status 1"):
        loaded(["hdfs:/broken"])


def test_a_missing_hadoop_is_named(hadoop):
    hadoop.path.unlink()
    with pytest.raises(ff.DataError, match=r"hdfs:/a: cannot start .*bin/hadoop"):
        loaded(["hdfs:/a"])


@pytest.mark.parametrize("command", ["true;", "get &\n", "get | ", "get # the path"])
def test_a_command_that_would_run_or_lose_the_path_is_refused(command):
    with pytest.raises(ff.ConfigError, match="where a path can follow"):
        dataset_of([], download_cmd=command)
