"""The options that shape a model, which `train`, `audit`, `tune` and `sweep` share."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from convlet.cli.options import ReadingOptions
from convlet.cli.reading import model_schema
from convlet.data.read.examples import DataFile
from convlet.data.table import ModelSchema
from convlet.errors import SettingError
from convlet.model import Model
from convlet.networks import NETWORKS, RELATION_NETWORKS
from convlet.networks.settings import checked_settings
from convlet.training import TrainingConfig
from convlet.training.loop.distributed import ProcessGroup
from convlet.training.relabelling import Relabelling
from convlet.vectors.sources import files_of

_MODELS = f"{', '.join(NETWORKS)}. For relations: {', '.join(RELATION_NETWORKS)}. Default: auto."


_NOT_IN_RECIPE = "validation_fraction", "class_weight", "negative"


@Parameter(name="*")
@dataclass(kw_only=True, frozen=True)
class TrainingOptions:
    """What to train.

    Parameters
    ----------
    vectors
        The word vectors to start from: default, random, a word2vec, GloVe or .vec file, spacy:NAME or hf:NAME. Several
        are joined.
    languages
        Languages to understand besides those of DATA, such as de,ja.
    task
        Whether the labels are classes, or numbers to predict. Default: classes, but for pairs whose labels are numbers
        and not all whole. With `classify`, marked entities are ordinary text, and labels such as 1.25 are classes.
    dev
        A file of labelled texts to hold out, in place of a fraction of DATA.
    facts
        A table of known (head, relation, tail) facts. DATA is then raw sentences, which they label.
    settings
        A setting as KEY=VALUE, such as epochs=5, widths=3,4,5, validation_fraction=0 or class_weight=balanced. May be
        repeated.
    seed
        The same seed and threads give the same model.
    threads
        The most threads to use. Default: all cores.
    device
        Where to train: cpu, cuda, or one GPU such as cuda:1. The model predicts on any CPU.
    """

    model: Annotated[str | None, Parameter(help=_MODELS)] = None
    vectors: Annotated[tuple[str, ...], Parameter(show_default=False)] = ()
    languages: Annotated[tuple[str, ...], Parameter(show_default=False)] = ()
    task: Literal["classify", "regress"] | None = None
    dev: Path | None = None
    facts: Path | None = None
    settings: Annotated[tuple[str, ...], Parameter(name="--set", show_default=False)] = ()
    seed: int = 0
    threads: int | None = None
    device: str = "cpu"

    def setting(self, key: str) -> Any:
        """Return the value that --set gives a key, or None."""
        return dict(map(parse_setting, self.settings)).get(key)

    def _recipe_settings(self) -> dict[str, Any]:
        settings = {"vectors": self.vectors or None, "languages": self.languages or None}
        settings |= dict(map(parse_setting, self.settings))
        return {key: value for key, value in settings.items() if key not in _NOT_IN_RECIPE}

    def files(self) -> list[Path | None]:
        return [self.dev, self.facts, *files_of(checked_settings(self._recipe_settings()).get("vectors", "random"))]

    def open(self, data: Path, reading: ReadingOptions, initial: Model | None = None) -> DataFile:
        schema = ModelSchema() if self.facts else model_schema(initial) if initial else None
        regresses = not initial.task.has_labels if initial else self.task == "regress"
        return reading.open(data, not self.facts, schema, entities=self.task is None, regresses=regresses)

    def config(
        self,
        file: DataFile,
        initial: Model | None = None,
        relabelling: Relabelling | None = None,
        group: ProcessGroup | None = None,
    ) -> TrainingConfig:
        return TrainingConfig.checked(
            self.model or (initial.architecture if initial else "auto"),
            "relation" if self.facts else file.kind,
            self._recipe_settings(),
            validation_fraction=self.setting("validation_fraction"),
            seed=self.seed,
            n_jobs=self.threads,
            device=self.device,
            initial_model=initial,
            relabelling=relabelling,
            process_group=group,
        )


def parse_setting(setting: str) -> tuple[str, Any]:
    key, equals, text = setting.partition("=")
    if not equals:
        raise SettingError(f"--set {setting} has no value. Write KEY=VALUE, such as epochs=5.")
    if key.strip().lower() == "negative":  # A label, as it is spelled.
        return "negative", text.strip()
    values = [_parse_value(part.strip()) for part in text.strip("[]() ").split(",")]
    return key.strip().lower().replace("-", "_"), values[0] if len(values) == 1 else values


def _parse_value(text: str) -> Any:
    for parse in json.loads, float:
        try:
            return parse(text.lower())
        except ValueError:
            continue
    return text
