"""What the tests in a browser share."""

import os
import re
from pathlib import Path

HOSTILE = "<script>document.title = 'run'</script><img src=x onerror=\"document.title = 'run'\">"
WIDTHS = {"desktop": 1000, "phone": 375}


def check_fits(page, name):
    """The page needs no sideways scrolling at either width. `CONVLET_SCREENSHOTS` names a folder for its pictures."""
    for device, width in WIDTHS.items():
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= width, device
        if folder := os.environ.get("CONVLET_SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{re.sub(r'\W+', '-', name)[:60]}-{device}.png", full_page=True)
