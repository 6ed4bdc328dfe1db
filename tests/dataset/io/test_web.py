"""Files on web servers: breaks, stalls, replacements and signed URLs."""

import gzip
import io
import threading
import zlib
from contextlib import suppress
from pathlib import Path

import aiohttp
import pyarrow.parquet as pq
import pytest
from format_samples import table_of
from samples import loaded, make_rows, rows_of, write_rows
from web_server import Handler, serving

import fleetfeed as ff
from fleetfeed.dataset.io import web as web_files
from fleetfeed.dataset.io.retries import Resumed

ROWS = make_rows(9000)


@pytest.fixture
def text(tmp_path):
    return Path(write_rows(tmp_path / "text", ROWS)).read_bytes()


@pytest.fixture
def replacement(web, monkeypatch):
    """A fault: once some of /a has been read, it gets other rows of the same size, and is cut."""
    has_read = threading.Event()

    def readinto(stream, buffer, original=Resumed.readinto):
        count = original(stream, buffer)
        has_read.set()
        return count

    def replace():
        assert web.has_etags or has_read.wait(60)
        web.files["/a"] = web.files["/a"].replace(b"id-", b"ID-")

    monkeypatch.setattr(Resumed, "readinto", readinto)
    return replace


def parquet_of(rows):
    pq.write_table(table_of(rows), file := io.BytesIO(), row_group_size=1000, compression="none")
    return file.getvalue()


@pytest.mark.parametrize("encode", [bytes, gzip.compress])
def test_a_download_goes_on_after_breaks_or_says_why_not(web, text, encode):
    web.files["/a?key=1"] = encode(text)
    web.faults += [503, "cut"]
    assert (rows_of(loaded(f"{web.url}/a?key=1")), web.faults) == (ROWS, [])
    web.faults += ["cut"] * 99
    with pytest.raises(ff.DataError, match="cannot read the file"):
        loaded(f"{web.url}/a?key=1")
    with pytest.raises(ff.DataError, match="404"):
        loaded(f"{web.url}/missing")


def test_a_reply_that_the_server_compresses_goes_on_after_a_break(web, text):
    web.files["/a"], web.headers["Content-Encoding"] = gzip.compress(text), "gzip"
    web.faults += [None, "cut"]
    assert (rows_of(loaded(f"{web.url}/a")), web.faults) == (ROWS, [])


@pytest.mark.parametrize(
    ("coding", "pack"),
    [
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("deflate", lambda text: zlib.compress(text)[2:-4]),  # Without a header or a checksum.
        ("deflate", lambda text: zlib.compress(text[:-9]) + zlib.compress(text[-9:])),
    ],
)
def test_a_compressed_reply_counts_only_if_its_data_ends(web, text, coding, pack):
    web.files["/a"], web.headers["Content-Encoding"] = (whole := pack(text)), coding
    assert rows_of(loaded(f"{web.url}/a")) == ROWS
    for size in 0, 1, len(whole) // 2, len(whole) - 1:
        web.files["/a"] = whole[:size]
        with pytest.raises(ff.DataError, match=r"cut short|is not the gzip data"):
            loaded(f"{web.url}/a", on_error="skip")


def test_a_coding_that_we_cannot_undo_is_named_and_a_false_one_ignored(web, text):
    web.files["/a"], web.headers["Content-Encoding"] = text, "UTF-8"
    assert rows_of(loaded(f"{web.url}/a")) == ROWS
    web.headers["Content-Encoding"] = "br"
    with pytest.raises(ff.DataError, match="Content-Encoding: br; store it"):
        loaded(f"{web.url}/a")


@pytest.mark.parametrize("serves_head", [False, True])
@pytest.mark.parametrize("status", [202, 203, 204, 206, 302, 304])
def test_only_the_status_of_a_whole_file_counts(web, text, status, serves_head):
    web.files["/a"], web.serves_head = b"" if status in (204, 304) else text, serves_head
    web.faults += [status] * 9
    with pytest.raises(ff.DataError, match=f"status {status}, which is not the whole file"):
        loaded(f"{web.url}/a")


def test_a_part_counts_only_if_it_is_all_of_the_file(web, text):
    web.files["/a"], web.headers["Content-Range"] = text, f"bytes 0-{len(text) - 1}/{len(text)}"
    assert rows_of(loaded(f"{web.url}/a")) == ROWS
    web.headers["Content-Range"] += "0"
    with pytest.raises(ff.DataError, match="not the whole file"):
        loaded(f"{web.url}/a")


class Unmarked(Handler):
    """Only closing the connection ends its replies, each of which has the next of the `sizes`."""

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(self.server.text[: next(self.server.sizes, None)])


def test_a_reply_without_a_length_must_end_at_the_same_byte_twice(web, text):
    with serving(Unmarked) as server:
        server.text, server.sizes = text, iter([None, text.index(b"\n", 5000) + 1])
        assert rows_of(loaded(f"{server.url}/a")) == ROWS


