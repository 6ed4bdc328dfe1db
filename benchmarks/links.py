"""Two network namespaces with a slow link between them, and no way out."""

import fcntl
import os
import select
import struct
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

LINK_BITS_PER_SECOND = 500e6
_MTU = 9000
_TUNSETIFF, _TUN_WITHOUT_HEADER = 0x400454CA, 0x1001


@contextmanager
def two_hosts(delay_seconds: float) -> Iterator[list[str]]:
    """192.0.2.1 and 192.0.2.2. Packets wait in this process, since not every kernel has netem."""
    names, devices, done = (
        [f"ffbench{os.getpid()}-{rank}" for rank in range(2)],
        [],
        threading.Event(),
    )
    with ExitStack() as stack:
        for rank, name in enumerate(names):
            _run(f"ip netns add {name}")
            stack.callback(_run, f"ip netns delete {name}")
            devices.append(os.open("/dev/net/tun", os.O_RDWR))
            stack.callback(os.close, devices[-1])
            device = f"fb{os.getpid()}-{rank}"
            fcntl.ioctl(
                devices[-1],
                _TUNSETIFF,
                struct.pack("16sH22x", device.encode(), _TUN_WITHOUT_HEADER),
            )
            _run(f"ip link set {device} netns {name}")
            _run(f"ip -n {name} address add 192.0.2.{rank + 1}/24 dev {device}")
            _run(f"ip -n {name} link set {device} mtu {_MTU} up")
            _run(f"ip -n {name} link set lo up")
            limit = f"tbf rate {LINK_BITS_PER_SECOND:.0f}bit burst 256kb latency 100ms"
            _run(f"tc -n {name} qdisc add dev {device} root {limit}")
        relay = threading.Thread(target=_relay, args=[devices, delay_seconds, done])
        relay.start()
        stack.callback(relay.join)
        stack.callback(done.set)
        yield names


def _relay(devices: list[int], delay_seconds: float, done: threading.Event) -> None:
    under_way: deque[tuple[float, int, bytes]] = deque()
    while not done.is_set():
        patience = max(0, under_way[0][0] - time.monotonic()) if under_way else 0.1
        for device in select.select(devices, [], [], patience)[0]:
            other = devices[device == devices[0]]
            under_way.append((time.monotonic() + delay_seconds, other, os.read(device, _MTU)))
        while under_way and under_way[0][0] <= time.monotonic():
            os.write(*under_way.popleft()[1:])


def _run(command: str) -> None:
    subprocess.run(command.split(), check=True)
