from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class Envelope(_message.Message):
    __slots__ = ("job", "sender", "recipient", "call", "round")
    JOB_FIELD_NUMBER: _ClassVar[int]
    SENDER_FIELD_NUMBER: _ClassVar[int]
    RECIPIENT_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    job: str
    sender: int
    recipient: int
    call: int
    round: int
    def __init__(self, job: _Optional[str] = ..., sender: _Optional[int] = ..., recipient: _Optional[int] = ..., call: _Optional[int] = ..., round: _Optional[int] = ...) -> None: ...

class Fault(_message.Message):
    __slots__ = ("message", "ranks")
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    RANKS_FIELD_NUMBER: _ClassVar[int]
    message: str
    ranks: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, message: _Optional[str] = ..., ranks: _Optional[_Iterable[int]] = ...) -> None: ...
