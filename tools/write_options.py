"""Prints dataset/options.py: the declared settings as typed keywords, with their docs."""

import ast
import inspect
import textwrap

from fleetfeed.dataset.paddle.settings import PaddleSettings
from fleetfeed.dataset.setting import declared_in
from fleetfeed.dataset.settings import Settings

POSITIONAL = ["batch_size", "thread_num", "use_var", "pipe_command"]
QUEUE_NUM = "queue_num", "Paddle's name for `prefetch_batches`. -1 is the default.", "int | None"
MODULE = '''\
"""The settings as users pass them. `make options` writes this from their declarations."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from fleetfeed.dataset.setting_values import (
    DataFeedType,
    DataFormat,
    Descriptor,
    LastBatch,
    Transport,
    UseVar,
)


class PaddleOptions(TypedDict, total=False):
    """The settings that only Paddle's programs and files need. They are passed like any other.

    Attributes:
{}
    """

{}


class Options(PaddleOptions, total=False):
    """The settings that `init` takes as keywords, as `read` and `update_settings` do.

    Attributes:
{}

    Examples:
        >>> ds.init(use_var=slots, data_format="csv", list_separator="|", on_error="skip")
    """

{}


class AllOptions(Options, total=False):
    """The settings that `update_settings` takes: those above, and the first four of `init`.

    Attributes:
{}
    """

{}
'''


def annotations() -> dict[str, str]:
    """As the source spells them, with the aliases that editors show."""
    sources = map(inspect.getsource, (Settings, PaddleSettings))
    return {
        ast.unparse(node.target): ast.unparse(node.annotation).replace("'", '"')
        for source in sources
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.AnnAssign) and node.col_offset == 4
    }


def docs_and_types(names: list[str], *more: tuple[str, str, str]) -> tuple[str, str]:
    declared, kinds, entries = declared_in(PaddleSettings), annotations(), []
    for name in names:
        each = declared[name]
        entries.append((name, each.doc, each.accepts or kinds[name]))
    entries += more
    wrapper = textwrap.TextWrapper(100, " " * 8, " " * 12, break_on_hyphens=False)
    docs = (wrapper.fill(f"{name}: {doc}".replace("\\", "\\\\")) for name, doc, _ in entries)
    return "\n".join(docs), "\n".join(f"    {name}: {kind}" for name, _, kind in entries)


if __name__ == "__main__":
    declared = declared_in(PaddleSettings)
    paddles = [name for name in declared if declared[name].is_paddles]
    keywords = [name for name in declared if name not in (*POSITIONAL, *paddles)]
    parts = docs_and_types(paddles, QUEUE_NUM), docs_and_types(keywords), docs_and_types(POSITIONAL)
    print(MODULE.format(*(text for part in parts for text in part)), end="")
