"""deploy/kubernetes on a real cluster: the job runs, is secured, and ends if it cannot succeed."""

import base64
import json
import re
import shutil

import pytest
import trustme
from jobs import ORDER_SCRIPT, order_line, write_ids
from namespace import MANIFESTS, ending_of, job_running, rank_of, trainer_of
from network import tls_files
from one_node import holds

pytestmark = [pytest.mark.kubernetes, pytest.mark.timeout(1800)]


def test_the_cluster_has_no_route_outward(node):
    routes = json.loads(node.run("ip", "-json", "route"))
    assert [(route["dst"], route["dev"]) for route in routes] == [("192.0.2.0/24", "pods")]
    assert {route["dst"] for route in json.loads(node.run("ip", "-json", "-6", "route"))} <= {
        "fe80::/64"
    }
    links = json.loads(node.run("ip", "-json", "link", "show", "up"))
    assert {link.get("master", link["ifname"]) for link in links} == {"lo", "pods"}


def test_the_folder_applies_as_it_is_and_keeps_the_token(namespace):
    namespace.kubectl("apply", "--filename", MANIFESTS)
    assert namespace.await_end() == "CompletionsReached"
    assert "after: identical" in namespace.log_of(namespace.pods("Succeeded")[0])
    assert namespace.pods("Failed") == []
    token = base64.b64decode(namespace.get("secret/fleetfeed")["data"]["token"]).decode()
    assert token == namespace.token


def test_the_global_order(namespace):
    shutil.copy(ORDER_SCRIPT, namespace.work)
    write_ids(namespace.work)
    namespace.start(job_running("python", "train.py", "ids.txt"))
    assert namespace.await_end() == "CompletionsReached"
    assert order_line(4) in namespace.log_of(namespace.pods("Succeeded")[0])


@pytest.mark.parametrize("own_files", [False, True], ids=["token", "files"])
def test_the_pods_become_ready_and_speak_only_tls(namespace, own_files):
    script = "import signal, fleetfeed; fleet = fleetfeed.init(); signal.pause()"
    job, node = job_running("python", "-c", script), namespace.node
    if own_files:
        for name, value in tls_files(namespace.work / "tls", trustme.CA()).items():
            value = value.replace(str(namespace.work), "/work")
            trainer_of(job)["env"].append({"name": f"FLEETFEED_{name.upper()}", "value": value})
    namespace.start(job)
    node.wait_until(
        lambda: sum(bool(holds(pod, "Ready")) for pod in namespace.pods("Running")) == 4,
        "four ready pods",
    )
    for pod in namespace.pods("Running"):
        # Having no certificate, it is turned away after it has seen the trainer's.
        connect = f"openssl s_client -alpn h2 -connect {pod['status']['podIP']}:7000 2>&1 || true"
        handshake = node.run("sh", "-c", connect, input="")
        assert "ALPN protocol: h2" in handshake
        assert re.search(f"issuer=.*{'trustme' if own_files else 'fleetfeed authority'}", handshake)
    probe = "fleetfeed health fleetfeed-0.fleetfeed:7000 --service fleet >&2; echo $?"
    in_pod = ["exec", pod["metadata"]["name"], "--"]
    assert namespace.kubectl(*in_pod, "sh", "-c", probe) == "0\n"
    plaintext = ["env", "--ignore-environment", "PATH=/opt/fleetfeed/bin:/bin"]
    assert namespace.kubectl(*in_pod, *plaintext, "sh", "-c", probe) == "1\n"


def test_a_shuffle_beyond_the_memory_limit_is_an_error_and_not_a_kill(namespace):
    # Each row takes 4 kB, so a shard of 560 MB fits once.
    (namespace.work / "rows.txt").write_text("0\n" * 4 * 140_000)
    script = """
import fleetfeed as ff
slots = [ff.Slot("values", "float32", shape=[1000], default=1)]
ff.read("rows.txt", slots, data_format="multislot").global_shuffle(seed=7)
"""
    job = job_running("python", "-c", script)
    job["spec"]["backoffLimitPerIndex"] = 0
    namespace.start(job)
    assert namespace.await_end() == "MaxFailedIndexesExceeded"
    endings = [ending_of(pod) for pod in namespace.pods("Failed")]
    assert {ending["reason"] for ending in endings} == {"Error"}
    assert any(re.search("global_shuffle.*the cgroup", ending["message"]) for ending in endings)


def test_a_rank_that_always_fails_ends_the_job_while_the_others_wait_for_it(namespace):
    script = "[ $JOB_COMPLETION_INDEX != 2 ] && exec fleetfeed demo --trainer"
    job = job_running("sh", "-c", script)
    job["spec"]["backoffLimitPerIndex"] = 2  # The shipped number takes over ten minutes.
    namespace.start(job)
    assert namespace.await_end() == "MaxFailedIndexesExceeded"
    assert [rank_of(pod) for pod in namespace.pods("Failed")].count(2) == 3
    assert namespace.pods("Running") == []
