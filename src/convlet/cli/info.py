"""`convlet info`."""

import json
from dataclasses import asdict

from convlet.cli.options import AsJson, Count, ModelPath, OptionalDataPath, ReadingOptions, Threads
from convlet.cli.reading import open_for
from convlet.explaining.overview import filters_of, typical_phrases
from convlet.metrics.relations import direction_of
from convlet.model import Model
from convlet.model.record import held_out_score
from convlet.networks import settings_of
from convlet.support.messages import as_typed, first_few, printable
from convlet.tasks import Relation, Task
from convlet.text.languages import NAMES


def _signatures(task: Task) -> dict[str, dict[str, list[str]]]:
    """Return the types of each relation's heads and tails, if the model has any."""
    if not (isinstance(task, Relation) and (types := task.entity_types)):
        return {}
    relations = (direction_of(label)[0] for label in task.classes.tolist() if label != task.negative_label)
    return {str(each): {"head": types.allowed(each, "head"), "tail": types.allowed(each, "tail")} for each in relations}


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
    record, labels, size = loaded.record, loaded.task.classes.tolist(), model.expanduser().stat().st_size
    recipe = asdict(loaded.network.recipe)
    settings = {name: recipe[name] for name in settings_of(loaded.architecture, loaded.inputs.kind)}
    kind = "record" if (schema := loaded.inputs.schema) else loaded.inputs.kind
    phrases, detectors, signatures = {}, [], _signatures(loaded.task)
    if data:
        batches = open_for(loaded, reading, data, labelled=False).batches()
        rows = [row for batch in batches for row in batch.texts if row is not None]
        phrases, detectors = typical_phrases(loaded, rows, top, threads), filters_of(loaded, rows, top, threads)
    if as_json:
        summary = {
            "model": loaded.architecture,
            "task": loaded.task.name,
            "classes": labels,
            "words": len(loaded.vocabulary.words),
        }
        summary |= {"settings": settings, "training": record.to_json(), "format": loaded.format, "bytes": size}
        summary["input"] = kind
        summary |= {"columns": {column.name: column.kind for column in schema.columns}} if schema else {}
        summary |= {"entity_types": signatures} if signatures else {}
        summary |= {"phrases": phrases, "filters": [each._asdict() for each in detectors]} if data else {}
        print(json.dumps(summary, ensure_ascii=False))
        return
    scale = {"classes": f"{len(labels):,}: {first_few(labels, 10)}"}
    if not loaded.task.has_labels:
        scale = {"scores": f"from {labels[0]:g} to {labels[-1]:g}"}
    found = (code for source in record.coverage for code in source.get("languages") or ())
    languages = list(dict.fromkeys([*found, *loaded.network.recipe.languages]))
    lines = {
        "model": f"{loaded.architecture}, {loaded.task.name}, on {kind}s",
        **({"columns": str(schema)} if schema else {}),
        **scale,
        "words": f"{len(loaded.vocabulary.words):,}",
        **({"languages": ", ".join(NAMES.get(code, code) for code in languages)} if languages else {}),
        "trained": f"on {record.rows:,} rows for {record.epochs} epochs, by convlet {record.version}",
        "held-out": held_out_score(record),
        "settings": " ".join(f"{key}={as_typed(value)}" for key, value in settings.items()),
        "file": f"{size / 1e6:.1f} MB, format {loaded.format}",
    }
    for name, value in lines.items():
        print(f"{name:<10}{printable(value)}")
    if signatures:
        print("\nThe types that each relation joins")
    for relation, roles in signatures.items():
        head, tail = (" or ".join(types) or "any" for types in roles.values())
        print(printable(f"  {relation}: from {head} to {tail}"))
    if phrases:
        print("\nTypical phrases")
    for label, label_phrases in phrases.items():
        print(printable(f"  {label}: {' | '.join(label_phrases)}"))
    if detectors:
        print(f"\nThe strongest filters, of {len(detectors):,}")
    for each in detectors[:filters]:
        print(printable(f"  {each.number:>4}, width {each.width}, for {each.label}: {' | '.join(each.phrases)}"))
