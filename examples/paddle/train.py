"""A static-graph Paddle model on Criteo rows: python train.py FILES"""

import os
import sys

os.environ["FLAGS_enable_pir_api"] = "0"  # noqa: SIM112 - sequence_pool needs LoD, which PIR drops.

import numpy as np
import paddle

import fleetfeed as ff

BUCKETS = 1000
SLOTS = ff.criteo_slots(buckets=BUCKETS)


def build_loss() -> paddle.Tensor:
    label = paddle.static.data("label", [-1, 1], "float32")
    features = [paddle.static.data("dense", [-1, 13], "float32")]
    for slot in SLOTS[2:]:
        ids = paddle.static.data(slot.name, [-1, 1], "int64", lod_level=1)
        vectors = paddle.static.nn.embedding(ids, [BUCKETS, 4])
        features.append(paddle.static.nn.sequence_pool(vectors, "sum").reshape([-1, 4]))
    hidden = paddle.static.nn.fc(paddle.concat(features, axis=1), 16, activation="relu")
    logits = paddle.static.nn.fc(hidden, 1)
    return paddle.nn.functional.binary_cross_entropy_with_logits(logits, label)


def main(files: str) -> None:
    paddle.enable_static()
    paddle.seed(0)
    loss = build_loss()
    scoring = paddle.static.default_main_program().clone(for_test=True)
    paddle.optimizer.Adam(0.01).minimize(loss)
    exe = paddle.static.Executor(paddle.CPUPlace())
    exe.run(paddle.static.default_startup_program())

    # sequence_pool cannot take empty slots, and drop_zeros puts a 0 into them.
    dataset = ff.read(files, SLOTS, data_format="criteo", batch_size=100, drop_zeros=True)
    dataset.set_features(ff.Features(dense=ff.col("dense").clip(0, None).log1p()))
    for epoch in range(3):
        dataset.global_shuffle(seed=7)
        ff.paddle.train_from_dataset(exe, paddle.static.default_main_program(), dataset)
        losses = [exe.run(scoring, ff.paddle.to_feed(b, scoring), [loss])[0] for b in dataset]
        print(f"epoch {epoch}: loss on the training rows {np.mean(losses):.4f}")


if __name__ == "__main__":
    main(sys.argv[1])
