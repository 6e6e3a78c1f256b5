"""Parsing YAML within limits. `remedy` says what to do about a file that is too long."""

from typing import Any

from convlet.data.read.json_files import MAX_DEPTH
from convlet.data.read.source import DataSource
from convlet.errors import DataError

MAX_LENGTH = 20_000_000
SUFFIXES = ".yml", ".yaml"


def yaml_nodes(source: DataSource, remedy: str) -> Any:
    """Return the file's nodes, which keep their lines, and in which a label such as `no` is still a string."""
    import yaml

    text, depth = source.text(MAX_LENGTH, remedy), 0
    try:
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH or isinstance(event, yaml.AliasEvent):  # Aliases let a small file hold endless rows.
                fault = f"is nested over {MAX_DEPTH} deep" if depth > MAX_DEPTH else "has an alias"
                raise DataError(f"{source.name}, line {event.start_mark.line + 1}: this {fault}. Write it out plainly.")
        return yaml.compose(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        where = f", line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        problem = getattr(error, "problem", None) or getattr(error, "reason", "")
        raise DataError(f"{source.name}{where}: this is not valid YAML ({problem}). Mend it.") from None


def yaml_document(source: DataSource, remedy: str) -> Any:
    """Return dicts, lists and strings, or None for an empty file."""
    import yaml

    try:
        return (root := yaml_nodes(source, remedy)) and yaml.BaseLoader("").construct_document(root)
    except yaml.constructor.ConstructorError as error:
        raise DataError(f"{source.name}: a key is a list or a mapping ({error.problem}). Make it text.") from None
