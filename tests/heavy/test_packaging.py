import os
import subprocess
import sys
import zipfile

import pytest
from checkout import ROOT

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(600), pytest.mark.xdist_group("packaging")]


def run(*command, cwd=None):
    """Unoptimised, which builds several times as fast."""
    environment = {**os.environ, "FLEETFEED_OPTIMISATION": "0"}
    return subprocess.check_output(command, cwd=cwd, env=environment, text=True)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """What is committed, in each form that pip can install."""
    folder = tmp_path_factory.mktemp("packaging")
    run("git", "clone", "--quiet", ROOT, folder / "clone")
    run(sys.executable, "-m", "build", "--outdir", folder / "dist", folder / "clone")
    (wheel,), (sdist,) = folder.glob("dist/*.whl"), folder.glob("dist/*.tar.gz")
    return {"wheel": wheel, "sdist": sdist, "git": f"git+file://{folder}/clone"}


@pytest.mark.parametrize("form", ["wheel", "sdist", "git"])
def test_an_installation_runs_the_demo_outside_the_checkout(sources, tmp_path, form):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv/bin/pip", "install", "--quiet", sources[form])
    assert "identical" in run(tmp_path / "venv/bin/fleetfeed", "demo", "--rows=5000", cwd=tmp_path)


def test_the_wheel_installs_only_fleetfeed(sources):
    with zipfile.ZipFile(sources["wheel"]) as wheel:
        names = wheel.namelist()
    assert {name.split("/")[0] for name in names if "dist-info" not in name} == {"fleetfeed"}
    assert {"fleetfeed/py.typed", "fleetfeed/_native.pyi"} <= set(names)
