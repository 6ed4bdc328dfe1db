"""Who may take or give memory files: members of the fleet that run as this user on this host."""

import hmac
import os
import socket
import struct
from typing import NamedTuple

from google.protobuf.message import DecodeError

from fleetfeed.proto.handover_pb2 import Claim
from fleetfeed.server.wire.access import token_bytes
from fleetfeed.server.wire.identity import Identity
from fleetfeed.server.wire.lanes import Attempt

MAX_CLAIM_BYTES = 256
MAX_FILES = 253  # Linux passes no more in one message.
_CREDENTIALS = struct.Struct("iII")  # Process, user and group.


def local_socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)


def abstract_address(name: str) -> str:
    """It is in no file system, ends with its socket, and exists in one network namespace only."""
    return f"\0{name}"


def is_same_user(connection: socket.socket) -> bool:
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return bool(_CREDENTIALS.unpack(credentials)[1] == os.geteuid())


class Claimed(NamedTuple):
    rank: int  # The one that sent the claim.
    attempt: Attempt
    place: int
    rows: int


class Claims:
    """Makes and checks the messages of handover.proto."""

    def __init__(self, identity: Identity, token: str | None) -> None:
        self._identity, self._token = identity, token_bytes(token or "")

    def make(self, other: int, attempt: Attempt, place: int = 0, rows: int = 0) -> bytes:
        rank, (call, round) = self._identity.rank, attempt
        proof = self._proof(Claimed(rank, attempt, place, rows), other)
        claim = Claim(rank=rank, attempt=call, round=round, place=place, rows=rows, proof=proof)
        return claim.SerializeToString()

    def verified(self, message: bytes) -> Claimed | None:
        try:
            claim = Claim.FromString(message)
        except DecodeError:
            return None
        claimed = Claimed(claim.rank, Attempt(claim.attempt, claim.round), claim.place, claim.rows)
        proof = self._proof(claimed, self._identity.rank)
        return claimed if self._identity.job and hmac.compare_digest(claim.proof, proof) else None

    def _proof(self, claimed: Claimed, listener: int) -> bytes:
        speaker, (call, round), place, rows = claimed
        key = self._identity.job.encode() + self._token
        text = f"{speaker} to {listener} in {call}.{round}: {rows} from {place}"
        return hmac.digest(key, text.encode(), "sha256")
