"""The tree that `tdm_sample` walks, and its file. proto/tree.proto has the format."""

import os
import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from fleetfeed.common import checks
from fleetfeed.dataset.io.atomic import written_whole
from fleetfeed.dataset.io.file import errors_named
from fleetfeed.errors import ConfigError, DataError
from fleetfeed.proto.tree_pb2 import Entry, Meta, Node

_META_KEY = b".tree_meta"
_LENGTH = struct.Struct("<i")
_MAX_CODE = 2**63


@dataclass(frozen=True)
class Tree:
    branch: int
    # From the root down: each level's codes, rising, and their nodes' ids.
    levels: list[tuple[NDArray[np.uint64], NDArray[np.uint64]]]


def write_tdm_tree(
    path: str | os.PathLike[str], items: Iterable[int] | Mapping[int, int], branch: int = 2
) -> dict[int, int]:
    """Writes a tree file for `tdm_sample`, in Paddle's format.

    Only you can read a new file. One that replaces another keeps that one's permissions.

    Each node has a code. The root's is 0, and the parent of `c` is `(c - 1) // branch`. All leaves
    are on the last level.

    Args:
        path: The file to write.
        items: A list of item ids, which become the leaves from left to right. The inner nodes then
            get the ids after the largest. Or a mapping from every node's code to its id.
        branch: The number of children of a node.

    Returns:
        Each node's id, by its code.

    Raises:
        ConfigError: There are no items, or an id is 0 or is repeated.

    Examples:
        >>> ff.write_tdm_tree("items.tree", [7, 8])
        {1: 7, 2: 8, 0: 9}
    """
    branch = checks.integer("branch", branch, 2)
    if isinstance(items, Mapping):
        nodes = {checks.integer("a code", c, 0, _MAX_CODE): _node_id(i) for c, i in items.items()}
    else:
        nodes = _tree_over([_node_id(item) for item in checks.sequence("items", items)], branch)
    if not nodes or len(set(nodes.values())) < len(nodes):
        raise ConfigError("a tree needs at least one node, and a different id for each")
    starts = _level_starts(branch, max(nodes))
    with written_whole(checks.path("path", path)) as file:
        file.write(_entry(_META_KEY, Meta(height=len(starts) - 1, branch=branch)))
        for code in sorted(nodes):
            node = Node(id=nodes[code], is_leaf=code >= starts[-2], probability=1)
            file.write(_entry(b"%d" % code, node))
    return nodes


def read_tree(path: str) -> Tree:
    with errors_named(path):
        data = Path(path).read_bytes()
    try:
        return _parse(data)
    except (DecodeError, ValueError, OverflowError) as error:
        raise DataError(f"this is not a usable tree file: {error}", path=path) from None


def _parse(data: bytes) -> Tree:
    meta, ids_by_code, first_leaf = Meta(), {}, _MAX_CODE
    for entry in _entries(data):
        if entry.key == _META_KEY:
            meta = Meta.FromString(entry.value)
            continue
        code, node = int(entry.key), Node.FromString(entry.value)
        if code in ids_by_code or not 0 <= code <= _MAX_CODE or node.id == 0:
            raise ValueError(f"the code {code} is repeated or out of range, or its node's id is 0")
        ids_by_code[code] = node.id
        first_leaf = min(first_leaf, code) if node.is_leaf else first_leaf
    if meta.branch < 2 or not ids_by_code:
        raise ValueError("it needs nodes, and a .tree_meta entry with a branch of 2 or more")
    starts = _level_starts(meta.branch, max(ids_by_code))
    if len(starts) - 1 != meta.height:
        raise ValueError(
            f"its height is {meta.height}, but its codes span {len(starts) - 1} levels"
        )
    if first_leaf < starts[-2]:
        raise ValueError(f"the leaf with code {first_leaf} is not on the last level")
    codes, ids = np.array(sorted(ids_by_code.items()), np.uint64).T.copy()
    cuts = np.searchsorted(codes, np.array(starts[1:-1], np.uint64))
    levels = list(zip(np.split(codes, cuts), np.split(ids, cuts), strict=True))
    if len(set(levels[-1][1].tolist())) < len(levels[-1][1]):
        raise ValueError("two leaves have the same id")
    return Tree(meta.branch, levels)


def _entries(data: bytes) -> Iterator[Entry]:
    at = 0
    while at < len(data):
        start = at + _LENGTH.size
        (length,) = _LENGTH.unpack_from(data, at) if start <= len(data) else (1,)
        if length <= 0:
            return
        if (at := start + length) > len(data):
            raise ValueError("it ends inside an entry")
        yield Entry.FromString(data[start:at])


def _entry(key: bytes, value: Meta | Node) -> bytes:
    entry = Entry(key=key, value=value.SerializeToString()).SerializeToString()
    return _LENGTH.pack(len(entry)) + entry


def _node_id(value: object) -> int:
    if not (number := checks.integer("an id", value, -(2**63), checks.MAX_UINT64)):
        raise ConfigError("no node may have the id 0, which stands for a missing one")
    return number % 2**64


def _level_starts(branch: int, last_code: int) -> list[int]:
    """The first code of each level that these codes reach, and of the one after."""
    starts = [0]
    while starts[-1] <= last_code:
        starts.append(starts[-1] * branch + 1)
    return starts


def _tree_over(leaves: list[int], branch: int) -> dict[int, int]:
    first_code, room = 0, 1
    while room < len(leaves):
        first_code, room = first_code * branch + 1, room * branch
    nodes = dict(enumerate(leaves, first_code))
    last_code, next_id = first_code + len(leaves) - 1, max(leaves, default=0) + 1
    while first_code:
        first_code, last_code = (first_code - 1) // branch, (last_code - 1) // branch
        for code in range(first_code, last_code + 1):
            nodes[code], next_id = _node_id(next_id), next_id + 1
    return nodes
