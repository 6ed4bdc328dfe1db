"""The API reference is built from docstrings, so they must be there and be true."""

import re
import subprocess
import sys

import public_api
import pytest
from checkout import ROOT

from fleetfeed.dataset.options import AllOptions, Options, PaddleOptions

each_module = pytest.mark.parametrize(
    "module",
    [
        *public_api.MODULES,
        *(pytest.param(name, marks=pytest.mark.heavy) for name in public_api.HEAVY_MODULES),
    ],
)


@each_module
def test_every_public_name_has_a_docstring(module):
    assert [name for name, text in public_api.docstrings(module).items() if not text] == []


@each_module
def test_every_public_name_is_in_the_reference(module):
    paths = *(ROOT / "docs/reference").glob("*.md"), ROOT / "docs/paddle/reference.md"
    pages = "".join(path.read_text() for path in paths)
    assert set(public_api.top_level(module)) <= set(re.findall(r"^::: (\S+)", pages, re.M))


@each_module
@pytest.mark.timeout(300)
def test_the_examples_print_what_they_show(module):
    # In a process of their own, since some change global state, such as Paddle's graph mode.
    subprocess.run([sys.executable, public_api.__file__, module], check=True, timeout=280)


def test_every_setting_is_described():
    docs = PaddleOptions.__doc__ + Options.__doc__ + AllOptions.__doc__
    described = re.findall(r"^ +(\w+): \S", docs, re.M)
    assert sorted(described) == sorted(AllOptions.__annotations__)
