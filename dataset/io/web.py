"""Files on web servers. fsspec keeps the session, but its requests hide the replies' headers."""

import io
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote

from fleetfeed.dataset.io.decoding import Prefixed, without_coding
from fleetfeed.dataset.io.file import File
from fleetfeed.dataset.io.redaction import redacted, unsigned
from fleetfeed.dataset.io.retries import Access, Resumed, changed, exactly
from fleetfeed.dataset.io.streams import Ranges, Spooled
from fleetfeed.errors import DataError

STALL_SECONDS = 60
_AS_STORED = {"Accept-Encoding": "identity"}
# Of Content-Encoding. Any other word there, such as "UTF-8", is an uploader's mistake.
_CODINGS, _FOREIGN_CODINGS = {"gzip", "x-gzip", "deflate", "zstd"}, {"br", "compress", "x-compress"}
_NOT_IN_A_URL = re.compile(r'%(?![0-9A-Fa-f]{2})|[^!-~]|["<>\\^`{|}]')


class _Version(NamedTuple):
    size: int | None
    etag: str | None
    modified: str | None
    stamp: str | None


def find_on_web(access: Access) -> File:
    path = redacted(access.url)
    version = access.retried(partial(_version_at, access), path, None)
    remote = _WebFile(access, path, version)
    return File(path, version.size, remote=remote, url=access.url)


@dataclass(frozen=True)
class _WebFile:
    access: Access
    path: str
    version: _Version
    has_ranges = False  # Web servers cannot be relied on to serve them.

    def stamp(self) -> str | None:
        return self.version.stamp

    def open(self, stop: threading.Event) -> io.RawIOBase:
        start = partial(_Download, self.access, self.version.etag)
        stream = partial(Resumed, start, self.version.size, self.access, self.path, stop)
        return Spooled(stream, partial(self._open_ranges, stop))

    def require_unchanged(self, stop: threading.Event) -> None:
        now = self.access.retried(partial(_version_at, self.access), self.path, stop)
        # Mirrors of one file differ in their dates, so those count only where nothing else can.
        if self.version.etag or not self.version.modified:
            now = now._replace(modified=self.version.modified)
        if now._replace(stamp=self.version.stamp) != self.version:
            raise changed(self.path)

    def _open_ranges(self, stop: threading.Event) -> Ranges | None:
        """Only a strong ETag proves that separate replies are of one version."""
        size, etag = self.version.size, self.version.etag
        if not size or not etag or etag.startswith("W/"):
            return None

        def serves_ranges() -> bool:
            with _Reply(self.access, "GET", {**_AS_STORED, "Range": "bytes=0-0"}) as reply:
                return reply.is_part(0, 1, size)

        def fetch(start: int, end: int) -> bytes:
            return self.access.retried(partial(self._read_range, start, end), self.path, stop)

        return Ranges(fetch, size) if self.access.retried(serves_ranges, self.path, stop) else None

    def _read_range(self, start: int, end: int) -> bytes:
        headers = {**_AS_STORED, "Range": f"bytes={start}-{end - 1}"}
        with _Reply(self.access, "GET", headers) as reply:
            if reply.headers.get("ETag", self.version.etag) != self.version.etag:
                raise changed(self.path)
            if not reply.is_part(start, end, self.version.size):
                raise reply.refusal(f"bytes {start}-{end - 1} of the file")
            return exactly(end - start, reply.read(), self.path)


class _Download:
    """All of the file, as it was before the server compressed it."""

    def __init__(self, access: Access, etag: str | None) -> None:
        reply = _Reply(access, "GET", {"Accept-Encoding": "gzip"})
        self.read: Callable[[int], bytes] = reply.read
        self.close, path = reply.close, redacted(access.url)
        try:
            reply.require_whole()
            if foreign := _FOREIGN_CODINGS.intersection(reply.codings):
                problem = f"the server sends it with Content-Encoding: {min(foreign)}"
                raise DataError(f"{problem}; store it plain, or as gzip or zstd", path=path)
            # A proxy may have another version than it listed. Compressing changes a tag too, and
            # a proxy that merely might have compressed makes it weak.
            if etag and not reply.codings:
                sent = reply.headers.get("ETag", etag)
                if sent.removeprefix("W/") != etag.removeprefix("W/"):
                    raise changed(path)
            for coding in reversed(reply.codings):
                self.read = without_coding(Prefixed(b"", self.read), coding, path).read
        except BaseException:
            reply.close()
            raise
        is_chunked = "chunked" in reply.headers.get("Transfer-Encoding", "").lower()
        self.end_is_unmarked = not (is_chunked or "Content-Length" in reply.headers)


