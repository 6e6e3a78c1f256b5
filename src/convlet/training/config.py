"""What a user asks of a training run, checked before any work starts."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.util import find_spec
from numbers import Integral, Real
from typing import Any

from convlet.errors import SettingError, TrainingError
from convlet.model import Model
from convlet.networks import Network, build, recipe_for, settings_of
from convlet.networks.recipe import Recipe
from convlet.networks.settings import checked_settings
from convlet.support.threads import thread_count
from convlet.text.inputs import Kind
from convlet.training.devices import checked_device
from convlet.training.loop.distributed import ProcessGroup
from convlet.training.relabelling import Relabelling
from convlet.training.warm_start import ColdStart, WarmStart
from convlet.vectors.selection import check_languages
from convlet.vectors.sources import VectorSource, files_of, sources_of
from convlet.vectors.wordnet import wordnet_folder


@dataclass(frozen=True)
class TrainingConfig:
    """How to train.

    Attributes:
        settings: those that the user chose. The network's defaults fill in the rest.
        cross_validate: false for a model that is only to be scored, and so needs no out-of-fold calibration.
        teacher_vectors: more pretrained vectors, to join to those of the settings.
    """

    architecture: str
    kind: Kind
    settings: Mapping[str, Any]
    validation_fraction: float | None
    seed: int
    threads: int
    device: str = "cpu"
    start: ColdStart = field(default_factory=ColdStart)
    process_group: ProcessGroup = field(default_factory=ProcessGroup)
    cross_validate: bool = True
    teacher_vectors: VectorSource | None = None

    @staticmethod
    def checked(
        architecture: str,
        kind: Kind,
        settings: Mapping[str, Any],
        *,
        validation_fraction: Any = None,
        seed: Any = 0,
        n_jobs: int | None = None,
        device: str = "cpu",
        initial_model: Model | None = None,
        relabelling: Relabelling | None = None,
        process_group: ProcessGroup | None = None,
    ) -> "TrainingConfig":
        allowed, group = settings_of(architecture, kind), process_group or ProcessGroup()
        if validation_fraction is not None and not (
            isinstance(validation_fraction, Real) and 0 <= float(validation_fraction) <= 0.9
        ):
            raise SettingError(f"validation_fraction is {validation_fraction!r}, but it must be from 0 to 0.9.")
        if not isinstance(seed, Integral) or seed < 0:
            raise SettingError(f"The seed is {seed!r}, but it must be an integer, 0 or more.")
        settings = checked_settings(settings)
        if unknown := [name for name in settings if name not in allowed]:
            raise SettingError(
                f"The model {architecture!r} for {kind}s has no setting {unknown[0]!r}. It has: {', '.join(allowed)}."
            )
        config = TrainingConfig(
            architecture,
            kind,
            settings,
            None if validation_fraction is None else float(validation_fraction),
            int(seed),
            max(1, thread_count(None) // group.local_size) if n_jobs is None else thread_count(n_jobs),
            str(device).strip().lower(),
            WarmStart(initial_model, relabelling) if initial_model else ColdStart(),
            group,
        )
        config._check_requirements()
        return replace(config, device=checked_device(device, group.local_rank, group.local_size))

    def _check_requirements(self) -> None:
        recipe, layout = self.template.recipe, self.template.layout
        if recipe.vectors == "random" or "dimensions" in self.settings:
            self.template.check_size()
        if self.needs_torch and find_spec("torch") is None:
            raise TrainingError(
                f"Training {self._why_torch} needs PyTorch. Install convlet with its extra: pip install '.[train]'"
            )
        if self.start.vocabulary is None:
            check_languages([] if recipe.vectors == "random" else sources_of(recipe.vectors), recipe.languages)
            if layout.hypernyms:
                wordnet_folder()
        if layout.trees and self.device != "cpu":
            raise SettingError(
                f"The model {self.architecture!r} follows each text's own tree, and so trains only on 'cpu'."
            )

    def recipe(self, rows: int) -> Recipe:
        """Return all settings, with the defaults for a training set of this size."""
        settings = self.start.settings(self.architecture, self.kind, self.settings)
        return recipe_for(self.architecture, self.kind, rows, settings)

    @cached_property
    def template(self) -> Network:
        """The network without words or classes, for its layout and the settings that do not depend on the rows."""
        return build(self.architecture, self.kind, self.recipe(rows=1000))

    @property
    def _why_torch(self) -> str:
        if self.kind != "text":
            return f"on {self.kind}s"
        if self.architecture != "auto":
            return f"the model {self.architecture!r}"
        if not self.template.is_fused:
            return "with another convolution or pooling"
        return "" if self.device == "cpu" else f"on {self.device!r}"

    @property
    def needs_torch(self) -> bool:
        return bool(self._why_torch)

    def with_settings(self, settings: Mapping[str, Any]) -> "TrainingConfig":
        return replace(self, settings={**self.settings, **checked_settings(settings)})

    def fingerprint(self) -> list[Any]:
        """Return all that decides a new model, but for the rows and the threads. A file counts by its date."""
        dates = (path.stat().st_mtime for path in files_of(self.template.recipe.vectors) if path.exists())
        return [self.architecture, self.kind, self.validation_fraction, self.seed, self.settings, *dates]
