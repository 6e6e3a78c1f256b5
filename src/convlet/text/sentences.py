"""Splitting a text into sentences, by its punctuation."""

import re

# A full stop after one of these, or after an initial, is far more often inside a sentence than at its end.
_ABBREVIATIONS = "Mr Mrs Ms Dr Prof St Mt Jr Sr Gen Sen Rep Gov Rev Col Capt Lt Sgt Inc Corp Co Ltd Bros No vs"
_NOT_ABBREVIATED = "".join(rf"(?<!\b{word}\.)" for word in (r"[^\W\d]", *_ABBREVIATIONS.split()))
_CLOSERS, _OPENERS = r"""["'”’)\]」』）]*+""", r"""["'“‘(\[]?"""
# The first mark comes before the alternatives, so that the search can skip to it.
_END = re.compile(
    rf"""[.!?。！？।؟\n](?:
        (?<=[.!?]) {_NOT_ABBREVIATED} {_CLOSERS} \s++ (?={_OPENERS}(?P<next>\w))
        | (?<=[。！？।؟]) [。！？]*+ {_CLOSERS} \s*+
        | {_CLOSERS} [ \t\r]*+ \n \s*+  # Any of the marks ends a line, even after an abbreviation.
    )""",
    re.VERBOSE,
)


def sentence_starts(text: str) -> list[int]:
    """Return where each sentence starts. A single line break ends none, since text is often wrapped."""
    ends = (match for match in _END.finditer(text) if "\n" in match[0] or not (match["next"] or "").islower())
    return [0, *(match.end() for match in ends if match.end() < len(text))]
