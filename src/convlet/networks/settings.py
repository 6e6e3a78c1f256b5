"""Every setting of a network and of its training, each declared once with its default, its rule and its meaning.

The type parameter `Unset` is None in an estimator, where a setting may be left to the network, and `Never` in a
`Recipe`, where each has a value.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from os import PathLike
from typing import Any, NamedTuple

from convlet.errors import SettingError
from convlet.networks import rules
from convlet.networks.rules import Rule, integer, integers, number, one_of
from convlet.ops.interface import ACTIVATIONS, BORDERS

MAX_WIDTH = 100  # A window's sum of int8 responses has to fit in int16.
FEATURES = "L1", "L2", "L3", "L4", "L5", "WF", "PF"
OPTIMISERS = "adam", "adadelta", "adagrad", "sgd"


class Declaration(NamedTuple):
    """A setting that `is_structural` fixes the shapes or the meaning of the weights, so a warm start keeps it."""

    default: Any
    rule: Rule
    meaning: str
    is_structural: bool


def _structural(default: Any, rule: Rule, meaning: str) -> Any:
    return field(default=None, metadata={"declaration": Declaration(default, rule, meaning, True)})


def _training(default: Any, rule: Rule, meaning: str) -> Any:
    return field(default=None, metadata={"declaration": Declaration(default, rule, meaning, False)})


@dataclass(eq=False, repr=False, kw_only=True)
class Settings[Unset]:
    """The settings that every estimator takes."""

    vectors: str | PathLike[str] | Sequence[str | PathLike[str]] | Unset = _structural(
        "default", rules.VECTORS, "The word vectors to start from. The sources in a list are joined."
    )
    languages: str | Sequence[str] | Unset = _structural(
        (), rules.LANGUAGES, "The languages to understand, besides those that are found in the training texts."
    )
    dimensions: int | Unset = _structural(
        300, integer(4096), "The size of random word vectors, or what to reduce pretrained ones to."
    )
    projection: int | Unset = _structural(
        0, integer(4096, lowest=0), "The size to which dcnn maps pretrained vectors by a learnt matrix, or 0 for none."
    )
    vector_length: float | Unset = _structural(
        5.0,
        number("a number from 0.01 to 100", lambda value: 0.01 <= value <= 100),
        "The length that pretrained vectors are scaled to.",
    )
    max_words: int | Unset = _training(
        100_000, integer(10_000_000), "How many of the commonest words get a vector. The rest count as unseen."
    )
    unknown: str | Unset = _training(
        "random", one_of("random", "zero"), "How a training word starts if the pretrained vectors lack it."
    )
    tokens: str | Unset = _structural(
        "words",
        one_of("words", "characters", "spaces"),
        'With "spaces" the tokens are your own: each text is split only at spaces, or is a list of strings.',
    )
    phrases: str | Unset = _training(
        "equal", one_of("equal", "by-length", "none"), "How much each labelled phrase of a bracketed tree counts."
    )
    label_names: bool | Unset = _training(
        False, rules.BOOLEAN, "Whether each label's name, if it is made of words, is one more row of its class."
    )
    widths: Sequence[int] | Unset = _structural(
        (1,),
        integers(MAX_WIDTH, "3,4,5", always_tuple=True),
        "The filters' widths in tokens: side by side in auto and Kim's models, and otherwise one for each layer.",
    )
    maps: int | Sequence[int] | Unset = _structural(1, integers(4096, "100 or 6,14"), "The filters of each width.")
    convolution: str | Unset = _structural("wide", one_of(*BORDERS), "How a convolution treats a text's ends.")
    activation: str | Unset = _structural("tanh", one_of(*ACTIVATIONS), "The non-linearity.")
    pooling: str | Unset = _structural(
        "max",
        one_of("max", "average", "sum", "k-max", "local", "local-average", "p-norm"),
        "How each feature map is reduced to a fixed size.",
    )
    k: int | Unset = _structural(3, integer(100), "How many values k-max and local pooling leave of each map.")
    pool_size: int | Unset = _structural(3, integer(1000), "The tokens in each window of local pooling.")
    power: float | Unset = _structural(
        2.0, number("a number from 1 to 100", lambda value: 1 <= value <= 100), "The p of p-norm pooling."
    )
    hidden: int | Sequence[int] | Unset = _structural(
        100, integers(4096, "100 or 120,84"), "The size of each hidden or recurrent layer."
    )
    context: int | Unset = _structural(50, integer(4096), "The size of the left and right contexts of rcnn.")
    input_dropout: float | Unset = _training(0.0, rules.DROPOUT_RATE, "The dropout rate on each token's vector.")
    dropout: float | Unset = _training(0.5, rules.DROPOUT_RATE, "The dropout rate on the sentence vector.")
    max_norm: float | Unset = _training(0.0, rules.STRENGTH, "The greatest length of each class's output weights.")
    l2: float | Unset = _training(0.0, rules.STRENGTH, "This times half the squared weights is added to the loss.")
    weight_decay: float | Unset = _training(
        0.0, rules.STRENGTH, "The decay of all weights but the word vectors and the biases, as in AdamW."
    )
    preset: str | Unset = _structural(
        "paper",  # Files from before this setting were all trained so.
        one_of("tuned", "paper"),
        "For a published network, whose defaults the other settings have: the best that are known, or the paper's.",
    )
    optimiser: str | Unset = _training("adam", one_of(*OPTIMISERS), "The update rule.")
    learning_rate: float | Unset = _training(
        2e-3, number("a number above 0 and at most 10", lambda value: 0 < value <= 10), "The first step size."
    )
    word_rate: float | Unset = _training(
        1.0,
        number("a number from 0 (frozen) to 100", lambda value: 0 <= value <= 100),
        "The learning-rate multiplier of the word vectors.",
    )
    decay: bool | Unset = _training(False, rules.BOOLEAN, "Whether the learning rate falls linearly to 0.")
    batch_size: int | Unset = _training(50, integer(100_000), "The rows in each gradient step.")
    epochs: int | Unset = _training(
        25, integer(100_000), "The most passes over the rows, or the exact number if there is no validation set."
    )
    stopping: str | Unset = _training(
        "best",
        one_of("best", "adaptive"),
        '"best" runs every epoch and keeps the one with the best validation score. "adaptive" stops when the '
        "validation loss clearly rises, then finishes on all rows with a falling learning rate.",
    )
    adversarial: float | Unset = _training(
        0.0, rules.STRENGTH, "How far each word vector is moved against the model for a second pass over each batch."
    )
    ngrams: bool | Unset = _training(
        False, rules.BOOLEAN, "Whether to add a linear term over words, word pairs and character n-grams."
    )


@dataclass(eq=False, repr=False, kw_only=True)
class RelationSettings[Unset]:
    """The settings that only the networks for relations have."""

    features: Sequence[str] | Unset = _structural(FEATURES, rules.some_of(*FEATURES), "The features that zeng uses.")
    piecewise: bool | Unset = _structural(
        True, rules.BOOLEAN, "Whether pcnn pools three pieces of the sentence, or the whole as a plain CNN does."
    )
    markers: bool | Unset = _structural(False, rules.BOOLEAN, "Whether each edge of each entity is a token of its own.")
    position_dimensions: int | Unset = _structural(
        5, integer(4096), "The size of the vector for a token's distance from each entity."
    )
    max_distance: int | Unset = _structural(50, integer(1000), "Greater distances count as this one.")
    bags: str | None = _structural(
        None,
        rules.one_of_or_none("one", "average", "attention"),
        "How the sentences of a bag are aggregated. With any but none, each row gets its bag's answer.",
    )


def _declared_in(*groups: type) -> dict[str, Declaration]:
    return {setting.name: setting.metadata["declaration"] for group in groups for setting in fields(group)}


SETTINGS = _declared_in(Settings, RelationSettings)


def checked_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that are not None, as plain Python values."""
    plain = {}
    for name, value in settings.items():
        if name not in SETTINGS:
            raise SettingError(f"There is no setting {name!r}. The settings are: {', '.join(SETTINGS)}.")
        if value is not None:
            rule = SETTINGS[name].rule
            if not rule.test(value):
                raise SettingError(f"{name} is {value!r}, but it must be {rule.description}.")
            plain[name] = rule.convert(value)
    return plain


def with_settings_documented(docstring: str | None, group: type) -> str:
    """Return a class's docstring with a group's settings, in NumPy's style, in place of the line "{settings}"."""
    indent = (docstring or "").partition("{settings}")[0].rpartition("\n")[2]
    entries = (
        f"{name} : {setting.rule.description}\n{indent}    {setting.meaning}"
        for name, setting in _declared_in(group).items()
    )
    return (docstring or "").replace("{settings}", f"\n{indent}".join(entries))
