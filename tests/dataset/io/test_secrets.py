"""What URLs, storage options and the environment hold stays out of everything that we say."""

import base64
import logging
import traceback
from pathlib import Path

import fsspec
import pytest
from cluster import own_rank
from fsspec.implementations.memory import MemoryFileSystem
from samples import dataset_of, loaded, rows_of, shards, write_parts

import fleetfeed as ff
from fleetfeed.dataset.io import retries
from fleetfeed.dataset.io.listing import find_files
from fleetfeed.dataset.io.redaction import redacted, unsigned
from fleetfeed.dataset.loading.inputs import Listing
from fleetfeed.dataset.settings import Settings

SECRET = "hush"


def all_said_by(error):
    said = [repr(error), repr(vars(error)), *traceback.format_exception_only(error)]
    linked = filter(None, (error.__cause__, error.__context__))
    return "".join([*said, *map(all_said_by, linked)])


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        ("https://me:hush@host/a?sig=hush", "https://me:***@host/a?***"),
        ("https://hush@host/a?hush", "https://***@host/a?***"),
        ("ftp://me:hu@sh hush@host:21/a@b", "ftp://me:***@host:21/a@b"),
        ("s3://id:hu/sh@bucket/a", "s3://id:***@bucket/a"),
        ("abfs://box@account/a?sv=1&sig=hush", "abfs://box@account/a?***"),
        ("zip://a@b::https://me:hush@host/a?hush", "zip://a@b::https://me:***@host/a?***"),
        ("http://[::1]:80/a@b", None),
        ("http://host:80/a@b", None),
        ("s3://bucket/part-?/day=5/a", None),
        ("data/me:x@y?a=b", None),
    ],
)
def test_only_passwords_and_queries_are_masked(path, shown):
    assert redacted(path) == (shown or path)
    assert SECRET not in unsigned(path)


@pytest.mark.parametrize("name", ["bad", "missing", "cut", "moved", "zip", "port", "closed"])
def test_no_error_or_log_shows_a_urls_secrets(web, name, caplog):
    caplog.set_level(logging.DEBUG)
    query = f"?a={SECRET}%3D"
    web.files |= {f"/bad{query}": b"x\n", f"/cut{query}": b"x" * 9, f"/zip{query}": b"PK\3\4"}
    web.redirects[f"/moved{query}"] = f"/elsewhere?other={SECRET}2"
    web.faults += ["cut"] * 9 * (name == "cut")
    server = {"port": "http://127.0.0.1:port", "closed": "http://127.0.0.1:0"}.get(name, web.url)
    with pytest.raises(ff.DataError) as raised:
        loaded(f"{server.replace('//', f'//me:{SECRET}@')}/{name}{query}")
    assert raised.value.path == f"{server.replace('//', '//me:***@')}/{name}?***"
    assert SECRET not in all_said_by(raised.value) + caplog.text


def test_no_warning_or_repr_shows_them_but_the_server_gets_them(web):
    web.files[f"/a?k={SECRET}"] = b"x\n"
    url = f"{web.url.replace('//', f'//me:{SECRET}@')}/a?k={SECRET}"
    with pytest.warns(RuntimeWarning, match="skipped 1") as warned:
        dataset = loaded(url, on_error="skip", storage_options={"headers": {"X-Key": SECRET}})
    (file,) = find_files([url], Settings())
    assert SECRET not in repr([warned[0].message, dataset, Listing((url,)), file, file.remote])
    sent = {headers["Authorization"] for _, _, headers in web.requests}
    assert sent == {f"Basic {base64.b64encode(f'me:{SECRET}'.encode()).decode()}"}


@pytest.mark.parametrize("kind", [ValueError, RuntimeError])
@pytest.mark.parametrize("method", ["__init__", "info"])
def test_no_error_shows_the_storage_options(monkeypatch, kind, method):
    options = {"token": {"private_key": f"a\n{SECRET}\n"}, "endpoint_url": "http://127.0.0.1:0"}

    def fail(*_, **__):
        raise kind(f"cannot use {options}")

    monkeypatch.setattr(retries, "RETRY_PAUSES", ())
    fsspec.register_implementation("loud", type("Loud", (MemoryFileSystem,), {method: fail}), True)
    with pytest.raises(ff.FleetFeedError, match=r"cannot use .*127\.0\.0\.1:0") as raised:
        loaded("loud://a", storage_options=options)
    assert SECRET not in all_said_by(raised.value)


