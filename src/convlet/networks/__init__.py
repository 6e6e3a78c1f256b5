"""One file per architecture, each written once against `ops`."""

from convlet.errors import SettingError
from convlet.networks.auto import Auto
from convlet.networks.bags import Bow, DeepBow, Nbow, Ngrams
from convlet.networks.base import Encoder, Network
from convlet.networks.dcnn import Dcnn
from convlet.networks.kim import KimMultichannel, KimNonStatic, KimRand, KimStatic
from convlet.networks.lenet import LeNet
from convlet.networks.pair import Pair
from convlet.networks.rcnn import Rcnn
from convlet.networks.recipe import SETTINGS, Recipe
from convlet.networks.recurrent import Gru, Lstm, Rnn
from convlet.networks.recursive import Recursive, Rntn
from convlet.networks.tdnn import MaxTdnn, Tdnn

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


def network_named(name: str) -> type[Encoder]:
    if not isinstance(name, str) or name not in NETWORKS:
        raise SettingError(f"There is no model {name!r}. The models are: {', '.join(NETWORKS)}.")
    return NETWORKS[name]


def settings_of(name: str) -> list[str]:
    """The settings that have an effect on a model."""
    others = {setting for network in NETWORKS.values() for setting in network.own_settings}
    return [setting for setting in SETTINGS if setting not in others or setting in network_named(name).own_settings]


def build(name: str, recipe: Recipe, words: int, outputs: int, pairs: bool) -> Network:
    encoder = network_named(name)(recipe, words, outputs)
    return Pair(recipe, words, outputs, encoder) if pairs else encoder
