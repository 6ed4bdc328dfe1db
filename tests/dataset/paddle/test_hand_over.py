"""The lines and the pipes through which Paddle's trainer gets its rows."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import fleetfeed as ff
from fleetfeed.dataset.paddle import pipes
from fleetfeed.dataset.paddle.lines import Lines, LineSlot

TAGS = LineSlot("tags", "int64", None)
TEXTS = [b"%d %s\n" % (number, b"x" * 300_000) for number in range(24)]


def batch_of(data, **settings):
    dataset = ff.InMemoryDataset()
    dataset.init(batch_size=3, use_var=[ff.Slot("tags", "int64")], **settings)
    dataset.set_data(data)
    dataset.load_into_memory()
    return next(iter(dataset))


def test_strtof_reads_every_float_back():
    bits = np.random.default_rng(0).integers(2**32, size=5000, dtype=np.uint32)
    edges = np.float32([0, -0.0, np.inf, -np.inf, 1e-45, -1.1e-38, 3.4028235e38])
    values = np.concatenate([bits.view(np.float32), edges])
    count, *words = Lines((LineSlot("x", "float32", values.shape),)).of({"x": values[None]}).split()
    strtof = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_char_p, ctypes.c_void_p)
    read = np.float32([strtof(("strtof", ctypes.CDLL(None)))(word, None) for word in words])
    assert int(count) == len(values)
    np.testing.assert_array_equal(read, values)
    assert (np.signbit(read) == np.signbit(values)).all()


def test_lines_have_the_ids_first_and_no_padding():
    data = {"ins_id": ["a", "é"], "tags": [[0], [-1, 5]]}
    batch = batch_of(data, parse_ins_id=True, last_batch="pad")
    text = Lines((TAGS,), ("ins_ids",), loses_zeros=True).of(batch).decode()
    assert text == f"1 a 1 0 \n1 é 2 {2**64 - 1} 5 \n"


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"ins_id": ["a"], "tags": [[]]}, "empty row: set drop_zeros=True"),
        ({"ins_id": ["a"], "tags": [[0, 4]]}, "would remove this slot's zeros"),
        ({"ins_id": ["a b"], "tags": [[4]]}, "one word"),
    ],
)
def test_a_row_that_paddle_would_alter_is_refused(data, words):
    with pytest.raises(ff.DataError, match=words):
        Lines((TAGS,), ("ins_ids",), loses_zeros=True).of(batch_of(data, parse_ins_id=True))


def read_all(paths):
    with ThreadPoolExecutor(len(paths)) as pool:
        return list(pool.map(Path.read_bytes, map(Path, paths)))


def test_texts_are_dealt_in_turn_and_no_descriptor_is_left():
    before = os.listdir("/proc/self/fd")
    with pipes.piped(TEXTS, 3) as paths:
        assert read_all(paths) == [b"".join(TEXTS[first::3]) for first in range(3)]
    assert os.listdir("/proc/self/fd") == before


def test_a_failed_source_gives_whole_texts_and_then_its_error():
    def failing():
        yield from TEXTS
        raise ff.DataError("no more")

    with pytest.raises(ff.DataError, match="no more"), pipes.piped(failing(), 1) as paths:
        read = read_all(paths)
    assert read == [b"".join(TEXTS)]


@pytest.mark.parametrize("texts", [TEXTS, [b"1 1\n"]])
def test_a_reader_that_stops_early_is_an_error(texts):
    with pytest.raises(ff.DataError, match="stopped reading"), pipes.piped(texts, 1):
        pass


def test_a_dead_reader_starves_no_other(monkeypatch):
    monkeypatch.setattr(pipes, "_PATIENCE_SECONDS", 0.05)
    with pytest.raises(ff.DataError, match="stopped reading"), pipes.piped(TEXTS, 2) as paths:
        [read] = read_all(paths[:1])
    assert read.endswith(TEXTS[-1])
