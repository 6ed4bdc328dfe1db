"""A Kubernetes cluster of one node, in namespaces of its own. node/ has its settings."""

import json
import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from cgroups import own_cgroups

NODE = Path(__file__).parent / "node"
_NAMESPACES = ["--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup"]
# No proxy or kubeconfig of the user's may reach the cluster.
_ENVIRONMENT = {"PATH": os.environ["PATH"], "HOME": "/var/lib"}
_PROGRAMS = {
    "what `make test-kubernetes` installs": (
        "etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kubectl coredns"
    ),
    "Debian's containerd and runc": "containerd ctr runc",
    "Debian's containernetworking-plugins": "/usr/lib/cni/bridge",
    "Debian's docker.io, docker-compose and mmdebstrap": "docker docker-compose mmdebstrap",
    "Debian's gcc, iproute2, openssl and util-linux": "gcc ip openssl unshare nsenter findmnt",
}


def check_machine():
    assert os.geteuid() == 0, "the test cluster needs root"
    for source, programs in _PROGRAMS.items():
        missing = [name for name in programs.split() if not shutil.which(name)]
        assert not missing, f"cannot find {', '.join(missing)}: the test cluster needs {source}"


@contextmanager
def one_node(folder):
    """Its programs' logs stay in `folder`/log."""
    with own_cgroups() as in_cgroups, (folder / "start.log").open("w") as log:
        unshare = ["unshare", *_NAMESPACES, "--fork", "--kill-child", "--mount-proc"]
        process = subprocess.Popen(
            [*in_cgroups, *unshare, NODE / "start.sh", folder],
            env=_ENVIRONMENT,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
        )
        try:
            node = Node(process, Path(log.name))
            node.wait_until(lambda: "started" in node.output, "the API server")
            node.wait_until(node.is_ready, "the node")
            yield node
        finally:
            process.stdin.close()
            try:
                process.wait(60)
            finally:
                process.kill()
    shutil.rmtree(folder / "lib")


class Node:
    def __init__(self, process, log):
        self._process, self._log = process, log

    @property
    def output(self):
        return self._log.read_text()

    def run(self, *command, **options):
        """Runs a command with the node's network and files, and returns its output."""
        enter = ["nsenter", f"--target={self._process.pid}", "--net", "--mount"]
        enter.append(f"--pid=/proc/{self._process.pid}/ns/pid_for_children")
        result = subprocess.run(
            [*enter, *command],
            env=_ENVIRONMENT,
            capture_output=True,
            text=True,
            timeout=180,
            **options,
        )
        assert result.returncode == 0, f"{command} failed: {result.stderr}{self.output}"
        return result.stdout

    def kubectl(self, *arguments, **options):
        return self.run("kubectl", "--kubeconfig=/var/lib/kubeconfig.yaml", *arguments, **options)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", "--output=json", *arguments))

    def is_ready(self):
        return any(holds(node, "Ready") for node in self.get("nodes")["items"])

    def load_image(self, name, alias=None):
        """Copies an image from the machine's Docker engine."""
        images = ["ctr", "--namespace=k8s.io", "images"]
        with subprocess.Popen(["docker", "save", name], stdout=subprocess.PIPE) as archive:
            self.run(*images, "import", "-", stdin=archive.stdout)
        if alias:
            self.run(
                *images, "tag", f"docker.io/library/{name}:latest", f"docker.io/library/{alias}"
            )

    def wait_until(self, condition, what, deadline=180):
        """Slower to look than the other tests' wait, since most looks run kubectl."""
        end = time.monotonic() + deadline
        while not (value := condition()):
            assert self._process.poll() is None, f"the cluster has ended: {self.output}"
            assert time.monotonic() < end, f"gave up waiting for {what}; see {self._log.parent}/log"
            time.sleep(1)
        return value


def holds(resource, condition):
    """The condition of that type, if it is true."""
    conditions = resource["status"].get("conditions", [])
    return next((c for c in conditions if (c["type"], c["status"]) == (condition, "True")), None)
