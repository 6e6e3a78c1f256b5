"""scikit-learn's contract."""

import pickle

import numpy as np
import pandas as pd
import pytest
from conftest import quick, reviews
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

from convlet import PairClassifier, PairRegressor, RelationClassifier, TextClassifier, load
from convlet.networks import NETWORKS, settings_of
from convlet.networks.settings import SETTINGS


class OnNumbers(TextClassifier):
    """scikit-learn's checks make numeric rows. Spelling each as a text lets them reach the real estimator."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = True, False
        return tags

    def _spelled(self, rows):
        rows = np.asarray(rows, float)
        return [" ".join(f"c{at}v{round(value * 4)}".replace("-", "m") for at, value in enumerate(row)) for row in rows]

    def fit(self, X, y, sample_weight=None):
        return super().fit(self._spelled(X), y, sample_weight)

    def predict(self, X):
        return super().predict(self._spelled(X))

    def predict_proba(self, X):
        return super().predict_proba(self._spelled(X))

    def score_samples(self, X):
        return super().score_samples(self._spelled(X))

    def transform(self, X):
        return super().transform(self._spelled(X))

    def score(self, X, y, sample_weight=None):
        return super().score(self._spelled(X), y, sample_weight)


# The rest are about numeric input: its types, sparseness, missing values and number of columns.
FITTING_CHECKS = """
    classifiers_classes classifiers_one_label classifiers_regression_target classifier_data_not_an_array
    classifiers_multilabel_output_format_predict classifiers_multilabel_output_format_predict_proba
    dict_unchanged dont_overwrite_parameters estimators_fit_returns_self estimators_overwrite_params estimators_pickle
    estimators_unfitted fit_check_is_fitted fit_idempotent fit_score_takes_y methods_sample_order_invariance
    methods_subset_invariance pipeline_consistency readonly_memmap_input sample_weights_list sample_weights_shape
    sample_weights_not_an_array sample_weights_not_overwritten sample_weights_pandas_series transformers_unfitted
""".split()  # noqa: SIM905
PLAIN_CHECKS = """
    do_not_raise_errors_in_init_or_set_params estimator_cloneable estimator_repr estimator_tags_renamed
    get_params_invariance mixin_order no_attributes_set_in_init parameters_default_constructible set_params
    valid_tag_types
""".split()  # noqa: SIM905


@pytest.mark.parametrize("check", PLAIN_CHECKS)
@pytest.mark.parametrize("kind", [TextClassifier, PairClassifier, PairRegressor, RelationClassifier])
def test_estimator_check(check, kind):
    getattr(estimator_checks, f"check_{check}")(kind.__name__, kind())


@pytest.mark.parametrize("check", FITTING_CHECKS)
def test_estimator_check_that_fits(check):
    getattr(estimator_checks, f"check_{check}")("TextClassifier", OnNumbers(**quick().get_params()))


def test_every_setting_is_a_documented_parameter():
    parameters, documents = RelationClassifier().get_params(), TextClassifier.__doc__ + RelationClassifier.__doc__
    assert set(SETTINGS) <= set(parameters)
    assert {setting for name in NETWORKS for setting in settings_of(name, "text")} <= set(TextClassifier().get_params())
    assert [name for name in parameters if f"\n{name} : " not in documents] == []


def test_pipelines_searches_and_wrappers():
    texts, labels = reviews(240)
    pipeline = make_pipeline(FunctionTransformer(lambda frame: frame["body"]), quick())
    search = GridSearchCV(pipeline, {"textclassifier__ngrams": [False, True], "textclassifier__epochs": [1]}, cv=2)
    assert search.fit(pd.DataFrame({"body": texts}), labels).best_params_["textclassifier__ngrams"]
    assert cross_val_score(quick(), texts, labels, cv=2, scoring="roc_auc").min() > 0.9
    assert CalibratedClassifierCV(quick(), cv=2).fit(texts, labels).score(texts, labels) > 0.9
    assert is_classifier(quick())
    assert isinstance(quick(), BaseEstimator)


def test_an_unfitted_estimator_says_so(tmp_path):
    with pytest.raises(NotFittedError):
        TextClassifier().save(tmp_path / "m")


@pytest.mark.parametrize("favoured", ["p", "n"])
def test_weights_tip_a_tie(favoured):
    texts, labels = ["same words"] * 20, ["p", "n"] * 10
    by_row = quick().fit(texts, labels, sample_weight=[9 if label == favoured else 1 for label in labels])
    by_class = quick(class_weight={favoured: 9}).fit(texts, labels)
    assert by_row.predict(["same words"]).tolist() == [favoured]
    assert by_class.predict_proba(["same words"]).tolist() == by_row.predict_proba(["same words"]).tolist()


def test_balanced_class_weights_even_out_the_prior():
    model = quick(class_weight="balanced").fit(["good"] * 9 + ["bad"], ["p"] * 9 + ["n"])
    np.testing.assert_allclose(model.predict_proba([""]), [[0.5, 0.5]], atol=1e-6)


def test_a_row_with_no_weight_leaves_no_trace():
    texts, labels = reviews(60)
    without = quick().fit(texts, labels)
    muted = quick().fit([*texts, "secret"], [*labels, "pos"], sample_weight=[1] * 60 + [0])
    assert muted.predict_proba([*texts, "secret"]).tolist() == without.predict_proba([*texts, "secret"]).tolist()


def test_a_loaded_model_has_the_parameters_that_trained_it(tmp_path):
    model = quick(widths=(2, 3), class_weight={0: 1.0, 1: 2.0}).fit(["good", "bad"], [1, 0])
    model.save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    assert clone(loaded).get_params() == model.get_params()
    restored = pickle.loads(pickle.dumps(loaded.set_params(n_jobs=1)))
    assert restored.predict_proba(["good"]).tolist() == model.predict_proba(["good"]).tolist()
