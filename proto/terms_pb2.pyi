from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Terms(_message.Message):
    __slots__ = ("operation", "mode", "shape", "dataset", "data", "shared_files", "file_list", "routing", "field_count", "fields", "settings", "hashed", "defaults", "input_type", "drop_zeros", "columns", "cell_rules", "features", "arguments", "steps_taken", "id_base", "loaded_state", "preparation", "has_seed", "seed", "epoch", "files_read")
    class DatasetEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: int
        def __init__(self, key: _Optional[int] = ..., value: _Optional[int] = ...) -> None: ...
    class FieldsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: str
        def __init__(self, key: _Optional[int] = ..., value: _Optional[str] = ...) -> None: ...
    class SettingsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class HashedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class DefaultsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class ColumnsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class CellRulesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class ArgumentsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    OPERATION_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DATASET_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    SHARED_FILES_FIELD_NUMBER: _ClassVar[int]
    FILE_LIST_FIELD_NUMBER: _ClassVar[int]
    ROUTING_FIELD_NUMBER: _ClassVar[int]
    FIELD_COUNT_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    HASHED_FIELD_NUMBER: _ClassVar[int]
    DEFAULTS_FIELD_NUMBER: _ClassVar[int]
    INPUT_TYPE_FIELD_NUMBER: _ClassVar[int]
    DROP_ZEROS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    CELL_RULES_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    STEPS_TAKEN_FIELD_NUMBER: _ClassVar[int]
    ID_BASE_FIELD_NUMBER: _ClassVar[int]
    LOADED_STATE_FIELD_NUMBER: _ClassVar[int]
    PREPARATION_FIELD_NUMBER: _ClassVar[int]
    HAS_SEED_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    FILES_READ_FIELD_NUMBER: _ClassVar[int]
    operation: str
    mode: str
    shape: str
    dataset: _containers.ScalarMap[int, int]
    data: str
    shared_files: str
    file_list: str
    routing: str
    field_count: int
    fields: _containers.ScalarMap[int, str]
    settings: _containers.ScalarMap[str, str]
    hashed: _containers.ScalarMap[str, str]
    defaults: _containers.ScalarMap[str, str]
    input_type: int
    drop_zeros: bool
    columns: _containers.ScalarMap[str, str]
    cell_rules: _containers.ScalarMap[str, str]
    features: str
    arguments: _containers.ScalarMap[str, str]
    steps_taken: int
    id_base: int
    loaded_state: str
    preparation: str
    has_seed: bool
    seed: int
    epoch: int
    files_read: FilesRead
    def __init__(self, operation: _Optional[str] = ..., mode: _Optional[str] = ..., shape: _Optional[str] = ..., dataset: _Optional[_Mapping[int, int]] = ..., data: _Optional[str] = ..., shared_files: _Optional[str] = ..., file_list: _Optional[str] = ..., routing: _Optional[str] = ..., field_count: _Optional[int] = ..., fields: _Optional[_Mapping[int, str]] = ..., settings: _Optional[_Mapping[str, str]] = ..., hashed: _Optional[_Mapping[str, str]] = ..., defaults: _Optional[_Mapping[str, str]] = ..., input_type: _Optional[int] = ..., drop_zeros: bool = ..., columns: _Optional[_Mapping[str, str]] = ..., cell_rules: _Optional[_Mapping[str, str]] = ..., features: _Optional[str] = ..., arguments: _Optional[_Mapping[str, str]] = ..., steps_taken: _Optional[int] = ..., id_base: _Optional[int] = ..., loaded_state: _Optional[str] = ..., preparation: _Optional[str] = ..., has_seed: bool = ..., seed: _Optional[int] = ..., epoch: _Optional[int] = ..., files_read: _Optional[_Union[FilesRead, _Mapping]] = ...) -> None: ...

class FilesRead(_message.Message):
    __slots__ = ("files", "rows_checksum")
    FILES_FIELD_NUMBER: _ClassVar[int]
    ROWS_CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    files: _containers.RepeatedCompositeFieldContainer[FileRead]
    rows_checksum: int
    def __init__(self, files: _Optional[_Iterable[_Union[FileRead, _Mapping]]] = ..., rows_checksum: _Optional[int] = ...) -> None: ...

class FileRead(_message.Message):
    __slots__ = ("path", "marks")
    PATH_FIELD_NUMBER: _ClassVar[int]
    MARKS_FIELD_NUMBER: _ClassVar[int]
    path: bytes
    marks: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, path: _Optional[bytes] = ..., marks: _Optional[_Iterable[int]] = ...) -> None: ...
