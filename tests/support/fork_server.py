"""Runs scripts in forks of a process that has done the slow imports, and has not started gRPC.

Unlike multiprocessing's children, these end as any script does, with atexit hooks and finalizers.
Run as a script, this is the server.
"""

import gc
import os
import runpy
import subprocess
import sys
import threading
import weakref
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from pathlib import Path


def process_state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return None


class ForkServer:
    def __init__(self, environment, token):
        self._connection, theirs = Pipe()
        self._lock = threading.Lock()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, __file__, str(theirs.fileno()), token],
                env=environment,
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        weakref.finalize(self, lambda: (process.kill(), process.wait()))

    def ask(self, *request):
        with self._lock:
            self._connection.send(request)
            return self._connection.recv()

    def await_imports(self):
        self.ask("ping")

    def start(self, command, variables, log):
        """`command` is a script and its arguments. `variables` are added to the server's."""
        return Fork(self, self.ask("fork", command, variables, os.getcwd(), log))


class Fork:
    """The part of `subprocess.Popen` that tests use. It leads a session of its own."""

    def __init__(self, server, pid):
        self._server, self.pid, self.returncode = server, pid, None

    def poll(self):
        if self.returncode is None and process_state(self.pid) == "Z":
            self.returncode = self._server.ask("reap", self.pid)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)


def _import_ahead(token):
    fleetfeed = import_module("fleetfeed")
    for name in fleetfeed.__all__:
        getattr(fleetfeed, name)
    import_module("fleetfeed.client.peers")  # And so gRPC, which has no threads until it is used.
    import_module("pytest")
    if token:  # Its slow derivation is cached.
        import_module("fleetfeed.server.wire.access").Access.encrypted_by(token)
    gc.freeze()  # Or each fork's collections would copy all of these objects' pages.


def _serve(connection):
    """Returns only in a fork, with its command."""
    while True:
        try:
            request = connection.recv()
        except EOFError:
            sys.exit()
        match request:
            case ["ping"]:
                connection.send(None)
            case ["reap", pid]:
                connection.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            case ["fork", command, variables, folder, log] if os.fork() == 0:
                os.setsid()
                os.chdir(folder)
                os.environ.update(variables)
                with open(log, "wb") as output:
                    os.dup2(output.fileno(), 1)
                    os.dup2(output.fileno(), 2)
                # Only now, so that the caller finds the session and the log.
                connection.send(os.getpid())
                connection.close()
                return command


if __name__ == "__main__":
    _import_ahead(sys.argv[2])
    sys.argv = _serve(Connection(int(sys.argv[1])))
    runpy.run_path(sys.argv[0], run_name="__main__")
