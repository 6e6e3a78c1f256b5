"""`convlet info`."""

import json

from convlet.cli.common import AsJson, ModelPath, first_few, held_out_score, printable
from convlet.runtime import Model
from convlet.runtime.file import FORMAT_VERSION


def info(model: ModelPath, /, *, as_json: AsJson = False) -> None:
    """Show what a model file holds: its task, labels, settings and held-out score."""
    loaded = Model.load(model)
    header, labels, size = loaded.header, loaded.task.classes.tolist(), model.expanduser().stat().st_size
    if as_json:
        facts = {"model": header["model"], "task": loaded.task.name, "classes": labels, "words": len(loaded.words)}
        facts |= {"settings": header["recipe"], "training": header["training"], "format": FORMAT_VERSION, "bytes": size}
        print(json.dumps(facts, ensure_ascii=False))
        return
    record = header["training"]
    lines = {
        "model": f"{header['model']}, {loaded.task.name}",
        "classes": f"{len(labels):,}: {first_few(labels, 10)}",
        "words": f"{len(loaded.words):,}",
        "trained": "on {rows:,} rows for {epochs} epochs, by convlet {convlet}".format_map(record),
        "held-out": held_out_score(record),
        "settings": " ".join(f"{key}={_as_typed(value)}" for key, value in header["recipe"].items()),
        "file": f"{size / 1e6:.1f} MB, format {FORMAT_VERSION}",
    }
    for name, value in lines.items():
        print(f"{name:<10}{printable(value)}")


def _as_typed(value: object) -> str:
    """As `--set` takes it."""
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value).lower()
