"""Starts torch's process group as users do, and runs a training script in it.

torch_group.py KIND SCRIPT ARGUMENT
"""

import os
import runpy
import sys

from torch import distributed, multiprocessing

import fleetfeed as ff


def train(rank, world_size, method, script, argument):
    distributed.init_process_group("gloo", method, rank=rank, world_size=world_size)
    with ff.init() as fleet:
        assert (fleet.worker_index(), fleet.worker_num()) == (rank, world_size)
    runpy.run_path(script)["main"](argument)
    distributed.barrier()
    distributed.destroy_process_group()


if __name__ == "__main__":
    kind, *script = sys.argv[1:]
    if kind == "slurm":
        train(int(os.environ["SLURM_PROCID"]), int(os.environ["WORLD_SIZE"]), "env://", *script)
    else:
        multiprocessing.spawn(train, (2, kind, *script), nprocs=2)
