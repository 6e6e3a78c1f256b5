"""One file per architecture, each written once against `ops`."""

from convlet.errors import SettingError
from convlet.networks.auto import Auto
from convlet.networks.base import Network
from convlet.networks.kim import KimMultichannel, KimNonStatic, KimRand, KimStatic

NETWORKS: dict[str, type[Network]] = {
    "auto": Auto,
    "kim-rand": KimRand,
    "kim-static": KimStatic,
    "kim-non-static": KimNonStatic,
    "kim-multichannel": KimMultichannel,
}


def network_named(name: str) -> type[Network]:
    if not isinstance(name, str) or name not in NETWORKS:
        raise SettingError(f"There is no model {name!r}. The models are: {', '.join(NETWORKS)}.")
    return NETWORKS[name]
