"""A command that lists, fetches or converts files."""

import atexit
import fcntl
import os
import selectors
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from io import FileIO, RawIOBase
from threading import Event
from typing import Any

from fleetfeed.common.background import POLL_SECONDS
from fleetfeed.common.forks import fork_safe_lock
from fleetfeed.dataset.io.decoding import Prefixed
from fleetfeed.dataset.io.redaction import scrubbed
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import DataError

PRIVATE_FILE = "\0private file"  # No real argument has a NUL.
_RUN_SCRIPT = 'export -n FLEETFEED_SCRIPT; eval "$FLEETFEED_SCRIPT"'
_BLOCK_BYTES = 64 << 10
_OUTPUT_PIPE_BYTES = 256 << 10  # Each read takes the GIL several times, so fewer are faster.
_STDERR_TAIL_CHARACTERS = 2000

# A process forked from this one would keep our ends of the pipes open, and a command would then
# wait for ever for the end of its input. So a child closes them, and no fork splits their set-up.
_open_pipes: set[int] = set()
_running: set[subprocess.Popen[bytes]] = set()


def _drop_pipes_in_child() -> None:
    if _open_pipes:
        with open(os.devnull, "rb") as nothing:
            for descriptor in _open_pipes:
                os.dup2(nothing.fileno(), descriptor, inheritable=False)
        _open_pipes.clear()
    _running.clear()


_fork_lock = fork_safe_lock(_drop_pipes_in_child)


def _kill(process: subprocess.Popen[bytes]) -> None:
    # Until bash is reaped its id cannot be reused, so the group is certainly ours.
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@atexit.register
def _kill_commands_of_daemon_threads() -> None:
    with _fork_lock:  # A command that is starting is not yet among those that run.
        for process in _running.copy():
            _kill(process)


class Stopped(Exception):
    """The reader was told to stop."""


@dataclass(frozen=True)
class Command:
    name: str  # For messages.
    arguments: list[str] = field(repr=False)
    # Every user of the host can read the arguments, so what may be secret goes in these two.
    variables: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    private_file: bytes = field(default=b"", repr=False)  # The argument PRIVATE_FILE names it.
    secrets: tuple[str, ...] = field(default=(), repr=False)  # To be masked in its stderr.


def shell_command(setting: str, script: str, path: str | None = None) -> Command:
    """A path follows the script's last word, as one argument whatever it holds."""
    whole, paths = (script, []) if path is None else (f'{script.rstrip()} "$1"', [path])
    arguments = ["bash", "-o", "pipefail", "-c", _RUN_SCRIPT, "bash", *paths]
    return Command(f"{setting} {script!r}", arguments, {"FLEETFEED_SCRIPT": whole})


def pipe_command_of(settings: Settings) -> Command | None:
    return shell_command("pipe_command", settings.pipe_command) if settings.pipes else None


def run(command: Command, path: str, forgives: Callable[[str], bool] = lambda _: False) -> str:
    """The command's output. It may fail if its standard error is one that the caller `forgives`."""
    with _fork_lock:
        process = _start(command, path, subprocess.DEVNULL)
    with process:
        try:
            output, stderr = process.communicate()
        finally:
            _kill(process)
            _running.discard(process)
    if process.returncode and not forgives(os.fsdecode(stderr)):
        raise _failure(command, process.returncode, stderr, path)
    return os.fsdecode(output)


