import math
from fractions import Fraction

import numpy as np
import pytest
from cluster import outcome_of

import fleetfeed as ff
from fleetfeed import metrics

CASES = range(24)


def predictions(seed):
    """Ties, either label as the rare one, groups of one label, and masked rows full of nonsense."""
    random = np.random.default_rng(seed)
    rows = int(random.integers(40, 300))
    labels = (random.random(rows) < random.choice([0.2, 0.5, 0.9])).astype(np.float32)
    scores = np.round(random.normal(labels, 1), random.choice([0, 1, 9]))
    groups = random.choice(random.integers(-(2**63), 2**63, random.choice([1, 5, 30])), rows)
    mask = random.random(rows) < 0.9
    labels[~mask], scores[~mask] = -1, np.nan
    return labels, scores, mask, groups


def by_definition(labels, scores, mask, groups):
    area = weight = 0
    for group in set(groups):
        positive, negative = (scores[mask & (groups == group) & (labels == x)] for x in (1, 0))
        if pairs := len(positive) * len(negative):
            points = int((1 + np.sign(positive[:, None] - negative)).sum())
            area += Fraction(points, 2 * pairs) * (len(positive) + len(negative))
            weight += len(positive) + len(negative)
    return float(area / weight)


def expected(seed):
    labels, scores, mask, groups = predictions(seed)
    return [by_definition(labels, scores, mask, each) for each in (0 * groups, groups)]


def both_metrics(labels, scores, mask, groups, fleet=None):
    return [metrics.auc(labels, scores, fleet=fleet, mask=mask, groups=x) for x in (None, groups)]


@pytest.mark.parametrize("seed", CASES)
def test_auc_and_gauc_count_every_pair(seed):
    assert both_metrics(*predictions(seed)) == pytest.approx(expected(seed), abs=1e-15)


def score_own_rows():
    metrics._BYTES_PER_STEP = 1000
    with ff.init() as fleet:
        results = []
        for seed in CASES:
            arrays = predictions(seed)
            # In every other case, one rank has no rows.
            ranks = np.random.default_rng(seed).integers(seed % 2, 3, len(arrays[0]))
            results.append(both_metrics(*(x[ranks == fleet.worker_index()] for x in arrays), fleet))
        return results


def test_every_trainer_gets_the_metric_of_all_rows(cluster):
    first, *others = cluster.run(score_own_rows, 3)
    assert others == [first, first]
    np.testing.assert_allclose(first, [expected(seed) for seed in CASES], rtol=0, atol=1e-15)


def score_bad_rows():
    with ff.init() as fleet:
        is_odd = fleet.worker_index() == 1
        calls = [
            lambda: metrics.auc([0, 1], [0.1, math.nan if is_odd else 0.2], fleet=fleet),
            lambda: metrics.auc([0, 1], [0.1, 0.2], fleet=fleet, groups=[1, 1] if is_odd else None),
            lambda: metrics.auc([int(is_odd)], [0.5], fleet=fleet),
        ]
        return [outcome_of(call) for call in calls]


def test_bad_input_on_one_trainer_is_an_error_on_all_and_the_fleet_goes_on(cluster):
    not_finite, only_one_grouped, tied = zip(*cluster.run(score_bad_rows, 2), strict=True)
    assert [each["error"] for each in not_finite] == ["FleetError", "ConfigError"]
    assert all("scores must be finite" in each["message"] for each in not_finite)
    assert all("GAUC (with groups) on rank 1" in each["message"] for each in only_one_grouped)
    assert [each["value"] for each in tied] == [0.5, 0.5]


def test_columns_lists_and_bools_are_taken():
    scores = np.array([[0.0], [-0.0], [2.0]], np.float16)
    assert metrics.auc([False, True, True], scores, mask=[1, 1, 1]) == 0.75


@pytest.mark.parametrize(
    ("labels", "groups"), [([], None), ([], []), ([1, 1], None), ([0, 1], [1, 2])]
)
def test_without_a_pair_to_compare_it_is_undefined(labels, groups):
    with pytest.warns(RuntimeWarning, match="both labels"):
        assert math.isnan(metrics.auc(labels, labels, groups=groups))


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"labels": [-1, 1]}, "labels must hold only 0 and 1, not -1"),
        ({"labels": [[0], [1, 0]]}, "labels must be one array"),
        ({"labels": 1}, "labels must have one value per row"),
        ({"scores": [[0.9, 0.1], [0.2, 0.8]]}, r"not the shape \(2, 2\)"),
        ({"scores": [0.1]}, "scores has 1 rows, and labels has 2"),
        ({"scores": [0.1, math.inf]}, "scores must be finite"),
        ({"scores": np.ma.array([1, 2])}, "masked array"),
        ({"mask": [0, 2]}, "mask must hold only 0 and 1"),
        ({"groups": [0.5, 0.6]}, "groups must be integers"),
        ({"groups": ["a", "b"]}, "groups must be numbers"),
        ({"fleet": 2}, "fleet must be"),
    ],
)
def test_bad_input_is_named(wrong, message):
    with pytest.raises(ff.ConfigError, match=message):
        metrics.auc(**{"labels": [0, 1], "scores": [0.1, 0.2], **wrong})
