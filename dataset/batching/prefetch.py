"""Transposing rows in memory while the trainer works.

A Python thread would cost more than it saves: while one waits for the GIL, each numpy or torch
call of the trainer wakes it in vain.
"""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain, islice

from fleetfeed import _native
from fleetfeed.common import metrics
from fleetfeed.dataset.schema.columns import Columns
from fleetfeed.dataset.schema.schema import Schema

Span = tuple[int, int]  # A first row, and the row after the last.


def columns_ahead(
    schema: Schema, store: _native.Store, spans: Iterator[Span], least_size: int, depth: int
) -> Iterator[Columns]:
    """The columns of each span, of which up to `depth` are made before they are asked for."""
    ordered: deque[Span] = deque()
    if depth:
        lookahead, pid = _native.Lookahead(schema.native, least_size), os.getpid()
        while os.getpid() == pid:  # A forked child has no such thread.
            for span in islice(spans, depth + 1 - len(ordered)):
                lookahead.order([(store, *span)])
                ordered.append(span)
            if not ordered:
                return
            with nullcontext() if lookahead.is_ready else metrics.timing("batch_wait_seconds"):
                transposed = lookahead.take()
            yield Columns(schema, [(store, *ordered.popleft())], least_size, transposed)
    for span in chain(ordered, spans):
        yield Columns(schema, [(store, *span)], least_size)
