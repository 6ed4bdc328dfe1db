"""fleetfeed beside the real Paddle."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(300)]
BENCHMARKS = Path(__file__).parent.parent / "benchmarks"


@pytest.mark.parametrize("workload", ["criteo", "ragged"])
@pytest.mark.parametrize("reader", ["fleetfeed", "paddle"])
def test_both_readers_of_the_benchmark_get_the_generated_values(
    tmp_path, monkeypatch, reader, workload
):
    monkeypatch.syspath_prepend(BENCHMARKS)
    import workloads

    small = replace(workloads.WORKLOADS[workload], rows=workloads.ROWS_PER_BLOCK)
    monkeypatch.setitem(workloads.WORKLOADS, workload, small)
    path, expected = workloads.generate(workload, tmp_path)
    out = subprocess.check_output([sys.executable, BENCHMARKS / "load.py", reader, workload, path])
    assert json.loads(out.splitlines()[-1])["bit_sum"] == expected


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
