"""What rank 0 tells the others at a meeting place, and how a generated token gets to them."""

import json
import secrets
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fleetfeed.client.bootstrap.config import Config
from fleetfeed.client.bootstrap.endpoint import neighbourhood_id
from fleetfeed.client.bootstrap.rendezvous import Offer, Rendezvous
from fleetfeed.errors import FleetError
from fleetfeed.server.wire import local

_POLL_SECONDS = 0.02


def make(config: Config, rendezvous: Rendezvous) -> Offer:
    """It has no port yet."""
    if not (rendezvous.is_private or config.may_leave_loopback):
        # That will do if all ranks turn out to be here, as those of `mp.spawn` are.
        host = config.announced_host or "127.0.0.1"
        return Offer(host, 0, secrets.token_hex(32), confined_to=neighbourhood_id())
    host = config.announced_host or ("127.0.0.1" if config.one_machine else rendezvous.own_host())
    generates = rendezvous.is_private and not config.token
    return Offer(host, 0, secrets.token_hex(32) if generates else "")


@contextmanager
def fit_to_publish(offer: Offer) -> Iterator[Offer]:
    """A confined offer waits at a Unix socket, which gives it only to this user's processes."""
    if not offer.confined_to:
        yield offer
        return

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with suppress(OSError):
                if local.is_same_user(self.request):
                    self.request.sendall(json.dumps(offer).encode())

    name = f"fleetfeed-{secrets.token_hex(16)}"
    with socketserver.UnixStreamServer(local.abstract_address(name), Handler, False) as server:
        server.request_queue_size = socket.SOMAXCONN
        server.server_bind()
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=[_POLL_SECONDS], daemon=True).start()
        try:
            yield Offer("", 0, "", offer.confined_to, name)
        finally:
            server.shutdown()


def obtain(config: Config, rendezvous: Rendezvous) -> Offer:
    offer = rendezvous.obtain(config.rank, config.join_timeout)
    if not offer.confined_to:
        return offer
    try:
        with socket.socket(socket.AF_UNIX) as link, link.makefile() as answer:
            link.settimeout(config.join_timeout)
            link.connect(local.abstract_address(offer.socket_name))
            if not local.is_same_user(link):
                raise PermissionError("its socket belongs to another user")
            return Offer(*json.load(answer))
    except (OSError, ValueError) as error:
        raise FleetError(f"rank 0 did not hand over its token: {error}", ranks=[0]) from None
