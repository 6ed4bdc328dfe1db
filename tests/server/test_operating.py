"""The health service and the metrics."""

import subprocess
import sys

import pytest
from cluster import await_mark, mark, own_rank
from samples import loaded, write_parts

import fleetfeed as ff


def join_and_stay():
    with ff.init():
        await_mark(f"leave-{own_rank()}")


def test_the_standard_health_client_follows_a_fleet_without_its_token(cluster):
    import grpc
    from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
    from grpc_health.v1.health_pb2_grpc import HealthStub

    def probe(*flags):
        command = [sys.executable, "-m", "fleetfeed", "health", address, *flags]
        run = subprocess.run(command, capture_output=True, text=True)
        return run.returncode, (run.stdout + run.stderr).split()[-1]

    address = f"127.0.0.1:{cluster.port}"
    first = cluster.start(join_and_stay, 0, 2)
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        health = HealthStub(channel)
        updates = health.Watch(HealthCheckRequest(service="fleet"), wait_for_ready=True, timeout=60)
        statuses = (HealthCheckResponse.ServingStatus.Name(update.status) for update in updates)
        assert next(statuses) == "NOT_SERVING"
        assert (probe(), probe("--service=fleet")) == ((0, "SERVING"), (1, "NOT_SERVING"))
        cluster.start(join_and_stay, 1, 2)
        assert next(statuses) == "SERVING"
        with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
            health.Check(HealthCheckRequest(service="other"))
        mark("leave-1")
        assert next(statuses) == "NOT_SERVING"
        mark("leave-0")
        assert (first.wait(), first.output) == (0, "")
    assert probe()[0] == 1


def shuffle_and_scrape(paths):
    from prometheus_client import generate_latest
    from prometheus_client.parser import text_string_to_metric_families

    def scrape():
        families = text_string_to_metric_families(generate_latest().decode())
        return {each.name: each.value for family in families for each in family.samples}

    ff.prometheus.register()
    ff.prometheus.register()
    dataset = loaded([paths[own_rank()]])
    report = dataset.global_shuffle(ff.init())
    during, held = scrape(), dataset._state.now.shard.rows.store.memory
    dataset.release_memory()
    return during, vars(report), held, scrape()["fleetfeed_held_bytes"]


def test_metrics_agree_with_the_files_and_the_reports(cluster, tmp_path):
    paths, _ = write_parts(tmp_path, [300, 40])
    results = cluster.run(shuffle_and_scrape, 2, paths=paths)
    for rank, (values, report, held, released) in enumerate(results):
        expected = {
            "loaded_rows_total": [300, 40][rank],
            "loaded_bytes_total": (tmp_path / paths[rank]).stat().st_size,
            "sent_rows_total": report["instances_sent"],
            "sent_bytes_total": report["bytes_sent"],
            "received_rows_total": report["instances_received"],
            "received_bytes_total": results[1 - rank][1]["bytes_sent"],
            "held_bytes": held,
        }
        assert {name: values[f"fleetfeed_{name}"] for name in expected} == expected
        assert 0 < values["fleetfeed_peer_wait_seconds_total"] < report["seconds"]
        assert released == 0
