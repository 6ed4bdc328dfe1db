"""A fleet's settings: from arguments, else from FLEETFEED_* variables, else from the launcher."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from fleetfeed.client.bootstrap import endpoint, launchers, process_group
from fleetfeed.client.bootstrap.endpoint import Binding, Endpoint
from fleetfeed.client.bootstrap.launchers import Launch
from fleetfeed.client.bootstrap.privacy import needs_a_token
from fleetfeed.client.bootstrap.rendezvous import (
    AllGather,
    Directory,
    GroupStore,
    Offer,
    Rendezvous,
    TorchStore,
)
from fleetfeed.common import checks
from fleetfeed.errors import ConfigError
from fleetfeed.server.wire.limits import MAX_WORLD_SIZE
from fleetfeed.server.wire.tls import Tls, load_tls

SETTINGS = "its settings"  # Stands for the launcher where the user gave the rank or the size.
GROUP = "the group given"
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_PARSERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(["rank", "world_size"], int),
    **dict.fromkeys(["timeout", "join_timeout", "liveness_timeout"], float),
    **dict.fromkeys(["insecure", "tls_mutual"], lambda text: _FLAGS[text.lower()]),
}
_WAYS_TO_MEET = ("coordinator", "directory", "all_gather")
_PLACE = ("rank", "world_size", *_WAYS_TO_MEET)
_JOB_PORTS = range(24000, 25000)  # Below those that Linux hands out by itself.
_ALL_INTERFACES = ("::", "0.0.0.0")

Given = Mapping[str, object]


@dataclass(frozen=True)
class Config:
    launcher: str
    rank: int
    world_size: int
    coordinator: Endpoint  # With a rendezvous, it is known only once `met`.
    rendezvous: Rendezvous | None
    one_machine: bool
    listen: Binding
    advertise: Binding
    token: str | None = field(repr=False)
    tls: Tls | None  # The user's own files.
    insecure: bool
    timeout: float
    join_timeout: float
    liveness_timeout: float
    # Rank 0's address came from where anyone could have written it. Such an address must not be
    # told the token, even on loopback.
    is_hearsay: bool = False

    @property
    def reconnect_seconds(self) -> float:
        """How long a trainer may be unreachable after a break before it counts as dead."""
        return min(3.0, self.liveness_timeout / 4)

    @property
    def addresses_to_bind(self) -> list[str]:
        """The first that is free is taken."""
        host = self.listen.host or (self.coordinator.host if self.one_machine else "::")
        ports: Sequence[int] = self.listen.ports or [0]
        if self.rank == 0 and not self.rendezvous and not self.advertise.ports:
            ports = [self.coordinator.port]
        elif self.rank and not self.rendezvous and len(ports) > 1:
            ports = [port for port in ports if port != self.coordinator.port]
        return [str(Endpoint(host, port)) for port in ports]

    @property
    def announced_host(self) -> str:
        """Empty where the user has not said."""
        bound = "" if self.listen.host in _ALL_INTERFACES else self.listen.host
        return self.advertise.host or bound

    def announced_port(self, bound: int) -> int:
        return self.advertise.ports[0] if self.advertise.ports else bound

    @property
    def may_leave_loopback(self) -> bool:
        return bool(self.token or (self.tls and self.tls.mutual) or self.insecure)

    @property
    def encrypts_by_token(self) -> bool:
        is_needed = self.exposure or self.is_hearsay
        return bool(is_needed and self.token and not (self.tls or self.insecure))

    def met(self, offer: Offer) -> "Config":
        if not (offer.token or self.may_leave_loopback):
            raise needs_a_token(
                f"rank 0 has a token, certificates or insecure=True, and rank {self.rank} has none"
            )
        host = offer.host or (self.rendezvous.host if self.rendezvous else "")
        return replace(
            self,
            coordinator=Endpoint(endpoint.dialable(host), offer.port),
            one_machine=endpoint.is_loopback(offer.host),
            token=offer.token or self.token,
            is_hearsay=not (offer.token or (self.rendezvous and self.rendezvous.is_private)),
        )

    @property
    def exposure(self) -> str:
        """What takes this trainer beyond loopback, if anything does."""
        for name, host in ("listen", self.listen.host), ("advertise", self.advertise.host):
            if host and not endpoint.is_loopback(host):
                return f"{name}={host}"
        return "" if self.one_machine else f"coordinator={self.coordinator}"


def resolve(arguments: Given) -> Config:
    given = {
        name: value
        for name, argument in arguments.items()
        if (value := _from_environment(name) if argument is None else argument) is not None
    }
    if "group" in given:  # The variables describe all processes, of which this fleet is a part.
        given = {
            name: value
            for name, value in given.items()
            if name not in _PLACE or arguments.get(name) is not None
        }
    if any(arguments.get(name) is not None for name in _WAYS_TO_MEET):
        unused = [name for name in _WAYS_TO_MEET if arguments.get(name) is None]
        given = {name: value for name, value in given.items() if name not in unused}
    launch = _launch(given)
    listen = endpoint.parse_binding("listen", given.get("listen", ""))
    advertise = endpoint.parse_binding("advertise", given.get("advertise", ""))
    if advertise.host in _ALL_INTERFACES or len(advertise.ports) > 1:
        raise ConfigError(
            f"advertise must be one address that others can dial: {given['advertise']}"
        )
    token = resolve_token(given)
    mutual = "tls_cert" in given and checks.flag("tls_mutual", given.get("tls_mutual", True))
    insecure = checks.flag("insecure", given.get("insecure", False))
    meeting = _meeting(given, launch, listen, may_leave_loopback=bool(token or mutual or insecure))
    if isinstance(meeting, Endpoint):
        coordinator, rendezvous, one_machine = meeting, None, meeting.is_loopback
    else:
        coordinator, rendezvous, one_machine = Endpoint("", 0), meeting, launch.one_machine
    timeout = checks.seconds("timeout", given.get("timeout", 1800), 0.1)
    config = Config(
        launch.launcher,
        launch.rank,
        launch.world_size,
        coordinator,
        rendezvous,
        one_machine,
        listen,
        advertise,
        token,
        resolve_tls(given, coordinator.host),
        insecure,
        timeout,
        checks.seconds("join_timeout", given.get("join_timeout", min(timeout, 600)), 0.1),
        checks.seconds("liveness_timeout", given.get("liveness_timeout", 60), 1),
    )
    if launch.world_size > 1 and not config.may_leave_loopback:
        _require_one_machine(config, launch)
    return config


def launched_world_size() -> int:
    return _launch(variables_given(*_PLACE)).world_size


def variables_given(*names: str) -> Given:
    return {name: value for name in names if (value := _from_environment(name)) is not None}


def resolve_token(given: Given) -> str | None:
    """One that is read from a file has a line break, which the shell's $(cat ...) drops."""
    return checks.text("token", given.get("token", "")).strip() or None


