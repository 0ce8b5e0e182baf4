"""Digests of source code, so that a cached result lasts only as long as the code that made it.

They are taken on import, and so describe the code that is running.
"""

import ast
import hashlib
import inspect
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import consensa
from consensa.methods import NAMES

PACKAGE = Path(consensa.__file__).parent


def digest(files: Iterable[Path]) -> str:
    """Of the syntax trees, so that comments and layout do not count."""
    trees = "".join(_read(path)[0] for path in sorted(files))
    return hashlib.sha256(trees.encode()).hexdigest()[:10]


@cache
def _read(path: Path) -> tuple[str, list[Path]]:
    """A file's syntax tree as text, and the package's files that its imports may mean."""
    tree, imported = ast.parse(path.read_bytes()), []
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("consensa"):
            home = PACKAGE.joinpath(*node.module.split(".")[1:])
            imported += [home.with_suffix(".py"), home / "__init__.py"]
            imported += [home / f"{each.name}.py" for each in node.names]
    return ast.dump(tree), imported


def _with_imports(*files: Path) -> set[Path]:
    """These files, and every module of the package that they import from, at any remove."""
    found, waiting = set(), list(files)
    while waiting:
        path = waiting.pop()
        if path not in found and path.is_file():
            found.add(path)
            waiting += _read(path)[1]
    return found


METHODS = {name: digest(_with_imports(Path(inspect.getfile(kind)))) for name, kind in NAMES.items()}
CORE = digest(
    _with_imports(PACKAGE / "live.py", *PACKAGE.glob("methods/*.py"), *PACKAGE.glob("health/*.py"))
)
