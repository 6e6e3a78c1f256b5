"""What a user asks of a training run, checked before any work starts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.util import find_spec
from numbers import Integral, Real
from typing import Any

from convlet.errors import SettingError, TrainingError
from convlet.model import Model
from convlet.networks import build, recipe_for, settings_of
from convlet.networks.recipe import Recipe, checked_settings
from convlet.support.threads import thread_count
from convlet.text.inputs import Kind
from convlet.training.devices import checked_device
from convlet.training.loop.distributed import Team
from convlet.training.older_model import inherited_settings
from convlet.vectors.sources import files_of, sources_of
from convlet.vectors.wordnet import wordnet_folder

_ALONE = Team()


@dataclass(frozen=True)
class Options:
    model: str
    validation_fraction: float | None
    seed: int
    threads: int
    settings: dict[str, Any]
    kind: Kind
    older: Model | None = None
    device: str = "cpu"
    team: Team = _ALONE

    @staticmethod
    def checked(
        model: str,
        kind: Kind,
        validation_fraction: Any,
        seed: Any,
        n_jobs: int | None,
        device: str,
        settings: Mapping[str, Any],
        older: Model | None = None,
        team: Team = _ALONE,
    ) -> "Options":
        allowed = settings_of(model, kind)
        if validation_fraction is not None and not (
            isinstance(validation_fraction, Real) and 0 <= float(validation_fraction) <= 0.9
        ):
            raise SettingError(f"validation_fraction is {validation_fraction!r}, but it must be from 0 to 0.9.")
        if not isinstance(seed, Integral) or seed < 0:
            raise SettingError(f"The seed is {seed!r}, but it must be a whole number, 0 or more.")
        fraction = None if validation_fraction is None else float(validation_fraction)
        threads = max(1, thread_count(None) // team.local_size) if n_jobs is None else thread_count(n_jobs)
        options = Options(model, fraction, int(seed), threads, checked_settings(settings), kind, older, team=team)
        if spare := [name for name in options.settings if name not in allowed]:
            raise SettingError(
                f"The model {model!r} for {kind}s has no setting {spare[0]!r}. It has: {', '.join(allowed)}."
            )
        recipe = options.recipe(rows=1000)
        network = build(model, kind, recipe)
        if recipe.vectors != "random" and not older:
            sources_of(recipe.vectors)
        if recipe.vectors == "random" or "dimensions" in options.settings:
            network.check_size()
        if network.layout.hypernyms and not older:
            wordnet_folder()
        if find_spec("torch") is None:
            raise TrainingError("Training needs PyTorch. Install convlet with its extra: pip install '.[train]'")
        if network.layout.trees and str(device).lower() != "cpu":
            raise SettingError(f"The model {model!r} follows each text's own tree, and so trains only on 'cpu'.")
        return replace(options, device=checked_device(device, team.local_rank))

    def facts(self) -> list[Any]:
        """All that decides a new model, but for the rows and the threads. A file of vectors counts by its date."""
        vectors = (path.stat().st_mtime for path in files_of(self.recipe(1).vectors) if path.exists())
        return [self.model, self.kind, self.validation_fraction, self.seed, self.settings, *vectors]

    def recipe(self, rows: int) -> Recipe:
        inherited = inherited_settings(self.older, self.model, self.kind, self.settings) if self.older else {}
        settings = {name: value for name, value in self.settings.items() if not (self.older and name == "vectors")}
        return recipe_for(self.model, self.kind, rows, checked_settings(inherited) | settings)
