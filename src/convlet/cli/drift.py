"""`convlet drift`."""

import json
from typing import Any

from convlet.analysis import drift as drifting
from convlet.analysis.tally import DEFAULT_PRECISION
from convlet.cli.options import AbstentionOptions, AsJson, DataPath, ModelPath, ReadingOptions, Threads
from convlet.cli.reading import open_for
from convlet.errors import CheckFailed
from convlet.model import Model
from convlet.model.answers import Answerer
from convlet.support.messages import printable, say

_REASONS = {
    "off_topic": "more texts are off topic",
    "class_mix": "the mix of classes has moved",
    "new_phrases": "there are new phrases",
}


def drift(
    model: ModelPath,
    data: DataPath,
    /,
    *,
    as_json: AsJson = False,
    check: bool = False,
    abstention: AbstentionOptions = AbstentionOptions(),
    threads: Threads = None,
    reading: ReadingOptions = ReadingOptions(),
) -> None:
    """Check whether recent texts are still like those that a model was trained on. They need no labels.

    Parameters
    ----------
    data
        A file of recent texts: a thousand or more is best. Of over 20,000, a random sample is used.
    check
        Exit with the status 3 if there is drift, for a scheduled job.
    """
    loaded, options = Model.load(model, threads), vars(abstention)
    if loaded.task.has_labels and abstention.precision is None and abstention.threshold is None:
        options = options | {"precision": DEFAULT_PRECISION}
    answerer, batches = Answerer(loaded, **options), open_for(loaded, reading, data, labelled=False).batches()
    rows = (row for batch in batches for row in batch.texts if row is not None)
    figures = drifting.drift(loaded, rows, answerer, threads)
    if "off_topic" in figures and figures["off_topic"]["share"] is None:
        say("The model has no validation rows to tell off-topic texts by, so that test is left out.")
    print(json.dumps(figures, ensure_ascii=False) if as_json else printable(_summary(figures, answerer)))
    if check and figures["verdict"] == "drift":
        raise CheckFailed


def _summary(figures: dict[str, Any], answerer: Answerer) -> str:
    reasons = "; ".join(_REASONS[name] for name in figures["reasons"])
    if figures["verdict"] == "too few rows":
        reasons = f"it takes {drifting.MIN_ROWS} texts, and a model that was trained on as many labelled rows"
    lines = [f"verdict    {figures['verdict']}{f' ({reasons})' * bool(reasons)}", f"rows       {figures['rows']:,}"]
    if not figures["rows"]:
        return "\n".join(lines)
    if figures["abstained"] is not None:
        rule = f"--precision {answerer.precision:g}" if answerer.precision else f"--threshold {answerer.threshold:g}"
        lines.append(f"abstained  {figures['abstained']:.1%} at {rule}")
    if figures["off_topic"]["share"] is not None:
        lines.append("off topic  {share:.1%}, where {expected:.1%} is usual".format_map(figures["off_topic"]))
    lines += (
        f"class mix  {figures['class_mix']['distance']:.1%} away from training's",
        "",
        "   now  training  the classes that moved most",
    )
    lines += [
        "{share:6.1%}    {expected:6.1%}  {label}".format_map(each) for each in figures["class_mix"]["classes"][:5]
    ]
    phrases = figures["new_phrases"]["phrases"]
    lines += ["", "  rows  new phrases (* marks more than chance would give)"] * bool(phrases)
    return "\n".join(lines + [f"{each['rows']:6,}  {each['text']}{' *' * each['is_significant']}" for each in phrases])
