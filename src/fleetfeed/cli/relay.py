"""Passes trainers' output on, with the rank before each line."""

import fcntl
import os
import pty
import re
import selectors
import termios
import tty
from contextlib import suppress
from dataclasses import dataclass

_LONGEST_LINE = 1 << 20
# A carriage return starts a line too: that is how a progress bar redraws itself.
_LINE_START = re.compile(rb"(?<=[\r\n])(?=[^\r\n])")


@dataclass
class _Stream:
    prefix: bytes
    target: int
    unfinished: bytes = b""


class Relay:
    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()

    def open(self, rank: int, target: int, as_terminal: bool = False) -> int:
        """A descriptor for a trainer to write to. The caller closes its own copy."""
        if as_terminal:
            source, sink = pty.openpty()
            tty.setraw(sink)
            _copy_window_size(target, sink)
        else:
            source, sink = os.pipe()
        self._selector.register(source, selectors.EVENT_READ, _Stream(b"[%d] " % rank, target))
        return sink

    def pump(self, timeout: float) -> bool:
        """Whether there was anything to pass on."""
        ready = self._selector.select(timeout)
        for key, _ in ready:
            try:
                text = os.read(key.fd, 1 << 16)
            except OSError:  # How a terminal says that its writer is gone.
                text = b""
            if text:
                _pass_on(key.data, text)
            else:
                self._close(key)
        return bool(ready)

    def close(self) -> None:
        for key in list(self._selector.get_map().values()):
            self._close(key)
        self._selector.close()

    def _close(self, key: selectors.SelectorKey) -> None:
        if key.data.unfinished:
            _pass_on(key.data, b"\n")
        self._selector.unregister(key.fd)
        os.close(key.fd)


def _copy_window_size(source: int, target: int) -> None:
    fcntl.ioctl(target, termios.TIOCSWINSZ, fcntl.ioctl(source, termios.TIOCGWINSZ, bytes(8)))


def _pass_on(stream: _Stream, text: bytes) -> None:
    text = stream.unfinished + text
    end = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
    if len(text) - end > _LONGEST_LINE:
        text += b"\n"
        end = len(text)
    lines, stream.unfinished = text[:end], text[end:]
    output = _LINE_START.sub(stream.prefix, b"\n" + lines)[1:]
    with suppress(OSError):  # The reader of our output may go away; the trainers go on.
        while output:
            output = output[os.write(stream.target, output) :]
