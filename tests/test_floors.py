"""`make test-lowest` tests the very floors that the package declares."""

import pytest
from checkout import ROOT
from packaging.requirements import Requirement
from packaging.version import Version


def bounds(requirements, operator):
    return {
        requirement.name: Version(bound.version)
        for requirement in map(Requirement, requirements)
        for bound in requirement.specifier
        if bound.operator == operator
    }


def test_every_floor_is_pinned():
    tomllib = pytest.importorskip("tomllib")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [each for name, each in project["optional-dependencies"].items() if name != "test"]
    floors = bounds(sum(extras, project["dependencies"]), ">=")
    lines = (ROOT / "requirements/lowest.txt").read_text().splitlines()
    pins = bounds((line for line in lines if line and not line.startswith("#")), "==")
    assert {name: pins.get(name) for name in floors} == floors
