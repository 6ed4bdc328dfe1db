"""Against a real S3 server: SeaweedFS, on loopback."""

import gzip
import io
import json
import os
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from cluster import outcome_of, wait_until
from deltalake import write_deltalake
from format_samples import table_of
from samples import NO_TEXT, dataset_of, loaded, rows_of, shards, write_parts

import fleetfeed as ff
from fleetfeed.dataset.io import retries

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(300), pytest.mark.xdist_group("s3")]


def options_for(port, secret="secret-of-the-test"):
    # Without retries of the client's own, so that ours are what is tested.
    once = {"retries": {"total_max_attempts": 1}}
    return {
        "endpoint_url": f"http://127.0.0.1:{port}",
        "key": "test",
        "secret": secret,
        "config_kwargs": once,
    }


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """The server's port, and the rows of s3://data/parts, which s3://data/table has too."""
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    import s3fs

    folder = tmp_path_factory.mktemp("s3")
    services = [
        f"{name}.port{kind}"
        for name in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    with ExitStack() as stack:
        ports = {
            s: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for s in services
        }
    keys = [{"accessKey": "test", "secretKey": "secret-of-the-test"}]
    identities = [
        {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    command = ["weed", "server", "-s3", "-ip=127.0.0.1", "-dir=.", "-s3.config=s3.json"]
    command += ["-master.telemetry=false", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64"]
    with (folder / "log").open("w") as log:
        command += [f"-{service}={port}" for service, port in ports.items()]
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        s3 = s3fs.S3FileSystem(**options_for(ports["s3.port"]))
        wait_until(lambda: not outcome_of(lambda: s3.mkdir("data"))["error"], "SeaweedFS", 120)
        paths, rows = write_parts(folder, [30_000, 500])
        pq.write_table(table_of(rows), table := io.BytesIO(), row_group_size=2000)
        s3.pipe("data/parts/0 a", Path(paths[0]).read_bytes())
        s3.pipe("data/parts/1", gzip.compress(Path(paths[1]).read_bytes()))
        s3.pipe("data/parts/_SUCCESS", b"done")
        s3.pipe("data/table", table.getvalue())
        yield ports["s3.port"], rows
    finally:
        server.kill()
        server.wait()


def shuffle_from_s3(port):
    fleet, results = ff.init(), []
    for url, data_format in ("s3://data/parts/*", "multislot"), ("s3://data/table", "parquet"):
        dataset = dataset_of(
            [], batch_size=999, data_format=data_format, storage_options=options_for(port)
        )
        dataset.set_filelist(url, share_among=fleet)
        dataset.load_into_memory()
        assert 13_000 < dataset.get_memory_data_size() < 17_500
        dataset.global_shuffle(fleet, seed=7)
        results.append(rows_of(dataset))
    return results


def test_objects_are_listed_and_shared_out_by_ranges(store, cluster):
    port, rows = store
    assert cluster.run(shuffle_from_s3, 2, port=port) == [
        [own, own] for own in shards(rows, 7, 0, 2)
    ]


def test_a_connection_that_breaks_in_mid_file_loses_nothing(store, proxy, monkeypatch):
    port, rows = store
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    link = proxy(target=port, cut_replies_at=[100_000, 500_000, 30_000])
    assert rows_of(loaded("s3://data/parts", storage_options=options_for(link.port))) == rows
    assert link.cuts_left == []
    monkeypatch.setattr(retries, "RETRY_PAUSES", (0,))
    link = proxy(target=port, cut_replies_at=[30_000] * 99)
    with pytest.raises(ff.DataError, match="s3://data/parts/0 a: cannot read the file"):
        loaded("s3://data/parts", storage_options=options_for(link.port))


def test_a_missing_or_replaced_object_and_a_wrong_key_are_named(store, tmp_path):
    import s3fs

    options = options_for(store[0])
    with pytest.raises(ff.DataError, match="s3://data/none: cannot read the file: FileNotFound"):
        loaded("s3://data/none", storage_options=options)
    with pytest.raises(ff.DataError, match="PermissionError") as raised:
        loaded("s3://data/parts/1", storage_options=options_for(store[0], "another-secret"))
    assert "another-secret" not in str(raised.value)

    (path,), _ = write_parts(tmp_path, [50])
    s3 = s3fs.S3FileSystem(**options)
    s3.pipe("data/changing", Path(path).read_bytes())
    batches = iter(dataset_of("s3://data/changing", ff.QueueDataset, storage_options=options))
    s3.pipe("data/changing", Path(path).read_bytes().replace(b"id-", b"ID-"))
    with pytest.raises(ff.DataError, match="changed while it was being read"):
        list(batches)


def test_a_delta_table_is_read_with_the_same_storage_options(store, tmp_path):
    import s3fs

    port, rows = store
    for part in rows[:9], rows[9:99]:
        write_deltalake(tmp_path, table_of(part), mode="overwrite")
    s3fs.S3FileSystem(**options_for(port)).put(str(tmp_path), "data/lake/t", recursive=True)
    for url in "s3://data/lake", "s3://data/lake/t/", "s3://data/lake/t/*.parquet":
        dataset = loaded(url, data_format="parquet", storage_options=options_for(port))
        assert rows_of(dataset) == rows[9:99]


def test_an_object_is_cached_until_it_is_replaced(store, tmp_path):
    import s3fs

    options, entries = options_for(store[0]), []
    settings = {"use_var": [ff.Slot("a", "int64")], **NO_TEXT, "storage_options": options}
    for value in 1, 1, 2:
        s3fs.S3FileSystem(**options).pipe("data/cached", b"1 %d\n" % value)
        assert rows_of(loaded(["s3://data/cached"], cache_dir=tmp_path, **settings)) == [[[value]]]
        entries += [entry.stat().st_ino for entry in tmp_path.iterdir()]
    assert entries[0] == entries[1] != entries[2]
