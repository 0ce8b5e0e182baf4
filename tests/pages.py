import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def run(page):
    """Execute a page's Python examples in order, and return the names that they define."""
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL):
        exec(block, names)
    return names
