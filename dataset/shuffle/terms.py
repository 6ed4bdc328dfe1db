"""What ranks must agree on: stating it for a dataset's rows, and finding where they differ."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from fleetfeed.common.messages import name_ranks
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.shuffle.exchange import Peers
from fleetfeed.dataset.store.shard import FileOrigin, Shard
from fleetfeed.errors import FleetError
from fleetfeed.proto.terms_pb2 import Terms

# How an error names a term, where that is not the name of a setting. {} is the key of a map.
_LABELS = {
    "operation": "the collective call",
    "dataset": "the dataset's number (of {} created)",
    "data": "the data",
    "shared_files": "the list passed with share_among",
    "file_list": "the list passed to get_file_shard",
    "routing": "the routing",
    "field_count": "the number of fields",
    "fields": "field {}",
    "hashed": "hashed, for slot {}",
    "hashed_strings": "hashing the strings of column {!r} (see parse_strings)",
    "columns": "the columns of slot {}",
    "features": "the features, vocabularies included",
    "arguments": "the argument {}",
    "loaded_state": "the loaded state",
    "preparation": "what prepare_shuffle has staged",
    "steps_taken": "the steps taken in this pass",
    "has_seed": "having a seed",
}


def row_terms(shard: Shard, peers: Peers) -> tuple[Terms, Terms]:
    """What must be true of every rank's rows alike, and what only should."""
    origin, terms = shard.origin, field_terms(shard.schema)
    if not isinstance(origin, FileOrigin) or origin.settings is None:
        return terms, Terms()
    file_list = peers.describe_file_list(each.path for each in origin.sources)
    reading, hints = reading_terms(origin.settings, origin.shared_files, file_list)
    reading.hashed_strings.update(origin.hashed_strings)
    return combined(terms, reading), hints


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
        hashed={name: slot.hashed for name, slot in slots.items()},
        missing_value=settings.missing_value,
        drop_zeros=settings.drop_zeros,
    )
    hints = Terms(
        file_list=file_list or None,
        data_format=settings.data_format,
        columns={name: str(list(slot.columns or [slot.name])) for name, slot in slots.items()},
        column_names=str(list(settings.column_names)),
        list_separator=repr(settings.list_separator),
        decimal=repr(settings.decimal),
        null_values=repr(settings.null_values),
        time_format=repr(settings.time_format),
        quoting=f"quote={settings.quote!r}, escape={settings.escape!r}",
        index_column=repr(settings.index_column),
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
