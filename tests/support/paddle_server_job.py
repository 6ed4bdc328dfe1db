"""A parameter-server program, for Paddle 2.6: python paddle_server_job.py {paddle,fleetfeed} JOB

Each trainer writes what it saw to a file of JSON.
"""

import json
import sys
import zlib  # noqa: F401 - Paddle 2.6 breaks it if it comes later.
from pathlib import Path

if sys.argv[1] == "fleetfeed":
    import fleetfeed.paddle

    fleetfeed.paddle.install()

import numpy as np
import paddle
from paddle.base.proto import trainer_desc_pb2
from paddle.distributed import fleet

if sys.argv[1] == "paddle":  # gcsfs brings a package of the name under which Paddle looks for it.
    sys.modules["proto.trainer_desc_pb2"] = trainer_desc_pb2

paddle.enable_static()
paddle.seed(1)
fleet.init()
label = paddle.static.data("label", [-1, 1], "float32")
price = paddle.static.data("price", [-1, 2], "float32")
own_id = paddle.static.data("own_id", [-1, 1], "int64")
tags = paddle.static.data("tags", [-1, 1], "int64", lod_level=1)
table = paddle.ParamAttr(name="table")
own = paddle.static.nn.sparse_embedding(own_id, [10**6, 5], param_attr=table).reshape([-1, 5])
tagged = paddle.static.nn.sparse_embedding(tags, [10**6, 5], param_attr=table)
pooled = paddle.static.nn.sequence_pool(tagged, "sum")
score = paddle.static.nn.fc(paddle.concat([own, pooled, price], 1), 1)
loss = paddle.nn.functional.binary_cross_entropy_with_logits(score, label)

strategy = fleet.DistributedStrategy()
strategy.a_sync = True
# Every vector starts at 0 and moves by the same rule, whatever the server has drawn or counted.
strategy.fleet_desc_configs = {
    "use_cvm": False,
    "table": {
        "sparse_embedx_dim": 4,
        "sparse_optimizer": "naive",
        "sparse_initial_range": 0.0,
        "sparse_embedx_threshold": 0,
        "sparse_learning_rate": 0.01,
    },
}
fleet.distributed_optimizer(paddle.optimizer.SGD(0.1), strategy).minimize(loss)
program = paddle.static.default_main_program()
exe = paddle.static.Executor(paddle.CPUPlace())


def dataset_of(kind, files, **settings):
    dataset = getattr(paddle.distributed, kind)()
    dataset.init(use_var=[label, price, own_id, tags], **settings)
    dataset.set_filelist(files)
    return dataset


def loaded(files, **settings):
    dataset = dataset_of("InMemoryDataset", files, **settings)
    dataset._init_distributed_settings(parse_ins_id=True, parse_content=True)
    dataset.load_into_memory()
    return dataset


def dump(run, dataset, name):
    folder = Path(f"{name}-{fleet.worker_index()}")
    fields = [each.name for each in (own, pooled, price, score)]
    program._fleet_opt.update(dump_fields=fields, dump_fields_path=str(folder))
    run(program, dataset)
    program._fleet_opt.update(dump_fields=[], dump_fields_path="")
    return sorted(line for path in folder.glob("*") for line in path.read_text().splitlines())


def dense_weights():
    scope = paddle.static.global_scope()
    return {
        name: np.array(scope.find_var(name).get_tensor()).ravel().tolist()
        for name in ("fc_0.w_0", "fc_0.b_0")
    }


def shuffled():
    barrier = fleetfeed.init().barrier_worker  # Paddle's own does nothing without gloo.
    files = fleet.util.get_file_shard(sorted(map(str, Path().glob("part-*"))))
    dataset = loaded(files, batch_size=16, thread_num=2)
    dataset.global_shuffle(fleet)
    result = {"total": dataset.get_shuffle_data_size(fleet), "before": dense_weights()}
    result["trained"] = dump(exe.train_from_dataset, dataset, "train")
    barrier()
    result["scored"] = dump(exe.infer_from_dataset, dataset, "infer")
    result["after"] = dense_weights()
    barrier()
    if fleet.worker_index() == 1:
        exe.train_from_dataset(program, dataset)
    barrier()
    exe.train_from_dataset(program, loaded([], thread_num=2))  # Without rows, it still pulls.
    result["pulled"] = dense_weights()
    barrier()
    result["errors"] = list(failures())
    barrier()
    return result


def failures():
    """On our end, on Paddle's while its queue is full, and in the number of threads."""
    Path(bad := f"bad-{fleet.worker_index()}").write_text(Path("bare-0").read_text() + "1 x\n")
    for files in [bad, "bare-1"], ["bare-0"] * 60, ["bare-0"]:
        queue = dataset_of("QueueDataset", files, batch_size=16, thread_num=2)
        if bad not in files:
            queue.set_features(fleetfeed.Features(price=fleetfeed.col("label")))
        try:
            dump(exe.train_from_dataset, queue, "failed")
        except Exception as error:
            yield f"{type(error).__name__}: {error}"


def in_order():
    """Pulls race with pushes, except between calls. So each call that trains has one batch."""
    for day in range(3):
        exe.train_from_dataset(program, loaded([f"part-{day}"], batch_size=1000))
        queue = dataset_of("QueueDataset", [f"bare-{day}"], batch_size=1000)
        exe.train_from_dataset(program, queue)
    scored = dump(exe.infer_from_dataset, loaded(["part-0", "part-1"], batch_size=7), "memory")
    queue = dataset_of("QueueDataset", ["bare-0", "bare-1"], batch_size=7)
    streamed = dump(exe.infer_from_dataset, queue, "queue")
    return {"scored": scored, "streamed": streamed, "after": dense_weights()}


if fleet.is_server():
    fleet.init_server()
    fleet.run_server()
else:
    exe.run(paddle.static.default_startup_program())
    fleet.init_worker()
    Path(f"result-{fleet.worker_index()}").write_text(json.dumps(globals()[sys.argv[2]]()))
    fleet.stop_worker()
