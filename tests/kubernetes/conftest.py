import secrets
import subprocess
import tarfile

import pytest
from images import build_trainer_image, docker
from namespace import Namespace, shipped_job, trainer_of
from one_node import NODE, check_machine, one_node


def build_pause_image(folder):
    name = "fleetfeed-test-pause"
    subprocess.run(["gcc", "-static", "-o", folder / "pause", NODE / "pause.c"], check=True)
    with tarfile.open(folder / "pause.tar", "w") as archive:
        archive.add(folder / "pause", "pause", filter=_for_any_user)
    docker("import", '--change=ENTRYPOINT ["/pause"]', folder / "pause.tar", name)
    return name


def _for_any_user(member):
    member.mode = 0o755
    return member


@pytest.fixture(scope="session")
def node(tmp_path_factory):
    check_machine()
    image, pause = build_trainer_image(), build_pause_image(tmp_path_factory.mktemp("pause"))
    with one_node(tmp_path_factory.mktemp("node")) as node:
        node.load_image(image, alias=trainer_of(shipped_job())["image"])
        node.load_image(pause)
        docker("rmi", pause)
        yield node


@pytest.fixture
def namespace(node, tmp_path):
    namespace = Namespace(node, f"test-{secrets.token_hex(4)}", tmp_path / "work")
    yield namespace
    namespace.close()
