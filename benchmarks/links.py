"""Two network namespaces with a slow link between them, and no way out."""

import fcntl
import os
import struct
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

LINK_BITS_PER_SECOND = 500e6
_MTU = 9000
_TICK_SECONDS = 0.0005
_TUNSETIFF, _TUN_WITHOUT_HEADER = 0x400454CA, 0x1001


@contextmanager
def two_hosts(delay_seconds: float) -> Iterator[list[str]]:
    """The namespaces of 192.0.2.1 and 192.0.2.2."""
    names = [f"ffb{os.getpid()}-{rank}" for rank in range(2)]  # Of their devices too.
    with ExitStack() as stack:
        for name in names:
            _run(f"ip netns add {name}")
            stack.callback(_run, f"ip netns delete {name}")
        if delay_seconds:
            stack.enter_context(_delayed_wire(names, delay_seconds))
        else:
            _run(f"ip link add {names[0]} type veth peer name {names[1]}")
        for rank, name in enumerate(names):
            _run(f"ip link set {name} netns {name}")
            _run(f"ip -n {name} address add 192.0.2.{rank + 1}/24 dev {name}")
            _run(f"ip -n {name} link set {name} mtu {_MTU} up")
            _run(f"ip -n {name} link set lo up")
            limit = f"tbf rate {LINK_BITS_PER_SECOND:.0f}bit burst 256kb latency 100ms"
            _run(f"tc -n {name} qdisc add dev {name} root {limit}")
        yield names


@contextmanager
def _delayed_wire(names: list[str], delay_seconds: float) -> Iterator[None]:
    """Packets wait in this process, since not every kernel has netem."""
    devices, done = [], threading.Event()
    with ExitStack() as stack:
        for name in names:
            devices.append(os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK))
            stack.callback(os.close, devices[-1])
            request = struct.pack("16sH22x", name.encode(), _TUN_WITHOUT_HEADER)
            fcntl.ioctl(devices[-1], _TUNSETIFF, request)
        relay = threading.Thread(target=_relay, args=[devices, delay_seconds, done])
        relay.start()
        stack.callback(relay.join)
        stack.callback(done.set)
        yield


def _relay(devices: list[int], delay_seconds: float, done: threading.Event) -> None:
    """Works in ticks and ahead of the trainers, since a wire takes no turns on the processor."""
    os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), -20)
    under_way: deque[tuple[float, int, bytes]] = deque()
    while not done.wait(_TICK_SECONDS):
        now = time.monotonic()
        while under_way and under_way[0][0] <= now:
            with suppress(OSError):  # The other end is not up yet.
                os.write(*under_way.popleft()[1:])
        for source, target in devices, devices[::-1]:
            with suppress(BlockingIOError):
                while True:
                    under_way.append((now + delay_seconds, target, os.read(source, _MTU)))


def _run(command: str) -> None:
    subprocess.run(command.split(), check=True)
