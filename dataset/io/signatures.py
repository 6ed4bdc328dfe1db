"""Naming what is not text, so that an error can say what a file is and what to do with it."""

import re
from typing import NamedTuple

from fleetfeed import _native

_HEAD_BYTES, _TFRECORD_HEADER_BYTES = 512, 12
_COLUMNAR = (b"PAR1", b"ORC", b"ARROW1", b"\xff\xff\xff\xff")
# Signatures are short, and text may begin with any of them. But it has none of these bytes: the
# other control characters separate cells or colour a log.
_NEVER_IN_TEXT = re.compile(rb"[\0\x04-\x08\x0e-\x1a]|^\x80")
_UNPACK, _EXPORT = "unpack it first", "save its rows as CSV or Parquet"


class Format(NamedTuple):
    name: str
    cure: str = _EXPORT
    command: str = ""  # Unpacks it from a pipe.


_OFFICE = Format("an Excel workbook or another Office file")
# By puremagic's suffixes. It offers every format that is a zip archive, and the first here counts.
_BY_SUFFIX = {
    # One member only: all of them would mix headers and READMEs into the rows.
    ".tar": Format("a tar archive", _UNPACK, "tar -xOf - MEMBER"),
    ".gz": Format("gzip data", _UNPACK, "zcat"),  # Inside other gzip data, or from a command.
    ".bz2": Format("bzip2 data", _UNPACK, "bzcat"),
    ".xz": Format("xz data", _UNPACK, "xzcat"),
    ".lz4": Format("lz4 data", _UNPACK, "lz4cat"),
    ".tar.z": Format("the output of compress", _UNPACK, "zcat"),
    ".zip": Format("a zip archive", _UNPACK),
    ".7z": Format("a 7z archive", _UNPACK),
    ".rar": Format("a rar archive", _UNPACK),
    ".doc": _OFFICE,
    ".pickle": Format("a pickle"),
}
# What data is often kept in, but puremagic does not know, or only under a newer Python.
_BY_MARK = {
    re.compile(rb"Obj\x01"): Format("an Avro file"),
    re.compile(rb"\x89HDF\r\n"): Format("an HDF5 file"),
    re.compile(rb"\x93NUMPY"): Format("a numpy array"),
    re.compile(rb"SEQ\x06"): Format("a Hadoop SequenceFile"),
    re.compile(rb"(?s)PK\x03\x04.{26}(\[Content_Types]\.xml|_rels/|docProps/|xl/)"): _OFFICE,
}


def is_ours(head: bytes) -> bool:
    """Whether it is in a binary format that has a reader."""
    return head.startswith(_COLUMNAR) or _native.find_record(head[:_TFRECORD_HEADER_BYTES]) == 0


def is_binary(head: bytes) -> bool:
    """Whether NUL bytes are all over it. A damaged log has one here and there, or a run of them."""
    head = head[:_HEAD_BYTES]
    runs = len(re.findall(rb"\0+", head))
    return runs > 1 and 2 * runs >= head.count(b"\n")


def foreign_format(head: bytes) -> Format | None:
    """None for text, for a format that has a reader, and if it is unknown. Decompress it first."""
    head = head[:_HEAD_BYTES]
    if not _NEVER_IN_TEXT.search(head) or is_ours(head):
        return None
    if known := next((each for mark, each in _BY_MARK.items() if mark.match(head)), None):
        return known
    import puremagic  # Late, since only an error needs it.

    try:
        # It would take the end of the head for that of the file.
        matches = [each for each in puremagic.magic_string(head) if each.offset >= 0]
    except puremagic.PureError:
        return None
    suffixes = {each.extension for each in matches}
    if known := next((each for suffix, each in _BY_SUFFIX.items() if suffix in suffixes), None):
        return known
    # Among its thousands of signatures are English words, and runs of NULs.
    for match in matches:
        is_a_word = match.byte_match.isascii() and match.byte_match.decode().isprintable()
        if len(match.byte_match.replace(b"\0", b"")) >= 3 and (is_binary(head) or not is_a_word):
            return Format(f"in the format {match.name!r}")
    return None
