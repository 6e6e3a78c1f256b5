"""Most peers split only at spaces, so their texts are tokenised beforehand."""

import re

_TOKEN = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+|\S")


def pretokenise(text):
    """Return the text in lower case, with spaces round punctuation and round each Chinese character."""
    return " ".join(_TOKEN.findall(text.lower()))


def pretokenise_all(texts):
    return list(map(pretokenise, texts))
