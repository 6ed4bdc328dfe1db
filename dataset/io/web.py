"""Files on web servers. fsspec keeps the session, but its requests hide the replies' headers."""

import io
import re
import threading
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote

from fleetfeed.dataset.io.file import File
from fleetfeed.dataset.io.redaction import redacted
from fleetfeed.dataset.io.retries import Access, Resumed, changed, exactly
from fleetfeed.dataset.io.streams import Ranges, Spooled

STALL_SECONDS = 60
_AS_STORED = {"Accept-Encoding": "identity"}
_NOT_IN_A_URL = re.compile(r'%(?![0-9A-Fa-f]{2})|[^!-~]|["<>\\^`{|}]')


class _Version(NamedTuple):
    size: int | None
    etag: str | None
    modified: str | None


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

    @property
    def stamp(self) -> str | None:
        size, etag, modified = self.version
        return f"{size} {etag or modified}" if etag or modified else None

    def open(self, stop: threading.Event) -> io.RawIOBase:
        start = partial(_Reply, self.access, "GET", {})
        stream = partial(Resumed, start, self.version.size, self.access, self.path, stop)
        return Spooled(stream, partial(self._open_ranges, stop))

    def require_unchanged(self, stop: threading.Event) -> None:
        now = self.access.retried(partial(_version_at, self.access), self.path, stop)
        # Mirrors of one file differ in their dates, so those count only where nothing else can.
        if self.version.etag or not self.version.modified:
            now = now._replace(modified=self.version.modified)
        if now != self.version:
            raise changed(self.path)

    def _open_ranges(self, stop: threading.Event) -> Ranges | None:
        """Only a strong ETag proves that separate replies are of one version."""
        size, etag, _ = self.version
        if not size or not etag or etag.startswith("W/"):
            return None

        def serves_ranges() -> bool:
            with _Reply(self.access, "GET", {**_AS_STORED, "Range": "bytes=0-0"}) as reply:
                return reply.status == 206

        def fetch(start: int, end: int) -> bytes:
            return self.access.retried(partial(self._read_range, start, end), self.path, stop)

        return Ranges(fetch, size) if self.access.retried(serves_ranges, self.path, stop) else None

    def _read_range(self, start: int, end: int) -> bytes:
        headers = {**_AS_STORED, "Range": f"bytes={start}-{end - 1}"}
        with _Reply(self.access, "GET", headers) as reply:
            if reply.headers.get("ETag", self.version.etag) != self.version.etag:
                raise changed(self.path)
            return exactly(end - start, reply.read(), self.path)


class _Reply:
    """A successful reply, whose body has not been read yet."""

    def __init__(self, access: Access, method: str, headers: dict[str, str]) -> None:
        self._system = access.connected(partial(_system_for, access))
        self._response = self._run(self._request, access.url, method, headers)
        self.status: int = self._response.status
        self.headers = self._response.headers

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
        if (version := _version_by("HEAD", access)).size is not None:
            return version
    return _version_by("GET", access)


def _version_by(method: str, access: Access) -> _Version:
    with _Reply(access, method, _AS_STORED) as reply:
        headers = reply.headers
    is_encoded = headers.get("Content-Encoding", "") not in ("", "identity")
    # A server that makes its replies up dates each with the present, which tells nothing.
    modified, now = (parsedate_tz(headers.get(name, "")) for name in ("Last-Modified", "Date"))
    is_dated = modified and now and mktime_tz(now) - mktime_tz(modified) > 1
    return _Version(
        int(headers["Content-Length"]) if "Content-Length" in headers and not is_encoded else None,
        headers.get("ETag"),
        headers["Last-Modified"] if is_dated else None,
    )
