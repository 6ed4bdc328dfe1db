"""The dataset that holds a trainer's instances in memory."""

import logging
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from fleetfeed.dataset import checks, loader, peers
from fleetfeed.dataset.base import DatasetBase
from fleetfeed.dataset.batch import Batch
from fleetfeed.dataset.frames import dropping_locals_on_error
from fleetfeed.dataset.holding import Holding
from fleetfeed.dataset.peers import FleetLike, Peers, ShuffleRequest, Terms
from fleetfeed.dataset.report import ShuffleReport
from fleetfeed.dataset.share import Share, draw_seed
from fleetfeed.dataset.steps import batch_bounds, step_count
from fleetfeed.errors import ConfigError

_log = logging.getLogger("fleetfeed")


class InMemoryDataset(DatasetBase):
    """Loads files into memory, shuffles them here or across trainers, and yields batches."""

    _created = 0

    def __init__(self) -> None:
        super().__init__()
        self._holding = Holding()
        InMemoryDataset._created += 1
        self._ordinal = InMemoryDataset._created

    def _init_distributed_settings(self, **settings: Any) -> None:
        """Paddle's name for `update_settings`."""
        self.update_settings(**settings)

    def load_into_memory(self, is_shuffle: bool = False) -> None:
        """Reads this trainer's files; `is_shuffle` adds a local shuffle. Never a collective call.

        The new data replaces the old only once all of it has been read.
        """
        with self._holding.changing("load_into_memory"), dropping_locals_on_error():
            try:
                if not self._settings.use_var:
                    raise ConfigError("the dataset has no slots: call init(use_var=[...]) first")
                held = self._holding.share.store.memory if self._holding.share else 0
                share = loader.load(self._paths, self._settings, held)
                self._holding.replace(share.shuffled_locally(draw_seed()) if is_shuffle else share)
            except BaseException as error:
                self._holding.load_failure = f"{type(error).__name__}: {error}"
                raise
            finally:
                if peers.current:
                    peers.current.note_load(self._holding.load_failure)

    def release_memory(self) -> None:
        """Drops the data. Its memory returns once no pass is still reading it."""
        with self._holding.changing("release_memory"):
            self._holding.replace(None)

    def local_shuffle(self, seed: int | None = None) -> None:
        """Permutes this trainer's present order; with no seed, differently every time."""
        seed = checks.optional_uint64("seed", seed)
        with self._holding.changing("local_shuffle"):
            share = self._loaded(self._holding.certain())
            self._holding.share = share.shuffled_locally(draw_seed() if seed is None else seed)

    def global_shuffle(
        self,
        fleet: FleetLike | None = None,
        thread_num: int = 12,
        *,
        seed: int | None = None,
        epoch: int | None = None,
    ) -> ShuffleReport:
        """Deals all trainers' instances out again, in an order fixed by `seed` and `epoch`.

        Every trainer of `fleet` must call it. It sends to `thread_num` peers at a time (-1: the
        dataset's `thread_num`). With no seed the last one is kept, or rank 0 draws one. With no
        epoch it is the last one plus one, from 0. A `FleetError` other than `ShuffleInDoubt` leaves
        every trainer's data as it was.
        """
        others = _peers_of(fleet)
        if fleet is None and peers.current:
            warnings.warn(
                "global_shuffle() without a fleet shuffles only this trainer's instances; "
                "call global_shuffle(fleet) to shuffle across trainers",
                RuntimeWarning,
                stacklevel=2,
            )
        with dropping_locals_on_error():
            report = self._shuffle(others, thread_num, seed, epoch)
        _log.info("%s", report)
        return report

    def get_memory_data_size(self, fleet: FleetLike | None = None) -> int:
        """The instances held now: by this trainer or, as a collective call, by all of `fleet`."""
        return self._size("get_memory_data_size", fleet, only_shuffled=False)

    def get_shuffle_data_size(self, fleet: FleetLike | None = None) -> int:
        """As `get_memory_data_size` once the data has been through a global shuffle; 0 before."""
        return self._size("get_shuffle_data_size", fleet, only_shuffled=True)

    def __len__(self) -> int:
        """The batches in one pass; after a global shuffle, the same on every trainer."""
        share = self._holding.readable()
        return self._steps(share) if share else 0

    def __iter__(self) -> Iterator[Batch]:
        """One pass over the data as it is now, whatever is shuffled or released meanwhile."""
        share = self._loaded(self._holding.readable())
        bounds = batch_bounds(len(share.store), self._settings.batch_size, self._steps(share))
        return (Batch(share.schema, share.store, first, last) for first, last in bounds)

    def _steps(self, share: Share) -> int:
        return step_count(share.largest_share or len(share.store), self._settings.batch_size)

    def _loaded(self, share: Share | None) -> Share:
        if share is None and self._paths:
            raise ConfigError("the dataset's files are not loaded: call load_into_memory() first")
        return share or loader.empty_share(self._settings)

    def _shuffle(
        self, others: Peers | None, thread_num: int, seed: int | None, epoch: int | None
    ) -> ShuffleReport:
        with ExitStack() as stack:
            with peers.preparing(others, "global_shuffle"):
                stack.enter_context(self._holding.changing("global_shuffle"))
                request = self._shuffle_request(others, thread_num, seed, epoch)
            return (
                others.shuffle(request, self._holding) if others else self._shuffle_alone(request)
            )

    def _shuffle_request(
        self, others: Peers | None, thread_num: int, seed: int | None, epoch: int | None
    ) -> ShuffleRequest:
        holding, settings = self._holding, self._settings
        streams = settings.thread_num if thread_num == -1 else thread_num
        share = self._loaded(holding.for_peers() if others else holding.certain())
        follows_rank_0 = holding.missed_a_decision and others is not None and others.rank != 0
        unstated = {
            "seed": follows_rank_0 and seed is None,
            "epoch": follows_rank_0 and epoch is None,
        }
        seed = checks.optional_uint64("seed", holding.seed if seed is None else seed)
        epoch = holding.next_epoch if epoch is None else epoch
        terms = {
            **self._identity(share),
            **self._shuffle_terms(share),
            "seed": "none" if seed is None else str(seed),
            "epoch": str(epoch),
        }
        return ShuffleRequest(
            share,
            settings,
            terms={name: value for name, value in terms.items() if not unstated.get(name)},
            seed=seed,
            epoch=checks.integer("epoch", epoch, 0, checks.MAX_UINT64),
            streams=checks.integer("thread_num", streams, 1),
        )

    def _shuffle_alone(self, request: ShuffleRequest) -> ShuffleReport:
        started = time.perf_counter()
        seed = draw_seed() if request.seed is None else request.seed
        share = request.share.shuffled_alone(seed, request.epoch)
        self._holding.commit(share, seed, request.epoch)
        return ShuffleReport(
            seed=seed,
            epoch=request.epoch,
            instances=len(share.store),
            seconds=time.perf_counter() - started,
        )

    def _size(self, operation: str, fleet: FleetLike | None, only_shuffled: bool) -> int:
        others = _peers_of(fleet)
        with peers.preparing(others, operation):
            held = self._holding.for_peers() if others else self._holding.readable()
        share = held or loader.empty_share(self._settings)
        count = 0 if only_shuffled and share.largest_share is None else len(share.store)
        return others.total(operation, self._identity(share), count) if others else count

    def _identity(self, share: Share) -> Terms:
        # Ranks that made different numbers of datasets do not state the same term, so one rank's
        # extra dataset for evaluation is no mismatch.
        return {
            f"the dataset (of {self._created} created)": f"number {self._ordinal}",
            "the data": share.generation or "not yet shuffled",
        }

    def _shuffle_terms(self, share: Share) -> Terms:
        fields = share.schema.descriptions
        return {
            "the number of fields": str(len(fields)),
            **{f"field {place}": field for place, field in enumerate(fields, 1)},
            "batch_size": str(self._settings.batch_size),
        }


def _peers_of(fleet: FleetLike | None) -> Peers | None:
    if fleet is None:
        return None
    if not hasattr(fleet, "_peers"):
        raise ConfigError(f"fleet must be what fleetfeed.init() returned, not {fleet!r}")
    return fleet._peers()
