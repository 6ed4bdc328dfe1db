"""libsvm beside scikit-learn, and TFRecord beside TensorFlow, with one thread each.

TensorFlow pins protobuf, so it runs in an environment of its own, which --tensorflow names.
"""

import argparse
import json
import os
import struct
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measuring import measure_in_turn, script, show
from workloads import bit_sum

ROWS, PAIRS = 300_000, 39
IDS = [f"C{number}" for number in range(1, 27)]


def write_libsvm(path: Path) -> int:
    """Criteo as LIBSVM's site has it: 39 rising indices below a million in each row."""
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, ROWS)
    indices = np.cumsum(random.integers(1, 25_000, (ROWS, PAIRS)), axis=1)
    values = random.integers(1, 10**5, (ROWS, PAIRS)) / 10**5
    with path.open("w") as file:
        for label, *pairs in zip(labels.tolist(), indices.tolist(), values.tolist(), strict=True):
            print(label, *map("{}:{:.5f}".format, *pairs), file=file)
    return bit_sum(labels) + bit_sum(indices) + bit_sum(values.astype(np.float32))


def write_tfrecord(path: Path) -> int:
    """A label, 13 floats, and 26 features of one id each."""
    import google_crc32c

    from fleetfeed.proto.example_pb2 import Example

    def with_checksum(data: bytes) -> bytes:
        crc = google_crc32c.value(data)
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    random = np.random.default_rng(0)
    ids, dense = random.integers(0, 10**6, (ROWS, 27)), random.random((ROWS, 13), np.float32)
    with path.open("wb") as file:
        for own_ids, floats in zip(ids.tolist(), dense.tolist(), strict=True):
            features = (example := Example()).features.by_name
            features["dense"].floats.values.extend(floats)
            for name, value in zip(["label", *IDS], own_ids, strict=True):
                features[name].integers.values.append(value)
            payload = example.SerializeToString()
            file.write(with_checksum(struct.pack("<Q", len(payload))) + with_checksum(payload))
    return bit_sum(ids) + bit_sum(dense)


def fleetfeed_arrays(data_format: str, path: str) -> Iterator[np.ndarray]:
    """Like its peers' figures, this includes making arrays. It does so on the same core."""
    import fleetfeed as ff

    slots = [ff.Slot("label", "int64", [1])]
    if data_format == "libsvm":
        slots += [ff.Slot("indices", "int64"), ff.Slot("values", "float32")]
    else:
        slots += [ff.Slot("dense", "float32", [13]), *(ff.Slot(name, "int64", [1]) for name in IDS)]
    dataset = ff.InMemoryDataset()
    dataset.init(batch_size=1024, use_var=slots, data_format=data_format, prefetch_batches=0)
    dataset.set_filelist([path])
    yield np.empty(0)
    dataset.load_into_memory()
    for batch in dataset:
        yield from (each.values if isinstance(each, ff.Ragged) else each for each in batch.values())


def sklearn_arrays(data_format: str, path: str) -> Iterator[np.ndarray]:
    from sklearn.datasets import load_svmlight_file

    yield np.empty(0)
    matrix, labels = load_svmlight_file(path, n_features=10**6, dtype=np.float32, zero_based=True)
    yield from (labels.astype(np.int64), matrix.indices.astype(np.int64), matrix.data)


def tensorflow_arrays(data_format: str, path: str) -> Iterator[np.ndarray]:
    """Fixed lengths are the fastest form for `parse_example`."""
    import tensorflow as tf

    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    features = {name: tf.io.FixedLenFeature([1], tf.int64) for name in ["label", *IDS]}
    features["dense"] = tf.io.FixedLenFeature([13], tf.float32)
    records = tf.data.TFRecordDataset(path, buffer_size=8 << 20).batch(4096)
    batches = records.map(lambda batch: tf.io.parse_example(batch, features))
    next(iter(batches))
    yield np.empty(0)
    for batch in batches.as_numpy_iterator():
        yield from batch.values()


READERS = {
    "fleetfeed": fleetfeed_arrays,
    "sklearn": sklearn_arrays,
    "tensorflow": tensorflow_arrays,
}


def measure(reader: str, data_format: str, path: str) -> dict[str, float]:
    """Each reader yields once when it is set up, and is held to one core."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    next(arrays := READERS[reader](data_format, path))
    started = time.perf_counter()
    kept = list(arrays)
    return {"seconds": time.perf_counter() - started, "bit_sum": sum(map(bit_sum, kept)) % 2**64}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--data", type=Path, default=Path("build/benchmarks"))
    parser.add_argument("--tensorflow", default=".venv-tensorflow/bin/python")
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(measure(*options.one)))
        return
    options.data.mkdir(parents=True, exist_ok=True)
    for data_format, write, peer in [
        ("libsvm", write_libsvm, "sklearn"),
        ("tfrecord", write_tfrecord, "tensorflow"),
    ]:
        path = options.data / f"{ROWS}.{data_format}"
        if not (record := path.with_suffix(f".{data_format}-sum")).exists():
            record.write_text(str(write(path) % 2**64))
        print(f"\n{data_format}: {ROWS:,} rows, {path.stat().st_size / 1e6:.0f} MB, one core")
        commands = {
            reader: script("sparse_formats.py", "--one", reader, data_format, path)
            for reader in ("fleetfeed", peer)
        }
        if peer == "tensorflow":
            commands[peer] = [options.tensorflow, *commands[peer][1:]]
        results = measure_in_turn(commands, [path], int(record.read_text()), options.repeats)
        show("file to arrays, seconds", results, "seconds")


if __name__ == "__main__":
    main()
