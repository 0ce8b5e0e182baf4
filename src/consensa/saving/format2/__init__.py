"""The migration from format 2, which release 0.2.0 wrote.

Each step changes the file's tree in place, and knows none of the present classes. The result is
then checked like any other file.
"""

from typing import Any

from consensa.saving.format2 import document, forecaster, health, numbers, plans, schema

_BLEND_STEPS = schema, numbers, health, plans, document


def migrate(tree: dict[str, Any]) -> dict[str, Any]:
    for step in (forecaster,) if tree["layout"] == "forecaster" else _BLEND_STEPS:
        step.migrate(tree)
    return tree
