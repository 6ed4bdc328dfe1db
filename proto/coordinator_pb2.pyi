from fleetfeed.proto import common_pb2 as _common_pb2
from fleetfeed.proto import terms_pb2 as _terms_pb2
from fleetfeed.proto import value_pb2 as _value_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class JoinRequest(_message.Message):
    __slots__ = ("protocol_version", "rank", "world_size", "nonce", "process", "port", "host", "has_token", "handover_socket")
    PROTOCOL_VERSION_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    WORLD_SIZE_FIELD_NUMBER: _ClassVar[int]
    NONCE_FIELD_NUMBER: _ClassVar[int]
    PROCESS_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    HAS_TOKEN_FIELD_NUMBER: _ClassVar[int]
    HANDOVER_SOCKET_FIELD_NUMBER: _ClassVar[int]
    protocol_version: int
    rank: int
    world_size: int
    nonce: str
    process: str
    port: int
    host: str
    has_token: bool
    handover_socket: str
    def __init__(self, protocol_version: _Optional[int] = ..., rank: _Optional[int] = ..., world_size: _Optional[int] = ..., nonce: _Optional[str] = ..., process: _Optional[str] = ..., port: _Optional[int] = ..., host: _Optional[str] = ..., has_token: bool = ..., handover_socket: _Optional[str] = ...) -> None: ...

class Roster(_message.Message):
    __slots__ = ("fault", "job", "missing", "addresses")
    FAULT_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    ADDRESSES_FIELD_NUMBER: _ClassVar[int]
    fault: _common_pb2.Fault
    job: str
    missing: _containers.RepeatedScalarFieldContainer[int]
    addresses: _containers.RepeatedCompositeFieldContainer[Address]
    def __init__(self, fault: _Optional[_Union[_common_pb2.Fault, _Mapping]] = ..., job: _Optional[str] = ..., missing: _Optional[_Iterable[int]] = ..., addresses: _Optional[_Iterable[_Union[Address, _Mapping]]] = ...) -> None: ...

class Address(_message.Message):
    __slots__ = ("host", "port", "handover_socket")
    HOST_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    HANDOVER_SOCKET_FIELD_NUMBER: _ClassVar[int]
    host: str
    port: int
    handover_socket: str
    def __init__(self, host: _Optional[str] = ..., port: _Optional[int] = ..., handover_socket: _Optional[str] = ...) -> None: ...

class Contribution(_message.Message):
    __slots__ = ("envelope", "sync_index", "is_last", "lasts", "terms", "hints", "readings", "barrier", "reduce", "gather", "agree", "count", "vote", "size", "round", "need")
    ENVELOPE_FIELD_NUMBER: _ClassVar[int]
    SYNC_INDEX_FIELD_NUMBER: _ClassVar[int]
    IS_LAST_FIELD_NUMBER: _ClassVar[int]
    LASTS_FIELD_NUMBER: _ClassVar[int]
    TERMS_FIELD_NUMBER: _ClassVar[int]
    HINTS_FIELD_NUMBER: _ClassVar[int]
    READINGS_FIELD_NUMBER: _ClassVar[int]
    BARRIER_FIELD_NUMBER: _ClassVar[int]
    REDUCE_FIELD_NUMBER: _ClassVar[int]
    GATHER_FIELD_NUMBER: _ClassVar[int]
    AGREE_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    VOTE_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    NEED_FIELD_NUMBER: _ClassVar[int]
    envelope: _common_pb2.Envelope
    sync_index: int
    is_last: bool
    lasts: bool
    terms: _terms_pb2.Terms
    hints: _terms_pb2.Terms
    readings: _containers.RepeatedScalarFieldContainer[str]
    barrier: Barrier
    reduce: _value_pb2.Array
    gather: _value_pb2.Value
    agree: Agree
    count: Count
    vote: Vote
    size: int
    round: Round
    need: Need
    def __init__(self, envelope: _Optional[_Union[_common_pb2.Envelope, _Mapping]] = ..., sync_index: _Optional[int] = ..., is_last: bool = ..., lasts: bool = ..., terms: _Optional[_Union[_terms_pb2.Terms, _Mapping]] = ..., hints: _Optional[_Union[_terms_pb2.Terms, _Mapping]] = ..., readings: _Optional[_Iterable[str]] = ..., barrier: _Optional[_Union[Barrier, _Mapping]] = ..., reduce: _Optional[_Union[_value_pb2.Array, _Mapping]] = ..., gather: _Optional[_Union[_value_pb2.Value, _Mapping]] = ..., agree: _Optional[_Union[Agree, _Mapping]] = ..., count: _Optional[_Union[Count, _Mapping]] = ..., vote: _Optional[_Union[Vote, _Mapping]] = ..., size: _Optional[int] = ..., round: _Optional[_Union[Round, _Mapping]] = ..., need: _Optional[_Union[Need, _Mapping]] = ...) -> None: ...

