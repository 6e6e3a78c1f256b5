"""The hypernyms of English nouns are read from WordNet's own files."""

import io
import os
import warnings
from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from convlet.errors import SettingError
from convlet.support.extras import import_extra
from convlet.text.hypernyms import KINDS, PER_NOUN, Hypernyms
from convlet.text.keys import keys_of

_DEBIAN_FOLDER = "/usr/share/wordnet"
_LEXICOGRAPHER_FILES = 45
_MIN_COUNT = 3


def wordnet_folder() -> Path:
    folder = Path(os.environ.get("WNSEARCHDIR", _DEBIAN_FOLDER))
    if not (folder / "data.noun").is_file():
        raise SettingError(
            f"The feature L5 needs WordNet, which is not in {folder}. Install it (apt install wordnet-base), or set "
            "WNSEARCHDIR to the folder that holds its data.noun. To do without it, set features to L1,L2,L3,L4,WF,PF."
        )
    return folder


def _reader(folder: Path) -> Any:
    nltk = import_extra("nltk", "train", "Reading WordNet")

    class WordNetReader(nltk.corpus.reader.WordNetCorpusReader):  # type: ignore[name-defined]
        """NLTK expects two things that a plain WordNet lacks: names for its file numbers, and NLTK's own copy."""

        def open(self, file: str) -> Any:
            if file == "lexnames":
                return io.StringIO("".join(f"{number} file{number} 0\n" for number in range(_LEXICOGRAPHER_FILES)))
            return super().open(file)

        def map_wn(self, version: str = "") -> None:
            return None

    nltk.data.path.append(str(folder))  # NLTK opens only what is on its path.
    with warnings.catch_warnings(action="ignore"):
        return WordNetReader(str(folder), None)


@cache
def _nouns(folder: Path) -> dict[str, list[str]]:
    """Map each noun and plural to its commonest sense's lexicographer file, and its ancestors below the top two."""
    reader, nouns = _reader(folder), {}

    @cache
    def path_to(sense: Any) -> list[str]:
        parents = sorted(sense.hypernyms() + sense.instance_hypernyms())
        return [*(path_to(parents[0]) if parents else []), sense.name()]

    for noun in filter(str.isalpha, reader.all_lemma_names("n")):
        sense = reader.synset(f"{noun}.n.01")
        nouns[noun] = [sense.lexname(), *path_to(sense)[2:]]
    plurals = {noun + ("es" if noun.endswith(("s", "x", "z", "ch", "sh")) else "s"): noun for noun in nouns}
    plurals |= {noun[:-1] + "ies": noun for noun in nouns if noun.endswith("y")}
    plurals |= {noun[:-3] + "men": noun for noun in nouns if noun.endswith("man")}
    plurals |= {forms[0]: forms[1] for forms in map(str.split, (folder / "noun.exc").read_text("utf-8").splitlines())}
    # "Parts" and "cards" have rare senses of their own, so the singular wins. "Gas" is no plural of "ga".
    return nouns | {
        plural: nouns[noun]
        for plural, noun in plurals.items()
        if noun in nouns and (len(noun) > 2 or plural not in nouns)
    }


def hypernyms_for(entities: Iterable[str]) -> Hypernyms:
    """Give ids to the hypernyms that are common among the entities' last words, and keep every noun that has one."""
    nouns = _nouns(wordnet_folder())
    counts = Counter(name for word in entities for name in nouns.get(word, ()))
    common = (name for name, count in counts.most_common(KINDS - 1) if count >= _MIN_COUNT)
    hypernym_ids = {name: index for index, name in enumerate(common, 1)}
    rows = {}
    for noun, names in nouns.items():
        if ids := [hypernym_ids[name] for name in names if name in hypernym_ids]:
            rows[noun] = (ids + [0] * PER_NOUN)[:PER_NOUN]
    matrix = np.array(list(rows.values()), np.uint16).reshape(-1, PER_NOUN)
    return Hypernyms(keys_of(list(rows)), matrix)