def shuffle_signed(urls):
    fleet = ff.init()
    urls = [f"{url}&Signature={SECRET}{own_rank()}" for url in urls]
    shared, own = dataset_of([]), dataset_of(urls[own_rank() :: 2])
    shared.set_filelist(urls, share_among=fleet)
    for dataset in shared, own:
        dataset.load_into_memory()
        assert SECRET not in repr(dataset._state.now.shard.origin.sources)
        dataset.global_shuffle(fleet, seed=7)
    return rows_of(shared), rows_of(own)


def test_a_query_orders_files_as_ever_and_each_rank_may_sign_for_itself(web, cluster, tmp_path):
    paths, rows = write_parts(tmp_path, [10, 20, 30, 40, 50])
    for part, path in enumerate(paths):
        for rank in range(2):
            web.files[f"/get?part={part}&Signature={SECRET}{rank}"] = Path(path).read_bytes()
    urls = [f"{web.url}/get?part={part}" for part in (3, 0, 4, 2, 1)]
    assert cluster.run(shuffle_signed, 2, urls=urls) == [
        [own, own] for own in shards(rows, 7, 0, 2)
    ]


def test_urls_that_differ_only_in_a_secret_keep_their_order(web, tmp_path):
    paths, rows = write_parts(tmp_path, [3] * 6)
    web.files |= {f"/get?key={n}": Path(path).read_bytes() for n, path in enumerate(paths)}
    dataset = dataset_of([f"{web.url}/get?key={n}" for n in (3, 0, 5, 4, 2, 1)])
    dataset.load_into_memory()
    dataset.global_shuffle(seed=7)
    assert [rows_of(dataset)] == shards(rows, 7, 0, 1)


@pytest.mark.parametrize(
    ("path", "setting"), [(__file__, "pipe_command"), ("afs:/a", "download_cmd")]
)
def test_commands_do_not_inherit_the_token(monkeypatch, path, setting):
    monkeypatch.setenv("FLEETFEED_TOKEN", SECRET)
    monkeypatch.setenv("FLEETFEED_RANK", "3")
    with pytest.raises(ff.DataError) as raised:
        loaded(path, **{setting: "env | grep ^FLEETFEED_ >&2; false"})
    assert str(raised.value).endswith("ends with:\nFLEETFEED_RANK=3")


SHOW_COMMAND_LINE = "tr '\\0' ' ' </proc/$$/cmdline >&2; exit 1"


@pytest.mark.parametrize(
    ("path", "settings"),
    [
        ("afs:/a", {"fs_ugi": f"user,{SECRET}", "fs_name": f"afs://user:{SECRET}@cluster"}),
        ("hdfs:/a", {"fs_ugi": f"user,{SECRET}"}),
        ("afs:/a", {"download_cmd": f"KEY={SECRET}; {SHOW_COMMAND_LINE}; true"}),
        (__file__, {"pipe_command": f"KEY={SECRET}; {SHOW_COMMAND_LINE}"}),
    ],
)
def test_no_secret_is_on_a_command_line(tmp_path, monkeypatch, path, settings):
    (hadoop := tmp_path / "bin/hadoop").parent.mkdir()
    hadoop.write_text(f"#!/bin/sh\n{SHOW_COMMAND_LINE}")
    hadoop.chmod(0o755)
    monkeypatch.setenv("HADOOP_HOME", str(tmp_path))
    with pytest.raises(ff.DataError) as raised:
        loaded(path, **settings)
    command_line = str(raised.value).partition("ends with:\n")[2]
    assert "sh " in command_line
    assert SECRET not in command_line
    assert "***" not in command_line


@pytest.mark.parametrize("scheme", ["hdfs", "afs"])
@pytest.mark.parametrize("download_cmd", ["", "get"])
def test_a_password_in_a_path_that_would_be_an_argument_is_refused(scheme, download_cmd):
    with pytest.raises(ff.ConfigError, match=r"user:\*\*\*@nn/a holds a password.*fs_ugi"):
        loaded(f"{scheme}://user:{SECRET}@nn/a", download_cmd=download_cmd)