class SyncResult(_message.Message):
    __slots__ = ("fault", "reduced", "gathered", "agreement", "incoming", "sizes", "round", "grant", "warnings", "readings")
    FAULT_FIELD_NUMBER: _ClassVar[int]
    REDUCED_FIELD_NUMBER: _ClassVar[int]
    GATHERED_FIELD_NUMBER: _ClassVar[int]
    AGREEMENT_FIELD_NUMBER: _ClassVar[int]
    INCOMING_FIELD_NUMBER: _ClassVar[int]
    SIZES_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    GRANT_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    READINGS_FIELD_NUMBER: _ClassVar[int]
    fault: _common_pb2.Fault
    reduced: _value_pb2.Array
    gathered: _value_pb2.Values
    agreement: Agreement
    incoming: Counts
    sizes: Sizes
    round: RoundResult
    grant: Grant
    warnings: _containers.RepeatedScalarFieldContainer[str]
    readings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, fault: _Optional[_Union[_common_pb2.Fault, _Mapping]] = ..., reduced: _Optional[_Union[_value_pb2.Array, _Mapping]] = ..., gathered: _Optional[_Union[_value_pb2.Values, _Mapping]] = ..., agreement: _Optional[_Union[Agreement, _Mapping]] = ..., incoming: _Optional[_Union[Counts, _Mapping]] = ..., sizes: _Optional[_Union[Sizes, _Mapping]] = ..., round: _Optional[_Union[RoundResult, _Mapping]] = ..., grant: _Optional[_Union[Grant, _Mapping]] = ..., warnings: _Optional[_Iterable[str]] = ..., readings: _Optional[_Iterable[str]] = ...) -> None: ...

