"""Runs a training script unchanged amid a framework's doings: launched.py KIND SCRIPT ARGUMENT"""

import contextlib
import io
import os
import runpy
import sys
import tempfile


def run(script, argument):
    runpy.run_path(script)["main"](argument)


def amid_torch(script, argument):
    import torch
    from torch import distributed

    run(script, argument)
    if os.environ.get("TORCHELASTIC_RESTART_COUNT") == "0":
        sys.exit(1 if os.environ["RANK"] == "0" else 0)
    distributed.init_process_group("gloo")
    run(script, argument)
    distributed.all_reduce(total := torch.ones(1))
    assert total == distributed.get_world_size()
    distributed.destroy_process_group()


def in_ray_actors(script, argument):
    import asyncio

    import ray

    import fleetfeed as ff

    @ray.remote(num_cpus=0)
    class Gatherer:
        def __init__(self):
            self.values = [asyncio.Future() for _ in range(2)]

        async def gather(self, rank, value):
            self.values[rank].set_result(value)
            return await asyncio.gather(*self.values)

    @ray.remote
    class Trainer:
        def train(self, rank, gatherer, directory):
            def all_gather(value):
                return ray.get(gatherer.gather.remote(rank, value))

            with contextlib.redirect_stdout(io.StringIO()) as out:
                for way in {"all_gather": all_gather}, {"directory": directory}:
                    ff.init(rank=rank, world_size=2, **way)
                    run(script, argument)
            return out.getvalue()

    with tempfile.TemporaryDirectory() as folder:
        ray.init(
            num_cpus=2, include_dashboard=False, object_store_memory=80 << 20, _temp_dir=folder
        )
        gatherer, trainers = Gatherer.remote(), [Trainer.remote() for _ in range(2)]
        calls = [
            t.train.remote(rank, gatherer, f"{folder}/meet") for rank, t in enumerate(trainers)
        ]
        print(*ray.get(calls), flush=True)
        ray.shutdown()


if __name__ == "__main__":
    {"torch": amid_torch, "ray": in_ray_actors}[sys.argv[1]](*sys.argv[2:])
