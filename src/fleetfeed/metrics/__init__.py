"""Metrics over the predictions of all trainers."""

import math
import warnings

from numpy.typing import ArrayLike

from fleetfeed.dataset.fleets import required_peers
from fleetfeed.metrics.comparison import area_of
from fleetfeed.metrics.rows import checked_rows

__all__ = ["auc"]


def auc(
    labels: ArrayLike,
    scores: ArrayLike,
    *,
    fleet: object = None,
    mask: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> float:
    """Returns the exact area under the ROC curve, over the rows of all trainers.

    It equals scikit-learn's `roc_auc_score` of all the rows together. Each array has one value per
    row of this trainer, in the shape `[n]` or `[n, 1]`, and may be a list or a tensor.

    Args:
        labels: 0 or 1.
        scores: Finite numbers, higher for rows that are more likely to be 1.
        fleet: With a fleet, this is a collective call, and every trainer gets the same result. One
            of several trainers must pass it, or `ff.ALONE`.
        mask: False for rows to leave out, such as the padding that `batch.mask` marks.
        groups: Integer ids, such as users'. The result is then the GAUC: the mean of the groups'
            AUCs, weighted by their rows, over the groups that have both labels. A group's rows may
            be on several trainers.
        weights: How many rows each stands for, as `downsample` gives them. They are finite and not
            negative. A group then weighs as much as its rows together.

    Returns:
        The AUC. It is NaN, with a warning, if no row of one label can be compared to one of the
        other.

    Raises:
        ConfigError: An array has the wrong shape or values.
        DataError: There is too little memory.
        FleetError: Either is so in a fleet, a trainer failed, or only some passed `groups` or
            `weights`.

    Examples:
        >>> labels, scores = [0, 1, 0, 1], [0.1, 0.3, 0.4, 0.8]
        >>> ff.metrics.auc(labels, scores, fleet=fleet)
        0.75
        >>> ff.metrics.auc(labels, scores, fleet=fleet, groups=[7, 7, 9, 9])
        1.0
        >>> ff.metrics.auc(labels, scores, fleet=fleet, weights=[1, 1, 3, 1])
        0.625
    """
    peers = required_peers(fleet, "auc")
    with peers.refusing_on_error("auc"):
        rows = checked_rows(labels, scores, mask, groups, weights)
    with peers.call("auc") as call:
        area = area_of(rows, call)
    if math.isnan(area):
        problem = "the rows do not have" if groups is None else "no group has"
        warnings.warn(f"the AUC is undefined, as {problem} both labels", RuntimeWarning, 2)
    return area
