"""How ranks that were given no coordinator learn where rank 0 serves, and maybe its token."""

import json
import math
import os
import secrets
import socket
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from fleetfeed.client.bootstrap.endpoint import Endpoint, is_loopback, neighbourhood_id
from fleetfeed.client.bootstrap.privacy import needs_a_token
from fleetfeed.client.waiting import Wait
from fleetfeed.errors import ConfigError, FleetError

_POLL_SECONDS = 0.05
# For the other ranks to ask, and so learn the cause, once rank 0 knows that the fleet cannot form.
_GRACE_SECONDS = 3


class Offer(NamedTuple):
    host: str  # Empty for the host at which each rank reaches the meeting place itself.
    port: int
    token: str  # A generated one, if any.
    # A rank 0 that cannot pass its token on in private admits only ranks of this
    # `neighbourhood_id`, and they fetch the rest of its offer from that socket.
    confined_to: str = ""
    socket_name: str = ""


class Rendezvous:
    """Asks and answers in a store of keys.

    A store may outlive a job. Each rank asks with a fresh word, which only a live rank 0 answers.
    The word ends with the rank's `neighbourhood_id`.
    """

    advice = ""  # For when a rank does not come.
    is_private = False  # Whether only this user can ask and answer there. `open` finds out.

    @property
    def host(self) -> str:
        """Of the meeting place, if it has one."""
        return ""

    def own_host(self) -> str:
        """The one under which rank 0 is likely to be reachable."""
        name = socket.gethostname()
        with suppress(OSError):
            for *_, address in socket.getaddrinfo(name, None, type=socket.SOCK_STREAM):
                if not is_loopback(host := str(address[0])) and not host.startswith("fe80"):
                    return host
        return name

    def open(self, rank: int, timeout: float) -> None:
        pass

    def publish(self, offer: Offer, world_size: int, is_over: Callable[[float], bool]) -> None:
        """`is_over` waits for up to so many seconds."""
        answered: dict[int, str] = {}
        deadline = math.inf
        while not is_over(_POLL_SECONDS):
            asking = {
                rank: word for rank in range(1, world_size) if (word := self._get(f"ask-{rank}"))
            }
            for rank, word in asking.items() - answered.items():
                self._set(f"answer-{rank}", json.dumps([word, *offer]))
            answered |= asking
            # Only a live rank withdraws its word, once it has the answer.
            informed = [word for rank, word in answered.items() if rank not in asking]
            if _shuts_out(offer, (word.partition(" ")[2] for word in informed)):
                deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
            if time.monotonic() > deadline:
                raise self.cannot_pass_a_token()

    def obtain(self, rank: int, timeout: float) -> Offer:
        word, wait = f"{secrets.token_hex(16)} {neighbourhood_id()}", Wait(rank, "init", timeout)
        self._set(f"ask-{rank}", word)
        try:
            while not (answer := self._get(f"answer-{rank}") or "").startswith(f'["{word}"'):
                _pause(wait, f"rank 0 to answer in {self}{self.advice}")
        finally:
            self._forget(f"ask-{rank}", f"answer-{rank}")
        return self._accepted(Offer(*json.loads(answer)[1:]), [neighbourhood_id()])

    def cannot_pass_a_token(self) -> ConfigError:
        return needs_a_token(
            f"this job spans several hosts, and others could read a token sent through {self}"
        )

    def _accepted(self, offer: Offer, places: Iterable[str]) -> Offer:
        if _shuts_out(offer, places):
            raise self.cannot_pass_a_token()
        # Whoever could write a token there would know it.
        return offer if self.is_private else offer._replace(token="")

    def _get(self, key: str) -> str | None:
        raise NotImplementedError

    def _set(self, key: str, value: str) -> None:
        raise NotImplementedError

    def _forget(self, *keys: str) -> None:
        pass


@dataclass
class Directory(Rendezvous):
    path: Path
    is_default: bool = False  # Then it lies where other users may write too.
    advice = "; ranks that share no directory need FLEETFEED_COORDINATOR and FLEETFEED_TOKEN"

    def __str__(self) -> str:
        return f"the directory {self.path}"

    def open(self, rank: int, timeout: float) -> None:
        try:
            if self.is_default:
                self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
                if self.path.parent.lstat().st_uid != os.getuid():
                    raise PermissionError(f"{self.path.parent} is another user's")
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            # Some file systems, such as mounted buckets, give every file the same permissions.
            with tempfile.TemporaryFile(dir=self.path) as file:
                self.is_private = not os.fstat(file.fileno()).st_mode & 0o077
        except OSError as error:
            raise ConfigError(f"cannot meet in {self}: {error}") from None

    def publish(self, offer: Offer, world_size: int, is_over: Callable[[float], bool]) -> None:
        super().publish(offer, world_size, is_over)
        for answer in self.path.glob("answer-*"):
            answer.unlink(missing_ok=True)

    def _get(self, key: str) -> str | None:
        with suppress(OSError):
            # Opening the directory makes NFS notice files that it last found missing.
            os.close(os.open(self.path, os.O_RDONLY))
            return (self.path / key).read_text()
        return None

    def _set(self, key: str, value: str) -> None:
        try:
            with tempfile.NamedTemporaryFile("w", dir=self.path, prefix=".", delete=False) as draft:
                draft.write(value)
            os.replace(draft.name, self.path / key)
        except OSError as error:
            raise ConfigError(f"cannot meet in {self}: {error}") from None

    def _forget(self, *keys: str) -> None:
        for key in keys:
            with suppress(OSError):
                (self.path / key).unlink()