def test_a_length_of_0_in_the_reply_to_head_is_not_believed(text):
    class Server(Handler):
        def do_HEAD(self):
            self.reply(200)

        def do_GET(self):
            with suppress(ConnectionError):
                self.wfile.write(self.reply(200, gzip.compress(text, 1)))

    with serving(Server) as server:
        assert rows_of(loaded(f"{server.url}/a.gz")) == ROWS


def test_a_proxy_may_weaken_a_tag_but_not_pass_off_an_older_copy(text):
    class Proxy(Handler):
        def do_HEAD(self):
            self.reply(200, text, {"ETag": '"new"'})

        def do_GET(self):
            with suppress(ConnectionError):
                self.wfile.write(self.reply(200, text, {"ETag": self.server.etag}))

    with serving(Proxy) as server:
        server.etag = 'W/"new"'
        assert rows_of(loaded(f"{server.url}/a")) == ROWS
        server.etag = '"old"'
        with pytest.raises(ff.DataError, match="changed while"):
            loaded(f"{server.url}/a")


@pytest.mark.parametrize("has_etags", [False, True])
def test_text_that_is_replaced_during_a_break_is_not_mixed(web, text, replacement, has_etags):
    web.files["/a"], web.has_etags = text, has_etags
    web.faults.append(replacement)
    with pytest.raises(ff.DataError, match="changed while it was being read"):
        loaded(f"{web.url}/a")


def test_a_date_tells_of_a_change_unless_it_is_the_present(web, text):
    web.files["/a"], web.headers["Last-Modified"] = text, "Mon, 01 Jan 2024 00:00:00 GMT"
    web.faults.append(
        lambda: web.headers.update({"Last-Modified": "Fri, 01 Jan 2100 00:00:00 GMT"})
    )
    with pytest.raises(ff.DataError, match="changed while it was being read"):
        loaded(f"{web.url}/a")
    web.faults.append(
        lambda: web.headers.update({"Last-Modified": "Sat, 02 Jan 2100 00:00:00 GMT"})
    )
    assert rows_of(loaded(f"{web.url}/a")) == ROWS


@pytest.mark.parametrize("has_etags", [False, True])
@pytest.mark.parametrize("serves_ranges", [False, True])
def test_parquet_is_read_by_ranges_only_under_an_etag(web, has_etags, serves_ranges):
    web.files["/a"], web.has_etags, web.serves_ranges = parquet_of(ROWS), has_etags, serves_ranges
    assert rows_of(loaded(f"{web.url}/a", data_format="parquet")) == ROWS
    whole = [each for each in web.requests if each[0] == "GET" and "Range" not in each[2]]
    assert len(whole) == (0 if has_etags and serves_ranges else 1)


@pytest.mark.parametrize("has_etags", [False, True])
def test_parquet_that_is_replaced_is_not_mixed(web, replacement, has_etags):
    web.files["/a"], web.has_etags, web.serves_ranges = parquet_of(ROWS), has_etags, True
    web.faults += [None] * has_etags + [replacement]
    with pytest.raises(ff.DataError, match="changed while it was being read"):
        loaded(f"{web.url}/a", data_format="parquet")


def test_a_download_may_take_long_but_may_not_stall(web, text, monkeypatch):
    monkeypatch.setattr("aiohttp.client.DEFAULT_TIMEOUT", aiohttp.ClientTimeout(total=1))
    monkeypatch.setattr(web_files, "STALL_SECONDS", 1)
    web.files["/a"] = text
    web.faults += ["slow"] * 9
    assert (rows_of(loaded(f"{web.url}/a")), len(web.faults)) == (ROWS, 8)
    web.faults[:] = ["stall"] * 9
    with pytest.raises(ff.DataError, match="Timeout"):
        loaded(f"{web.url}/a")


def test_the_users_headers_and_timeout_are_kept(web, text):
    web.files["/a"] = text
    timeout = aiohttp.ClientTimeout(total=0.5)
    options = {"headers": {"X-Team": "ads"}, "client_kwargs": {"timeout": timeout}}
    web.faults += ["stall"] * 9
    with pytest.raises(ff.DataError, match="Timeout"):
        loaded(f"{web.url}/a", storage_options=options)
    assert {headers["X-Team"] for _, _, headers in web.requests} == {"ads"}


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ("/a%2Fb/./c%7e?key=a%2Fb%2Bc%3a&Signature=x+y%3D&empty=&at=::1", None),
        ("/a b/é/100%?q=a b#part", "/a%20b/%C3%A9/100%25?q=a%20b"),
    ],
)
def test_a_url_reaches_the_server_as_given(web, text, given, sent):
    web.files[sent or given], web.serves_head = text, False
    web.redirects["/moved"] = sent or given.replace("/./", "/")
    web.files[web.redirects["/moved"]] = text
    assert rows_of(loaded(web.url + given)) == ROWS
    assert {path for _, path, _ in web.requests} == {sent or given}
    assert rows_of(loaded(f"{web.url}/moved")) == ROWS
