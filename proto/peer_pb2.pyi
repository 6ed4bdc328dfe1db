from fleetfeed.proto import common_pb2 as _common_pb2
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Ask(_message.Message):
    __slots__ = ("envelope", "place", "offset")
    ENVELOPE_FIELD_NUMBER: _ClassVar[int]
    PLACE_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    envelope: _common_pb2.Envelope
    place: int
    offset: int
    def __init__(self, envelope: _Optional[_Union[_common_pb2.Envelope, _Mapping]] = ..., place: _Optional[int] = ..., offset: _Optional[int] = ...) -> None: ...

class Chunk(_message.Message):
    __slots__ = ("rows", "offset", "checksum", "heading")
    ROWS_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    HEADING_FIELD_NUMBER: _ClassVar[int]
    rows: bytes
    offset: int
    checksum: int
    heading: Heading
    def __init__(self, rows: _Optional[bytes] = ..., offset: _Optional[int] = ..., checksum: _Optional[int] = ..., heading: _Optional[_Union[Heading, _Mapping]] = ...) -> None: ...

class Heading(_message.Message):
    __slots__ = ("ask", "rows", "bytes")
    ASK_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    ask: Ask
    rows: int
    bytes: int
    def __init__(self, ask: _Optional[_Union[Ask, _Mapping]] = ..., rows: _Optional[int] = ..., bytes: _Optional[int] = ...) -> None: ...
