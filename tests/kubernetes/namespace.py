"""A user's namespace in the cluster, with the token, a volume, and the job of deploy/kubernetes."""

import json
import secrets

import yaml
from checkout import ROOT
from one_node import holds

MANIFESTS = ROOT / "deploy/kubernetes"


def shipped_job():
    return yaml.safe_load((MANIFESTS / "job.yaml").read_text())


def trainer_of(job):
    (container,) = job["spec"]["template"]["spec"]["containers"]
    return container


def job_running(*command):
    """The shipped job with what docs/cluster.md tells a user to change."""
    job = shipped_job()
    trainer_of(job).update(command=command, volumeMounts=[{"name": "work", "mountPath": "/work"}])
    volume = {"name": "work", "persistentVolumeClaim": {"claimName": "work"}}
    job["spec"]["template"]["spec"]["volumes"] = [volume]
    return job


def rank_of(pod):
    return int(pod["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"])


def ending_of(pod):
    return pod["status"]["containerStatuses"][0]["state"]["terminated"]


class Namespace:
    """The folder `work` is behind its claim `work`."""

    def __init__(self, node, name, work):
        self.node, self.name, self.work = node, name, work
        self.token = secrets.token_hex(32)
        node.kubectl("create", "namespace", name)
        node.kubectl("label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")
        secret = ["secret", "generic", "fleetfeed", "--from-file=token=/dev/stdin"]
        self.kubectl("create", *secret, input=self.token)
        work.mkdir()
        self._claim_volume()

    def _claim_volume(self):
        shared, size = {"accessModes": ["ReadWriteMany"]}, {"storage": "1Gi"}
        anywhere = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
        # Unlike a hostPath, a local volume is handed to the pod's fsGroup.
        volume = {
            "capacity": size,
            "local": {"path": str(self.work)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [anywhere]}},
        }
        claim = {"volumeName": self.name, "resources": {"requests": size}}
        for kind, name, spec in [
            ("PersistentVolume", self.name, shared | volume),
            ("PersistentVolumeClaim", "work", shared | claim),
        ]:
            self._apply(
                {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
            )

    def _apply(self, manifest):
        self.kubectl("apply", "--filename=-", input=json.dumps(manifest))

    def kubectl(self, *arguments, **options):
        return self.node.kubectl(f"--namespace={self.name}", *arguments, **options)

    def get(self, *arguments):
        return self.node.get(f"--namespace={self.name}", *arguments)

    def start(self, job):
        self.kubectl("apply", "--filename", MANIFESTS / "service.yaml")
        self._apply(job)

    def pods(self, phase):
        """In the order of their ranks."""
        found = self.get("pods", f"--field-selector=status.phase={phase}")["items"]
        return sorted(found, key=rank_of)

    def evict(self, name):
        """As `kubectl drain` does."""
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        path = f"/api/v1/namespaces/{self.name}/pods/{name}/eviction"
        self.kubectl("create", "--raw", path, "--filename=-", input=json.dumps(eviction))

    def log_of(self, pod):
        return self.kubectl("logs", pod["metadata"]["name"])

    def await_end(self, deadline=300):
        """Returns why the job ended."""

        def ending():
            job = self.get("job/fleetfeed")
            return holds(job, "Complete") or holds(job, "Failed")

        return self.node.wait_until(ending, "the job's end", deadline)["reason"]

    def close(self):
        """What it prints is shown if the test has failed."""
        print(self.kubectl("get", "jobs,pods,events"))
        for phase in ("Running", "Succeeded", "Failed"):
            for pod in self.pods(phase):
                print(f"--- {pod['metadata']['name']}\n{self.log_of(pod)}")
        self.kubectl("delete", "jobs", "--all", "--cascade=foreground")
