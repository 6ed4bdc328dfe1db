"""Runs one command as several trainers on this machine."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress

from fleetfeed.cli.relay import Relay

_POLL_SECONDS = 0.05
# After a failure or a signal: the rest get time to report and exit, then SIGTERM, then SIGKILL.
_ESCALATION = ((5.0, signal.SIGTERM), (10.0, signal.SIGKILL))
_FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_DRAIN_SECONDS = 1.0


def launch(world_size: int, command: Sequence[str]) -> int:
    """Returns 0, or the status of the first trainer to fail, or 128 plus the signal received."""
    with _free_port() as port, closing(Relay()) as relay, _caught_signals() as signals:
        environment = {
            "PYTHONUNBUFFERED": "1",
            **os.environ,
            "FLEETFEED_WORLD_SIZE": str(world_size),
            "FLEETFEED_COORDINATOR": f"127.0.0.1:{port}",
            "FLEETFEED_TOKEN": secrets.token_hex(32),
        }
        running: dict[int, subprocess.Popen[bytes]] = {}
        try:
            for rank in range(world_size):
                running[rank] = _start(rank, command, environment, relay)
            status = _supervise(running, relay, signals)
        finally:
            for trainer in running.values():
                _signal_group(trainer, signal.SIGKILL)
                trainer.wait()
        _drain(relay)
    return status


def _start(
    rank: int, command: Sequence[str], environment: dict[str, str], relay: Relay
) -> subprocess.Popen[bytes]:
    with ExitStack() as stack:
        stdout = relay.open(rank, 1)
        stack.callback(os.close, stdout)
        stderr = relay.open(rank, 2, as_terminal=rank == 0 and os.isatty(2))
        stack.callback(os.close, stderr)
        return subprocess.Popen(
            command,
            env={**environment, "FLEETFEED_RANK": str(rank)},
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,  # Ctrl-C then reaches a trainer once, through us.
        )


def _supervise(
    running: dict[int, subprocess.Popen[bytes]], relay: Relay, signals: list[int]
) -> int:
    status, failed_at, escalation = 0, 0.0, list(_ESCALATION)
    while running:
        relay.pump(_POLL_SECONDS)
        while signals:
            number = signals.pop(0)
            if not status:
                status, failed_at = 128 + number, time.monotonic()
            for trainer in running.values():
                _signal_group(trainer, number)
        for rank in [rank for rank, trainer in running.items() if trainer.poll() is not None]:
            trainer = running.pop(rank)
            code = trainer.returncode
            if code or status:
                _signal_group(trainer, signal.SIGKILL)  # Its children, such as loader workers.
            if code and not status:
                status, failed_at = code if code > 0 else 128 - code, time.monotonic()
                _drain(relay)
                ending = f"exited with status {code}" if code > 0 else f"died of signal {-code}"
                rest = "; stopping the others" if running else ""
                print(f"fleetfeed launch: rank {rank} {ending}{rest}", file=sys.stderr)
        if status and escalation and time.monotonic() - failed_at > escalation[0][0]:
            _, number = escalation.pop(0)
            for trainer in running.values():
                _signal_group(trainer, number)
    return status


def _signal_group(trainer: subprocess.Popen[bytes], number: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(trainer.pid, number)


def _drain(relay: Relay) -> None:
    deadline = time.monotonic() + _DRAIN_SECONDS
    while relay.pump(0) and time.monotonic() < deadline:
        pass


@contextmanager
def _free_port() -> Iterator[int]:
    with socket.socket() as holder:
        # Bound but not listening, it keeps the port from others; Linux still lets rank 0 have it.
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port: int = holder.getsockname()[1]
        if sys.platform != "linux":
            holder.close()
        yield port


@contextmanager
def _caught_signals() -> Iterator[list[int]]:
    caught: list[int] = []
    previous = {
        number: signal.signal(number, lambda received, _: caught.append(received))
        for number in _FORWARDED
        # Under nohup, a hang-up is to be ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
