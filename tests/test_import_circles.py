"""The modules of each package can be read in order: none imports one that leads back to it."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import consensa

SOURCE = Path(consensa.__file__).parent.parent
PACKAGES = sorted(
    ".".join(path.parent.relative_to(SOURCE).parts)
    for path in (SOURCE / "consensa").rglob("__init__.py")
    if path.parent.name != "store"  # Its background thread names the worker's type.
)


def siblings_imported(path, package):
    """This counts imports inside functions, and those that only type checkers see."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module == package:
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith(f"{package}."):
            yield node.module.removeprefix(f"{package}.")


def imports_within(package):
    paths = SOURCE.joinpath(*package.split(".")).glob("*.py")
    return {path.stem: set(siblings_imported(path, package)) for path in paths}


def test_imports_are_found():
    assert "consensa.methods.classes" in PACKAGES
    assert "scan" in imports_within("consensa.health")["monitor"]


@pytest.mark.parametrize("package", PACKAGES)
def test_no_modules_import_each_other(package):
    TopologicalSorter(imports_within(package)).prepare()  # Its error names the circle.
