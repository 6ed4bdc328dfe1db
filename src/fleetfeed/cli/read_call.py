"""The `ff.read` call that `fleetfeed inspect` prints."""

from collections.abc import Sequence
from dataclasses import fields, replace

from fleetfeed.cli.columns import stand_in_for
from fleetfeed.cli.summaries import SlotSummary
from fleetfeed.dataset.formats.criteo import criteo_slots
from fleetfeed.dataset.io.redaction import redacted
from fleetfeed.dataset.schema.variables import Variable, variable_list
from fleetfeed.dataset.setting import declared_in
from fleetfeed.dataset.settings import Settings


def fitted(slot: Variable, seen: SlotSummary, has_several_files: bool) -> Variable:
    """A guessed slot, with the shape and the default that all its rows call for."""
    if slot.dims is not None:
        return slot
    if seen.longest == 1:
        default = stand_in_for(slot.dtype, slot.hashed) if seen.empty_rows else None
        return replace(slot, dims=(), default=slot.default if slot.default else default)
    if slot.dtype == "float32" and seen.longest and seen.shortest == seen.longest:
        slot = replace(slot, dims=(seen.longest,))
    may_be_absent = seen.empty_rows and (has_several_files or not seen.longest)
    return replace(slot, default=None) if slot.default == () and not may_be_absent else slot


def read_call(paths: Sequence[str], settings: Settings, notes: Sequence[str]) -> str | None:
    """None for slots that only a descriptor can declare."""
    if not all(slot.used for slot in settings.use_var):
        return None
    files = [redacted(path) for path in paths]
    lines = [repr(files if len(files) > 1 else files[0]) + ","]
    if settings.use_var == variable_list("slots", criteo_slots()):
        lines += ["ff.criteo_slots(),"]
    else:
        lines += ["[", *(f"    ff.{each.as_slot()!r}," for each in settings.use_var), "],"]
    plain, secrets = Settings(), {field.name for field in fields(Settings) if not field.repr}
    for name in declared_in(Settings):
        value = getattr(settings, name)
        is_about_files = name not in ("use_var", "thread_num")
        if name == "data_format" or (is_about_files and value != getattr(plain, name)):
            lines.append(f"{name}={'...' if name in secrets else repr(value)},")
    comments = [f"# {note}" for note in notes]
    return "\n".join([*comments, "ff.read(", *(f"    {line}" for line in lines), ")"])
