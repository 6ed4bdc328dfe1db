"""Lines without quotes take a fast path, which must read them as the general one does."""

import random

import numpy as np
import pytest
from samples import load_text, rows_of

import fleetfeed as ff

ODD_CELLS = [
    *["-", ".", "-.", "5.", ".5", "-.5", "1.2.3", "--1", "1-", "+1", "-0", "-0.0", "1e3", "1E-2"],
    *["0x1f", "g", "G", "/", ":", "@", "`", "é", "nan", "NA", "null", "true", "[1]"],
    *["99999999", "16777217", "-9999999", "123456789", "4294967296", "18446744073709551616"],
    *[" 1", "1 ", " ", "1 2", "1\r", "\0", "1\x01"],
]


def draw_cell(draw, notation, may_be_empty):
    if draw.random() < 0.004:
        return draw.choice([*ODD_CELLS, ""])
    if may_be_empty and draw.random() < 0.2:
        return ""
    size = draw.randint(1, 7) if draw.random() < 0.97 else draw.randint(8, 15)
    if notation == "hex":
        return "".join(draw.choices("0123456789abcdefABCDEF", k=size + 1))
    digits = "".join(draw.choices("0123456789", k=size))
    if notation == "float" and size > 1 and draw.random() < 0.5:
        point = draw.randrange(1, size)
        digits = f"{digits[:point]}.{digits[point:]}"
    return "-" * (draw.random() < 0.2) + digits


def draw_slots(draw):
    """And by column, its notation and whether it may be empty. Criteo's C columns are in hex."""
    slots, columns = [], {}
    for notation in draw.sample(["hex", "decimal", "float", "decimal", "float", "word"], 3):
        prefix = "C" if notation == "hex" else f"n{len(columns)}_"
        names = [f"{prefix}{number + 1}" for number in range(draw.randint(1, 20))]
        dtype = "float32" if notation == "float" else "int64"
        default = draw.choice([None, None, 7, -1, 2**31, 2**40])
        shape = draw.choice([None, None, [1], [len(names)]])
        if notation == "word":
            slots += [ff.Slot(name, dtype, hashed=True) for name in names]
        elif shape in (None, [1]):
            read = [name for name in names if draw.random() < 0.95]
            slots += [ff.Slot(name, dtype, shape, default=default) for name in read]
        else:
            slots.append(ff.Slot(prefix, dtype, shape, columns=names, default=default))
        columns |= dict.fromkeys(names, (notation, shape is None or default is not None))
    return slots, columns


@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize("seed", range(30))
def test_rows_and_errors_are_those_of_a_line_with_a_quoted_cell(tmp_path, seed):
    draw = random.Random(seed)
    slots, columns = draw_slots(draw)
    delimiter, end = draw.choice(",\t;|"), draw.choice(["\n", "\r\n"])
    lines = [[draw_cell(draw, *column) for column in columns.values()] for _ in range(150)]

    def outcome(unread):
        dataset = load_text(
            tmp_path,
            "".join(delimiter.join([unread, *cells]) + end for cells in lines),
            slots,
            data_format="criteo",
            id_base=16,
            column_names=["unread", *columns],
            header="none",
            delimiter=delimiter,
            on_error="skip",
        )
        skipped = dataset.get_skipped_lines()
        errors = [str(error).replace("\\'", "'").replace('"', "'") for error in skipped.first]
        return repr(rows_of(dataset)), skipped.count, errors  # A repr tells -0.0 from 0.0.

    plain = outcome("'x'")
    assert plain == outcome('"x"')
    assert plain[1] < len(lines) / 3


def test_short_floats_are_rounded_once(tmp_path):
    draw = random.Random(0)
    digits = [f"{draw.randrange(10**7):07}" for _ in range(6000)]
    cells = [f"{each[: 1 + n % 6]}.{each[1 + n % 6 :]}" for n, each in enumerate(digits)]
    cells += [str(draw.randrange(10**7, 10**8)) for _ in range(2000)]
    table, names = np.array(cells).reshape(-1, 8), list("abcdefgh")
    text = "".join(",".join(row) + "\n" for row in [names, *table])
    slot = ff.Slot("x", "float32", [8], columns=names)
    dataset = load_text(tmp_path, text, [slot], data_format="csv")
    assert rows_of(dataset) == table.astype(float).astype(np.float32)[:, None].tolist()


def test_a_repeated_header_is_no_row_though_the_slots_would_take_its_names(tmp_path):
    slots = [ff.Slot(name, "int64") for name in "012"]
    text = "note,0,1,2\nnote,0,1,3\nnote,0,1,2\nx,4,5,6\n"
    dataset = load_text(tmp_path, text, slots, data_format="csv", header="repeated")
    assert rows_of(dataset) == [[[0], [1], [3]], [[4], [5], [6]]]
