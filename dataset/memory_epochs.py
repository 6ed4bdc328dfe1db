"""Putting the rows of a dataset in memory where a loader's epoch needs them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fleetfeed import _native
from fleetfeed.dataset.batching.epochs import LOADER, Epochs, refuse_state_in_dataset
from fleetfeed.dataset.batching.position import HELD, SHUFFLED, Position
from fleetfeed.dataset.batching.shard_pass import Census, ShardPass, batched
from fleetfeed.dataset.batching.steps import EqualSteps, equal_parts
from fleetfeed.dataset.features.scan import small_parts
from fleetfeed.dataset.fleets import Membership
from fleetfeed.dataset.schema.columns import Columns
from fleetfeed.dataset.setting import Compared
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.shuffle import collectives
from fleetfeed.dataset.shuffle.agreement import agree
from fleetfeed.dataset.shuffle.evening import evened
from fleetfeed.dataset.shuffle.readings import sync_with_readings
from fleetfeed.dataset.shuffle.request import Request
from fleetfeed.dataset.shuffle.routing import routing_of
from fleetfeed.dataset.shuffle.terms import combined, row_terms
from fleetfeed.dataset.shuffle_call import ShuffleCall, pace_of
from fleetfeed.dataset.state import DatasetState
from fleetfeed.dataset.store.shard import Shard, ShuffledShard
from fleetfeed.errors import ConfigTypeError
from fleetfeed.proto.coordinator_pb2 import Contribution
from fleetfeed.proto.terms_pb2 import Terms

_SPARE_BITS = 20  # A census's checksum leaves these out. States store it, so it never changes.


@dataclass
class MemoryEpochs(Epochs):
    state: DatasetState
    settings: Settings
    has_files: bool
    fleet: Membership

    def prepare(self, start: Position) -> None:
        if self._is_so_on_any_rank(start, lambda: self._awaits_keys):
            self._shuffle(start)
        self.steps(start)

    def steps(self, start: Position) -> int:
        if self._awaits_keys:
            raise ConfigTypeError(
                "the steps of groups or of a keyed shuffle are known only once the rows are "
                "shuffled: ask for len after a pass has begun, or make a new loader"
            )
        settings, shard = self._settings_at(start), self._shard
        if not start.shuffle:
            sizes = self._sizes_to_read(self._sizes(), settings)
        elif self._splits_groups:
            sizes = self._members_by_rank(start)
        elif isinstance(shard, ShuffledShard) and self._is_spread:
            return len(ShardPass(shard, replace(settings, features=None), Position()))
        else:
            loan = self.state.now.loan
            is_counted = loan and loan.deal.layout.world_size == self.fleet.world_size
            rows = loan.deal.layout.numbers if loan and is_counted else sum(self._sizes())
            sizes = equal_parts(rows, self.fleet.world_size)
        return len(EqualSteps.over(sizes, settings))

    def check(self, position: Position) -> None:
        settings = self.settings
        if position.shuffle and not (settings.grouping and settings.batching.splits_groups):
            position.require({"kind": SHUFFLED, "slots": self._shard.schema.descriptions})
        else:
            position.require({"kind": HELD})

    def open(self, start: Position) -> ShardPass:
        if self._is_so_on_any_rank(start, lambda: self._needs_shuffle(start)):
            if start.shuffle and self.fleet.world_size > 1:
                one_pass = self._shuffle_call().in_windows(start, may_stay=not self._awaits_keys)
                if one_pass is not None:
                    return one_pass
            self._shuffle(start)
        if start.shuffle:
            self.state.lend_to_loader()
        shard, census, piece_starts = self._shard, None, self._piece_starts()
        if not start.shuffle or self._splits_groups:
            shard, census = self._as_counted(start)
        editor = self.state.now.editor
        settings = self._settings_at(start)
        return ShardPass(
            shard, settings, start, census=census, editor=editor, piece_starts=piece_starts
        )

    @property
    def _shard(self) -> Shard:
        now = self.state.now
        refuse_state_in_dataset(now.loaded_state is not None)
        return now.usable().loaded_shard(self.settings, self.has_files)

    @property
    def _batched(self) -> Shard:
        return batched(self._shard, self.settings)

    @property
    def _splits_groups(self) -> bool:
        return self._shard.groups is not None and self.settings.batching.splits_groups

    @property
    def _is_spread(self) -> bool:
        """Whether a shuffle across these trainers made the shard, which then has equal steps."""
        shard = self._shard
        return isinstance(shard, ShuffledShard) and shard.layout.world_size == self.fleet.world_size

    @property
    def _awaits_keys(self) -> bool:
        """Whether the settings ask for groups, a merge or a key that the rows do not have yet."""
        shard, settings = self._shard, self.settings
        if settings.grouping or shard.groups:
            return not shard.has_groups_for(settings.grouping, self.fleet.world_size)
        key = routing_of(shard, settings).key_of(shard)
        if isinstance(shard, ShuffledShard) and self._is_spread:
            return shard.layout.key != key
        return key is not None

    @property
    def _draws(self) -> bool:
        features = self.settings.features
        return bool(features and features._adopt(self._batched.schema).draws)

    def _piece_starts(self) -> list[int] | None:
        """None unless negatives need numbers that no shuffle has given the rows."""
        if self._is_spread or self._shard.groups or not self._draws:
            return None
        with collectives.collective_call(self.fleet.peers(), LOADER) as exchange:
            return agree(exchange, Request(shard=self._shard)).piece_starts

    def _needs_shuffle(self, start: Position) -> bool:
        return self._awaits_keys or (start.shuffle and not self._lies_as_in(start))

    def _lies_as_in(self, start: Position) -> bool:
        """As it does after a peek, or a pass that was left early."""
        if not (isinstance(shard := self._shard, ShuffledShard) and self._is_spread):
            return False
        layout = shard.layout
        return layout.in_order and (layout.seed, layout.epoch) == (start.seed, start.epoch)

    def _shuffle(self, start: Position) -> None:
        self._shuffle_call().run(start.seed, start.epoch if start.shuffle else 0)

    def _shuffle_call(self) -> ShuffleCall:
        return ShuffleCall(self.state, self.settings, self.has_files, self.fleet.peers())

    def _is_so_on_any_rank(self, start: Position, condition: Callable[[], bool]) -> bool:
        """It also finds ranks that differ in their rows, their settings or their position."""
        peers, settings = self.fleet.peers(), self.settings
        with peers.refusing_on_error(LOADER):
            self.state.now.usable(peers)
            own, (of_rows, hints) = condition(), row_terms(self._shard, peers)
        terms = Terms(
            loaded_state=start.summary,
            settings=settings.terms(Compared.STEPS),
            features=settings.features_digest,
        )
        with peers.call(LOADER) as call:
            terms = combined(self.state.identity(self._shard), terms, of_rows)
            own_part = Contribution(terms=terms, hints=hints, size=int(own), is_last=True)
            return bool(sync_with_readings(call, own_part, self._shard.schema).sizes.largest)

    def _sizes(self) -> list[int]:
        """Each rank's rows. Only the first call for a shard is a collective one."""
        shard, known = self._batched, self.state.sizes_by_shard
        if len(known.get(shard, ())) != self.fleet.world_size:
            with collectives.collective_call(self.fleet.peers(), LOADER) as exchange:
                known[shard] = collectives.gathered_numbers(exchange, len(shard.rows))
        return known[shard]

    def _sizes_to_read(self, held: list[int], settings: Settings) -> list[int]:
        """Rows move only to spare a rank empty batches, and never away from their key's rank.

        Moving numbers them anew, which would change their negatives.
        """
        is_keyed = isinstance(shard := self._shard, ShuffledShard) and shard.layout.key
        if is_keyed or max(held) - min(held) <= 1 or self._draws:
            return held
        has_empty_batch = EqualSteps.over(held, settings).has_empty_batch
        return equal_parts(sum(held), len(held)) if has_empty_batch else held

    def _as_counted(self, start: Position) -> tuple[Shard, Census]:
        """The rows of a pass whose position counts steps, and what makes those steps equal."""
        shard, copies = self._batched, self.state.evened_shards
        with collectives.collective_call(self.fleet.peers(), LOADER) as exchange:
            held = collectives.gathered_numbers(exchange, len(shard.rows))
            self.state.sizes_by_shard[shard] = held
            sizes = held if start.shuffle else self._sizes_to_read(held, self._settings_at(start))
            # An epoch that began on the rows as they are held, as in a state 1, goes on so.
            is_uneven = start.basis.get("largest_shard") == max(held) > max(sizes)
            if is_uneven or start.basis.get("is_never_evened"):
                sizes = held
            own = self._shard.checksum_in_order * (2 * exchange.rank + 1) % 2**64 >> _SPARE_BITS
            census = Census(sizes, f"{sum(collectives.gathered_numbers(exchange, own)):x}")
            if sizes == held:
                return shard, census
            if collectives.largest(
                exchange, int(shard not in copies or copies[shard][0] != census)
            ):
                rows = evened(exchange, self._request_to_even(shard), held)
                copies[shard] = census, Shard(rows, shard.origin, shard.merge_size, shard.groups)
        return copies[shard][1], census

    def _request_to_even(self, shard: Shard) -> Request:
        settings = self.settings
        return Request(
            shard=shard,
            budget=self.state.budget(settings),
            pace=pace_of(settings),
            may_share_memory=settings.may_share_memory,
        )

    def _members_by_rank(self, start: Position) -> list[int]:
        """Groups differ in size, so each epoch deals a rank another number of their rows."""
        shard, ranks = self._shard, self.fleet.world_size
        if ranks == 1:
            return [len(self._batched.rows)]
        assert isinstance(shard, ShuffledShard)
        if shard.layout.member_sizes and self._lies_as_in(start):
            return list(shard.layout.member_sizes)
        order = _native.Permutation(shard.layout.numbers, start.seed, start.epoch)
        counts = np.zeros(ranks, np.uint64)
        with collectives.collective_call(self.fleet.peers(), LOADER) as exchange:
            for groups in filter(len, small_parts(shard.rows)):
                positions = order.positions(_native.instance_numbers(groups, [0]).tolist())
                offsets = Columns.of(shard.schema, groups).group_offsets
                assert offsets is not None
                np.add.at(counts, np.array(positions) % ranks, np.diff(offsets).astype(np.uint64))
            collectives.add_up(exchange, counts)
        return list(map(int, counts))
