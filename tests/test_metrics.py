import math
import re
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from cluster import outcome_of

import fleetfeed as ff
from fleetfeed import metrics
from fleetfeed.dataset.store import memory
from fleetfeed.metrics import comparison, gathering, pairs, rows
from fleetfeed.proto.coordinator_pb2 import Headroom

CASES = range(24)


def predictions(seed):
    """Ties, either label as the rare one, groups of one label, and masked rows full of nonsense."""
    random = np.random.default_rng(seed)
    count = int(random.integers(40, 300))
    labels = (random.random(count) < random.choice([0.2, 0.5, 0.9])).astype(np.float32)
    scores = np.round(random.normal(labels, 1), random.choice([0, 1, 9]))
    scores = scores.astype(random.choice(["f4", "f8"]))
    groups = random.choice(random.integers(-(2**63), 2**63, random.choice([1, 5, 30])), count)
    mask = random.random(count) < 0.9
    labels[~mask], scores[~mask] = -1, np.nan
    return labels, scores, mask, groups


def weights_of(seed):
    """Those of a sample, any at all, some zeros, or of very different sizes for the two labels."""
    labels, _, mask, _ = predictions(seed)
    random = np.random.default_rng(seed)
    weights = [
        np.where(labels == 0, 1 / 0.3, 1).astype(np.float32),
        random.lognormal(size=len(mask)),
        random.integers(0, 3, len(mask)),
        random.uniform(1, 2, len(mask)) * np.where(labels == 0, 1e150, 1e-150),
    ][seed % 4]
    weights[~mask] = -1
    return weights


def by_definition(labels, scores, mask, groups, weights=None):
    weights, area, total = np.ones(len(mask)) if weights is None else weights.astype(float), 0, 0
    for group in set(groups):
        positive, negative = (mask & (groups == group) & (labels == x) for x in (1, 0))
        of_pairs = np.outer(weights[positive], weights[negative]).ravel()
        if of_pairs.any():
            won = (1 + np.sign(scores[positive][:, None] - scores[negative])).ravel() / 2
            weight = Fraction(math.fsum(weights[positive | negative]))
            area += Fraction(math.fsum(won * of_pairs)) / Fraction(math.fsum(of_pairs)) * weight
            total += weight
    return float(area / total)


def expected(seed, weights=None):
    labels, scores, mask, groups = predictions(seed)
    return [by_definition(labels, scores, mask, each, weights) for each in (0 * groups, groups)]


def both_metrics(labels, scores, mask, groups, fleet=None, weights=None):
    options = {"fleet": fleet, "mask": mask, "weights": weights}
    return [metrics.auc(labels, scores, groups=each, **options) for each in (None, groups)]


def use_small_steps(monkeypatch, chunk_rows=32, part_rows=50):
    """So that few rows make several parts, blocks and chunks."""
    for module in comparison, gathering, pairs, rows:
        monkeypatch.setattr(module, "CHUNK_ROWS", chunk_rows)
    monkeypatch.setattr(comparison, "_PART_ROWS", part_rows)
    monkeypatch.setattr(comparison, "_BLOCK_BYTES", 1)


@pytest.mark.parametrize("seed", CASES)
def test_a_pair_weighs_the_product_of_its_weights(seed, monkeypatch):
    found = both_metrics(*predictions(seed), weights=weights_of(seed))
    assert found == pytest.approx(expected(seed, weights_of(seed)), abs=1e-15)
    use_small_steps(monkeypatch)
    assert both_metrics(*predictions(seed), weights=weights_of(seed)) == found


def test_a_weight_counts_as_so_many_rows():
    labels, scores, mask, groups = arrays = predictions(2)
    weights = weights_of(2).clip(0)
    repeated = both_metrics(*(each.repeat(weights) for each in arrays))
    assert both_metrics(*arrays, weights=weights) == pytest.approx(repeated, abs=1e-15)
    assert both_metrics(labels, labels, mask, groups, weights=abs(scores) + 0.1) == [1, 1]
    with pytest.warns(RuntimeWarning, match="both labels"):
        assert math.isnan(metrics.auc([0, 1], [0, 1], weights=[1, 0]))


@pytest.mark.parametrize("seed", CASES)
def test_auc_and_gauc_count_every_pair(seed, monkeypatch):
    assert both_metrics(*predictions(seed)) == pytest.approx(expected(seed), abs=1e-15)
    use_small_steps(monkeypatch)
    assert both_metrics(*predictions(seed)) == pytest.approx(expected(seed), abs=1e-15)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_scores_keep_their_order_at_the_ends_of_their_type(dtype):
    most, least = np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal
    scores = np.tile(np.array([-most, -1, -least, -0.0, 0, least, 1, most], dtype), 3)
    labels, groups = np.arange(24) % 3 == 0, np.arange(24) // 8
    signs, mask = np.tile([0, 1, 2, 3, 3, 4, 5, 6], 3), np.ones(24, bool)
    exact = [by_definition(labels, signs, mask, each) for each in (0 * groups, groups)]
    assert both_metrics(labels, scores, mask, groups) == pytest.approx(exact, abs=1e-15)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("group_count", [None, 1, 30_000])
