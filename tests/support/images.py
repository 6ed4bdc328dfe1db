"""Container images, built here rather than pulled. They need root, mmdebstrap and an engine."""

import os
import subprocess

from checkout import ROOT

COMPOSE_V1 = "/usr/bin/docker-compose"
_BASE = "fleetfeed-test-base"


def docker(*arguments, **options):
    return subprocess.check_output(["docker", *arguments], text=True, **options).strip()


def build_trainer_image():
    """Builds deploy/Dockerfile, and returns the image's name."""
    if not docker("images", "--quiet", _BASE):
        _build_base()
    variables = {"BASE_IMAGE": _BASE, "BUILD_NETWORK": "host", "FLEETFEED_TOKEN": "-"}
    build = [COMPOSE_V1, "--file", ROOT / "deploy/docker-compose.yml", "build"]
    subprocess.run(build, env={**os.environ, **variables, "IMAGE": "fleetfeed-test"}, check=True)
    return "fleetfeed-test"


def _build_base():
    options = ["--variant=apt", "--include=python3-venv,libpython3-dev", "--quiet"]
    # So that pip in the build trusts what pip on this machine does.
    options += ["--customize-hook=upload /etc/ssl/certs/ca-certificates.crt /etc/machine.crt"]
    options += ["--dpkgopt=force-unsafe-io"]
    archive = subprocess.Popen(["mmdebstrap", *options, "bookworm", "-"], stdout=subprocess.PIPE)
    changes = ["--change", "ENV PIP_CERT=/etc/machine.crt FLEETFEED_OPTIMISATION=0"]
    docker("import", *changes, "-", _BASE, stdin=archive.stdout)
    assert archive.wait() == 0
