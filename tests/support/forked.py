"""Trainers for the frameworks' tests. They fork from one process that has done the slow imports."""

import multiprocessing
import os
import signal
from contextlib import suppress
from multiprocessing.connection import wait

import cluster as clusters
from click_log import draw_rows, log_dataset, write_log
from cluster import DEADLINE, TOKEN, wait_until
from loader_runs import interleaved
from samples import global_order

ROWS = draw_rows(150)
BATCH_SIZE, STEPS, EPOCHS = 16, 5, 3  # The steps of an epoch on two trainers.
_SLOW_IMPORTS = [
    "torch",
    "torch._dynamo",
    "torch.distributed.checkpoint",
    "torchdata.stateful_dataloader",
    "torchrec",
    "lightning",
    "accelerate",
    "transformers.trainer",
    "keras",
    "fleetfeed.torch",
]
_VARIABLES = {
    "KERAS_BACKEND": "jax",
    "JAX_PLATFORMS": "cpu",
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    # Frameworks ask for these, but find the process group made already, through a file.
    "MASTER_ADDR": "127.0.0.1",
}


class Forks:
    """Each trainer runs in `folder`, in torch's process group, and may join the fleet."""

    def __init__(self, cluster, folder, monkeypatch):
        self._port, self._folder, self._launches = cluster.port, folder, 0
        write_log(folder / "log", ROWS)
        for name, value in _VARIABLES.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("KERAS_HOME", str(folder / "keras"))
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(_SLOW_IMPORTS)

    def run(self, function, world_size=2, **arguments):
        """Each rank's result."""
        codes = self._launch(function, world_size, arguments)
        assert codes == [0] * world_size
        return [clusters.await_mark(f"{self._launches}-{rank}") for rank in range(world_size)]

    def run_until_killed(self, function, **arguments):
        assert self._launch(function, 2, arguments)[1] == -signal.SIGKILL

    def _launch(self, function, world_size, arguments):
        self._launches += 1
        setup = self._folder, clusters.folder, self._launches, self._port, world_size
        trainers = [
            self._context.Process(target=_train, args=(*setup, rank, function, arguments))
            for rank in range(world_size)
        ]
        try:
            for trainer in trainers:
                trainer.start()
            running = trainers
            while running and not any(trainer.exitcode for trainer in trainers):
                assert wait([trainer.sentinel for trainer in running], 3 * DEADLINE)
                running = [trainer for trainer in running if trainer.exitcode is None]
            return [trainer.exitcode for trainer in trainers]
        finally:
            for trainer in trainers:
                if trainer.is_alive():
                    trainer.kill()
                    trainer.join()
                if trainer.exitcode:
                    with suppress(ProcessLookupError):
                        os.killpg(trainer.pid, signal.SIGKILL)  # Its workers.


def _train(folder, marks, launch, port, world_size, rank, function, arguments):
    from torch import distributed

    os.setsid()
    os.chdir(folder)
    clusters.folder = marks
    for prefix in "", "LOCAL_", "FLEETFEED_":
        os.environ.update({f"{prefix}RANK": str(rank), f"{prefix}WORLD_SIZE": str(world_size)})
    os.environ.update(_VARIABLES, MASTER_PORT=str(port))
    os.environ.update(FLEETFEED_COORDINATOR=f"127.0.0.1:{port}", FLEETFEED_TOKEN=TOKEN)
    store = f"file://{folder}/store-{launch}"
    distributed.init_process_group("gloo", store, rank=rank, world_size=world_size)
    clusters.mark(f"{launch}-{rank}", function(**arguments))
    distributed.barrier()
    distributed.destroy_process_group()


def clicks(fleet, **settings):
    """The log that `Forks` wrote."""
    return log_dataset("log", fleet, **{"batch_size": BATCH_SIZE, **settings})


def linear_model():
    import torch

    torch.manual_seed(0)
    return torch.nn.Linear(2, 1)


def loss_of(model, batch):
    return (model(batch["dense"] / 1000).squeeze(1) - batch["label"]).square().sum() / 16


def die_on_rank_1():
    """Once both ranks are here. Rank 0 stays until it is killed too, as a launcher would."""
    from torch import distributed

    distributed.barrier()
    if distributed.get_rank() == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    wait_until(lambda: False, "the end of the job")


def assert_whole_epochs(batches_by_rank):
    """Every epoch has every row once, in the order of its global shuffle with the seed 7."""
    assert [len(batches) for batches in batches_by_rank] == [STEPS * EPOCHS] * 2
    for epoch in range(EPOCHS):
        of_epoch = [batches[epoch * STEPS : (epoch + 1) * STEPS] for batches in batches_by_rank]
        assert interleaved(of_epoch) == global_order(ROWS, 7, epoch)