class Barrier(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Agree(_message.Message):
    __slots__ = ("seed", "epoch", "numbered", "sources", "neighbours", "must_copy", "folder", "ignores_spelling", "may_stay", "bytes")
    SEED_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    NUMBERED_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    NEIGHBOURS_FIELD_NUMBER: _ClassVar[int]
    MUST_COPY_FIELD_NUMBER: _ClassVar[int]
    FOLDER_FIELD_NUMBER: _ClassVar[int]
    IGNORES_SPELLING_FIELD_NUMBER: _ClassVar[int]
    MAY_STAY_FIELD_NUMBER: _ClassVar[int]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    seed: int
    epoch: int
    numbered: int
    sources: _containers.RepeatedCompositeFieldContainer[Source]
    neighbours: _containers.RepeatedScalarFieldContainer[int]
    must_copy: bool
    folder: bytes
    ignores_spelling: bool
    may_stay: bool
    bytes: int
    def __init__(self, seed: _Optional[int] = ..., epoch: _Optional[int] = ..., numbered: _Optional[int] = ..., sources: _Optional[_Iterable[_Union[Source, _Mapping]]] = ..., neighbours: _Optional[_Iterable[int]] = ..., must_copy: bool = ..., folder: _Optional[bytes] = ..., ignores_spelling: bool = ..., may_stay: bool = ..., bytes: _Optional[int] = ...) -> None: ...

class Source(_message.Message):
    __slots__ = ("path", "start", "rows")
    PATH_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    path: bytes
    start: int
    rows: int
    def __init__(self, path: _Optional[bytes] = ..., start: _Optional[int] = ..., rows: _Optional[int] = ...) -> None: ...

class Agreement(_message.Message):
    __slots__ = ("seed", "epoch", "numbers", "source_starts", "neighbours", "on_one_host", "follows_spelling", "in_windows", "bytes")
    SEED_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    SOURCE_STARTS_FIELD_NUMBER: _ClassVar[int]
    NEIGHBOURS_FIELD_NUMBER: _ClassVar[int]
    ON_ONE_HOST_FIELD_NUMBER: _ClassVar[int]
    FOLLOWS_SPELLING_FIELD_NUMBER: _ClassVar[int]
    IN_WINDOWS_FIELD_NUMBER: _ClassVar[int]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    seed: int
    epoch: int
    numbers: int
    source_starts: _containers.RepeatedScalarFieldContainer[int]
    neighbours: _containers.RepeatedScalarFieldContainer[int]
    on_one_host: bool
    follows_spelling: bool
    in_windows: bool
    bytes: int
    def __init__(self, seed: _Optional[int] = ..., epoch: _Optional[int] = ..., numbers: _Optional[int] = ..., source_starts: _Optional[_Iterable[int]] = ..., neighbours: _Optional[_Iterable[int]] = ..., on_one_host: bool = ..., follows_spelling: bool = ..., in_windows: bool = ..., bytes: _Optional[int] = ...) -> None: ...

class Count(_message.Message):
    __slots__ = ("outgoing", "headrooms", "copies", "working_bytes_per_row", "checksum", "maps_rows", "may_spill", "needs_rounds", "slice_bytes", "forms_groups")
    OUTGOING_FIELD_NUMBER: _ClassVar[int]
    HEADROOMS_FIELD_NUMBER: _ClassVar[int]
    COPIES_FIELD_NUMBER: _ClassVar[int]
    WORKING_BYTES_PER_ROW_FIELD_NUMBER: _ClassVar[int]
    CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    MAPS_ROWS_FIELD_NUMBER: _ClassVar[int]
    MAY_SPILL_FIELD_NUMBER: _ClassVar[int]
    NEEDS_ROUNDS_FIELD_NUMBER: _ClassVar[int]
    SLICE_BYTES_FIELD_NUMBER: _ClassVar[int]
    FORMS_GROUPS_FIELD_NUMBER: _ClassVar[int]
    outgoing: bytes
    headrooms: _containers.RepeatedCompositeFieldContainer[Headroom]
    copies: int
    working_bytes_per_row: int
    checksum: int
    maps_rows: bool
    may_spill: bool
    needs_rounds: bool
    slice_bytes: int
    forms_groups: bool
    def __init__(self, outgoing: _Optional[bytes] = ..., headrooms: _Optional[_Iterable[_Union[Headroom, _Mapping]]] = ..., copies: _Optional[int] = ..., working_bytes_per_row: _Optional[int] = ..., checksum: _Optional[int] = ..., maps_rows: bool = ..., may_spill: bool = ..., needs_rounds: bool = ..., slice_bytes: _Optional[int] = ..., forms_groups: bool = ...) -> None: ...

class Headroom(_message.Message):
    __slots__ = ("name", "pool", "available", "is_disk")
    NAME_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    AVAILABLE_FIELD_NUMBER: _ClassVar[int]
    IS_DISK_FIELD_NUMBER: _ClassVar[int]
    name: str
    pool: str
    available: int
    is_disk: bool
    def __init__(self, name: _Optional[str] = ..., pool: _Optional[str] = ..., available: _Optional[int] = ..., is_disk: bool = ...) -> None: ...

class Need(_message.Message):
    __slots__ = ("bytes", "headrooms", "may_spill", "work", "cure")
    BYTES_FIELD_NUMBER: _ClassVar[int]
    HEADROOMS_FIELD_NUMBER: _ClassVar[int]
    MAY_SPILL_FIELD_NUMBER: _ClassVar[int]
    WORK_FIELD_NUMBER: _ClassVar[int]
    CURE_FIELD_NUMBER: _ClassVar[int]
    bytes: int
    headrooms: _containers.RepeatedCompositeFieldContainer[Headroom]
    may_spill: bool
    work: str
    cure: str
    def __init__(self, bytes: _Optional[int] = ..., headrooms: _Optional[_Iterable[_Union[Headroom, _Mapping]]] = ..., may_spill: bool = ..., work: _Optional[str] = ..., cure: _Optional[str] = ...) -> None: ...

class Grant(_message.Message):
    __slots__ = ("fits", "portion")
    FITS_FIELD_NUMBER: _ClassVar[int]
    PORTION_FIELD_NUMBER: _ClassVar[int]
    fits: bool
    portion: Headroom
    def __init__(self, fits: bool = ..., portion: _Optional[_Union[Headroom, _Mapping]] = ...) -> None: ...

class Counts(_message.Message):
    __slots__ = ("tallies", "checksum", "in_rounds", "slice_bytes")
    TALLIES_FIELD_NUMBER: _ClassVar[int]
    CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    IN_ROUNDS_FIELD_NUMBER: _ClassVar[int]
    SLICE_BYTES_FIELD_NUMBER: _ClassVar[int]
    tallies: bytes
    checksum: int
    in_rounds: bool
    slice_bytes: int
    def __init__(self, tallies: _Optional[bytes] = ..., checksum: _Optional[int] = ..., in_rounds: bool = ..., slice_bytes: _Optional[int] = ...) -> None: ...

class Round(_message.Message):
    __slots__ = ("outgoing", "room", "checksum")
    OUTGOING_FIELD_NUMBER: _ClassVar[int]
    ROOM_FIELD_NUMBER: _ClassVar[int]
    CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    outgoing: bytes
    room: int
    checksum: int
    def __init__(self, outgoing: _Optional[bytes] = ..., room: _Optional[int] = ..., checksum: _Optional[int] = ...) -> None: ...

class RoundResult(_message.Message):
    __slots__ = ("incoming", "may_send", "is_over", "checksum")
    INCOMING_FIELD_NUMBER: _ClassVar[int]
    MAY_SEND_FIELD_NUMBER: _ClassVar[int]
    IS_OVER_FIELD_NUMBER: _ClassVar[int]
    CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    incoming: bytes
    may_send: bool
    is_over: bool
    checksum: int
    def __init__(self, incoming: _Optional[bytes] = ..., may_send: bool = ..., is_over: bool = ..., checksum: _Optional[int] = ...) -> None: ...

class Sizes(_message.Message):
    __slots__ = ("smallest", "largest", "total")
    SMALLEST_FIELD_NUMBER: _ClassVar[int]
    LARGEST_FIELD_NUMBER: _ClassVar[int]
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    smallest: int
    largest: int
    total: int
    def __init__(self, smallest: _Optional[int] = ..., largest: _Optional[int] = ..., total: _Optional[int] = ...) -> None: ...

class Vote(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class AbortRequest(_message.Message):
    __slots__ = ("envelope", "fault", "waited", "is_leaving")
    ENVELOPE_FIELD_NUMBER: _ClassVar[int]
    FAULT_FIELD_NUMBER: _ClassVar[int]
    WAITED_FIELD_NUMBER: _ClassVar[int]
    IS_LEAVING_FIELD_NUMBER: _ClassVar[int]
    envelope: _common_pb2.Envelope
    fault: _common_pb2.Fault
    waited: float
    is_leaving: bool
    def __init__(self, envelope: _Optional[_Union[_common_pb2.Envelope, _Mapping]] = ..., fault: _Optional[_Union[_common_pb2.Fault, _Mapping]] = ..., waited: _Optional[float] = ..., is_leaving: bool = ...) -> None: ...

class Ending(_message.Message):
    __slots__ = ("fault",)
    FAULT_FIELD_NUMBER: _ClassVar[int]
    fault: _common_pb2.Fault
    def __init__(self, fault: _Optional[_Union[_common_pb2.Fault, _Mapping]] = ...) -> None: ...

class Ranks(_message.Message):
    __slots__ = ("ranks",)
    RANKS_FIELD_NUMBER: _ClassVar[int]
    ranks: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, ranks: _Optional[_Iterable[int]] = ...) -> None: ...
