from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class DataFeedDesc(_message.Message):
    __slots__ = ("name", "batch_size", "multi_slot_desc", "pipe_command", "thread_num", "rank_offset", "pv_batch_size", "input_type", "so_parser_name", "graph_config")
    NAME_FIELD_NUMBER: _ClassVar[int]
    BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    MULTI_SLOT_DESC_FIELD_NUMBER: _ClassVar[int]
    PIPE_COMMAND_FIELD_NUMBER: _ClassVar[int]
    THREAD_NUM_FIELD_NUMBER: _ClassVar[int]
    RANK_OFFSET_FIELD_NUMBER: _ClassVar[int]
    PV_BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    INPUT_TYPE_FIELD_NUMBER: _ClassVar[int]
    SO_PARSER_NAME_FIELD_NUMBER: _ClassVar[int]
    GRAPH_CONFIG_FIELD_NUMBER: _ClassVar[int]
    name: str
    batch_size: int
    multi_slot_desc: MultiSlotDesc
    pipe_command: str
    thread_num: int
    rank_offset: str
    pv_batch_size: int
    input_type: int
    so_parser_name: str
    graph_config: GraphConfig
    def __init__(self, name: _Optional[str] = ..., batch_size: _Optional[int] = ..., multi_slot_desc: _Optional[_Union[MultiSlotDesc, _Mapping]] = ..., pipe_command: _Optional[str] = ..., thread_num: _Optional[int] = ..., rank_offset: _Optional[str] = ..., pv_batch_size: _Optional[int] = ..., input_type: _Optional[int] = ..., so_parser_name: _Optional[str] = ..., graph_config: _Optional[_Union[GraphConfig, _Mapping]] = ...) -> None: ...

class MultiSlotDesc(_message.Message):
    __slots__ = ("slots", "uid_slot")
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    UID_SLOT_FIELD_NUMBER: _ClassVar[int]
    slots: _containers.RepeatedCompositeFieldContainer[Slot]
    uid_slot: str
    def __init__(self, slots: _Optional[_Iterable[_Union[Slot, _Mapping]]] = ..., uid_slot: _Optional[str] = ...) -> None: ...

class Slot(_message.Message):
    __slots__ = ("name", "type", "is_dense", "is_used", "shape")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    IS_DENSE_FIELD_NUMBER: _ClassVar[int]
    IS_USED_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    name: str
    type: str
    is_dense: bool
    is_used: bool
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, name: _Optional[str] = ..., type: _Optional[str] = ..., is_dense: bool = ..., is_used: bool = ..., shape: _Optional[_Iterable[int]] = ...) -> None: ...

class GraphConfig(_message.Message):
    __slots__ = ("walk_degree", "walk_len", "window", "once_sample_startid_len", "sample_times_one_chunk", "batch_size", "debug_mode", "first_node_type", "meta_path", "gpu_graph_training", "sage_mode", "samples", "train_table_cap", "infer_table_cap", "excluded_train_pair", "infer_node_type", "get_degree", "weighted_sample", "return_weight", "pair_label", "is_thread_sharding", "accumulate_num")
    WALK_DEGREE_FIELD_NUMBER: _ClassVar[int]
    WALK_LEN_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    ONCE_SAMPLE_STARTID_LEN_FIELD_NUMBER: _ClassVar[int]
    SAMPLE_TIMES_ONE_CHUNK_FIELD_NUMBER: _ClassVar[int]
    BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    DEBUG_MODE_FIELD_NUMBER: _ClassVar[int]
    FIRST_NODE_TYPE_FIELD_NUMBER: _ClassVar[int]
    META_PATH_FIELD_NUMBER: _ClassVar[int]
    GPU_GRAPH_TRAINING_FIELD_NUMBER: _ClassVar[int]
    SAGE_MODE_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    TRAIN_TABLE_CAP_FIELD_NUMBER: _ClassVar[int]
    INFER_TABLE_CAP_FIELD_NUMBER: _ClassVar[int]
    EXCLUDED_TRAIN_PAIR_FIELD_NUMBER: _ClassVar[int]
    INFER_NODE_TYPE_FIELD_NUMBER: _ClassVar[int]
    GET_DEGREE_FIELD_NUMBER: _ClassVar[int]
    WEIGHTED_SAMPLE_FIELD_NUMBER: _ClassVar[int]
    RETURN_WEIGHT_FIELD_NUMBER: _ClassVar[int]
    PAIR_LABEL_FIELD_NUMBER: _ClassVar[int]
    IS_THREAD_SHARDING_FIELD_NUMBER: _ClassVar[int]
    ACCUMULATE_NUM_FIELD_NUMBER: _ClassVar[int]
    walk_degree: int
    walk_len: int
    window: int
    once_sample_startid_len: int
    sample_times_one_chunk: int
    batch_size: int
    debug_mode: int
    first_node_type: str
    meta_path: str
    gpu_graph_training: bool
    sage_mode: bool
    samples: str
    train_table_cap: int
    infer_table_cap: int
    excluded_train_pair: str
    infer_node_type: str
    get_degree: bool
    weighted_sample: bool
    return_weight: bool
    pair_label: str
    is_thread_sharding: bool
    accumulate_num: int
    def __init__(self, walk_degree: _Optional[int] = ..., walk_len: _Optional[int] = ..., window: _Optional[int] = ..., once_sample_startid_len: _Optional[int] = ..., sample_times_one_chunk: _Optional[int] = ..., batch_size: _Optional[int] = ..., debug_mode: _Optional[int] = ..., first_node_type: _Optional[str] = ..., meta_path: _Optional[str] = ..., gpu_graph_training: bool = ..., sage_mode: bool = ..., samples: _Optional[str] = ..., train_table_cap: _Optional[int] = ..., infer_table_cap: _Optional[int] = ..., excluded_train_pair: _Optional[str] = ..., infer_node_type: _Optional[str] = ..., get_degree: bool = ..., weighted_sample: bool = ..., return_weight: bool = ..., pair_label: _Optional[str] = ..., is_thread_sharding: bool = ..., accumulate_num: _Optional[int] = ...) -> None: ...
