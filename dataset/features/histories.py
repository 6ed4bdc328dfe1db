"""The operations that look at the other rows of a group: what they need, and how they compile."""

from collections.abc import Iterable
from dataclasses import replace

from fleetfeed.dataset.features.expression import Expression, operands_first
from fleetfeed.dataset.features.operands import Nodes, Term
from fleetfeed.errors import ConfigError

_OF_GROUPS = "history", "later_rows"


def needs_groups(results: Iterable[Expression]) -> bool:
    """Whether one of them looks at the other rows of a group."""
    return any(part._operation in _OF_GROUPS for part in operands_first(results))


def read_by_histories(results: Iterable[Expression]) -> list[str]:
    """The slots that the rows of a request's past must have."""
    histories = [part for part in operands_first(results) if part._operation == "history"]
    return sorted({p._arguments[0] for p in operands_first(histories) if p._operation == "col"})


def history(nodes: Nodes, term: Term, most: int, where: Term | bool | None = None) -> Term:
    """In saved features of version 1 it has no `where`, and sees all rows that are before it."""
    _require_groups(nodes)
    order = None if where is None else _order_column(nodes)
    if term.shape is not None and not term.is_single:
        raise ConfigError(f"it takes one value for each row, or ragged ones, not {term}")
    if isinstance(where, Term):
        if where.kind != "bool" or not (where.is_single or where.shape is None):
            raise ConfigError(f"where must be a comparison with one result for a row, not {where}")
        term = nodes.call("where", term, where, shape=None, lengths=(where.node, term.lengths))
    node = nodes.program.history(term.node, nodes.program.moments(order), most)
    return replace(term, node=node, shape=None, lengths=("history", most, order, term.lengths))


def later_rows(nodes: Nodes) -> Term:
    _require_groups(nodes)
    _order_column(nodes)
    return Term(nodes.program.later_rows(), "integer", ())


def _require_groups(nodes: Nodes) -> None:
    if nodes.stored.members is None and not nodes.is_request:
        raise ConfigError(
            "the rows are not in groups, which need the setting group_by and then a shuffle: read "
            "them through a Loader, or call global_shuffle first"
        )


def _order_column(nodes: Nodes) -> int | None:
    """Only a request's rows may be in the order that they are given in."""
    if (name := nodes.stored.order_by) is None:
        if nodes.is_request:
            return None
        raise ConfigError(
            "nothing says which rows of a group are earlier: set order_by to the slot of their time"
        )
    if nodes.stored.has_partial_groups:
        raise ConfigError(
            "local_shuffle grouped only this trainer's part of each group's rows: call "
            "global_shuffle, or read the dataset through a loader"
        )
    slot, cure = nodes.schema.variables[name], f'declare it as ff.Slot({name!r}, "time")'
    if slot.hashed or slot.buckets:
        raise ConfigError(f"order_by names {name!r}, whose hashes or buckets have no order: {cure}")
    if slot.dtype == "float32":
        raise ConfigError(
            f"order_by names {name!r}, and a float32 rounds a time to minutes: {cure} with its "
            'unit=, or as "int64"'
        )
    if name in nodes.stored.cut_times:
        raise ConfigError(
            f"order_by names {name!r}, whose times have lost their fractions of a second: {cure}"
        )
    return nodes.schema.slots[name].number
