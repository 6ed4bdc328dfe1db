"""What ranks must agree on: stating it for a dataset's rows, and finding where they differ."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from weakref import WeakKeyDictionary

from fleetfeed import _native
from fleetfeed.common.messages import name_ranks
from fleetfeed.dataset.loading.stream import Stream
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.setting import Compared
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.shuffle.exchange import Peers
from fleetfeed.dataset.shuffle.same_files import files_read_of
from fleetfeed.dataset.store.shard import FileOrigin, Shard
from fleetfeed.errors import FleetError
from fleetfeed.proto.terms_pb2 import FilesRead, Terms

# How an error names a term, where that is not the name of a setting. {} is the key of a map.
_LABELS = {
    "operation": "the collective call",
    "dataset": "the dataset's number (of {} created)",
    "data": "the data",
    "shared_files": "the list passed with share_among",
    "file_list": "the list passed to get_file_shard (sort it, or use ff.read)",
    "routing": "the routing",
    "field_count": "the number of fields",
    "fields": "field {}",
    "settings": "{}",
    "hashed": "hashed, for slot {}",
    "defaults": "the default of slot {}",
    "cell_rules": "the rules of slot {}",
    "id_base": "the base that their files' ids seem to have (set id_base)",
    "columns": "the columns of slot {}",
    "features": "the features, vocabularies included",
    "arguments": "the argument {}",
    "loaded_state": "the position, or the loaded state",
    "preparation": "what prepare_shuffle has staged",
    "steps_taken": "the steps taken in this pass",
    "has_seed": "having a seed",
}
# Reading the files' ends again for each call would be slow, and they may be gone by then.
_files_read: WeakKeyDictionary[Shard, FilesRead] = WeakKeyDictionary()


def row_terms(shard: Shard, peers: Peers) -> tuple[Terms, Terms]:
    """What must be true of every rank's rows alike, and what only should."""
    origin, terms = shard.origin, field_terms(shard.schema)
    if not isinstance(origin, FileOrigin):
        return terms, Terms()
    if peers.world_size > 1 and not origin.shared_files:
        if shard not in _files_read:
            _files_read[shard] = _files_read_for(shard, origin)
        terms.files_read.CopyFrom(_files_read[shard])
    if origin.settings is None:
        return terms, Terms()
    file_list = peers.describe_file_list(origin.listed)
    reading, hints = reading_terms(origin.settings, origin.shared_files, file_list)
    return combined(terms, reading, Terms(id_base=origin.id_base)), hints


def _files_read_for(shard: Shard, origin: FileOrigin) -> FilesRead:
    def rows_checksum() -> int:
        rows = [source.rows for source in origin.sources]
        starts = origin.piece_starts([*accumulate(rows, initial=0)][:-1])
        return sum(_native.checksum(pile, starts) for pile in shard.rows.piles()) % 2**64

    files = [(os.fsdecode(source.path), source.rows) for source in origin.sources]
    is_piped = origin.settings is not None and origin.settings.pipes
    return files_read_of(files, origin.folder, is_piped, rows_checksum)


def stream_terms(stream: Stream, peers: Peers) -> tuple[Terms, Terms]:
    """The same for a stream, once it has given rows."""
    inputs, settings = stream.inputs, stream.settings
    file_list = peers.describe_file_list(inputs.listed)
    terms, hints = reading_terms(settings, inputs.shared_files, file_list)
    terms.MergeFrom(Terms(id_base=stream.findings.id_base))
    if peers.world_size > 1 and not inputs.shared_files:
        files = [(piece.file.key, piece.file.size) for piece in inputs.pieces]
        files_read = files_read_of(
            files, inputs.folder, settings.pipes, lambda: stream.first_rows_checksum
        )
        terms.files_read.CopyFrom(files_read)
    return terms, hints


def field_terms(schema: Schema) -> Terms:
    return Terms(
        field_count=len(schema.descriptions),
        fields=dict(enumerate(schema.descriptions, 1)),
        input_type=int(schema.line_is_batch),
        drop_zeros=schema.drop_zeros,
    )


def argument_terms(**arguments: object) -> Terms:
    return Terms(arguments={name: ascii(value) for name, value in arguments.items()})


def reading_terms(settings: Settings, shared_files: str, file_list: str) -> tuple[Terms, Terms]:
    """How this rank read its files: what must equal the other ranks', and what only should.

    Ranks with files of their own may have them in other formats, and under other paths. Ranks that
    share one list out must read it alike.
    """
    slots = {repr(each.name): each for each in settings.use_var if each.used}
    terms = Terms(
        shared_files=shared_files or "none",
        file_list=file_list or None,
        hashed={name: str(slot.hashed) for name, slot in slots.items()},
        defaults={name: ascii(slot.default) for name, slot in slots.items()},
        drop_zeros=settings.drop_zeros,
        settings=settings.terms(Compared.VALUES),
    )
    hints = Terms(
        columns={name: str(list(slot.columns or [slot.name])) for name, slot in slots.items()},
        cell_rules={name: ascii(slot.cell_rules) for name, slot in slots.items()},
        settings=settings.terms(Compared.SHARED_FILES),
    )
    return (combined(terms, hints), Terms()) if shared_files else (terms, hints)


def combined(*parts: Terms) -> Terms:
    return Terms.FromString(b"".join(part.SerializeToString() for part in parts))


def differences(terms_by_rank: Sequence[Terms]) -> Iterator[FleetError]:
    """An error for each term in which the ranks differ, in the order of terms.proto."""
    if all(terms == terms_by_rank[0] for terms in terms_by_rank):
        return
    ranks: dict[tuple[int, object, str], dict[str, list[int]]] = defaultdict(dict)
    for rank, terms in enumerate(terms_by_rank):
        for field, stated in terms.ListFields():
            if field.name == "files_read":
                continue
            for key, value in stated.items() if isinstance(stated, Mapping) else [("", stated)]:
                label = _LABELS.get(field.name, field.name).format(key)
                ranks[field.number, key, label].setdefault(str(value), []).append(rank)
    for (_, _, label), by_value in sorted(ranks.items()):
        if len(by_value) > 1:
            # The largest group is taken to be right; among equals, that of the lowest rank.
            majority = max(by_value.values(), key=len)
            odd = [rank for group in by_value.values() if group is not majority for rank in group]
            shown = "; ".join(f"{value} on {name_ranks(each)}" for value, each in by_value.items())
            yield FleetError(f"the ranks differ in {label}: {shown}", ranks=odd)
