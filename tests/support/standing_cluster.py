"""A cluster whose trainers, unless they are killed, stay for the next function."""

import inspect
import os
import signal
from contextlib import contextmanager

import cluster
import injection
import switch
from cluster import Cluster, await_mark, function_in, is_marked, mark, wait_until

from fleetfeed.client import fleet


def take_orders(name):
    while order := await_mark(f"order-{name}", deadline=float("inf")):
        (cluster.folder / f"order-{name}").unlink()
        file, function, arguments, variables = order
        os.environ.update(variables)
        function_in(file, function)(**arguments)
        if still_open := fleet._open_fleet:
            still_open.close()
        injection.undo()
        mark(f"done-{name}")


class StandingCluster(Cluster):
    def __init__(self, path):
        super().__init__(path)
        self._standing, self._busy = {}, set()

    def start(self, function, rank, world_size, *, host, settings=None, **arguments):
        """A process keeps its rank, and its host, which its threads could not leave."""
        name = f"{rank}-on-{switch.address_of(host)}"
        if name not in self._standing:
            self._standing[name] = super().start(
                take_orders, rank, world_size, host=host, name=name
            )
        variables = self.variables_for(rank, world_size, host, settings)
        mark(f"order-{name}", [inspect.getfile(function), function.__name__, arguments, variables])
        self._busy.add(name)
        return self._standing[name]

    @contextmanager
    def turn(self):
        """Ends once each trainer that was not killed has quietly left its fleet."""
        yield
        for name in self._busy:
            self._await_end_of_turn(name)
        self._busy.clear()
        for path in cluster.folder.iterdir():
            if path.suffix != ".log":
                path.unlink()

    def close(self):
        try:
            if not self._busy:
                for name, trainer in self._standing.items():
                    mark(f"order-{name}", None)
                    assert (trainer.wait(), trainer.output) == (0, "")
        finally:
            super().close()

    def _await_end_of_turn(self, name):
        trainer = self._standing[name]
        if trainer.process.returncode == -signal.SIGKILL:
            del self._standing[name]
            return
        wait_until(lambda: is_marked(f"done-{name}") or trainer.process.poll(), f"{name} to leave")
        assert (trainer.process.poll(), trainer.output) == (None, "")
