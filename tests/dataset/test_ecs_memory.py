"""The memory limit of an ECS task, which lies on a cgroup above the container's."""

import json
import socket
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from samples import loaded, write_parts

import fleetfeed as ff
from fleetfeed.dataset.store import memory

MIB = 1 << 20
VARIABLES = "ECS_CONTAINER_METADATA_URI_V4", "ECS_CONTAINER_METADATA_URI"
TASK = {"TaskARN": "arn:task/1", "Containers": [{"Limits": {"CPU": 2, "Memory": 128}}]}
MACHINE = {"proc/meminfo": "MemAvailable: 4194304 kB\n", "proc/sys/kernel/random/boot_id": "x\n"}
CGROUP_V1 = {
    "proc/self/cgroup": "4:memory:/ecs/task/container\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
    "sys/fs/cgroup/memory/memory.usage_in_bytes": f"{70 * MIB}\n",
    "sys/fs/cgroup/memory/memory.stat": (
        f"hierarchical_memory_limit {512 * MIB}\n"
        f"total_active_file 0\ntotal_inactive_file {30 * MIB}\n"
    ),
}
CGROUP_V2 = {
    "proc/self/cgroup": "0::/\n",
    "sys/fs/cgroup/memory.max": "max\n",
    "sys/fs/cgroup/memory.current": f"{70 * MIB}\n",
    "sys/fs/cgroup/memory.stat": f"active_file 0\ninactive_file {30 * MIB}\n",
}
WHOLE_MACHINE = ("the machine", 4096 * MIB)


@pytest.fixture(autouse=True)
def _outside_ecs(monkeypatch):
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)


class Agent(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        status, body = self.server.answer
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def agent(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Agent) as server:
        server.asked, server.path = [], f"/v4/{uuid.uuid4()}"
        server.url = f"http://127.0.0.1:{server.server_port}{server.path}"
        monkeypatch.setenv(VARIABLES[0], server.url)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def limited_to(mebibytes):
    return 200, json.dumps({**TASK, "Limits": {"CPU": 0.25, "Memory": mebibytes}})


def budgets_in(root, files, held=0):
    for name, text in {**MACHINE, **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return [(each.name, each.available) for each in memory.headrooms(held, root)]


def test_cgroup_v1_tells_the_tasks_limit(tmp_path):
    assert budgets_in(tmp_path, CGROUP_V1) == [WHOLE_MACHINE, ("the cgroup", 472 * MIB)]


@pytest.mark.parametrize("variable", VARIABLES)
def test_under_cgroup_v2_the_agent_is_asked_once_and_directly(
    tmp_path, agent, monkeypatch, variable
):
    monkeypatch.delenv(VARIABLES[0])
    assert budgets_in(tmp_path, CGROUP_V2) == [WHOLE_MACHINE]
    monkeypatch.setenv(variable, agent.url)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{agent.server_port}")
    monkeypatch.setenv("no_proxy", "")
    agent.answer = limited_to(512)
    assert budgets_in(tmp_path, CGROUP_V2) == [WHOLE_MACHINE, ("the ECS task", 472 * MIB)]
    without_cgroups = budgets_in(tmp_path / "bare", {}, held=12 * MIB)
    assert without_cgroups == [WHOLE_MACHINE, ("the ECS task", 500 * MIB)]
    assert agent.asked == [f"{agent.path}/task"]


@pytest.mark.parametrize(
    ("answer", "warnings"),
    [
        ((200, json.dumps(TASK)), 0),
        (limited_to(0), 0),
        (limited_to("much"), 1),
        ((200, "[]"), 1),
        ((302, ""), 1),
        ((429, "You have reached maximum request limit."), 1),
    ],
)
def test_an_answer_without_a_limit_sets_none(tmp_path, agent, caplog, answer, warnings):
    agent.answer = answer
    assert [budgets_in(tmp_path, CGROUP_V2) for _ in range(2)] == [[WHOLE_MACHINE]] * 2
    assert (agent.asked, len(caplog.records)) == ([f"{agent.path}/task"], warnings)


def test_a_silent_agent_delays_only_briefly(tmp_path, monkeypatch, caplog):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv(VARIABLES[0], f"http://127.0.0.1:{silent.getsockname()[1]}/v4/silent")
        assert budgets_in(tmp_path, CGROUP_V2) == [WHOLE_MACHINE]
    assert "so set memory_limit: TimeoutError" in caplog.text


def test_a_load_stops_at_the_tasks_limit(tmp_path, agent):
    agent.answer = limited_to(1)
    paths, _ = write_parts(tmp_path, [50_000])
    with pytest.raises(ff.DataError, match="that the ECS task leaves"):
        loaded(paths)