def resolve_tls(given: Given, default_name: str) -> Tls | None:
    if not any(name.startswith("tls_") for name in given):
        return None
    files = ["tls_cert", "tls_key", "tls_ca"]
    if missing := [name for name in files + ["tls_name"] * (not default_name) if name not in given]:
        raise ConfigError(f"TLS needs {' and '.join(missing)} too")
    cert, key, ca = (checks.path(name, given[name]) for name in files)
    name = checks.text("tls_name", given.get("tls_name", default_name))
    return load_tls(cert, key, ca, name, checks.flag("tls_mutual", given.get("tls_mutual", True)))


def _variable(name: str) -> str:
    return f"FLEETFEED_{name.upper()}"


def _from_environment(name: str) -> object:
    text = os.environ.get(_variable(name)) if name not in ("all_gather", "group") else None
    try:
        return _PARSERS.get(name, str)(text) if text else None
    except (ValueError, KeyError):
        raise ConfigError(f"{_variable(name)}={text!r} is not a valid {name}") from None


def _launch(given: Given) -> Launch:
    """The rank and the size come from one source."""
    if "group" in given:
        if "rank" in given or "world_size" in given:
            raise ConfigError("group tells the rank and the world_size, so give neither")
        return launchers.of_group(GROUP, process_group.part(given["group"]))
    has_meeting = any(name in given for name in _WAYS_TO_MEET)
    launcher, stated = SETTINGS, dict(given)
    if "rank" not in given and "world_size" not in given and (found := launchers.detect()):
        _checked({"rank": found.rank, "world_size": found.world_size})
        return found
    if given.get("world_size") == 1:
        return Launch(launcher, *_checked({"rank": 0, **given}))
    if not has_meeting and "rank" in given and "world_size" in given:
        for detect in launchers.detect, launchers.from_variables:
            if (found := detect()) and (found.rank, found.world_size) == _checked(given):
                return found
    if "rank" not in given and (index := launchers.kubernetes_index()) is not None:
        launcher, stated["rank"] = "Kubernetes", index
    if not has_meeting and "rank" not in stated and "world_size" not in stated:
        return Launch("no launcher", 0, 1)
    needed = ["rank", "world_size", *([] if has_meeting else ["coordinator"])]
    if missing := [name for name in needed if name not in stated]:
        names = " and ".join(f"{name} (or {_variable(name)})" for name in missing)
        message = f"the fleet is only partly described by {launcher}: set {names} too"
        if "coordinator" in missing:
            message += "; directory or all_gather can stand for a coordinator"
        raise ConfigError(message)
    return Launch(launcher, *_checked(stated))


