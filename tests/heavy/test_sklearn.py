"""The metrics against scikit-learn's, on more rows than one collective message holds."""

import numpy as np
import pytest

import fleetfeed as ff
from fleetfeed import metrics
from fleetfeed.server.wire.limits import MAX_VALUE_BYTES

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(300)]
ROWS = 9_000_000


def predictions():
    random = np.random.default_rng(1)
    labels = random.random(ROWS) < 0.49
    scores = random.normal(labels, 2).astype(np.float16)  # With many ties.
    return labels, scores, random.geometric(0.3, ROWS)


def score_own_rows():
    with ff.init() as fleet:
        labels, scores, groups = (each[fleet.worker_index() :: 2] for each in predictions())
        return [metrics.auc(labels, scores, fleet=fleet, groups=each) for each in (None, groups)]


def test_auc_and_gauc_equal_those_of_scikit_learn(cluster):
    from sklearn.metrics import roc_auc_score

    labels, scores, groups = predictions()
    assert labels.sum() * 16 > MAX_VALUE_BYTES  # Each rare row travels with its group.
    scores = scores.astype(np.float32)
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    members = [rows for rows in members if 0 < labels[rows].sum() < len(rows)]
    by_group = [roc_auc_score(labels[rows], scores[rows]) for rows in members]
    gauc = np.average(by_group, weights=[len(rows) for rows in members])
    expected = pytest.approx([roc_auc_score(labels, scores), gauc], abs=1e-12)
    assert cluster.run(score_own_rows, 2) == [expected] * 2


def test_weights_are_the_sample_weights_of_scikit_learn():
    from sklearn.metrics import roc_auc_score

    random = np.random.default_rng(2)
    labels, weights = random.random(300_000) < 0.2, random.lognormal(size=300_000)
    scores = random.normal(labels, 2).round(2)
    expected = roc_auc_score(labels, scores, sample_weight=weights)
    assert metrics.auc(labels, scores, weights=weights) == pytest.approx(expected, abs=1e-12)


def test_tensors_are_taken_as_a_model_returns_them():
    import torch

    scores = torch.tensor([[0.1], [0.3], [0.4], [0.8]], dtype=torch.bfloat16, requires_grad=True)
    assert metrics.auc(torch.tensor([0.0, 1, 0, 1]), scores) == 0.75
