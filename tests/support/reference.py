"""Plain Python statements of what the kernels must compute."""

import math
import re
import struct
from fractions import Fraction

import xxhash

_DECIMAL = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e(?P<power>[+-]?[0-9]+))?", re.I)
_HEX = re.compile(r"[+-]?0x([0-9a-f]+\.?[0-9a-f]*|\.[0-9a-f]+)(p[+-]?[0-9]+)?", re.I)
_MASK = 2**64 - 1


class Rejected(Exception):
    def __init__(self, line=None, slot=None):
        self.line, self.slot = line, slot


def read_id(token):
    if not re.fullmatch(r"[+-]?[0-9]+", token) or not -(2**63) <= int(token) < 2**64:
        raise Rejected
    return (int(token) + 2**63) % 2**64 - 2**63


def read_float(token):
    """The nearest float32, ties to even, by exact arithmetic."""
    if re.fullmatch(r"[+-]?(nan|inf|infinity)", token, re.I):
        return float(token)
    if match := _DECIMAL.fullmatch(token):
        power = max(-999, min(999, int(match["power"] or 0)))
        exact = Fraction(match[1]) * Fraction(10) ** power
    elif _HEX.fullmatch(token):
        exact = abs(Fraction(float.fromhex(token)))
    else:
        raise Rejected
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    exponent -= exact < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, -126) - 23)
    nearest = round(exact / unit) * unit
    if nearest >= 2**128:
        raise Rejected
    return -float(nearest) if token.startswith("-") else float(nearest)


def parse(text, slots):
    """A row per instance, and in it a list of values per slot."""
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        if not (tokens := re.findall(r"[^ \t\r]+", line)):
            continue
        row = []
        for slot in slots:
            try:
                row.append(_take_values(tokens, slot))
            except Rejected:
                raise Rejected(number, slot.name) from None
        if tokens:
            raise Rejected(number)
        rows.append(row)
    return rows


def _take_values(tokens, slot):
    if not tokens or not re.fullmatch(r"\+?[0-9]+", tokens[0]):
        raise Rejected
    count = int(tokens.pop(0))
    if count > len(tokens) or (slot.shape is not None and count != math.prod(slot.shape)):
        raise Rejected
    read = read_id if slot.dtype == "int64" else read_float
    return [read(tokens.pop(0)) for _ in range(count)]


def position(number, size, seed, epoch, purpose=0):
    """The algorithm of docs/order.md."""
    keys = [
        xxhash.xxh64_intdigest(struct.pack("<5Q", seed, epoch, size, purpose, i)) for i in range(8)
    ]
    cells = max(size, 1024)
    columns = 2 ** ((cells - 1).bit_length() // 2)
    rows = -(-cells // columns)

    def mix(half, key):
        x = (half ^ key) * 0xBF58476D1CE4E5B9 & _MASK
        return ((x ^ x >> 32) * 0x94D049BB133111EB & _MASK) >> 32

    while True:
        row, column = divmod(number, columns)
        for i in range(0, 8, 2):
            row = (row + (mix(column, keys[i]) * rows >> 32)) % rows
            column = (column + mix(row, keys[i + 1])) % columns
        number = row * columns + column
        if number < size:
            return number


def checksum(rows, numbers=None):
    """That of a saved state, for rows of slots alone. By default they are numbered from 0."""
    total = 0
    for number, row in enumerate(rows) if numbers is None else zip(numbers, rows, strict=True):
        row_sum = 0
        for column, values in enumerate(row):
            for place, value in enumerate(values, 1):
                if isinstance(value, float):
                    (value,) = struct.unpack("<I", struct.pack("<f", value))
                key = column * 0xC2B2AE3D27D4EB4F + place * 0x9E3779B97F4A7C15
                mixed = (value + key) * 0xBF58476D1CE4E5B9 & _MASK
                row_sum += mixed ^ mixed >> 32
        total += xxhash.xxh64_intdigest(struct.pack("<Q", row_sum & _MASK), number)
    return f"{total & _MASK:016x}"
