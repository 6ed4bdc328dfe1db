"""hdfs: and afs: paths, fetched by a stand-in for hadoop that records its arguments."""

import json
import os
import sys

import pytest
from samples import dataset_of, loaded, rows_of, write_parts

import fleetfeed as ff

AWKWARD = "hdfs://nn/a b/\"$(touch injected)`touch injected`';*\n$HOME"
FETCH = """#!{python}
import json, sys
with open({log!r}, "a") as log:
    print(json.dumps(sys.argv[1:]), file=log)
sys.stdout.write(open({data!r}).read())
if "broken" in sys.argv[-1]:
    sys.exit("failed with " + " ".join(sys.argv[1:]))
"""


class Hadoop:
    def __init__(self, folder):
        (data,), self.rows = write_parts(folder, [2000])
        self._log = folder / "log"
        self.path = folder / "home dir/bin/hadoop"
        self.path.parent.mkdir(parents=True)
        self.path.write_text(FETCH.format(python=sys.executable, log=str(self._log), data=data))
        self.path.chmod(0o755)

    @property
    def calls(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]


@pytest.fixture
def hadoop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HADOOP_HOME", str(tmp_path / "home dir"))
    yield Hadoop(tmp_path)
    assert not (tmp_path / "injected").exists()


def test_hadoop_is_called_by_default_with_each_datasets_own_settings(hadoop, monkeypatch):
    first = dataset_of([AWKWARD], fs_name="hdfs://nn:9000", fs_ugi="user,pass word")
    second = dataset_of(["afs:/b.gz"], ff.QueueDataset, pipe_command="tac")
    first.load_into_memory()
    monkeypatch.delenv("HADOOP_HOME")
    monkeypatch.setenv("PATH", str(hadoop.path.parent), prepend=os.pathsep)
    assert (rows_of(first), rows_of(second)) == (hadoop.rows, hadoop.rows[::-1])
    options = ["-Ddfs.client.block.write.retries=15", "-Ddfs.rpc.timeout=500000"]
    account = ["-D", "fs.default.name=hdfs://nn:9000", "-D", "hadoop.job.ugi=user,pass word"]
    assert hadoop.calls == [
        ["fs", *account, *options, "-cat", AWKWARD],
        ["fs", *options, "-text", "afs:/b.gz"],
    ]


def test_download_cmd_gets_remote_paths_only_and_as_one_argument(hadoop, tmp_path):
    dataset = loaded([AWKWARD, tmp_path / "part-000.txt"], download_cmd=f"'{hadoop.path}' get\n")
    assert rows_of(dataset) == hadoop.rows * 2
    assert hadoop.calls == [["get", AWKWARD]]


@pytest.mark.parametrize("pipe_command", ["cat", "cat | cat"])
def test_a_download_that_fails_after_its_output_fails_the_load(hadoop, pipe_command):
    with pytest.raises(ff.DataError, match="hadoop exited with status 1") as raised:
        loaded(["hdfs:/broken"], fs_ugi="user,secret", pipe_command=pipe_command)
    assert raised.value.path == "hdfs:/broken"
    assert "hadoop.job.ugi=*** " in str(raised.value)


def test_a_missing_hadoop_is_named(hadoop):
    hadoop.path.unlink()
    with pytest.raises(ff.DataError, match=r"hdfs:/a: cannot start .*bin/hadoop"):
        loaded(["hdfs:/a"])


@pytest.mark.parametrize("command", ["true;", "get &\n", "get | ", "get # the path"])
def test_a_command_that_would_run_or_lose_the_path_is_refused(command):
    with pytest.raises(ff.ConfigError, match="where a path can follow"):
        dataset_of([], download_cmd=command)
