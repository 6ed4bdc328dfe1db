"""A web server on loopback whose replies a test can spoil."""

import http.server
import re
import threading
import time
import zlib
from contextlib import contextmanager, suppress


class Handler(http.server.BaseHTTPRequestHandler):
    def reply(self, status, body=b"", headers=()):
        """Sends the head, and returns the body, which is cut to the range if one was asked for."""
        if status == 200 and self.server.serves_ranges and (asked := self.headers["Range"]):
            first, last = re.fullmatch(r"bytes=(\d+)-(\d*)", asked).groups()
            size, body = len(body), body[int(first) : int(last or len(body)) + 1]
            part = f"bytes {first}-{int(first) + len(body) - 1}/{size}"
            status, headers = 206, {"Content-Range": part, **dict(headers)}
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        return body

    def log_message(self, *arguments):
        pass


class Files(Handler):
    """Serves `files`. Each of `faults` spoils one GET: a status, "cut", "stall", "slow", or a
    function that runs after a cut."""

    def do_HEAD(self, status=200):
        server = self.server
        server.requests.append((self.command, self.path, self.headers))
        if self.path in server.redirects:
            return self.reply(302, headers={"Location": server.redirects[self.path]})
        if (body := server.files.get(self.path)) is None:
            return self.reply(404)
        if self.command == "HEAD" and not server.serves_head:
            return self.reply(403)
        etag = {"ETag": f'"{zlib.crc32(body)}"'} if server.has_etags else {}
        return self.reply(status, body, etag | server.headers)

    def do_GET(self):
        fault = self.server.faults.pop(0) if self.server.faults else None
        body = self.do_HEAD(fault if isinstance(fault, int) else 200)
        with suppress(ConnectionError):
            if fault == "slow":
                for part in range(10):
                    time.sleep(0.2)
                    self.wfile.write(body[len(body) * part // 10 : len(body) * (part + 1) // 10])
                return
            self.wfile.write(body if fault is None else body[: len(body) // 2])
        if fault == "stall":
            self.server.ended.wait(60)
        elif callable(fault):
            fault()


@contextmanager
def serving(handler=Files):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.files, server.redirects, server.headers = {}, {}, {}
        server.faults, server.requests, server.ended = [], [], threading.Event()
        server.serves_head, server.serves_ranges, server.has_etags = True, False, False
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.ended.set()
            server.shutdown()
