from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class Entry(_message.Message):
    __slots__ = ("key", "value")
    KEY_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    key: bytes
    value: bytes
    def __init__(self, key: _Optional[bytes] = ..., value: _Optional[bytes] = ...) -> None: ...

class Meta(_message.Message):
    __slots__ = ("height", "branch")
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    BRANCH_FIELD_NUMBER: _ClassVar[int]
    height: int
    branch: int
    def __init__(self, height: _Optional[int] = ..., branch: _Optional[int] = ...) -> None: ...

class Node(_message.Message):
    __slots__ = ("id", "is_leaf", "probability", "item_name")
    ID_FIELD_NUMBER: _ClassVar[int]
    IS_LEAF_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    ITEM_NAME_FIELD_NUMBER: _ClassVar[int]
    id: int
    is_leaf: bool
    probability: float
    item_name: str
    def __init__(self, id: _Optional[int] = ..., is_leaf: bool = ..., probability: _Optional[float] = ..., item_name: _Optional[str] = ...) -> None: ...
