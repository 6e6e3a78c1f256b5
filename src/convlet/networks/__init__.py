"""One file per architecture, each written once against `ops`."""

from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any

from convlet.errors import SettingError
from convlet.networks.base import Encoder, Network
from convlet.networks.pair import Pair
from convlet.networks.recipe import Recipe
from convlet.networks.settings import SETTINGS
from convlet.text.inputs import Kind


def _defined_in(file: str, name: str) -> type[Encoder]:
    return getattr(import_module(f"convlet.networks.{file}"), name)


NETWORKS: dict[str, type[Encoder]] = {
    "auto": _defined_in("auto", "Auto"),
    "kim-rand": _defined_in("kim", "KimRand"),
    "kim-static": _defined_in("kim", "KimStatic"),
    "kim-non-static": _defined_in("kim", "KimNonStatic"),
    "kim-multichannel": _defined_in("kim", "KimMultichannel"),
    "dcnn": _defined_in("dcnn", "Dcnn"),
    "rcnn": _defined_in("rcnn", "Rcnn"),
    "bow": _defined_in("bags", "Bow"),
    "ngrams": _defined_in("bags", "Ngrams"),
    "nbow": _defined_in("bags", "Nbow"),
    "deep-bow": _defined_in("bags", "DeepBow"),
    "tdnn": _defined_in("tdnn", "Tdnn"),
    "max-tdnn": _defined_in("tdnn", "MaxTdnn"),
    "lenet": _defined_in("lenet", "LeNet"),
    "rnn": _defined_in("recurrent", "Rnn"),
    "gru": _defined_in("recurrent", "Gru"),
    "lstm": _defined_in("recurrent", "Lstm"),
    "recursive": _defined_in("recursive", "Recursive"),
    "rntn": _defined_in("recursive", "Rntn"),
}
RELATION_NETWORKS: dict[str, type[Encoder]] = {
    "auto": _defined_in("auto_relations", "AutoRelations"),
    "zeng": _defined_in("zeng", "Zeng"),
    "pcnn": _defined_in("pcnn", "Pcnn"),
}
_NOT_FOR = {"text": set(), "pair": {"phrases", "ngrams", "label_names"}, "relation": {"phrases", "label_names"}}


def network_named(name: str, kind: Kind) -> type[Encoder]:
    networks = RELATION_NETWORKS if kind == "relation" else NETWORKS
    if not isinstance(name, str) or name not in networks:
        others = ""
        if kind != "relation":
            others = f" For texts with two marked entities, and RelationClassifier: {', '.join(RELATION_NETWORKS)}."
        raise SettingError(f"There is no model {name!r} for {kind}s. The models are: {', '.join(networks)}.{others}")
    return networks[name]


def settings_of(name: str, kind: Kind) -> list[str]:
    """Return the settings that have an effect on a model."""
    special = {
        setting
        for network in (*NETWORKS.values(), *RELATION_NETWORKS.values())
        for setting in network.specific_settings
    }
    absent = special - set(network_named(name, kind).specific_settings) | _NOT_FOR[kind]
    return [setting for setting in SETTINGS if setting not in absent]


def recipe_for(name: str, kind: Kind, rows: int, settings: Mapping[str, Any]) -> Recipe:
    """Return a model's defaults for this many rows, with a user's settings over them."""
    network = network_named(name, kind)
    recipe = network.paper_recipe(rows) if settings.get("preset") == "paper" else network.defaults(rows)
    if kind == "pair" or settings.get("bags"):  # The n-gram term reads one text.
        recipe = replace(recipe, ngrams=False)
    if recipe.projection and "dimensions" in settings:  # A user who names a size means the one that the filters read.
        recipe = replace(recipe, projection=settings["dimensions"])
    return replace(recipe, **settings)


def build(name: str, kind: Kind, recipe: Recipe, words: int = 1, outputs: int = 1) -> Network:
    encoder = network_named(name, kind)(recipe, words, outputs)
    return Pair(recipe, words, outputs, encoder) if kind == "pair" else encoder
