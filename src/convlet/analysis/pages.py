"""HTML pages that need no other file."""

from pathlib import Path
from typing import Any

from convlet.support.files import atomic_write
from convlet.support.messages import counted


def render(template: str, **values: Any) -> str:
    """All values are escaped."""
    import jinja2

    loader = jinja2.PackageLoader("convlet.analysis")
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    pages.filters |= {"percent": "{:z.1%}".format, "count": "{:,}".format, "counted": counted}
    return pages.get_template(template).render(values)


def write_page(path: Path, page: str) -> None:
    with atomic_write(path) as stream:
        stream.write(page.encode(errors="replace"))
