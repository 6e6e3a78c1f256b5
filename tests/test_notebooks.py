"""What a notebook's user expects of an estimator."""

import logging
import sys

import numpy as np
import pandas as pd
import pytest
from conftest import quick, reviews
from sklearn.compose import make_column_transformer
from sklearn.metrics import confusion_matrix, precision_score

from convlet import SettingError, load

pytestmark = pytest.mark.usefixtures("without_folds")


def test_fit_is_silent_but_logs(capsys, caplog):
    with caplog.at_level(logging.INFO, "convlet"):
        model = quick().fit(*reviews(200))
    assert capsys.readouterr() == ("", "")
    assert sum(message.startswith("Epoch") for message in caplog.messages) == len(model.learning_curve_) > 1
    assert caplog.messages[-1] == f"Trained on 200 rows. Held-out score: accuracy {model.held_out_score_:.1%}."


def test_verbose_shows_progress(capsys, monkeypatch):
    quick(verbose=True).fit(*reviews(200))
    assert "Training auto: 50%\n" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    quick(verbose=1).fit(*reviews(200))
    bar, summary = capsys.readouterr().err.splitlines(keepends=True)[-2:]
    assert (bar.startswith(f"Training auto: {'█' * 40} 100%\r"), summary.startswith("Trained on")) == (True, True)


def test_the_learning_curve_makes_a_frame_and_is_saved(tmp_path):
    (model := quick().fit(*reviews(200))).save(tmp_path / "m")
    curve = pd.DataFrame(load(tmp_path / "m").learning_curve_).set_index("epoch")
    assert (list(curve), curve.index[0], curve.loss.iloc[-1] < curve.loss[1]) == (["score", "loss"], 1, True)
    assert (curve.score.tolist(), quick().fit(["a", "b"], [0, 1]).learning_curve_) == (
        [each.score for each in model.learning_curve_],
        [],
    )


def test_transform_gives_named_columns():
    texts, labels = reviews(40)
    frame = pd.DataFrame({"text": texts, "n": 1}, index=range(100, 140))
    model = quick().set_output(transform="pandas").fit(frame.text, labels)
    vectors = model.transform(frame.text)
    assert (list(vectors), list(vectors.index)) == (list(model.get_feature_names_out()), list(frame.index))
    np.testing.assert_array_equal(vectors, model.set_output(transform="default").transform(texts))
    both = make_column_transformer((quick(), "text"), remainder="passthrough").set_output(transform="polars")
    assert both.fit_transform(frame, labels).columns[-2:] == ["textclassifier__textclassifier39", "remainder__n"]


@pytest.mark.parametrize(("classes", "abstain"), [(["neg", "pos"], "unsure"), ([0, 1], -1)])
def test_abstentions_go_into_scikit_learns_metrics(classes, abstain):
    texts, labels = reviews(200)
    labels = [classes[label == "pos"] for label in labels]
    model = quick().fit(texts, labels)
    predicted = model.predict([*texts[:4], ""], threshold=0.6, abstain=abstain)
    assert precision_score(labels[:5], predicted, labels=model.classes_, average="micro") == 1
    assert confusion_matrix(labels[:5], predicted, labels=[*classes, abstain]).tolist() == [
        [2, 0, 0],
        [0, 2, 1],
        [0, 0, 0],
    ]
    with pytest.raises(SettingError, match="one of the labels"):
        model.predict(texts, threshold=0.6, abstain=classes[0])
