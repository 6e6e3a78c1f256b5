"""`convlet info`."""

import json
from dataclasses import asdict

from convlet.cli.common import AsJson, ModelPath, held_out_score
from convlet.networks import settings_of
from convlet.runtime import Model
from convlet.support.messages import as_typed, first_few, printable
from convlet.tasks import Regression


def info(model: ModelPath, /, *, as_json: AsJson = False) -> None:
    """Show what a model file holds: its task, labels, settings and held-out score."""
    loaded = Model.load(model)
    header, labels, size = loaded.header, loaded.task.classes.tolist(), model.expanduser().stat().st_size
    recipe = asdict(loaded.network.recipe)
    settings = {name: recipe[name] for name in settings_of(header["model"], loaded.inputs.kind)}
    if as_json:
        facts = {"model": header["model"], "task": loaded.task.name, "classes": labels, "words": len(loaded.words)}
        facts |= {"settings": settings, "training": header["training"], "format": loaded.format, "bytes": size}
        facts["input"] = loaded.inputs.kind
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
