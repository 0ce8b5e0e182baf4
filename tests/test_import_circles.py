"""The modules that read input can be read in order: none imports one that leads back to it."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import consensa


def siblings_imported(path, package):
    """This counts imports inside functions, and those that only type checkers see."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module == package:
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith(f"{package}."):
            yield node.module.removeprefix(f"{package}.")


@pytest.mark.parametrize("part", ["panel", "files", "cli"])
def test_no_modules_import_each_other(part):
    paths = (Path(consensa.__file__).parent / part).glob("*.py")
    graph = {path.stem: set(siblings_imported(path, f"consensa.{part}")) for path in paths}
    assert any(graph.values())
    TopologicalSorter(graph).prepare()  # It raises an error that names the circle.