class PipeCommand(RawIOBase):
    """Reads the command's output. Its end is reported only once the command has succeeded."""

    def __init__(self, command: Command, path: str, source: RawIOBase | None, stop: Event) -> None:
        self._command, self._path, self._source, self._stop = command, path, source, stop
        self._unsent = memoryview(b"")
        self._stderr_tail = b""
        self._selector = selectors.PollSelector()
        stdin = subprocess.PIPE if source else subprocess.DEVNULL
        with _fork_lock:
            given = source if isinstance(source, FileIO) else stdin
            process = self._process = _start(command, path, given)
            for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
                os.set_blocking(pipe.fileno(), False)
                if pipe is process.stdout:
                    with suppress(OSError):  # The user may have too many large pipes already.
                        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _OUTPUT_PIPE_BYTES)
                events = selectors.EVENT_WRITE if pipe is process.stdin else selectors.EVENT_READ
                self._selector.register(pipe, events, pipe)
                _open_pipes.add(pipe.fileno())

    def readable(self) -> bool:
        return True

    def __exit__(self, *exception: object) -> None:
        """Not `close`, which a forked child would call too when it frees its copy."""
        _kill(self._process)
        _running.discard(self._process)
        self._process.wait()
        for key in list(self._selector.get_map().values()):
            self._close(key)

    def readinto(self, buffer: Any) -> int:
        while self._process.stdout and not self._process.stdout.closed:
            if count := self._pump(buffer, POLL_SECONDS):
                return count
        while self._process.poll() is None:
            self._pump(buffer, 0.002)
        self._pump(buffer, 0)
        if status := self._process.returncode:
            note = " on the decompressed text" if isinstance(self._source, Prefixed) else ""
            raise _failure(self._command, status, self._stderr_tail, self._path, note)
        return 0

    def _pump(self, buffer: memoryview, timeout: float) -> int:
        """Serves each pipe that is ready, and returns the bytes of output."""
        if self._stop.is_set():
            raise Stopped
        count = 0
        for key, _ in self._selector.select(timeout):
            if key.data is self._process.stdout:
                still_open = bool(count := os.readv(key.fd, [buffer]))
            elif key.data is self._process.stderr:
                still_open = self._forward_stderr(key.fd)
            else:
                still_open = self._feed(key.fd)
            if not still_open:
                self._close(key)
        return count

    def _forward_stderr(self, descriptor: int) -> bool:
        text = os.read(descriptor, _BLOCK_BYTES)
        self._stderr_tail = (self._stderr_tail + text)[-_BLOCK_BYTES:]
        with suppress(OSError):
            secrets = self._command.secrets
            os.write(2, os.fsencode(scrubbed(os.fsdecode(text), secrets)) if secrets else text)
        return bool(text)

    def _feed(self, descriptor: int) -> bool:
        if not self._unsent and self._source:
            self._unsent = memoryview(self._source.read(_BLOCK_BYTES) or b"")
        if not self._unsent:
            return False
        try:
            self._unsent = self._unsent[os.write(descriptor, self._unsent) :]
        except BrokenPipeError:
            return False  # Like `head`, a command may stop reading; its status decides.
        return True

    def _close(self, key: selectors.SelectorKey) -> None:
        self._selector.unregister(key.fd)
        with _fork_lock:
            _open_pipes.discard(key.fd)
            key.data.close()


def _start(command: Command, path: str, stdin: FileIO | int) -> subprocess.Popen[bytes]:
    """Call it with the fork lock held."""
    # The token lets its holder into the fleet, and scripts print their environment.
    environment = {name: value for name, value in os.environ.items() if name != "FLEETFEED_TOKEN"}
    try:
        with _unnamed_file(command.private_file) as descriptors:
            names = {PRIVATE_FILE: f"/dev/fd/{descriptors[0]}"} if descriptors else {}
            process = subprocess.Popen(
                [names.get(each, each) for each in command.arguments],
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                env={**environment, **command.variables},
                pass_fds=descriptors,
                start_new_session=True,
            )
    except OSError as error:
        raise DataError(f"cannot start {command.name}: {error}", path=path) from None
    _running.add(process)
    return process


@contextmanager
def _unnamed_file(contents: bytes) -> Iterator[list[int]]:
    """Its descriptor, unless it would be empty. Nothing is left behind if the trainer is killed."""
    if not contents:
        yield []
        return
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(contents)
        yield [file.fileno()]


def _failure(command: Command, status: int, stderr: bytes, path: str, note: str = "") -> DataError:
    ending = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
    if status == 128 + signal.SIGPIPE:
        ending += " (SIGPIPE: under pipefail, no stage may stop reading early)"
    elif status == 128 + signal.SIGKILL:
        ending += " (SIGKILL, perhaps for want of memory)"
    # Cut after masking, or the end of a secret could remain.
    text = scrubbed(stderr.decode(errors="replace"), command.secrets)
    tail = text[-_STDERR_TAIL_CHARACTERS:].strip()
    tail = f"; its stderr ends with:\n{tail}" if tail else ""
    return DataError(f"{command.name} {ending}{note}{tail}", path=path)
