from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Example(_message.Message):
    __slots__ = ("features", "sequences")
    class Features(_message.Message):
        __slots__ = ("by_name",)
        class ByNameEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: Feature
            def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Feature, _Mapping]] = ...) -> None: ...
        BY_NAME_FIELD_NUMBER: _ClassVar[int]
        by_name: _containers.MessageMap[str, Feature]
        def __init__(self, by_name: _Optional[_Mapping[str, Feature]] = ...) -> None: ...
    class Sequence(_message.Message):
        __slots__ = ("steps",)
        STEPS_FIELD_NUMBER: _ClassVar[int]
        steps: _containers.RepeatedCompositeFieldContainer[Feature]
        def __init__(self, steps: _Optional[_Iterable[_Union[Feature, _Mapping]]] = ...) -> None: ...
    class Sequences(_message.Message):
        __slots__ = ("by_name",)
        class ByNameEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: Example.Sequence
            def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Example.Sequence, _Mapping]] = ...) -> None: ...
        BY_NAME_FIELD_NUMBER: _ClassVar[int]
        by_name: _containers.MessageMap[str, Example.Sequence]
        def __init__(self, by_name: _Optional[_Mapping[str, Example.Sequence]] = ...) -> None: ...
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    SEQUENCES_FIELD_NUMBER: _ClassVar[int]
    features: Example.Features
    sequences: Example.Sequences
    def __init__(self, features: _Optional[_Union[Example.Features, _Mapping]] = ..., sequences: _Optional[_Union[Example.Sequences, _Mapping]] = ...) -> None: ...

class Feature(_message.Message):
    __slots__ = ("strings", "floats", "integers")
    class Strings(_message.Message):
        __slots__ = ("values",)
        VALUES_FIELD_NUMBER: _ClassVar[int]
        values: _containers.RepeatedScalarFieldContainer[bytes]
        def __init__(self, values: _Optional[_Iterable[bytes]] = ...) -> None: ...
    class Floats(_message.Message):
        __slots__ = ("values",)
        VALUES_FIELD_NUMBER: _ClassVar[int]
        values: _containers.RepeatedScalarFieldContainer[float]
        def __init__(self, values: _Optional[_Iterable[float]] = ...) -> None: ...
    class Integers(_message.Message):
        __slots__ = ("values",)
        VALUES_FIELD_NUMBER: _ClassVar[int]
        values: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, values: _Optional[_Iterable[int]] = ...) -> None: ...
    STRINGS_FIELD_NUMBER: _ClassVar[int]
    FLOATS_FIELD_NUMBER: _ClassVar[int]
    INTEGERS_FIELD_NUMBER: _ClassVar[int]
    strings: Feature.Strings
    floats: Feature.Floats
    integers: Feature.Integers
    def __init__(self, strings: _Optional[_Union[Feature.Strings, _Mapping]] = ..., floats: _Optional[_Union[Feature.Floats, _Mapping]] = ..., integers: _Optional[_Union[Feature.Integers, _Mapping]] = ...) -> None: ...
