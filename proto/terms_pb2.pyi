from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Mapping as _Mapping, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class Terms(_message.Message):
    __slots__ = ("operation", "mode", "shape", "dataset", "data", "shared_files", "file_list", "routing", "field_count", "fields", "hashed", "missing_value", "input_type", "drop_zeros", "data_format", "columns", "column_names", "list_separator", "decimal", "null_values", "time_format", "quoting", "index_column", "batch_size", "last_batch", "pv_batch_size", "features", "arguments", "steps_taken", "hashed_strings", "loaded_state", "preparation", "has_seed", "seed", "epoch")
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
    class HashedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bool
        def __init__(self, key: _Optional[str] = ..., value: bool = ...) -> None: ...
    class ColumnsEntry(_message.Message):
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
    class HashedStringsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bool
        def __init__(self, key: _Optional[str] = ..., value: bool = ...) -> None: ...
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
    HASHED_FIELD_NUMBER: _ClassVar[int]
    MISSING_VALUE_FIELD_NUMBER: _ClassVar[int]
    INPUT_TYPE_FIELD_NUMBER: _ClassVar[int]
    DROP_ZEROS_FIELD_NUMBER: _ClassVar[int]
    DATA_FORMAT_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    COLUMN_NAMES_FIELD_NUMBER: _ClassVar[int]
    LIST_SEPARATOR_FIELD_NUMBER: _ClassVar[int]
    DECIMAL_FIELD_NUMBER: _ClassVar[int]
    NULL_VALUES_FIELD_NUMBER: _ClassVar[int]
    TIME_FORMAT_FIELD_NUMBER: _ClassVar[int]
    QUOTING_FIELD_NUMBER: _ClassVar[int]
    INDEX_COLUMN_FIELD_NUMBER: _ClassVar[int]
    BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    LAST_BATCH_FIELD_NUMBER: _ClassVar[int]
    PV_BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    STEPS_TAKEN_FIELD_NUMBER: _ClassVar[int]
    HASHED_STRINGS_FIELD_NUMBER: _ClassVar[int]
    LOADED_STATE_FIELD_NUMBER: _ClassVar[int]
    PREPARATION_FIELD_NUMBER: _ClassVar[int]
    HAS_SEED_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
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
    hashed: _containers.ScalarMap[str, bool]
    missing_value: float
    input_type: int
    drop_zeros: bool
    data_format: str
    columns: _containers.ScalarMap[str, str]
    column_names: str
    list_separator: str
    decimal: str
    null_values: str
    time_format: str
    quoting: str
    index_column: str
    batch_size: int
    last_batch: str
    pv_batch_size: str
    features: str
    arguments: _containers.ScalarMap[str, str]
    steps_taken: int
    hashed_strings: _containers.ScalarMap[str, bool]
    loaded_state: str
    preparation: str
    has_seed: bool
    seed: int
    epoch: int
    def __init__(self, operation: _Optional[str] = ..., mode: _Optional[str] = ..., shape: _Optional[str] = ..., dataset: _Optional[_Mapping[int, int]] = ..., data: _Optional[str] = ..., shared_files: _Optional[str] = ..., file_list: _Optional[str] = ..., routing: _Optional[str] = ..., field_count: _Optional[int] = ..., fields: _Optional[_Mapping[int, str]] = ..., hashed: _Optional[_Mapping[str, bool]] = ..., missing_value: _Optional[float] = ..., input_type: _Optional[int] = ..., drop_zeros: bool = ..., data_format: _Optional[str] = ..., columns: _Optional[_Mapping[str, str]] = ..., column_names: _Optional[str] = ..., list_separator: _Optional[str] = ..., decimal: _Optional[str] = ..., null_values: _Optional[str] = ..., time_format: _Optional[str] = ..., quoting: _Optional[str] = ..., index_column: _Optional[str] = ..., batch_size: _Optional[int] = ..., last_batch: _Optional[str] = ..., pv_batch_size: _Optional[str] = ..., features: _Optional[str] = ..., arguments: _Optional[_Mapping[str, str]] = ..., steps_taken: _Optional[int] = ..., hashed_strings: _Optional[_Mapping[str, bool]] = ..., loaded_state: _Optional[str] = ..., preparation: _Optional[str] = ..., has_seed: bool = ..., seed: _Optional[int] = ..., epoch: _Optional[int] = ...) -> None: ...
