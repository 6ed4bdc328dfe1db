"""The wheel, which is built from the source archive. It needs micromamba and a Docker engine.

The image of test_containers.py covers `pip install` of a checkout.
"""

import os
import platform
import re
import subprocess
import zipfile
from contextlib import ExitStack

import pytest
from checkout import ROOT

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(600), pytest.mark.xdist_group("packaging")]
ARCH = platform.machine()
VERSION = "3.14"  # The Makefile's newest, so that `make test-newest` shares the build.
PYTHON = ROOT / f"build/pythons/{VERSION}-{ARCH}"
SYSROOT = ROOT / f"build/compilers/{ARCH}/{ARCH}-conda-linux-gnu/sysroot"
DESCRIBE_SYSTEM = """
import os, re
print(os.confstr("CS_GNU_LIBC_VERSION"))
for folder, folders, files in os.walk("/"):
    if folder == "/":
        folders[:] = set(folders) - {"dev", "proc", "sys"}
    for name in files:
        if re.fullmatch(r"(.*-)?(cc|cc1|cc1plus|gcc|[cg][+][+]|clang[+]*)(-[0-9]+)?", name):
            print(folder, name)
"""


def run(*command, cwd=None):
    """Unoptimised, which builds several times as fast."""
    environment = {**os.environ, "FLEETFEED_OPTIMISATION": "0"}
    return subprocess.check_output(command, cwd=cwd, env=environment, text=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run("make", "wheel", f"PYTHON_VERSION={VERSION}", f"DIST={folder}", cwd=ROOT)
    (wheel,) = folder.iterdir()
    return wheel


@pytest.fixture
def bare_system(tmp_path):
    """Runs commands in a container with only Python, the oldest supported glibc, and /shared."""
    mounts = {"/lib64": SYSROOT / "lib64", "/python": PYTHON, "/shared": tmp_path}
    flags = [f"--mount=type=bind,readonly,source={s},target={t}" for t, s in mounts.items()]
    flags += ["--detach", "--init", "--network=none", "--tmpfs=/tmp"]
    (tmp_path / "lib").symlink_to("lib64")
    run("tar", "-cf", "root.tar", "lib", cwd=tmp_path)
    with ExitStack() as stack:
        image = run("docker", "import", tmp_path / "root.tar").strip()
        stack.callback(run, "docker", "rmi", image)
        idle = ["/python/bin/python", "-c", "import time; time.sleep(600)"]
        container = run("docker", "run", *flags, image, *idle).strip()
        stack.callback(run, "docker", "rm", "--force", container)
        yield lambda *command: run("docker", "exec", container, *command)


def test_the_wheel_runs_the_demo_on_the_oldest_glibc_with_no_compiler(wheel, bare_system, tmp_path):
    assert bare_system("/python/bin/python", "-c", DESCRIBE_SYSTEM) == "glibc 2.28\n"
    tags = [f"--platform=manylinux{name}_{ARCH}" for name in ("2014", "_2_27", "_2_28")]
    download = ["download", "--quiet", "--only-binary=:all:", *tags, "--dest", tmp_path / "wheels"]
    run(PYTHON / "bin/python", "-m", "pip", *download, wheel)
    bare_system("/python/bin/python", "-m", "venv", "/venv")
    install = ["install", "--quiet", "--no-index", "--no-compile", "--find-links=/shared/wheels"]
    bare_system("/venv/bin/pip", *install, "fleetfeed")
    assert "after: identical" in bare_system("/venv/bin/fleetfeed", "demo", "--rows=5000")


def test_the_wheel_installs_only_fleetfeed(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert {name.split("/")[0] for name in names if "dist-info" not in name} == {"fleetfeed"}
    assert {"fleetfeed/py.typed", "fleetfeed/_native.pyi"} <= set(names)


def test_the_wheels_module_keeps_its_cxx_library_to_itself(wheel, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith(".so"))
        module = archive.extract(name, tmp_path)
    assert run("nm", "--dynamic", "--defined-only", "--just-symbols", module) == "PyInit__native\n"
    assert not re.search(r"RPATH|RUNPATH|libstdc\+\+", run("readelf", "--dynamic", module))


def test_cibuildwheel_would_build_every_supported_wheel():
    command = [ROOT / ".venv-wheel/bin/cibuildwheel", "--platform=linux"]
    run("make", ".venv-wheel/.installed", cwd=ROOT)
    assert set(run(*command, "--print-build-identifiers", cwd=ROOT).split()) == {
        f"cp3{minor}-manylinux_{arch}" for minor in range(10, 15) for arch in ("x86_64", "aarch64")
    }
