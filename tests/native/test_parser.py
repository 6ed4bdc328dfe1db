import random
import struct
from decimal import Decimal, localcontext

import numpy as np
import pytest
import reference
from samples import load_text, rows_of

import fleetfeed as ff

IDS = ff.Slot("ids", "int64")
FLOATS = ff.Slot("floats", "float32")
PAIR = ff.Slot("pair", "float32", shape=[2])


def random_id(draw):
    digits = str(draw.getrandbits(draw.randint(1, 64)))
    return draw.choice([digits] * 6 + ["+" + digits, "0" * 9 + digits, f"-{draw.getrandbits(63)}"])


def random_float(draw):
    value = draw.uniform(-1, 1) * 10 ** draw.randint(-46, 37)
    small = draw.uniform(-100, 100)
    return draw.choice(
        [
            repr(value),
            f"{value:.{draw.randint(0, 25)}E}",
            f"{small:.{draw.randint(0, 25)}f}",
            repr(small),
            str(draw.getrandbits(draw.randint(1, 100))),
            draw.choice(["0", "-0.0", ".5", "5.", "+1e+3", "nan", "-inf", "0x1.8p1", "1e-99"]),
        ]
    )


def random_case(draw):
    slots = [
        ff.Slot(f"s{i}", draw.choice(["int64", "float32"]), draw.choice([None, None, [1], [2, 3]]))
        for i in range(draw.randint(1, 6))
    ]
    text = ""
    for _ in range(draw.randint(1, 40)):
        tokens = []
        for slot in slots:
            count = {None: draw.choice([0, 1, 1, 1, 2, 12, 300]), (1,): 1, (2, 3): 6}[slot.shape]
            make = random_id if slot.dtype == "int64" else random_float
            tokens += [str(count), *(make(draw) for _ in range(count))]
        text += "".join(token + draw.choice([" "] * 9 + ["\t", "  "]) for token in tokens)
        text = text.rstrip() + draw.choice(["\n", "\n", "\r\n", " \n", "\n\n", "\n  "])
    return slots, text.rstrip() if draw.random() < 0.3 else text


def assert_agrees_with_reference(folder, text, slots, **settings):
    try:
        expected = reference.parse(text, slots)
    except reference.Rejected as rejection:
        place = rejection.line, rejection.slot
    else:
        # repr tells -0.0 from 0.0 and takes nan for nan.
        assert repr(rows_of(load_text(folder, text, slots, **settings))) == repr(expected)
        return
    with pytest.raises(ff.DataError) as raised:
        load_text(folder, text, slots, **settings)
    assert (raised.value.line, raised.value.slot) == place


@pytest.mark.parametrize("seed", range(20))
def test_random_files_match_the_reference(tmp_path, seed):
    draw = random.Random(seed)
    slots, text = random_case(draw)
    assert reference.parse(text, slots)
    assert_agrees_with_reference(tmp_path, text, slots, batch_size=draw.randint(1, 50))


@pytest.mark.parametrize("seed", range(5))
def test_damaged_files_are_read_or_refused_as_the_reference_does(tmp_path, seed):
    draw = random.Random(seed)
    slots = [IDS, PAIR, FLOATS]
    for _ in range(300):
        text = list("2 17 18446744073709551615 2 0.25 -1e3 1 7.5\n0 2 1 2 2 3 .4e1\n")
        for _ in range(draw.randint(1, 3)):
            at = draw.randrange(len(text))
            text[at : at + draw.randint(0, 2)] = draw.choice(["", *"0129 -+.eE\n\tx:/\0\v\xff"])
        if text.count("\0") < 2:  # With more, the whole file is refused as binary.
            assert_agrees_with_reference(tmp_path, "".join(text), slots)


def tidy_line(draw):
    """For 60 slots of ids with floats amid them, in the forms that vector instructions read."""
    bits, counts = draw.choice([(26, [1]), (64, [1]), (4, [0, 1, 9]), (64, [0, 1, 3, 17, 33, 110])])
    tokens = []
    for place in range(61):
        count = draw.choice([0, 3, 16, 37] if place == 20 else counts)
        tokens.append(str(count))
        for _ in range(count):
            short_float = f"{draw.uniform(0, 9.4):.{draw.choice([1, 3, 6, 6] * 9 + [7])}f}"
            number = draw.getrandbits(draw.choice([bits, draw.randint(1, bits)]))
            tokens.append(short_float if place == 20 else str(number))
    return " ".join(tokens) + draw.choice(["\n", "\n", "\r\n", " \n"])


@pytest.mark.parametrize("seed", range(5))
def test_wide_tidy_lines_and_their_damage_match_the_reference(tmp_path, seed):
    draw = random.Random(seed)
    slots = [ff.Slot(f"s{place}", "float32" if place == 20 else "int64") for place in range(61)]
    text = "".join(tidy_line(draw) for _ in range(30))
    assert len(reference.parse(text, slots)) == 30
    assert_agrees_with_reference(tmp_path, text, slots)
    for _ in range(150):
        line = tidy_line(draw)
        at = draw.choice([draw.randrange(len(line)), len(line) - draw.randint(1, 3)])
        damage = draw.choice(["", *"019 -.\t\nx:/\0\xff", "0" * 30, "9" * 20])
        line = line[:at] + damage + line[at + draw.randint(0, 1) :]
        assert_agrees_with_reference(tmp_path, "\n" * 40 + line, slots)