class _Reply:
    """A reply that is no error, and whose body has not been read yet."""

    def __init__(self, access: Access, method: str, headers: dict[str, str]) -> None:
        self._system = access.connected(partial(_system_for, access))
        self._response = self._run(self._request, access.url, method, headers)
        self.status: int = self._response.status
        self.headers, self.url = self._response.headers, str(self._response.url)
        self._path = redacted(access.url)

    @property
    def codings(self) -> list[str]:
        """In the order in which they were applied."""
        words = re.findall(r"[\w-]+", ",".join(self.headers.getall("Content-Encoding", ())).lower())
        return [word for word in words if word in _CODINGS | _FOREIGN_CODINGS]

    @property
    def range(self) -> tuple[int, int, int] | None:
        """The start and the end of its part of the file, and the size of that file."""
        found = re.fullmatch(r"bytes[ =](\d+)-(\d+)/(\d+)", self.headers.get("Content-Range", ""))
        return (int(found[1]), int(found[2]) + 1, int(found[3])) if found else None

    def is_part(self, start: int, end: int, size: int | None) -> bool:
        return self.status == 206 and self.range in (None, (start, end, size)) and not self.codings

    def require_whole(self) -> None:
        if part := self.range:
            is_whole = self.status in (200, 206) and part[:2] == (0, part[2])
        else:
            is_whole = self.status == 200 and "Content-Range" not in self.headers
        if not is_whole:
            raise self.refusal("the whole file")

    def refusal(self, wanted: str) -> DataError:
        answer = f"{self.status} {self.headers.get('Content-Range', '')}".strip()
        return DataError(
            f"the server answered with status {answer}, which is not {wanted}; check the URL and "
            "the headers in storage_options, or read it when the server has it ready",
            path=self._path,
        )

    def __enter__(self) -> "_Reply":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def read(self, size: int = -1) -> bytes:
        data: bytes = self._run(self._response.content.read, size)
        return data

    def close(self) -> None:
        self._system.loop.call_soon_threadsafe(self._response.release)

    def _run(self, coroutine: Any, *arguments: object) -> Any:
        from fsspec.asyn import sync

        return sync(self._system.loop, coroutine, *arguments)

    async def _request(self, url: str, method: str, headers: dict[str, str]) -> Any:
        session, options = await self._system.set_session(), dict(self._system.kwargs)
        options["headers"] = {**options.get("headers", {}), **headers}
        response = await session.request(method, _as_given(url), **options)
        response.raise_for_status()
        return response


def _system_for(access: Access) -> Any:
    from aiohttp import ClientTimeout
    from fsspec import filesystem

    # fsspec lets options be grouped under their scheme.
    options = dict(access.options)
    options = {**options.pop(access.url.partition(":")[0].lower(), {}), **options}
    options["client_kwargs"] = {
        # By default aiohttp allows a download 300 s in all, and re-encodes a signed redirect.
        "timeout": ClientTimeout(total=None, sock_connect=STALL_SECONDS, sock_read=STALL_SECONDS),
        "requote_redirect_url": False,
        **(options.get("client_kwargs") or {}),
        "auto_decompress": False,  # aiohttp does not check that the compressed data ends.
    }
    return filesystem("http", **options)


def _as_given(url: str) -> Any:
    """A signature covers the very bytes, so only what cannot be in a URL is encoded."""
    from yarl import URL

    scheme, _, rest = url.partition("://")
    target = re.sub(r"^[^/?#]*|#.*", "", rest)
    target = _NOT_IN_A_URL.sub(lambda match: quote(match[0]), target)
    return URL(f"{scheme.lower()}://{URL(url).raw_authority}{target}", encoded=True)


def _version_at(access: Access) -> _Version:
    with suppress(Exception):  # A URL may be signed for GET alone.
        # Some servers give the length of the reply to HEAD itself, which is 0.
        if (version := _version_by("HEAD", access)).size:
            return version
    return _version_by("GET", access)


def _version_by(method: str, access: Access) -> _Version:
    with _Reply(access, method, _AS_STORED) as reply:
        reply.require_whole()
    headers = reply.headers
    size = None if reply.codings else headers.get("Content-Length")
    etag, modified = headers.get("ETag"), _seconds_of(headers.get("Last-Modified", ""))
    # A server that makes its replies up dates each with the present, which tells nothing.
    now = _seconds_of(headers.get("Date", ""))
    is_dated = modified is not None and now is not None and now - modified > 1
    return _Version(
        None if size is None else int(size),
        etag,
        headers["Last-Modified"] if is_dated else None,
        # A tag is of one URL, and a redirect may lead to another tomorrow.
        f"{size} {etag} {unsigned(reply.url)}" if _tells_contents(etag, modified) else None,
    )


def _tells_contents(etag: str | None, modified: int | None) -> bool:
    """A date does not, as a new file may get the old one. Many servers make their tags of that."""
    if not etag or etag.startswith("W/"):
        return False
    numbers = [int(each, 16) for each in re.findall("[0-9a-f]+", etag)]
    numbers += map(int, re.findall("[0-9]{1,20}", etag))
    # nginx and Flask count seconds, Tomcat milliseconds, Apache microseconds, aiohttp nanoseconds.
    # Some round up for Last-Modified.
    seconds = {
        number // 1000**step + up for number in numbers for step in range(4) for up in (0, 1)
    }
    return not modified or modified not in seconds


def _seconds_of(date: str) -> int | None:
    return mktime_tz(parsed) if (parsed := parsedate_tz(date)) else None
