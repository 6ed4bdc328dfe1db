"""The columns of Criteo's click logs."""

import re
from collections.abc import Iterable, Sequence

from fleetfeed.dataset.formats import header
from fleetfeed.dataset.schema.slot import Slot
from fleetfeed.dataset.schema.variables import Variable

COUNTS = tuple(f"I{number}" for number in range(1, 14))
CATEGORIES = tuple(f"C{number}" for number in range(1, 27))
# Of the files without a header: for training, for testing, and with Kaggle's row ids.
_LAYOUTS = [[*first, *COUNTS, *CATEGORIES] for first in (["label"], [], ["Id", "label"])]


def criteo_slots(buckets: int | None = None) -> list[Slot]:
    """Returns the slots of Criteo's click logs, for `data_format="criteo"`.

    Args:
        buckets: The `buckets` of each categorical slot.

    Returns:
        `label`, the 13 counts as `dense`, and the ragged `C1` to `C26`, each with one id or none.

    Examples:
        >>> ds.init(data_format="criteo", use_var=ff.criteo_slots(buckets=100_000))
    """
    return [
        Slot("label", "int64", [1]),
        Slot("dense", "float32", [len(COUNTS)], columns=COUNTS),
        *(Slot(name, "int64", buckets=buckets) for name in CATEGORIES),
    ]


def reads_ids(slot: Variable, columns: Iterable[str]) -> bool:
    is_category = (name.upper() in CATEGORIES for name in columns)
    return slot.dtype == "int64" and not slot.hashed and any(is_category)


def find_header(lines: Iterable[bytes], dialects: Sequence[header.Dialect]) -> header.Header | None:
    return header.find_header(lines, dialects, is_header, _LAYOUTS)


def is_header(line: header.Line) -> bool:
    return {"I1", "I13", "C1"} <= {cell.upper() for cell in line.cells}


def base_of(ids: Iterable[str]) -> int:
    """Criteo's own ids have eight hexadecimal digits, but benchmarks like Criteo_x1 number them."""
    numbers = set()
    for text in ids:
        if re.fullmatch("0|[1-9][0-9]*", text):
            numbers.add(text)
        elif re.fullmatch("[0-9a-fA-F]+", text):
            return 16
    # One hexadecimal id in 48 looks decimal.
    return 10 if len(numbers) >= 8 or any(len(text) != 8 for text in numbers) else 16
