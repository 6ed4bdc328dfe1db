"""`tdm_sample`: its arguments, and the shard that it makes."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, islice

from fleetfeed import _native
from fleetfeed.common import checks
from fleetfeed.common.frames import caller_level
from fleetfeed.dataset.paddle.tree import Tree
from fleetfeed.dataset.schema.schema import Column, Schema
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.dataset.store.load import Source
from fleetfeed.dataset.store.rows import MemoryRows, Rows
from fleetfeed.dataset.store.shard import FileOrigin, LoadedShard, Shard
from fleetfeed.dataset.store.spill import Spill
from fleetfeed.dataset.store.spill_writers import SpillWriter
from fleetfeed.errors import ConfigError, DataError


def sample(
    shard: Shard,
    tree: Tree,
    settings: Settings,
    budget: Budget,
    *,
    layer_counts: Iterable[int],
    start_layer: int,
    seed: int,
    id_slot: int | str,
    label_slot: int | str | None,
    history_slots: Iterable[int | str] | None,
) -> LoadedShard:
    start = checks.integer("start_sample_layer", start_layer, 1, len(tree.levels) - 1)
    negatives = _negatives(tree, start, layer_counts)
    target, label, histories = _columns(shard.schema, id_slot, label_slot, history_slots)
    samples_per_row = len(negatives) + sum(negatives)
    origin = shard.origin
    # Draws follow a row's file and its record there, so they do not depend on who read it.
    identities = origin.piece_starts([_native.xxh64(s.path, s.start) >> 1 for s in origin.sources])
    sampler = _native.TdmSampler(
        shard.schema.native,
        identities,
        tree.branch,
        tree.levels[start:],
        negatives,
        target.number,
        label.number,
        [column.number for column in histories],
        seed,
        label_slot is None,
    )
    try:
        samples = _samples(sampler, shard, samples_per_row, budget)
    except _native.InvalidKey as error:
        raise DataError(
            f"tdm_sample, with targets in {target.name!r} and labels in {label.name!r}: {error}"
        ) from None
    if left_out := len(shard.rows) - len(samples) // samples_per_row:
        warnings.warn(
            f"tdm_sample left out {left_out} instances that have no target in {target.name!r}",
            RuntimeWarning,
            stacklevel=caller_level(),
        )
    if not isinstance(origin, FileOrigin):
        # Rows that came from other trainers become one source without a name, numbered by rank.
        origin = FileOrigin(settings, (Source(b"", 0, (0,)),))
    counts = iter(sampler.samples_by_piece)
    sources = tuple(
        each._replace(piece_rows=tuple(islice(counts, len(each.piece_rows))))
        for each in origin.sources
    )
    return LoadedShard(samples, replace(origin, sources=sources), shard.merge_size)


def _samples(sampler: _native.TdmSampler, shard: Shard, per_row: int, budget: Budget) -> Rows:
    rows, space = shard.rows, budget.space
    index_bytes = len(rows) * _native.INDEX_BYTES_PER_ROW
    size = (rows.bytes + index_bytes) * per_row
    needed = size + index_bytes
    if rows.store is not None and (space is None or needed <= budget.tightest().available):
        budget.require(needed, f"{per_row} samples of each instance")
        sampler.reserve(len(rows))
        sampler.note(rows.store)
        return MemoryRows(shard.schema, sampler.samples_of(rows.store))
    if space is None:
        raise ConfigError("the rows are on disk, so tdm_sample needs the setting spill_dir")
    budget.for_work().require(index_bytes, "the numbers of the instances", "raise memory_limit")
    sampler.reserve(len(rows))
    space.require_disk(size)
    for part in rows.piles():
        sampler.note(part)
    with space.writing(size):
        writer = SpillWriter(space, shard.schema)
        for part in rows.slices(space.pile_bytes // per_row):
            writer.add(sampler.samples_of(part))
        return Spill(writer.finish())


def _negatives(tree: Tree, start: int, layer_counts: Iterable[int]) -> list[int]:
    given = checks.sequence("tdm_layer_counts", layer_counts)
    negatives = []
    for index, (codes, _) in enumerate(tree.levels[start:]):
        count = checks.integer("a layer count", given[index], 0) if index < len(given) else 1
        if count and len(codes) < 2:
            raise ConfigError(f"level {start + index} of the tree has too few nodes for negatives")
        negatives.append(count)
    return negatives


def _columns(
    schema: Schema,
    id_slot: int | str,
    label_slot: int | str | None,
    history_slots: Iterable[int | str] | None,
) -> tuple[Column, Column, list[Column]]:
    if schema.line_is_batch:
        raise ConfigError("tdm_sample needs one instance per line, not input_type=1")
    target = _find(schema, "id_slot", id_slot)
    others = [c for c in schema.slots.values() if c.kind == _native.ID and c is not target]
    if label_slot is None:
        named = (column for column in others if column.name.lower() == "label")
        label = next(chain(named, (c for c in others if c.number > target.number)), None)
    else:
        label = _find(schema, "label_slot", label_slot)
    if label is None or label is target:
        raise ConfigError(f"tdm_sample needs a label_slot other than {target.name!r}")
    if history_slots is None:
        # Any other id, such as a gender's, may equal some leaf's by chance.
        message = "with_hierarchy changes nothing unless history_slots names the slots of items"
        warnings.warn(message, RuntimeWarning, stacklevel=caller_level())
    given = checks.sequence("history_slots", history_slots or ())
    histories = [_find(schema, "history_slots", slot) for slot in given]
    if target in histories or label in histories:
        raise ConfigError("history_slots must not name the target's slot or the label's")
    return target, label, histories


def _find(schema: Schema, argument: str, slot: object) -> Column:
    if not isinstance(slot, str):
        slot = list(schema.slots)[checks.integer(argument, slot, 0, len(schema.slots) - 1)]
    schema.numeric_slot(argument, slot)
    return schema.key_slot(argument, slot)
