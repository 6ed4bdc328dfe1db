import io
import subprocess
import sys

import numpy as np
import pytest

import fleetfeed as ff


def generate(capsys, samples, base=ff.MultiSlotDataGenerator):
    class Generator(base):
        def __init__(self):
            pass

        def generate_sample(self, line):
            assert line is None
            return lambda: iter(samples)

    Generator().run_from_memory()
    return capsys.readouterr().out


def test_numbers(capsys):
    samples = [
        [("a", [1, 2]), ("b", [0.5, 1e-7])],
        None,
        zip("ab", [(np.True_, np.uint64(2**64 - 1)), np.array([0.25], np.float32)], strict=True),
        (("a", []), ("b", [True])),
    ]
    assert generate(capsys, samples) == f"2 1 2 2 0.5 1e-07\n2 1 {2**64 - 1} 1 0.25\n0 1 1\n"


def test_strings(capsys):
    samples = [[("a", ["1", "2"]), ("b", [])]]
    assert generate(capsys, samples, ff.MultiSlotStringDataGenerator) == "2 1 2 0\n"


def test_samples_are_grouped_across_lines(capsys, monkeypatch):
    class Generator(ff.MultiSlotDataGenerator):
        def generate_sample(self, line):
            assert line.endswith("\n")
            for word in line.split():
                yield [("a", [int(word)])]

        def generate_batch(self, samples):
            return lambda: reversed(samples)

    monkeypatch.setattr(sys, "stdin", io.StringIO("1 2\n3 4\n5\n"))
    generator = Generator()
    generator.set_batch(3)
    generator.run_from_stdin()
    assert capsys.readouterr().out == "1 3\n1 2\n1 1\n1 5\n1 4\n"


@pytest.mark.parametrize(
    ("base", "samples", "words"),
    [
        (ff.MultiSlotDataGenerator, [{"a": [1]}], "not a dict"),
        (ff.MultiSlotDataGenerator, [("label", [1])], "must yield each sample"),
        (ff.MultiSlotDataGenerator, [[]], "no slots"),
        (ff.MultiSlotDataGenerator, [[("a", 1)]], "list of values"),
        (ff.MultiSlotDataGenerator, [[("a", [0.5, "x"])]], "ints or floats"),
        (ff.MultiSlotDataGenerator, [[("a", [1])], [("b", [1])]], "the first had"),
        (ff.MultiSlotStringDataGenerator, [[("a", "12")]], "list of values"),
        (ff.MultiSlotStringDataGenerator, [[("a", ["1 2"])]], "one word per value"),
        (ff.MultiSlotStringDataGenerator, [[("a", [""])]], "one word per value"),
    ],
)
def test_what_the_parser_would_misread_is_refused(capsys, base, samples, words):
    with pytest.raises(ff.ConfigError, match=words):
        generate(capsys, samples, base)


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("ff.MultiSlotDataGenerator, ff.MultiSlotStringDataGenerator", ["grpc", "numpy"]),
        ("[getattr(ff, n) for n in ff.__all__]; ff.init().util.all_reduce(1)", ["grpc"]),
    ],
)
def test_nothing_slow_is_imported_before_it_is_needed(code, unwanted):
    script = f"import sys, fleetfeed as ff; {code}; print(set(sys.modules) & set({unwanted}))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_a_failure_names_the_input_line(capsys, monkeypatch):
    class Generator(ff.MultiSlotDataGenerator):
        def generate_sample(self, line):
            return None if line == "b\n" else []

    monkeypatch.setattr(sys, "stdin", io.StringIO("a\nb\n"))
    with pytest.raises(ff.ConfigError, match="not return None"):
        Generator().run_from_stdin()
    assert capsys.readouterr().err == "generate_sample failed on line 2: 'b\\n'\n"
