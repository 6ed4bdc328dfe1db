"""Making the counters in Lightning's checkpoint say what was trained.

Lightning resumes well between epochs, and between the steps of one. From elsewhere it would skip
the rest of an epoch, or a batch, so such a checkpoint is read as the nearest of those two.
"""

from typing import Any

_COUNTERS = "ready", "started", "processed", "completed"


def settle(fit_loop: dict[str, Any]) -> bool:
    """Changes the state of Lightning's fit loop. Returns whether it then lies within an epoch."""
    epochs, batches = fit_loop["epoch_progress"], fit_loop["epoch_loop.batch_progress"]
    epoch, batch = dict(epochs["current"]), dict(batches["current"])
    if batch["ready"] > batch["processed"]:  # Saved within a step, which is taken again.
        _level(batches, batch["completed"], batches["total"]["completed"])
        batches["is_last_batch"] = False

    is_at_step_end = batch["processed"] > batch["completed"]
    if epoch["started"] > epoch["processed"]:
        is_within = not (is_at_step_end and batches["is_last_batch"])
    else:  # `max_steps`, or a callback that stops the run, ends an epoch that has steps left.
        has_ended = epoch["ready"] == epoch["started"]
        is_within = has_ended and batch["completed"] > 0 and not batches["is_last_batch"]

    _level(epochs, epoch["started"], epoch["started"])
    if is_within:
        for counts in epochs["current"], epochs["total"]:
            counts["processed"] = counts["completed"] = epoch["started"] - 1
    else:
        _level(batches, 0, batches["total"]["processed"])
        batches["is_last_batch"] = False
        fit_loop["epoch_loop.state_dict"]["_batches_that_stepped"] += is_at_step_end
    return is_within


def recount(batch_progress: Any, steps_done: int) -> None:
    """For an epoch that has another number of steps than when it was saved."""
    current = batch_progress.current
    change = steps_done - current.processed
    for name in _COUNTERS:
        setattr(current, name, getattr(current, name) + change)


def _level(progress: dict[str, Any], current: int, total: int) -> None:
    progress["current"] = dict.fromkeys(_COUNTERS, current)
    progress["total"] = dict.fromkeys(_COUNTERS, total)