class _InTorchStore(Rendezvous):
    """Uses no collective, which would need a device, and would block if a rank stayed away."""

    _store: Any

    def own_host(self) -> str:
        """That of the interface which leads to the store."""
        if (address := self._address) is None:
            return super().own_host()
        with self._failing_as_fleet(), socket.create_connection(address) as link:
            host: str = link.getsockname()[0]
        return "" if is_loopback(host) else host

    @property
    def host(self) -> str:
        return self._address.host if self._address else ""

    @property
    def _address(self) -> Endpoint | None:
        raise NotImplementedError

    def _get(self, key: str) -> str | None:
        # `get` would wait for the key. torch 2.1 has no `check`, and its `compare_set` can crash,
        # so a counter tells whether the key has been set.
        with self._failing_as_fleet():
            if not self._store.add(f"fleetfeed/{key}/writes", 0):
                return None
            value: str = self._store.get(f"fleetfeed/{key}").decode()
        return value

    def _set(self, key: str, value: str) -> None:
        with self._failing_as_fleet():
            self._store.set(f"fleetfeed/{key}", value)
            self._store.add(f"fleetfeed/{key}/writes", 1)

    def _forget(self, *keys: str) -> None:
        for key in keys:
            with suppress(FleetError):
                self._set(key, "")

    @contextmanager
    def _failing_as_fleet(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, OSError) as error:
            raise FleetError(f"{self} failed: {error}{self.advice}") from None


@dataclass
class GroupStore(_InTorchStore):
    """The store through which torch's process group has met, of whatever kind it is."""

    _store: Any
    advice = "; every rank of torch's process group must call init(), or pass world_size=1"

    def __str__(self) -> str:
        return "the store of torch's process group"

    @property
    def _address(self) -> Endpoint | None:
        store = self._store
        while hasattr(store, "underlying_store"):
            store = store.underlying_store
        return Endpoint(store.host, store.port) if hasattr(store, "port") else None


@dataclass
class TorchStore(_InTorchStore):
    """The store at MASTER_ADDR, for which no process group need exist."""

    master: str
    port: int
    is_agents: bool  # Otherwise rank 0 holds it, as it would for `init_process_group`.

    def __str__(self) -> str:
        return f"torch's store at {self.host}:{self.port}"

    @property
    def _address(self) -> Endpoint:
        return Endpoint(self.master, self.port)

    def open(self, rank: int, timeout: float) -> None:
        serves, wait = rank == 0 and not self.is_agents, Wait(rank, "init", timeout)
        # torch would wait too, but deaf to Ctrl-C.
        while not serves and not self._is_up():
            _pause(wait, str(self))
        with self._failing_as_fleet():
            self._store = _connect(self.host, self.port, serves, timeout)

    def _is_up(self) -> bool:
        with suppress(OSError), socket.create_connection(self._address, timeout=1):
            return True
        return False


@cache  # A store that rank 0 serves must last: the others may be using it for their process group.
def _connect(host: str, port: int, serves: bool, timeout: float) -> Any:
    try:
        from torch.distributed import TCPStore
    except ImportError:
        raise ConfigError(
            "RANK and WORLD_SIZE are torch's variables, but torch is not installed: set "
            "FLEETFEED_COORDINATOR or FLEETFEED_DIRECTORY"
        ) from None
    patience = timedelta(seconds=timeout)
    return TCPStore(host, port, None, serves, patience, wait_for_workers=False, multi_tenant=True)


@dataclass
class AllGather(Rendezvous):
    function: Callable[[str], Sequence[str]]

    def __str__(self) -> str:
        return "the all_gather function"

    def publish(self, offer: Offer, world_size: int, is_over: Callable[[float], bool]) -> None:
        self._gather(json.dumps(offer))

    def obtain(self, rank: int, timeout: float) -> Offer:
        return self._gather(neighbourhood_id())

    def _gather(self, own: str) -> Offer:
        gathered = self.function(own)
        try:
            first, *others = gathered
            offer = Offer(*json.loads(first))
        except (TypeError, ValueError, LookupError):
            raise ConfigError("all_gather must return every rank's string, by rank") from None
        return self._accepted(offer, others)


def _shuts_out(offer: Offer, places: Iterable[str]) -> bool:
    return bool(offer.confined_to) and any(each != offer.confined_to for each in places)


def _pause(wait: Wait, awaited: str) -> None:
    wait.go_on_joining(awaited, [0])
    time.sleep(_POLL_SECONDS)
