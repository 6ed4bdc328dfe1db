"""JSON lines, against Python's own parser."""

import json
import random
from contextlib import suppress

import pytest
from format_samples import hashes, read

import fleetfeed as ff
from fleetfeed.dataset.formats import lines

X = ff.Slot("x", "int64")
VALUES = [1, -5, 2**64 - 1, 2**53 + 1, 3.0, True, "12", None, [], [1, None, "2"], [[4], [5]]]
MEANINGS = [[1], [-5], [-1], [2**53 + 1], [3], [1], [12], [], [], [1, 2], [4, 5]]


def read_json(tmp_path, text, *slots, **settings):
    return read(tmp_path / "a", text, "jsonl", use_var=slots, **settings)


@pytest.mark.parametrize("chunk_bytes", [1 << 19, 60])
def test_values_of_any_type_mean_the_same_in_any_company(tmp_path, monkeypatch, chunk_bytes):
    monkeypatch.setattr(lines, "CHUNK_BYTES", chunk_bytes)
    draw = random.Random(3)
    picks = [p for _ in range(60) for p in [draw.randrange(len(MEANINGS))] * draw.randrange(1, 9)]
    forms = [
        lambda v: {"a": {"b": v}},
        lambda v: {"a.b": v, "z": [1, "x"]},
        lambda v: {"a": [{"b": v}]},
    ]
    records = [forms[n // 40 % 3](VALUES[pick]) for n, pick in enumerate(picks)]
    text = "".join(json.dumps(record) + draw.choice(["\n"] * 9 + ["\r\n\n "]) for record in records)
    rows = read_json(tmp_path, text, ff.Slot("a.b", "int64"))
    assert rows == [[MEANINGS[pick]] for pick in picks]


def draw_string(draw):
    return "".join(draw.choices('ab"\\/\b\n\t\0é\u2028😀{}[]:, ', k=draw.randrange(12)))


def draw_value(draw, depth):
    kinds = [
        lambda: draw.choice([None, True, False, -0.0, 1e300, -(10**30), 1.5e-7]),
        lambda: draw_string(draw),
        lambda: [draw_value(draw, depth - 1) for _ in range(draw.randrange(4))],
        lambda: {draw_string(draw): draw_value(draw, depth - 1) for _ in range(draw.randrange(4))},
    ]
    return draw.choice(kinds if depth else kinds[:2])()


def test_a_line_is_read_or_refused_as_python_would(tmp_path):
    draw, texts, expected = random.Random(0), [], []
    for _ in range(1500):
        record = {"before": draw_value(draw, 3), "x": draw_string(draw), "z": draw_value(draw, 2)}
        marks = draw.choice([(",", ":"), (" , ", "\t: ")])
        text = json.dumps(record, ensure_ascii=draw.random() < 0.5, separators=marks)
        if draw.random() < 0.5:
            at = draw.randrange(1, len(text))
            text = text[:at] + draw.choice(["", *'"\\{}[],:0-e.']) + text[at + 1 :]
        with suppress(ValueError, KeyError, AttributeError):
            expected.append([[json.loads(text)["x"].encode().decode()]])
        texts.append(text)
    slot, lenient = ff.Slot("x", "string", []), {"on_error": "skip", "max_errors": 1500}
    with pytest.warns(RuntimeWarning, match="skipped"):
        assert read_json(tmp_path, "\n".join(texts), slot, **lenient) == expected


@pytest.mark.parametrize(
    "bad",
    [
        *['{"x": 1', '{"x": 1}{"x": 2}', "null", "[1]", '{"x": {"y": 1}}', '{"x": "a"}'],
        *['{"x": 1, "x": 2}', '{"x": 1e999}', f'{{"x": {2**64}}}', '{"z": ' + "[" * 5000],
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_line_is_named_or_skipped(tmp_path, bad):
    text = '{"x": 5}\n\n' * 30 + bad + '\n{"x": 6}'
    with pytest.raises(ff.DataError, match="line 61"):
        read_json(tmp_path, text, X)
    with pytest.warns(RuntimeWarning, match="(?s)skipped 1 bad.*line 61"):
        assert read_json(tmp_path, text, X, on_error="skip") == [[[5]]] * 30 + [[[6]]]


@pytest.mark.parametrize("indent", [None, 2])
def test_one_array_of_objects_is_never_skipped_as_a_bad_line(tmp_path, indent):
    with pytest.raises(ff.DataError, match="one JSON array"):
        read_json(tmp_path, json.dumps([{"x": 1}, {"x": 2}], indent=indent), X, on_error="skip")


def test_a_number_is_hashed_alike_however_it_is_spelt(tmp_path):
    text = '{"x": 7}\n{"x": 7.0}\n{"x": 0.7e1}\n{"x": "7"}'
    assert read_json(tmp_path, text, ff.Slot("x", "int64", hashed=True)) == [[hashes(7)]] * 4
