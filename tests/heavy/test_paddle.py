"""fleetfeed beside the real Paddle."""

import json
import math
import os
import random
import subprocess
import sys

import pytest
from checkout import PADDLE_2, ROOT, SUPPORT
from paddle_cases import batches_of, write_files

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(300)]
BENCHMARKS = ROOT / "benchmarks"


@pytest.mark.parametrize("workload", ["criteo", "ragged"])
@pytest.mark.parametrize(("script", "way"), [("load.py", "parse"), ("peer_loads.py", "paddle")])
def test_both_readers_of_the_benchmark_get_the_generated_values(
    tmp_path, monkeypatch, script, way, workload
):
    monkeypatch.syspath_prepend(BENCHMARKS)
    from workloads import Workloads

    data = Workloads(tmp_path, rows_per_file=10_000).multislot(workload)
    out = subprocess.check_output([sys.executable, BENCHMARKS / script, way, *data.files])
    assert json.loads(out.splitlines()[-1])["bit_sum"] == data.bit_sum


GENERATOR = """
import {module} as fleet

class Generator(fleet.{base}):
    def generate_sample(self, line):
        def samples():
            words = line.split()
            yield [("a", [{read}(words[0])]), ("b", [{read}(word) for word in words[1:]])]
        return samples

Generator().run_from_stdin()
"""


@pytest.mark.parametrize(
    ("base", "read"),
    [
        ("MultiSlotDataGenerator", "__import__('json').loads"),
        ("MultiSlotStringDataGenerator", "str"),
    ],
)
def test_generators_print_what_paddles_do(base, read):
    lines = "".join(f"{3**i} {1 / 7**i} {-i} {2.5 * 10**i}\n" for i in range(40)).encode()
    ours, paddles = (
        subprocess.check_output(
            [sys.executable, "-c", GENERATOR.format(module=module, base=base, read=read)],
            input=lines,
        )
        for module in ("fleetfeed", "paddle.distributed.fleet")
    )
    assert ours == paddles
    assert ours.count(b"\n") == 40


def draw_case(draw):
    slots = [
        {"name": f"slot{place}", "dtype": draw.choice(["int64", "float32"]), **draw.choice(FORMS)}
        for place in range(draw.randint(1, 12))
    ]
    kind = draw.choice(["InMemoryDataset", "QueueDataset"])
    settings = {"batch_size": draw.choice([1, 2, 7, 64])}
    if kind == "InMemoryDataset":
        settings |= {"parse_ins_id": draw.random() < 0.3, "parse_content": draw.random() < 0.3}
    prefix = "1 word " * (settings.get("parse_ins_id", 0) + settings.get("parse_content", 0))
    files = {
        f"part-{number}{draw.choice(['', '.gz'])}": "".join(
            prefix + draw_slots(draw, slots) + draw.choice(["\n", "\r\n", " \n"])
            for _ in range(draw.choice([0, 1, 5, 80]))
        )
        for number in range(draw.randint(1, 3))
    }
    steps = ["load_into_memory"] if kind == "InMemoryDataset" else []
    return {"dataset": kind, "slots": slots, "settings": settings, "files": files, "steps": steps}


FORMS = [
    *[{"shape": [-1, 1], "lod_level": level} for level in (0, 1, 1, 2)],
    *[{"shape": shape, "lod_level": 0} for shape in ([-1, 5], [-1, 2, 3])],
]


def draw_slots(draw, slots):
    tokens = []
    for slot in slots:
        count = draw.choice([1, 1, 2, 5, 30]) if slot["lod_level"] else -math.prod(slot["shape"])
        tokens += [str(count), *(draw_value(draw, slot["dtype"]) for _ in range(count))]
    return draw.choice([" ", " ", "  ", "\t"]).join(tokens)


def draw_value(draw, dtype):
    if draw.random() < 0.25:
        return "0"
    if dtype == "int64":
        return str(draw.choice([draw.getrandbits(draw.randint(1, 64)), -draw.getrandbits(20)]))
    value = draw.uniform(-1, 1) * 10 ** draw.randint(-9, 9)
    return draw.choice([repr(value), f"{value:.6f}", f"{value:.3e}", f"{value:.0f}", "1e-6"])


def test_random_slots_and_files_give_paddles_batches(tmp_path):
    cases = [draw_case(random.Random(seed)) for seed in range(120)]
    ours = []
    for seed, case in enumerate(cases):
        (folder := tmp_path / str(seed)).mkdir()
        case["paths"] = write_files(case, folder)
        ours.append(batches_of(case, folder))
    subprocess.run(
        [sys.executable, SUPPORT / "paddle_driver.py", tmp_path / "out"],
        input=json.dumps(cases).encode(),
        env={**os.environ, "FLAGS_enable_pir_api": "0"},
        check=True,
    )
    paddles = json.loads((tmp_path / "out").read_text())
    assert [seed for seed in range(len(cases)) if ours[seed] != paddles[seed]] == []
    assert sum(map(len, ours)) > 1000


@pytest.mark.parametrize(("version", "path"), [("2.6.2", PADDLE_2), ("3.3.1", "")], ids="23")
def test_installed_programs_train_to_paddles_weights(tmp_path, version, path):
    out = subprocess.check_output(
        [sys.executable, SUPPORT / "paddle_install_checks.py"],
        cwd=tmp_path,
        env={**os.environ, "FLAGS_enable_pir_api": "0", "PYTHONPATH": path, "OMP_NUM_THREADS": "1"},
        text=True,
    )
    assert f"checked on {version}" in out