def test_floats_at_and_beside_a_tie_round_correctly(tmp_path):
    draw, tokens = random.Random(0), []
    with localcontext() as context:
        context.prec = 200
        for _ in range(1500):
            bits = draw.choice([draw.randrange(0x7F7FFFFF), draw.randrange(0x3A000000, 0x5A000000)])
            low, high = struct.unpack("<2f", struct.pack("<2I", bits, bits + 1))
            tie = (Decimal(low) + Decimal(high)) / 2
            tokens += [str(tie), *(f"{tie:.{digits}e}" for digits in (15, 16, 17, 18, 30))]
    assert_agrees_with_reference(tmp_path, "".join(f"1 {token}\n" for token in tokens), [FLOATS])


def test_ids_keep_all_64_bits_and_zeros_and_empty_slots_stay(tmp_path):
    text = f"4 0 {2**63} {2**64 - 1} {-(2**63)}\n0\n1 0\n"
    expected = [[[0, -(2**63), -1, -(2**63)]], [[]], [[0]]]
    assert rows_of(load_text(tmp_path, text, [IDS])) == expected


def test_lengths_of_every_width(tmp_path):
    rows = [[list(range(count)), [0.5]] for count in (1, 0, 255, 256, 65535, 65536, 1)]
    text = "".join(f"{len(ids)} {' '.join(map(str, ids))} 1 0.5\n" for ids, _ in rows)
    assert rows_of(load_text(tmp_path, text, [IDS, FLOATS])) == rows


@pytest.mark.parametrize(
    ("line", "slot", "words"),
    [
        ("1 NULL 2 1 2 0", "ids", "expected an integer id, found 'NULL'"),
        ("1 0.9 2 1 2 0", "ids", "expected an integer id, found '0.9'"),
        (f"1 {2**64} 2 1 2 0", "ids", "64 bits cannot hold the id '18446744073709551616'"),
        (f"1 {-(2**63) - 1} 2 1 2 0", "ids", "64 bits cannot hold"),
        ("-1 2 1 2 0", "ids", "expected a count of zero or more values, found '-1'"),
        ("2000000000 1", "ids", "fewer values left than the count '2000000000'"),
        ("0 3 1 2 3 0", "pair", "dense with width 2, but its count is '3'"),
        ("0 2 1,5 2 0", "pair", "expected a float, found '1,5'"),
        ("0 2 1e39 2 0", "pair", "float32 cannot hold the value '1e39'"),
        ("0 2 1 2", "floats", "the line ends before this slot"),
        ("0 2 1 2 3 1 2", "floats", "fewer values left than the count '3'"),
        ("0 2 1 2 0 1 9", None, 'extra_tokens="ignore"'),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, slot, words):
    good = "0 2 1 2 0\n"
    with pytest.raises(ff.DataError) as raised:
        load_text(tmp_path, f"{good}\n{line}\n{good}", [IDS, PAIR, FLOATS])
    error = raised.value
    assert (error.path, error.line, error.slot) == (str(tmp_path / "data.txt"), 3, slot)
    assert str(error).startswith(f"{error.path}, line 3")
    assert words in str(error)
    assert repr(line) in str(error)


def test_extra_tokens_can_be_ignored(tmp_path):
    dataset = load_text(tmp_path, "1 1 1 9\r\n1 3 # note\n", [IDS], extra_tokens="ignore")
    assert rows_of(dataset) == [[[1]], [[3]]]


def test_lines_that_end_in_a_lone_cr_are_never_taken_for_extra_tokens(tmp_path):
    with pytest.raises(ff.DataError, match="lone CR"):
        load_text(tmp_path, "1 1\r1 2\r1 3\r", [IDS], extra_tokens="ignore")


def test_a_byte_order_mark_is_skipped(tmp_path):
    assert rows_of(load_text(tmp_path, "\ufeff1 5\n", [IDS])) == [[[5]]]


def test_text_fields_keep_bytes_that_are_not_utf8(tmp_path):
    (batch,) = load_text(tmp_path, b"1 a\xff 1 5\n", [IDS], parse_ins_id=True)
    assert [text.encode(errors="surrogateescape") for text in batch.ins_ids] == [b"a\xff"]
    assert batch.contents is None
    with pytest.raises(ff.DataError, match="slot 'ins_id': the count must be 1"):
        load_text(tmp_path, "2 a b 1 5\n", [IDS], parse_ins_id=True)


@pytest.mark.parametrize("lead", ["", "\n" * 40], ids=["portable", "vector, if there is one"])
def test_ids_of_every_length_and_at_the_edge_of_64_bits(tmp_path, lead):
    tokens = [digit * count for digit in "019" for count in range(1, 36)]
    tokens += [str(base + step) for base in (2**64, 1845 * 10**16) for step in (-1, 0, 1)]
    for token in tokens:
        assert_agrees_with_reference(tmp_path, f"{lead}2 {token} 7\n", [IDS])
        assert_agrees_with_reference(tmp_path, f"{lead}1 {token}\n", [IDS])


def test_every_float_of_six_decimals_below_one_is_exact(tmp_path):
    millionths = np.arange(10**6)
    text = "".join(f"1 0.{each:06}\n" for each in millionths.tolist())
    (batch,) = load_text(tmp_path, text, [FLOATS], batch_size=10**6)
    assert np.array_equal(batch["floats"].values, (millionths / 10**6).astype(np.float32))
