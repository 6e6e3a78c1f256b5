"""`convlet info`."""

import json
from dataclasses import asdict

from convlet.cli.common import (
    AsJson,
    Count,
    ModelPath,
    OptionalDataPath,
    ReadingOptions,
    Threads,
    held_out_score,
    open_for,
)
from convlet.explaining.overview import filters_of, typical_phrases
from convlet.model import Model
from convlet.networks import settings_of
from convlet.support.messages import as_typed, first_few, printable
from convlet.tasks import Regression


def info(
    model: ModelPath,
    data: OptionalDataPath = None,
    /,
    *,
    top: Count = 5,
    filters: Count = 20,
    as_json: AsJson = False,
    threads: Threads = None,
    reading: ReadingOptions = ReadingOptions(),
) -> None:
    """Show what a model file holds: its task, labels, settings and held-out score.

    Parameters
    ----------
    data
        A file of texts, in which to find each label's typical phrases and what each filter detects.
    top
        How many phrases to show for each.
    filters
        How many filters to show, the strongest first. --json has them all.
    """
    loaded = Model.load(model)
    header, labels, size = loaded.header, loaded.task.classes.tolist(), model.expanduser().stat().st_size
    recipe = asdict(loaded.network.recipe)
    settings = {name: recipe[name] for name in settings_of(header["model"], loaded.inputs.kind)}
    phrases, detectors = {}, []
    if data:
        batches = open_for(loaded, reading, data, labelled=False).batches()
        rows = [row for batch in batches for row in batch.texts if row is not None]
        phrases, detectors = typical_phrases(loaded, rows, top, threads), filters_of(loaded, rows, top)
    if as_json:
        facts = {"model": header["model"], "task": loaded.task.name, "classes": labels, "words": len(loaded.words)}
        facts |= {"settings": settings, "training": header["training"], "format": loaded.format, "bytes": size}
        facts["input"] = loaded.inputs.kind
        facts |= {"phrases": phrases, "filters": [each._asdict() for each in detectors]} if data else {}
        print(json.dumps(facts, ensure_ascii=False))
        return
    record = header["training"]
    scale = {"classes": f"{len(labels):,}: {first_few(labels, 10)}"}
    if isinstance(loaded.task, Regression):
        scale = {"scores": f"from {labels[0]:g} to {labels[-1]:g}"}
    lines = {
        "model": f"{header['model']}, {loaded.task.name}, on {loaded.inputs.kind}s",
        **scale,
        "words": f"{len(loaded.words):,}",
        "trained": "on {rows:,} rows for {epochs} epochs, by convlet {convlet}".format_map(record),
        "held-out": held_out_score(record),
        "settings": " ".join(f"{key}={as_typed(value)}" for key, value in settings.items()),
        "file": f"{size / 1e6:.1f} MB, format {loaded.format}",
    }
    for name, value in lines.items():
        print(f"{name:<10}{printable(value)}")
    if phrases:
        print("\nTypical phrases")
    for label, own in phrases.items():
        print(printable(f"  {label}: {' | '.join(own)}"))
    if detectors:
        print(f"\nThe strongest filters, of {len(detectors):,}")
    for each in detectors[:filters]:
        print(printable(f"  {each.number:>4}, width {each.width}, for {each.label}: {' | '.join(each.phrases)}"))
