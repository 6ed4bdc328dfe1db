from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class Claim(_message.Message):
    __slots__ = ("rank", "attempt", "proof", "round", "place", "rows")
    RANK_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    PROOF_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    PLACE_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    rank: int
    attempt: int
    proof: bytes
    round: int
    place: int
    rows: int
    def __init__(self, rank: _Optional[int] = ..., attempt: _Optional[int] = ..., proof: _Optional[bytes] = ..., round: _Optional[int] = ..., place: _Optional[int] = ..., rows: _Optional[int] = ...) -> None: ...
