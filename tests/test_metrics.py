import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score

from convlet.metrics import evaluate


@pytest.mark.parametrize("seed", range(5))
def test_scores_match_scikit_learn(seed):
    true, predicted = np.random.default_rng(seed).random((2, 60, 4)) < 0.3
    result = evaluate(*([np.flatnonzero(row).tolist() for row in matrix] for matrix in (true, predicted)))
    assert result.accuracy == accuracy_score(true, predicted)
    assert result.macro_f1 == pytest.approx(f1_score(true, predicted, average="macro"))
    assert result.micro_f1 == pytest.approx(f1_score(true, predicted, average="micro"))
