"""Opens the pickles of release 0.1, which name the private module that defined each class."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

_CLASSES = {"fleetfeed.dataset.ragged": "Ragged", "fleetfeed.dataset.slot": "Slot"}


class _MovedModules:
    """An import hook, which makes each of those modules when it is asked for."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _CLASSES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = _CLASSES[module.__name__]
        setattr(module, name, getattr(import_module("fleetfeed"), name))


def install() -> None:
    sys.meta_path.append(_MovedModules())
