"""Put fresh tables into the docs page, between its `<!-- name -->` and `<!-- end -->` marks."""

import re
from pathlib import Path

from consensa._utils.atomic import replacing

PAGE = Path(__file__).parents[2] / "docs" / "papers.md"


def write(blocks: dict[str, str], folder: Path) -> Path:
    def fresh(found: re.Match) -> str:
        return f"<!-- {found[1]} -->\n\n{blocks[found[1]]}\n\n<!-- end -->"

    text = re.sub(r"<!-- (\w+) -->.*?<!-- end -->", fresh, PAGE.read_text("utf-8"), flags=re.S)
    with replacing(folder / PAGE.name) as draft:
        draft.write_text(text, "utf-8")
    return folder / PAGE.name
