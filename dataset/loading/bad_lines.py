"""From what a reader raised or skipped to the error that users see."""

from dataclasses import dataclass

from fleetfeed import _native
from fleetfeed.dataset.formats import recognise
from fleetfeed.dataset.formats.lines import BadText
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import DataError

_EXCERPT_BYTES = 200


@dataclass(frozen=True)
class SkippedLines:
    """The bad lines that `on_error="skip"` left out, as `get_skipped_lines` returns them.

    Attributes:
        count: How many lines were skipped.
        first: The errors of the first 20.

    Examples:
        >>> ds.update_settings(on_error="skip", pipe_command="sed 2s/0/oops/")
        >>> ds.load_into_memory()
        >>> skipped = ds.get_skipped_lines()
        >>> skipped.count, skipped.first[0].line
        (1, 2)
    """

    count: int = 0
    first: tuple[DataError, ...] = ()


def explain(
    error: _native.BadLine | BadText,
    path: str,
    first_line: int,
    schema: Schema,
    settings: Settings,
    among_good_lines: bool,
) -> DataError:
    """`first_line` is the number of the line from which the error counts."""
    if isinstance(error, BadText):
        ahead, field_number, problem, token = error.ahead, -1, str(error), b""
        text = error.text.rstrip()
        text = text if len(text) <= _EXCERPT_BYTES else text[:_EXCERPT_BYTES] + b"..."
    else:
        ahead, field_number, problem, token, text = error.args
    advice = recognise.advice_on_value(token.decode(errors="replace"), problem, settings)
    if not among_good_lines and not advice:
        names = {name for field in schema.fields for name in field.slot.columns}
        found = recognise.format_of(text, names)
        if found not in (None, settings.data_format):
            advice = f'the file looks like data_format="{found}"'
    problem += f" {_quote(token)}" if token else ""
    problem += f" ({advice})" if advice else ""
    problem += f"; the line is {_quote(text)}" if text else ""
    if settings.pipes:
        problem = f"in the output of pipe_command, {problem}"
    slot = schema.fields[field_number].slot.name if field_number >= 0 else None
    return DataError(problem, path=path or None, line=first_line + ahead, slot=slot)


def _quote(text: bytes) -> str:
    return repr(text.decode(errors="replace"))
