import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score

from convlet.metrics import evaluate, semeval_f1


@pytest.mark.parametrize("seed", range(5))
def test_scores_match_scikit_learn(seed):
    true, predicted = np.random.default_rng(seed).random((2, 60, 4)) < 0.3
    result = evaluate(*([np.flatnonzero(row).tolist() for row in matrix] for matrix in (true, predicted)))
    assert result.accuracy == accuracy_score(true, predicted)
    assert result.macro_f1 == pytest.approx(f1_score(true, predicted, average="macro"))
    assert result.micro_f1 == pytest.approx(f1_score(true, predicted, average="micro"))


def test_a_class_with_no_rows_is_in_neither_the_classes_nor_macro_f1():
    true, predicted = list("aaaabbbb"), list("aaaxbbya")
    result = evaluate([[label] for label in true], [[label] for label in predicted])
    assert [score.label for score in result.classes] == ["a", "b"]
    assert result.macro_f1 == pytest.approx(f1_score(true, predicted, labels=["a", "b"], average="macro"))
    # Predicting such a class is still an error.
    assert (result.accuracy, result.micro_f1) == (5 / 8, 5 / 8)
    assert semeval_f1(true, predicted) == pytest.approx(result.macro_f1)


def test_with_several_labels_one_that_no_row_has_lowers_micro_f1():
    result = evaluate([["a"], ["a"]], [["a"], ["a", "x"]])
    assert (result.macro_f1, result.micro_f1, result.accuracy) == (1, 0.8, 0.5)
