"""Network addresses, as users write them."""

import ipaddress
import os
import re
import socket
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fleetfeed.common import checks
from fleetfeed.errors import ConfigError

_ADDRESS = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]*))(?::([0-9]{1,5})(?:-([0-9]{1,5}))?)?")


class Endpoint(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.host)


class Binding(NamedTuple):
    """Either part may be empty."""

    host: str = ""
    ports: range = range(0)


def is_loopback(host: str) -> bool:
    """Names are not resolved: many machines map their own name to a loopback address."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def is_outward_ip(host: str) -> bool:
    """Whether it is an IP address beyond loopback. A name tells nothing."""
    try:
        return not ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def neighbourhood_id() -> str:
    """The same for one user's processes that reach each other over loopback."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}/{os.stat('/proc/self/ns/net').st_ino}/{os.geteuid()}"
    return socket.gethostname()


def dialable(host: str) -> str:
    """A machine reaches itself even if its own name resolves to nothing, as on many laptops."""
    if host == socket.gethostname():
        try:
            socket.getaddrinfo(host, None)
        except OSError:
            return "127.0.0.1"
    return host


def parse_endpoint(name: str, address: object) -> Endpoint:
    binding = _parse(checks.text(name, address))
    if not (binding and binding.host and len(binding.ports) == 1):
        raise ConfigError(f"{name} must look like host:port or [::1]:port, not {address!r}")
    return Endpoint(binding.host, binding.ports[0])


def parse_binding(name: str, address: object) -> Binding:
    if (binding := _parse(checks.text(name, address))) is None:
        raise ConfigError(f"{name} must look like host, host:port or :port-port, not {address!r}")
    return binding


def _parse(address: str) -> Binding | None:
    try:
        return Binding(str(ipaddress.IPv6Address(address)))
    except ValueError:
        match = _ADDRESS.fullmatch(address)
    if match is None:
        return None
    ports = range(int(match[3]), int(match[4] or match[3]) + 1) if match[3] else range(0)
    if match[3] and not (ports and ports[0] > 0 and ports[-1] < 65536):
        return None
    host = match[1] or match[2]
    # As a name it has two addresses, and gRPC would not notice that one of them is taken.
    return Binding("127.0.0.1" if host.lower() == "localhost" else host, ports)