def _checked(stated: Given) -> tuple[int, int]:
    world_size = checks.integer("world_size", stated["world_size"], 1, MAX_WORLD_SIZE)
    return checks.integer("rank", stated["rank"], 0, world_size - 1), world_size


def _meeting(
    given: Given, launch: Launch, listen: Binding, may_leave_loopback: bool
) -> Endpoint | Rendezvous:
    if len(ways := [name for name in _WAYS_TO_MEET if name in given]) > 1:
        raise ConfigError(f"give only one of {' and '.join(ways)}")
    if "coordinator" in given or launch.world_size == 1:
        return endpoint.parse_endpoint("coordinator", given.get("coordinator", "127.0.0.1:1"))
    if "directory" in given:
        return Directory(Path(checks.path("directory", given["directory"])))
    if "all_gather" in given:
        if not callable(function := given["all_gather"]):
            raise ConfigError(f"all_gather must be a function, not {function!r}")
        return AllGather(function)
    if launch.group_store is not None:
        return GroupStore(launch.group_store)
    if launch.uses_torch_store:
        return _torch_store()
    if not launch.job:
        raise ConfigError(
            f"{launch.launcher} does not say where rank 0 is: set FLEETFEED_COORDINATOR and "
            "FLEETFEED_TOKEN, or FLEETFEED_DIRECTORY, on every rank"
        )
    job = hashlib.sha256(os.fsencode(f"{launch.launcher} {launch.job}")).hexdigest()[:16]
    if launch.one_machine:
        return Directory(Path(tempfile.gettempdir(), f"fleetfeed-{os.getuid()}", job), True)
    if launch.first_host and may_leave_loopback:
        port = listen.ports[0] if listen.ports else _JOB_PORTS[int(job, 16) % len(_JOB_PORTS)]
        return Endpoint(launch.first_host, port)
    return Directory(Path.home() / ".cache" / "fleetfeed" / job, True)


def _require_one_machine(config: Config, launch: Launch) -> None:
    """Where that is not known yet, the ranks find out as they meet."""
    if (rendezvous := config.rendezvous) is None:
        if config.exposure:
            raise needs_a_token(f"{config.exposure} is not a loopback address")
        return
    host = rendezvous.host
    is_here = launch.one_machine or host == "localhost" or endpoint.is_loopback(host)
    if host and not is_here and (launch.several_machines or endpoint.is_outward_ip(host)):
        raise rendezvous.cannot_pass_a_token()


def _torch_store() -> TorchStore:
    host, port = os.environ.get("MASTER_ADDR"), os.environ.get("MASTER_PORT", "")
    if not host or not port.isdecimal() or not 0 < int(port) < 65536:
        raise ConfigError(
            "RANK and WORLD_SIZE say that this is one of several trainers, but MASTER_ADDR and "
            "MASTER_PORT do not say where they meet: set those, or FLEETFEED_COORDINATOR"
        )
    is_agents = os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
    return TorchStore(host.strip("[]"), int(port), is_agents)
