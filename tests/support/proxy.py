"""A TCP proxy that breaks connections on demand."""

import socket
import struct
import threading
from contextlib import suppress

import switch
from cluster import await_mark

_IN_EVERY_ROW = b"id-"  # Of samples.py.


class Proxy:
    """Forwards to the loopback port `target`, or to the address in the mark "target-<own port>"."""

    def __init__(self, reset_every=None, flip_at=None, target=None, cut_replies_at=()):
        self._target, self.cuts_left = target, list(cut_replies_at)
        self.resets = self.flips = self.swallowed = self.callers = 0
        self.requests, self.replies = bytearray(), bytearray()
        self.swallow_replies = False
        self._reset_every, self._flip_at = reset_every, flip_at
        self._sockets, self._lock = [], threading.Lock()
        self._listener = socket.create_server((switch.own_address(), 0))
        _, self.port = self.address = self._listener.getsockname()
        self.refusing = False
        threading.Thread(target=self._accept, daemon=True).start()

    def reset(self):
        with self._lock:
            sockets, self._sockets = self._sockets, []
            self.resets += bool(sockets)
        for each in sockets:
            with suppress(OSError):
                each.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                each.shutdown(socket.SHUT_RD)  # Wakes its reader, which closes it.

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.reset()

    def _accept(self):
        with suppress(OSError):
            while True:
                caller, _ = self._listener.accept()
                self.callers += 1
                threading.Thread(target=self._serve, args=(caller,), daemon=True).start()

    def _serve(self, caller):
        with caller, suppress(OSError):
            if self.refusing:
                return
            with socket.create_connection(self._destination()) as target:
                for each in caller, target:
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                with self._lock:
                    self._sockets += [caller, target]
                replies = threading.Thread(
                    target=self._pump, args=(target, caller, self._pass_reply), daemon=True
                )
                replies.start()
                self._pump(caller, target, self._pass_request)
                replies.join()

    def _destination(self):
        if self._target:
            return switch.LOOPBACK, self._target
        return tuple(await_mark(f"target-{self.port}"))

    def _pump(self, source, target, treat):
        carried = 0
        with suppress(OSError):
            while data := source.recv(16384):
                target.sendall(treat(bytearray(data), carried))
                carried += len(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RD)

    def _reset_if_due(self, data, carried):
        if self._reset_every and carried + len(data) > self._reset_every:
            self.reset()
            raise OSError

    def _pass_request(self, data, carried):
        self._reset_if_due(data, carried)
        self.requests += data
        return data

    def _flip(self, data, start):
        """In the clear it must hit a row: a wrong length would stall gRPC until the timeout."""
        place = data.find(_IN_EVERY_ROW, start) if _IN_EVERY_ROW in self.replies + data else start
        if place >= 0:
            data[place] ^= 1
            self.flips += 1

    def _pass_reply(self, data, carried):
        self._reset_if_due(data, carried)
        if self._flip_at and not self.flips and self._flip_at < carried + len(data):
            self._flip(data, max(0, self._flip_at - carried))
        self.replies += data
        if self.cuts_left and carried + len(data) > self.cuts_left[0]:
            del self.cuts_left[0]
            self.reset()
            raise OSError
        self.swallowed += len(data) * self.swallow_replies
        return b"" if self.swallow_replies else data
