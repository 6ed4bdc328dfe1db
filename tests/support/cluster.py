"""Runs functions of the test modules as real trainer processes.

Processes meet through marks, which are files in the cluster's folder. Run as a script, this is the
trainer's side.

Most trainers are forked from a server, which saves half a second of imports. A trainer gets a fresh
interpreter if it has a command prefix, if its test has changed the environment, or if the cluster's
`fresh` is set. Set that to test imports, or a FLEETFEED_ variable that is read at import.

Trainers meet on loopback, or each on a host of its own once the `switch` is on.
"""

import functools
import importlib
import inspect
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import switch
from fork_server import ForkServer, process_state

TOKEN = "a-token-that-must-stay-secret"
DEADLINE = 60
# The promise for Ctrl-C is one second; the rest is for a busy test machine.
INTERRUPT_SECONDS = 2
# Forks of one server share its hash seed and its addresses, which could hide a disagreement between
# ranks. So trainers take turns among several.
FORK_SERVERS = 4
folder = Path(os.environ.get("CLUSTER_FOLDER", "."))


def wait_until(condition, what, deadline=DEADLINE):
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < deadline, f"gave up waiting for {what}"
        # Many processes wait at once, and each look costs a little of a core.
        time.sleep(min(0.005 + waited / 50, 0.05))
    return value


def mark(name, value=None):
    draft = folder / f".{name}.{os.getpid()}"
    draft.write_text(json.dumps({"time": time.monotonic(), "value": value}))
    draft.rename(folder / name)


def is_marked(name):
    return (folder / name).exists()


def await_mark(name, deadline=DEADLINE):
    wait_until(lambda: is_marked(name), f"the mark {name!r}", deadline)
    return json.loads((folder / name).read_text())["value"]


def own_rank():
    return int(os.environ["FLEETFEED_RANK"])


def gather_through_marks(value):
    """An `all_gather` for three trainers."""
    mark(f"gathered-{own_rank()}", value)
    return [await_mark(f"gathered-{rank}") for rank in range(3)]


def outcome_of(action):
    """What became of a call, in a form that can be returned from a trainer."""
    try:
        return {"error": None, "value": action(), "time": time.monotonic()}
    except BaseException as error:
        return {
            "error": type(error).__name__,
            "message": str(error),
            "ranks": getattr(error, "ranks", None),
            "time": time.monotonic(),
        }


def is_running(pid):
    return process_state(pid) not in (None, "Z")


def _is_read_late(variable):
    return variable.startswith("FLEETFEED_") or variable == "PYTEST_CURRENT_TEST"


def _startup_variables():
    variables = {name: value for name, value in os.environ.items() if not _is_read_late(name)}
    return variables | {"OPENBLAS_NUM_THREADS": "1"}


@functools.cache
def _fork_servers(**environment):
    servers = [
        ForkServer(environment, TOKEN if switch.is_on() else "") for _ in range(FORK_SERVERS)
    ]
    # Otherwise the first rank's timeouts would run while the others' servers start.
    for server in servers:
        server.await_imports()
    return servers


class Trainer:
    def __init__(self, name, function, arguments, variables, prefix, server):
        self.name = name
        self._log = folder / f"{name}.log"
        call = [inspect.getfile(function), function.__name__, name, json.dumps(arguments)]
        if server:
            self.process = server.start([__file__, *call], variables, self._log)
            return
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*prefix, sys.executable, __file__, *call],
                env=_startup_variables() | variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._log.read_text()

    def wait(self, deadline=DEADLINE):
        wait_until(lambda: self.process.poll() is not None, f"{self.name} to end", deadline)
        return self.process.returncode

    def result(self, deadline=DEADLINE):
        assert self.wait(deadline) == 0, self.output
        return await_mark(f"{self.name}.result")

    def signal(self, number):
        self.process.send_signal(number)

    def freeze(self):
        """Returns once all of its threads have stopped."""
        self.signal(signal.SIGSTOP)
        threads = f"/proc/{self.process.pid}/task"
        wait_until(
            lambda: {*map(process_state, os.listdir(threads))} <= {"T", None}, "the trainer to stop"
        )


class Cluster:
    def __init__(self, path):
        global folder
        folder = path
        folder.mkdir()
        self.trainers = []
        self.fresh = False
        self._usual_variables = _startup_variables()
        # Bound but not listening: rank 0 can take the port, and nothing is given it by chance.
        self._holder = socket.socket()
        self._holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._holder.bind(("127.0.0.1", 0))
        self.port = self._holder.getsockname()[1]

    def start(
        self, function, rank, world_size, *, settings=None, prefix=(), host=None, **arguments
    ):
        """`settings` are those of `init`, and reach it as variables."""
        host = rank if host is None else host
        variables = {
            **{name: value for name, value in os.environ.items() if _is_read_late(name)},
            **self.variables_for(rank, world_size, host, settings),
            "CLUSTER_FOLDER": str(folder),
            "CLUSTER_NAMESPACE": switch.namespace_of(host),
        }
        server = None
        if not (self.fresh or prefix) and _startup_variables() == self._usual_variables:
            server = _fork_servers(**self._usual_variables)[len(self.trainers) % FORK_SERVERS]
        name = f"trainer-{len(self.trainers)}-rank-{rank}"
        self.trainers.append(Trainer(name, function, arguments, variables, prefix, server))
        return self.trainers[-1]

    def variables_for(self, rank, world_size, host, settings):
        settings = {
            "rank": rank,
            "world_size": world_size,
            "coordinator": f"{switch.address_of(0)}:{self.port}",
            # Otherwise one that joins through a proxy would seem to be on the proxy's host.
            "advertise": switch.address_of(host) if switch.is_on() else "",
            "token": TOKEN,
            "timeout": DEADLINE,
            **(settings or {}),
        }
        return {f"FLEETFEED_{name.upper()}": str(value) for name, value in settings.items()}

    def start_all(self, function, world_size, **arguments):
        return [self.start(function, rank, world_size, **arguments) for rank in range(world_size)]

    def run(self, function, world_size, **arguments):
        """Each rank's result. No rank may print anything."""
        trainers = self.start_all(function, world_size, **arguments)
        results = [trainer.result() for trainer in trainers]
        assert [trainer.output for trainer in trainers] == [""] * world_size
        return results

    def close(self):
        for trainer in self.trainers:
            if trainer.process.returncode is None:
                os.killpg(trainer.process.pid, signal.SIGKILL)
                trainer.wait()
            if trainer.output:
                print(f"--- {trainer.name}\n{trainer.output}")
        self._holder.close()
        assert not any(TOKEN in trainer.output for trainer in self.trainers)


def function_in(file, name):
    sys.path.append(os.path.dirname(file))
    return getattr(importlib.import_module(Path(file).stem), name)


def _fail_from_thread(failure):
    """Python would only print a thread's error, and the trainer would seem to have passed."""
    threading.__excepthook__(failure)
    sys.stderr.flush()
    os._exit(1)


if __name__ == "__main__":
    if namespace := os.environ["CLUSTER_NAMESPACE"]:
        switch.enter(namespace)
    # A shell that starts the tests in the background has them ignore Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.excepthook = _fail_from_thread
    file, function, name, arguments = sys.argv[1:]
    mark(f"{name}.result", function_in(file, function)(**json.loads(arguments)))
