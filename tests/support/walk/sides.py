"""Making a call on both sides, and comparing what comes of it."""

from collections import namedtuple
from collections.abc import Iterator
from functools import partial

from model import dataset, loader, passes
from model.rows import SLOTS
from model.world import World
from samples import in_messages_of, rows_of

import fleetfeed as ff

Both = namedtuple("Both", "real model")
FILES = {"a": range(7), "b": range(7, 8), "c": range(0), "d": range(8, 21), "e": range(21, 25)}
SIZES = ["get_memory_data_size", "get_shuffle_data_size", "get_left_out_size", "get_pv_data_size"]
_MOST_DATASETS = 4


class Walk:
    def __init__(self, fleet, spills):
        self.fleet, self.world, self.calls = fleet, World(fleet, FILES), []
        self.rank, self.ranks = fleet.worker_index(), fleet.worker_num()
        self._spills, self._names = spills, {}
        self.datasets = [self.new_dataset()]  # The last is the one that steps work on.
        self.open_pass = self.last_batch = self.saved = None
        self.loader = self.loaders_dataset = self.loaders_pass = self.loaders_batch = None

    @property
    def dataset(self):
        return self.datasets[-1]

    def new_dataset(self):
        real = ff.InMemoryDataset()
        real.init(batch_size=3, use_var=SLOTS, uid_slot="id", thread_num=2, **in_messages_of(3))
        if self._spills and self.rank != 1:
            real.update_settings(spill_dir=".", memory_limit=600)
        return Both(real, dataset.Dataset(self.world))

    def turn_to(self, both):
        """The dataset that has been out of use for longest is dropped, but not its selections."""
        others = [each for each in self.datasets if each.real is not both.real]
        self.datasets = [*others, both][-_MOST_DATASETS:]

    def some_fleet(self, draw):
        return draw.choices([self.fleet, None, ff.ALONE], [5, 2, 1])[0]

    def everywhere(self, condition):
        return all(self.world.everyone.gather(lambda: bool(condition)))

    def rows_in(self, datasets):
        """On all ranks."""
        own = sum(each.model.get_memory_data_size() for each in datasets)
        return sum(self.world.everyone.gather(lambda: own))

    def call(self, name, *args, on=None, **kwargs):
        """Calls a method, by default of the present dataset."""
        target = on or self.dataset
        methods = Both(*(getattr(side, name) for side in target))
        return self.apply(f"{self._shown(target)}.{name}", methods, *args, **kwargs)

    def apply(self, name, functions, *args, **kwargs):
        """Both results, unless the call raised or returned nothing. Arguments may be `Both`."""
        shown = [*map(self._shown, args), *(f"{k}={self._shown(v)}" for k, v in kwargs.items())]
        self.calls.append(f"{name}({', '.join(shown)})")
        real, modelled = (
            partial(function, *_side(args, side), **_side(kwargs, side))
            for side, function in enumerate(functions)
        )
        result = attempt(real)
        self.world.drawn_seed = _seed_of(result)
        expected = attempt(modelled)
        both = Both(result, expected)
        self.calls[-1] += f" -> {self._shown(both)}"
        assert plain(result) == plain(expected), f"the model has {plain(expected)}"
        sizes = [] if isinstance(result, ff.Batch) else ["__len__", *SIZES]  # To save time.
        self._compare_views(self.dataset, "state_dict", *sizes)
        if self.loader:
            self._compare_views(self.loader, "state_dict")
            assert self.loader.real.epoch == self.loader.model.epoch
        return None if result is None or isinstance(result, Exception) else both

    def take(self, passes):
        return self.apply("next", Both(next, next), passes, None)

    def _compare_views(self, both, *names):
        for name in names:
            seen, due = (plain(attempt(getattr(side, name))) for side in both)
            assert seen == due, f"{self._shown(both)}.{name} is {seen}, and the model has {due}"

    def _shown(self, value):
        match value:
            case Both(list() as reals, list() as models):
                return self._shown([Both(*each) for each in zip(reals, models, strict=False)])
            case Both(ff.InMemoryDataset() | ff.Loader() | Iterator() as real, model):
                return self._names.setdefault(model, f"{plain(real)}{len(self._names)}")
            case Both(real, _):
                return repr(real if isinstance(real, Exception) else plain(real))
            case list():
                return f"[{', '.join(map(self._shown, value))}]"
            case {"id": ids}:
                return f"table_of({[id for (id,) in ids]})"
        return "fleet" if value is self.fleet else repr(value)


def attempt(action):
    try:
        return action()
    except ff.FleetFeedError as error:
        return error


def plain(result):
    """A form in which the product's results and the model's compare equal."""
    match result:
        case Exception():
            return type(result).__name__
        case ff.ShuffleReport():
            return dataset.Report(*(getattr(result, field) for field in dataset.Report._fields))
        case ff.Batch():
            offsets = None if result.group_offsets is None else result.group_offsets.tolist()
            return str((rows_of([result]), result.mask.tolist(), offsets))  # NaN is then NaN.
        case passes.Batch():
            return str(result.contents)
        case {"seed": _}:
            return passes.State.parse(result)
        case ff.InMemoryDataset() | dataset.Dataset():
            return "dataset"
        case ff.Loader() | loader.Loader():
            return "loader"
        case Iterator():
            return "pass"
        case list():
            return list(map(plain, result))
    return result


def _side(value, side):
    match value:
        case Both():
            return value[side]
        case list() | tuple():
            return [_side(each, side) for each in value]
        case dict():
            return {name: _side(each, side) for name, each in value.items()}
    return value


def _seed_of(result):
    if isinstance(result, ff.Loader):
        return result.state_dict()["seed"]
    return result.seed if isinstance(result, ff.ShuffleReport) else None