def test_temporary_arrays_are_few_and_reserved(group_count, is_weighted, monkeypatch):
    use_small_steps(monkeypatch, 4096, 4096)
    reserved, random = [], np.random.default_rng(0)
    monkeypatch.setattr(comparison, "reserve", lambda _, __, needed, *___: reserved.append(needed))
    scores = random.random(300_000)
    labels, groups = (
        scores > 0.9,
        group_count and random.integers(0, group_count, len(scores)),
    )
    tracemalloc.start()
    try:
        assert (
            metrics.auc(labels, scores, groups=groups, weights=scores if is_weighted else None) == 1
        )
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < min(reserved[0], scores.nbytes * (1 + is_weighted))
    assert reserved[0] < (16 if is_weighted else 12) * len(scores)


@pytest.mark.parametrize("group_count", [1, 1000, 50_000, 10**9])
def test_the_number_of_groups_is_estimated_closely_from_above(group_count):
    groups = np.random.default_rng(0).integers(0, group_count, 200_000) << 20
    estimate = rows.Rows(groups, groups, None, groups).estimate_groups()
    assert (distinct := len(np.unique(groups))) <= estimate < 1.15 * distinct + 600


def test_a_few_thousand_rows_are_never_refused(monkeypatch):
    monkeypatch.setattr(memory, "headrooms", lambda _: [Headroom(name="the cgroup", available=0)])
    labels = np.arange(16_000) % 2
    assert both_metrics(labels, labels, None, np.arange(16_000) // 2 << 40) == [1, 1]
    with pytest.raises(ff.DataError, match=r"would need \d+ more bytes"):
        metrics.auc(np.tile(labels, 8), np.tile(labels, 8))


def score_own_rows():
    with ff.init() as fleet:
        results, weighted = [], []
        for seed in CASES:
            if seed == CASES[-4]:  # They take many syncs.
                use_small_steps(pytest.MonkeyPatch())
            arrays = *predictions(seed), weights_of(seed)
            # In every other case, one rank has no rows.
            ranks = np.random.default_rng(seed).integers(seed % 2, 3, len(arrays[0]))
            labels, scores, mask, groups, weights = (
                x[ranks == fleet.worker_index()] for x in arrays
            )
            scores = scores.tolist() if seed % 9 == fleet.worker_index() else scores
            results.append(both_metrics(labels, scores, mask, groups, fleet))
            if seed % 3 == 0:
                weighted.append(both_metrics(labels, scores, mask, groups, fleet, weights))
        return [results, weighted]


def test_every_trainer_gets_the_metric_of_all_rows(cluster):
    first, *others = cluster.run(score_own_rows, 3)
    assert others == [first, first]
    np.testing.assert_allclose(first[0], [expected(seed) for seed in CASES], rtol=0, atol=1e-15)
    assert first[1] == [both_metrics(*predictions(s), weights=weights_of(s)) for s in CASES[::3]]


def score_bad_rows():
    with ff.init() as fleet:
        is_odd = fleet.worker_index() == 1
        calls = [
            lambda: metrics.auc([0, 1], [0.1, math.nan if is_odd else 0.2], fleet=fleet),
            lambda: metrics.auc([0, 1], [0.1, 0.2], fleet=fleet, groups=[1, 1] if is_odd else None),
            lambda: metrics.auc([0], [0.1], fleet=fleet, weights=[1] if is_odd else None),
            lambda: metrics.auc([int(is_odd)], [0.5], fleet=fleet),
        ]
        return [outcome_of(call) for call in calls]


def test_bad_input_on_one_trainer_is_an_error_on_all_and_the_fleet_goes_on(cluster):
    outcomes = zip(*cluster.run(score_bad_rows, 2), strict=True)
    not_finite, only_one_grouped, only_one_weighted, tied = outcomes
    assert [each["error"] for each in not_finite] == ["FleetError", "ConfigError"]
    assert all("scores must be finite" in each["message"] for each in not_finite)
    assert all("GAUC (with groups) on rank 1" in each["message"] for each in only_one_grouped)
    assert all("weighted AUC on rank 1" in each["message"] for each in only_one_weighted)
    assert [each["value"] for each in tied] == [0.5, 0.5]


def score_in_a_tight_cgroup():
    memory.headrooms = lambda _: [Headroom(name="the cgroup", pool="one", available=50 << 20)]
    labels = np.arange(10**6) % 2
    with ff.init() as fleet:
        return [
            outcome_of(lambda f=f: metrics.auc(labels, labels, fleet=f)) for f in (fleet, ff.ALONE)
        ]


def test_trainers_in_one_cgroup_are_refused_together(cluster):
    for together, alone in cluster.run(score_in_a_tight_cgroup, 2):
        assert together["error"] == "FleetError"
        assert re.search(
            r"ranks .* need \d{8} more bytes .* AUC, and the cgroup", together["message"]
        )
        assert alone["value"] == 1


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
        ({"weights": [1, -1]}, "weights must be finite and not negative, and one is -1"),
        ({"weights": [1, math.nan]}, "weights must be finite"),
        ({"weights": [math.inf, 1]}, "weights must be finite"),
        ({"weights": [1]}, "weights has 1 rows, and labels has 2"),
        ({"fleet": 2}, "fleet must be"),
    ],
)
def test_bad_input_is_named(wrong, message):
    with pytest.raises(ff.ConfigError, match=message):
        metrics.auc(**{"labels": [0, 1], "scores": [0.1, 0.2], **wrong})
