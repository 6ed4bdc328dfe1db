"""Finds the public names, and runs their docstrings' examples: python public_api.py MODULE"""

import doctest
import inspect
import os
import re
import sys
import tempfile
from functools import cached_property
from importlib import import_module

from checkout import ROOT

# These are public, but are reached through other objects.
_UNLISTED = {
    "fleetfeed.client.fleet": ["FleetUtil"],
    "fleetfeed.dataset.options": ["AllOptions", "Options", "PaddleOptions"],
}
MODULES = ["fleetfeed", "fleetfeed.metrics", "fleetfeed.prometheus", *_UNLISTED]
HEAVY_MODULES = ["fleetfeed.paddle", "fleetfeed.torch"]
_PADDLE_METHOD = re.compile(r"_(set|check_use_var|init_distributed|generate_local)_")


def top_level(module_name):
    module = import_module(module_name)
    names = _UNLISTED.get(module_name) or module.__all__
    return {f"{module_name}.{name}": getattr(module, name) for name in names}


def docstrings(module_name):
    """Each public name's own docstring, or None, including those of methods and properties."""
    found = {}
    for name, value in top_level(module_name).items():
        # A dataclass without a docstring gets its signature as one.
        is_generated = (value.__doc__ or "").startswith(f"{name.rpartition('.')[2]}(")
        found[name] = None if is_generated else value.__doc__
        for owner in _own_classes(value):
            found.update(_member_docstrings(owner))
    return found


def members(value):
    """The names of a class's public methods and properties, with those that it inherits."""
    owned = (name for owner in _own_classes(value) for name, _ in _member_docstrings(owner))
    return {name.partition(".")[2] for name in owned}


def _own_classes(value):
    return [
        each for each in getattr(value, "__mro__", ()) if each.__module__.startswith("fleetfeed")
    ]


def _member_docstrings(owner):
    for name, member in vars(owner).items():
        if inspect.isfunction(member) or isinstance(
            member, (property, cached_property, staticmethod, classmethod)
        ):
            is_public = not name.startswith("_") or _PADDLE_METHOD.match(name)
            if is_public or (name in ("__iter__", "__len__") and member.__doc__):
                yield f"{owner.__name__}.{name}", member.__doc__


def run_examples(module_name):
    """Each docstring gets a new folder, and the setup that the reference shows."""
    page = (ROOT / "docs/reference/index.md").read_text()
    setup = re.search(r"```python\n(.*?)```", page, re.S)[1]
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    for name, text in docstrings(module_name).items():
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            variables = {"__name__": "example"}
            exec(setup, variables)
            with variables["fleet"]:
                runner.run(
                    doctest.DocTestParser().get_doctest(text or "", variables, name, None, 0)
                )
    return runner.summarize()


if __name__ == "__main__":
    failed, attempted = run_examples(sys.argv[1])
    print(f"{failed} of {attempted} examples failed")
    sys.exit(bool(failed or not attempted))
