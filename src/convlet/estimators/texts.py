"""The estimators for texts and records."""

from sklearn.base import RegressorMixin

from convlet.estimators.base import Estimator
from convlet.estimators.classifier import Classifier
from convlet.networks.settings import Settings, with_settings_documented


class TextClassifier(Classifier):
    """Labels texts with a small convolutional network. A setting left at None takes the model's own default,
    and one that the model does not have is an error.

    `X` is a column of strings or, for records, a data frame of several columns or a list of dicts.

    Parameters
    ----------
    model : str
        "auto", "kim-rand", "kim-static", "kim-non-static", "kim-multichannel", "dcnn" or "rcnn", or a baseline: "bow",
        "ngrams", "nbow", "deep-bow", "tdnn", "max-tdnn", "lenet", "rnn", "gru", "lstm", "recursive" or "rntn".
    validation_fraction : float
        The fraction of rows to hold out, for choosing when to stop. By default a tenth, up to 5,000 rows, and none of
        fewer than about 100. `auto` trains on them too once they have chosen.
    class_weight : "balanced" or dict
        Multiplies the weight of each class's rows.
    random_state : int, RandomState or None
        One seed, thread count and machine give one model.
    n_jobs : int
        The most threads to use, in `fit` and in prediction. By default all cores.
    device : "cpu", "cuda" or one GPU such as "cuda:1"
        Where to train. Prediction is always on the CPU.
    warm_start : bool
        Whether `fit` continues from the fitted or loaded model, keeping its words and labels and adding new ones.
    teacher : str or path
        A Hugging Face model to learn from: a sentence encoder, a plain encoder, or a classifier for these labels.
    copies : int
        How many altered copies of the texts the teacher labels. By default 20 of each, up to 100,000 in all.
    verbose : bool
        Whether `fit` shows its messages and a progress bar. The messages always go to the logger "convlet" too.
    {settings}

    Attributes
    ----------
    classes_ : ndarray
        The labels in sorted order, which is the order of the columns of `predict_proba`.
    held_out_score_ : float or None
        Accuracy on the held-out rows, or micro-F1 with several labels per text.
    n_iter_ : int
        The epochs behind the kept weights.
    learning_curve_ : list of (epoch, score, loss)
        The metric and the loss on the held-out rows after each epoch.
    feature_names_in_ : ndarray
        For records, the names of the columns that are read.
    """

    __doc__ = with_settings_documented(__doc__, Settings)


class TextRegressor(RegressorMixin, Estimator):
    """Gives texts or records a number, such as a rating or a price, within the range of those that it was trained on.

    It takes `TextClassifier`'s input and parameters, but for `class_weight`. As in scikit-learn, `score` is R squared.
    `held_out_score_` is Pearson's r.
    """

    _regresses = True
