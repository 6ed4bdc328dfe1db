"""The real s3fs and gcsfs, against mocks of what SeaweedFS cannot be: a flat store, and GCS."""

import gzip
import io
import json
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

import pyarrow.parquet as pq
import pytest
from format_samples import table_of
from samples import loaded, make_rows, rows_of, write_rows
from web_server import Handler, serving

import fleetfeed as ff
from fleetfeed.dataset.io.listing import find_files
from fleetfeed.dataset.settings import Settings

pytestmark = pytest.mark.heavy
ROWS = make_rows(9000)


class Store(Handler):
    """One bucket, named b, whose objects are the server's `files`."""

    def do_HEAD(self):
        url = urlsplit(self.path)
        self.server.requests.append(self.path)
        return self.answer(unquote(url.path), dict(parse_qsl(url.query)))

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def listed(self, query):
        """The keys and the common prefixes."""
        prefix = query.get("prefix", "")
        keys = sorted(key for key in self.server.files if key.startswith(prefix))
        deep = {key for key in keys if "delimiter" in query and "/" in key[len(prefix) :]}
        prefixes = {key[: key.index("/", len(prefix)) + 1] for key in deep}
        return [key for key in keys if key not in deep], sorted(prefixes)


class S3(Store):
    def answer(self, path, query):
        files = self.server.files
        if key := path.removeprefix("/b").removeprefix("/"):
            return self.reply(200, files[key]) if key in files else self.reply(404)
        if query.get("prefix") in self.server.locked:
            return self.reply(403, b"<Error><Code>AccessDenied</Code></Error>")
        if self.server.begins_with_empty_pages and "continuation-token" not in query:
            xml = "<IsTruncated>true</IsTruncated><NextContinuationToken>1</NextContinuationToken>"
            return self.reply(200, f"<ListBucketResult>{xml}</ListBucketResult>".encode())
        keys, prefixes = self.listed(query)
        xml = [f"<Contents><Key>{k}</Key><Size>{len(files[k])}</Size></Contents>" for k in keys]
        xml += [f"<CommonPrefixes><Prefix>{each}</Prefix></CommonPrefixes>" for each in prefixes]
        return self.reply(200, f"<ListBucketResult>{''.join(xml)}</ListBucketResult>".encode())


class Gcs(Store):
    """Every object has `Content-Encoding: gzip`, and is transcoded as GCS's docs say."""

    def answer(self, path, query):
        files, key = self.server.files, path.partition("/b/b/o/")[2]
        if not key:
            keys, prefixes = self.listed(query)
            listing = {"items": list(map(self.resource, keys)), "prefixes": prefixes}
            return self.reply(200, json.dumps(listing).encode())
        if key not in files:
            return self.reply(404)
        if query.get("alt") != "media":
            return self.reply(200, json.dumps(self.resource(key)).encode())
        if "gzip" in self.headers.get("Accept-Encoding", ""):
            return self.reply(200, files[key], {"Content-Encoding": "gzip"})
        del self.headers["Range"]
        return self.reply(200, gzip.decompress(files[key]))

    def resource(self, key):
        size = str(len(self.server.files[key]))
        return {"name": key, "size": size, "generation": "1", "contentEncoding": "gzip"}


@pytest.fixture
def s3(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with serving(S3) as server:
        server.serves_ranges, server.options = True, {"endpoint_url": server.url, "anon": True}
        server.locked, server.begins_with_empty_pages = set(), False
        yield server


@pytest.fixture
def gcs(monkeypatch):
    # Otherwise gcsfs asks another service, by gRPC, what kind each bucket is.
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    with serving(Gcs) as server:
        server.options = {"endpoint_url": server.url, "token": "anon", "project": "test"}
        server.serves_ranges = True
        yield server


def parquet_of(rows):
    pq.write_table(table_of(rows), file := io.BytesIO(), row_group_size=1000)
    return file.getvalue()


@pytest.mark.parametrize("pattern", ["", "/t", "/t/", "/*", "/t/*", "/*/*", "/**"])
def test_an_empty_object_does_not_hide_the_folder_of_its_name(s3, pattern):
    s3.files |= dict.fromkeys(["t", "t/", "t/a", "t/b/", "t/b_$folder$"], b"")
    s3.files |= {"t/a/0": parquet_of(ROWS[:50]), "t/b/1": parquet_of(ROWS[50:99])}
    dataset = loaded(f"s3://b{pattern}", data_format="parquet", storage_options=s3.options)
    assert rows_of(dataset) == ROWS[:99]


def test_an_empty_object_alone_is_an_empty_file(s3):
    s3.files |= {"a": b"", "a2/b": b"x"}
    assert rows_of(loaded("s3://b/a", storage_options=s3.options)) == []


@pytest.mark.parametrize("pattern", ["t", "t/day=5", "t/day=*", "t/*/*", "t/day=5/p*", "**/p*"])
def test_a_listing_goes_on_after_an_empty_page(s3, pattern):
    s3.begins_with_empty_pages = True
    entry = json.dumps({"path": "s3a://b/t/day=5/part-kept", "action": "add"})
    s3.files["t/_spark_metadata/0"] = f"v1\n{entry}".encode()
    s3.files |= dict.fromkeys(["t/day=5/part-failed", "t/day=5/part-kept"], b"x")
    files = find_files([f"s3://b/{pattern}"], Settings(storage_options=s3.options))
    assert [file.path for file in files] == ["s3://b/t/day=5/part-kept"]


def test_a_glob_does_not_pass_over_a_folder_that_it_cannot_list(s3):
    s3.files |= {"t/day=5/a": b"x", "t/day=6/a": b"x"}
    s3.locked.add("t/day=6/")
    with pytest.raises(ff.DataError, match=r"t/day=6: .*PermissionError"):
        find_files(["s3://b/t/*/*"], Settings(storage_options=s3.options))


def test_a_log_that_is_locked_does_not_make_its_table_a_plain_folder(s3):
    s3.files |= {"t/_spark_metadata/0": b"v1", "t/day=5/failed": b"x"}
    s3.locked.add("t/_spark_metadata/")
    with pytest.raises(ff.DataError, match=r"_spark_metadata: .*PermissionError"):
        find_files(["s3://b/t/day=5"], Settings(storage_options=s3.options))


def test_the_search_for_tables_costs_no_request_for_each_folder(s3):
    s3.files |= {f"t/day={day}/a": b"x" for day in range(200)}
    assert len(find_files(["s3://b/t"], Settings(storage_options=s3.options))) == 200
    assert len(s3.requests) < 10


@pytest.mark.parametrize("pipe_command", ["cat", "cat | cat"])
def test_gcs_objects_with_a_content_encoding_are_read(gcs, tmp_path, pipe_command):
    text = Path(write_rows(tmp_path / "text", ROWS)).read_bytes()
    gcs.files |= {"d/a": gzip.compress(text), "d/b.gz": gzip.compress(text)}
    gcs.files["table"] = gzip.compress(parquet_of(ROWS))
    options = {"storage_options": gcs.options}
    dataset = loaded("gs://b/d", pipe_command=pipe_command, **options)
    assert rows_of(dataset) == ROWS * 2
    assert rows_of(loaded("gs://b/*/a*", pipe_command=pipe_command, **options)) == ROWS
    assert rows_of(loaded("gs://b/d/a", pipe_command=pipe_command, **options)) == ROWS
    assert rows_of(loaded("gs://b/table", data_format="parquet", **options)) == ROWS
