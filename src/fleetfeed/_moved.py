"""Keeps users' pickles opening. A pickle names the private module that defined each class."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# For each module that a released pickle may name, where its classes are now.
_MODULES = {
    "fleetfeed.dataset.bad_lines": "loading.bad_lines",
    "fleetfeed.dataset.batch": "schema.batch",
    "fleetfeed.dataset.columns": "schema.columns",
    "fleetfeed.dataset.descriptor": "paddle.descriptor",
    "fleetfeed.dataset.generator": "paddle.generator",
    "fleetfeed.dataset.legacy": "factory",
    "fleetfeed.dataset.listing": "loading.inputs",
    "fleetfeed.dataset.ragged": "schema.ragged",
    "fleetfeed.dataset.report": "shuffle.report",
    "fleetfeed.dataset.resume": "batching.resume",
    "fleetfeed.dataset.share": "store.shard",
    "fleetfeed.dataset.slot": "schema.slot",
    "fleetfeed.dataset.variables": "schema.variables",
    "fleetfeed.dataset.workers": "batching.workers",
    "fleetfeed.feeder": "paddle.feeder",
}
_CLASSES = {"Board": "WorkerCounters", "Deal": "ShuffleLayout", "Place": "Progress"}


class _MovedModules:
    """An import hook, which makes each of those modules when it is asked for."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MODULES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        names = vars(import_module(f"fleetfeed.dataset.{_MODULES[module.__name__]}"))
        renamed = {old: names[new] for old, new in _CLASSES.items() if new in names}
        vars(module).update({**names, **renamed, **vars(module)})


def install() -> None:
    sys.meta_path.append(_MovedModules())
