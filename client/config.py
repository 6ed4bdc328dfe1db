"""A fleet's settings: from arguments, else from FLEETFEED_* variables."""

import ipaddress
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from fleetfeed.dataset import checks
from fleetfeed.errors import ConfigError
from fleetfeed.server.limits import MAX_WORLD_SIZE
from fleetfeed.server.tls import Tls, load_tls

_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_PARSERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(["rank", "world_size"], int),
    **dict.fromkeys(["timeout", "join_timeout", "liveness_timeout"], float),
    **dict.fromkeys(["insecure", "tls_mutual"], lambda text: _FLAGS[text.lower()]),
}
_OTHER_LAUNCHERS_SIZES = (
    "WORLD_SIZE",
    "PADDLE_TRAINERS_NUM",
    "OMPI_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "SLURM_STEP_NUM_TASKS",
)


class Endpoint(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        """Names are not resolved: many machines map their own name to a loopback address."""
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return False


@dataclass(frozen=True)
class Config:
    rank: int
    world_size: int
    coordinator: Endpoint
    token: str | None = field(repr=False)
    tls: Tls | None
    timeout: float
    join_timeout: float
    liveness_timeout: float

    @property
    def reconnect_seconds(self) -> float:
        """How long a trainer may be unreachable after a break before it counts as dead."""
        return min(3.0, self.liveness_timeout / 4)


def resolve(arguments: Mapping[str, object]) -> Config:
    given = {
        name: value
        for name, argument in arguments.items()
        if (value := _from_environment(name) if argument is None else argument) is not None
    }
    rank, world_size = _place(given)
    coordinator = _endpoint(given.get("coordinator", "127.0.0.1:1"))
    token = checks.text("token", given.get("token", "")) or None
    tls = _tls(given, coordinator)
    insecure = checks.flag("insecure", given.get("insecure", False))
    if world_size > 1 and not (
        coordinator.is_loopback or token or insecure or (tls and tls.mutual)
    ):
        raise ConfigError(
            f"the coordinator {coordinator} is not a loopback address, so anyone who reaches this "
            "trainer could join the job or change its data. Give every trainer the same secret in "
            "FLEETFEED_TOKEN (or token=), or mutual TLS with tls_cert, tls_key and tls_ca; or pass "
            "insecure=True on a network that you trust"
        )
    timeout = checks.seconds("timeout", given.get("timeout", 1800), 0.1)
    return Config(
        rank,
        world_size,
        coordinator,
        token,
        tls,
        timeout,
        checks.seconds("join_timeout", given.get("join_timeout", min(timeout, 600)), 0.1),
        checks.seconds("liveness_timeout", given.get("liveness_timeout", 60), 1),
    )


def _variable(name: str) -> str:
    return f"FLEETFEED_{name.upper()}"


def _from_environment(name: str) -> object:
    text = os.environ.get(_variable(name))
    try:
        return _PARSERS.get(name, str)(text) if text else None
    except (ValueError, KeyError):
        raise ConfigError(f"{_variable(name)}={text!r} is not a valid {name}") from None


def _place(given: Mapping[str, object]) -> tuple[int, int]:
    needed = ["rank", "world_size", "coordinator"]
    if not any(name in given for name in needed):
        for variable in _OTHER_LAUNCHERS_SIZES:
            if os.environ.get(variable, "") not in ("", "1"):
                raise ConfigError(
                    f"{variable}={os.environ[variable]} says that this is one of several trainers: "
                    "pass rank, world_size and coordinator to init(), or world_size=1 to run alone"
                )
        return 0, 1
    if given.get("world_size") != 1 and (missing := [name for name in needed if name not in given]):
        names = " and ".join(f"{name} (or {_variable(name)})" for name in missing)
        raise ConfigError(f"the fleet is only partly described: set {names} too")
    world_size = checks.integer("world_size", given["world_size"], 1, MAX_WORLD_SIZE)
    return checks.integer("rank", given.get("rank", 0), 0, world_size - 1), world_size


def _endpoint(address: object) -> Endpoint:
    pattern = r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):([0-9]{1,5})"
    match = re.fullmatch(pattern, checks.text("coordinator", address))
    if not match or not 0 < int(match[3]) < 65536:
        raise ConfigError(f"coordinator must look like host:port or [::1]:port, not {address!r}")
    host = match[1] or match[2]
    # As a name it has two addresses, and gRPC would not notice that one of them is taken.
    return Endpoint("127.0.0.1" if host.lower() == "localhost" else host, int(match[3]))


def _tls(given: Mapping[str, object], coordinator: Endpoint) -> Tls | None:
    if not any(name.startswith("tls_") for name in given):
        return None
    files = ["tls_cert", "tls_key", "tls_ca"]
    if missing := [name for name in files if name not in given]:
        raise ConfigError(f"TLS needs {' and '.join(missing)} too")
    cert, key, ca = (checks.path(name, given[name]) for name in files)
    name = checks.text("tls_name", given.get("tls_name", coordinator.host))
    return load_tls(cert, key, ca, name, checks.flag("tls_mutual", given.get("tls_mutual", True)))
