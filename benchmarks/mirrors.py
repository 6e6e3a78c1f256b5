"""Downloading the papers' data sets, for those who do not have them."""

from pathlib import Path

import pooch

GITHUB = "https://raw.githubusercontent.com/"
REGISTRY = Path(__file__).with_name("mirrors.txt")


def download(sets, folder, host=GITHUB, registry=REGISTRY):
    """Fetch the listed files of these sets, unless they are there already. One with another checksum is refused."""
    files = pooch.create(folder, base_url="")
    files.load_registry(registry)
    files.urls = {name: host + place for name, place in files.urls.items()}
    for name in files.registry:
        if name.split("/")[0] in sets:
            files.fetch(name)
    return folder
