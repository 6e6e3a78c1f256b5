"""One file per architecture, each written once against `ops`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from convlet.errors import SettingError
from convlet.networks.auto import Auto
from convlet.networks.auto_relations import AutoRelations
from convlet.networks.bags import Bow, DeepBow, Nbow, Ngrams
from convlet.networks.base import Encoder, Network
from convlet.networks.dcnn import Dcnn
from convlet.networks.kim import KimMultichannel, KimNonStatic, KimRand, KimStatic
from convlet.networks.lenet import LeNet
from convlet.networks.pair import Pair
from convlet.networks.pcnn import Pcnn
from convlet.networks.rcnn import Rcnn
from convlet.networks.recipe import SETTINGS, Recipe
from convlet.networks.recurrent import Gru, Lstm, Rnn
from convlet.networks.recursive import Recursive, Rntn
from convlet.networks.tdnn import MaxTdnn, Tdnn
from convlet.networks.zeng import Zeng
from convlet.text.inputs import Kind

NETWORKS: dict[str, type[Encoder]] = {
    "auto": Auto,
    "kim-rand": KimRand,
    "kim-static": KimStatic,
    "kim-non-static": KimNonStatic,
    "kim-multichannel": KimMultichannel,
    "dcnn": Dcnn,
    "rcnn": Rcnn,
    "bow": Bow,
    "ngrams": Ngrams,
    "nbow": Nbow,
    "deep-bow": DeepBow,
    "tdnn": Tdnn,
    "max-tdnn": MaxTdnn,
    "lenet": LeNet,
    "rnn": Rnn,
    "gru": Gru,
    "lstm": Lstm,
    "recursive": Recursive,
    "rntn": Rntn,
}
RELATION_NETWORKS: dict[str, type[Encoder]] = {"auto": AutoRelations, "zeng": Zeng, "pcnn": Pcnn}
_NOT_FOR = {"text": set(), "pair": {"phrases", "ngrams"}, "relation": {"phrases"}}


def network_named(name: str, kind: Kind) -> type[Encoder]:
    networks = RELATION_NETWORKS if kind == "relation" else NETWORKS
    if not isinstance(name, str) or name not in networks:
        others = ""
        if kind != "relation":
            others = f" For texts with two marked entities, and RelationClassifier: {', '.join(RELATION_NETWORKS)}."
        raise SettingError(f"There is no model {name!r} for {kind}s. The models are: {', '.join(networks)}.{others}")
    return networks[name]


def settings_of(name: str, kind: Kind) -> list[str]:
    """The settings that have an effect on a model."""
    special = {
        setting for network in (*NETWORKS.values(), *RELATION_NETWORKS.values()) for setting in network.own_settings
    }
    absent = special - set(network_named(name, kind).own_settings) | _NOT_FOR[kind]
    return [setting for setting in SETTINGS if setting not in absent]


def recipe_for(name: str, kind: Kind, rows: int, settings: Mapping[str, Any]) -> Recipe:
    """A model's defaults for this many rows, with a user's settings over them."""
    recipe = network_named(name, kind).defaults(rows)
    if kind == "pair" or "bags" in settings:  # The n-gram term reads one text.
        recipe = replace(recipe, ngrams=False)
    return replace(recipe, **settings)


def build(name: str, kind: Kind, recipe: Recipe, words: int = 1, outputs: int = 1) -> Network:
    encoder = network_named(name, kind)(recipe, words, outputs)
    return Pair(recipe, words, outputs, encoder) if kind == "pair" else encoder
