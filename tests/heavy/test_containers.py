"""deploy/, in real containers on private networks. It needs root, mmdebstrap and an engine."""

import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack

import pytest
import trustme
import yaml
from checkout import ROOT
from cluster import wait_until
from images import COMPOSE_V1, build_trainer_image, docker
from jobs import ORDER_SCRIPT, order_line, write_ids
from network import tls_files

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(900), pytest.mark.xdist_group("containers")]
COMPOSE_V2 = ROOT / "build/peers/bin/docker-compose"
MANIFESTS = sorted((ROOT / "deploy/kubernetes").iterdir())
STALLING = """
import time, fleetfeed as ff
from fleetfeed.common import metrics
fleet, dataset = ff.init(), ff.InMemoryDataset()
dataset.init(use_var=[ff.Slot("id", "int64")], transport="grpc")
dataset.update_settings(fleet_send_batch_size=1, fleet_send_sleep_seconds=5)
dataset.set_filelist("ids.txt", share_among=fleet)
dataset.load_into_memory()

def announce():
    while not metrics.totals["received_bytes"]:
        time.sleep(0.01)
    print(f"rank {fleet.worker_index()} is receiving", flush=True)

__import__("threading").Thread(target=announce, daemon=True).start()
dataset.global_shuffle(fleet)
"""


@pytest.fixture(scope="module")
def image():
    return build_trainer_image()


@pytest.fixture
def work(tmp_path):
    (folder := tmp_path / "my $work").mkdir(0o755)
    shutil.copy(ORDER_SCRIPT, folder / "it's mine.py")
    write_ids(folder)
    return folder


class Composed:
    def __init__(self, image, work, compose, *command, **variables):
        self.project, self._log = f"fleetfeed-test-{secrets.token_hex(4)}", work.parent / "log"
        variables |= {"IMAGE": image, "COMPOSE": str(compose), "PROJECT": self.project}
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [ROOT / "deploy/compose.sh", *command],
                cwd=work,
                env={**os.environ, **variables},
                stdout=log,
                stderr=log,
            )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if containers := self.containers():
            docker("rm", "--force", *containers)
        self._process.wait(60)
        print(self.output)

    @property
    def output(self):
        return self._log.read_text()

    def containers(self, *filters):
        labels = [f"project={self.project}", *filters]
        return docker(
            "ps", "-aq", *(f"--filter=label=com.docker.compose.{x}" for x in labels)
        ).split()

    def finish(self):
        status = self._process.wait(200)
        assert self.containers() == []
        return status


def test_the_image_has_no_compiler_and_is_not_root(image):
    script = "id -u; command -v gcc g++ cc || echo none"
    assert docker("run", "--rm", "--network=none", image, "sh", "-c", script).split() == [
        "10001",
        "none",
    ]


def test_the_demo_under_compose_v1(image, work):
    with Composed(image, work, COMPOSE_V1) as run:
        assert run.finish() == 0
        assert "after: identical" in run.output


def test_a_users_script_over_mutual_tls_under_compose_v2(image, work):
    files = tls_files(work / "tls", trustme.CA())
    variables = {f"FLEETFEED_{k.upper()}": v.replace(str(work), "/work") for k, v in files.items()}
    with Composed(image, work, COMPOSE_V2, "python", "it's mine.py", "ids.txt", **variables) as run:
        assert run.finish() == 0
        assert order_line(4) in run.output


@pytest.mark.parametrize(("compose", "fault"), [(COMPOSE_V1, "kill"), (COMPOSE_V2, "cut off")])
def test_a_container_lost_in_mid_shuffle_is_named_by_the_others(image, work, compose, fault):
    (work / "stall.py").write_text(STALLING)
    with Composed(
        image, work, compose, "python", "stall.py", FLEETFEED_LIVENESS_TIMEOUT="6"
    ) as run:
        wait_until(lambda: run.output.count("is receiving") == 4, "the transfer", 120)
        (victim,) = run.containers("service=trainer-2")
        if fault == "kill":
            health = ["inspect", "--format={{.State.Health.Status}}", victim]
            wait_until(lambda: docker(*health) == "healthy", "the health check")
            docker("kill", victim)
        else:
            docker("network", "disconnect", f"{run.project}_fleet", victim)
        assert run.finish() == 1
        assert run.output.count("global_shuffle (transfer) failed: rank 2 (") == 3
        assert run.output.count(" exited with status ") == 4


def test_the_kubernetes_manifests_fit_the_apis_schemas():
    from kubernetes_validate import ValidationError, latest_version, validate

    assert [path.stem for path in MANIFESTS] == ["job", "service"]
    for manifest in (yaml.safe_load(path.read_text()) for path in MANIFESTS):
        validate(manifest, latest_version(), strict=True)
        with pytest.raises(ValidationError):
            validate({**manifest, "misspelt": 1}, latest_version(), strict=True)


def test_the_jobs_command_and_variables_form_a_fleet(image):
    """Containers stand in for its pods, since CI has no cluster. tests/kubernetes starts one."""
    job, service = (yaml.safe_load(path.read_text()) for path in MANIFESTS)
    pod, name = job["spec"]["template"]["spec"], job["metadata"]["name"]
    assert (pod["subdomain"], service["spec"]["selector"]) == (
        service["metadata"]["name"],
        {"job-name": name},
    )
    (container,) = pod["containers"]
    # A variable without a value comes from the Secret. No value goes on a command line.
    variables = {v["name"]: v.get("value") or secrets.token_hex(32) for v in container["env"]}
    flags = ["--detach", *(f"--env={variable}" for variable in variables)]
    with ExitStack() as stack:
        network = docker(
            "network", "create", "--internal", f"fleetfeed-test-{secrets.token_hex(4)}"
        )
        stack.callback(docker, "network", "rm", network)
        pods = []
        for index in reversed(range(job["spec"]["completions"])):  # So rank 0's name appears late.
            place = [
                f"--network-alias={name}-{index}.{pod['subdomain']}",
                f"--env=JOB_COMPLETION_INDEX={index}",
            ]
            run = ["run", f"--network={network}", *flags, *place, image, *container["command"]]
            pods.append(docker(*run, env={**os.environ, **variables}))
            stack.callback(docker, "rm", "--force", pods[-1])
        assert docker("wait", *pods).split() == ["0"] * job["spec"]["parallelism"]
        assert "after: identical" in docker("logs", pods[-1])
