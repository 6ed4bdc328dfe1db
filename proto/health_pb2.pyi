from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Question(_message.Message):
    __slots__ = ("service",)
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    service: str
    def __init__(self, service: _Optional[str] = ...) -> None: ...

class Answer(_message.Message):
    __slots__ = ("status",)
    class Status(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        UNKNOWN: _ClassVar[Answer.Status]
        SERVING: _ClassVar[Answer.Status]
        NOT_SERVING: _ClassVar[Answer.Status]
        SERVICE_UNKNOWN: _ClassVar[Answer.Status]
    UNKNOWN: Answer.Status
    SERVING: Answer.Status
    NOT_SERVING: Answer.Status
    SERVICE_UNKNOWN: Answer.Status
    STATUS_FIELD_NUMBER: _ClassVar[int]
    status: Answer.Status
    def __init__(self, status: _Optional[_Union[Answer.Status, str]] = ...) -> None: ...
