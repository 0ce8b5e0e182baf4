"""Compiled kernels on disk."""

import os
import subprocess
import sys

import pytest

COMPILING = "compiling kernels"
MODULE = """
from consensa._jit import helper, kernel

STEP = {step}

@helper
def advance(x):
    return x + STEP

@kernel
def twice(x):
    '''{words}'''
    return advance(advance(x))
"""
# Root may write anywhere, so a read-only folder is made by refusing every write.
READ_ONLY = """
import pathlib
def refuse(*args, **options):
    raise PermissionError(13, "read-only")
pathlib.Path.touch = pathlib.Path.mkdir = refuse
"""


@pytest.fixture
def run(tmp_path):
    def run(step=1, words="Two steps.", before=""):
        """The kernel's result, and whether it had to be compiled."""
        (tmp_path / "consensa_trial.py").write_text(MODULE.format(step=step, words=words))
        code = f"{before}\nimport consensa_trial\nprint(consensa_trial.twice(0))"
        settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        done = subprocess.run(
            [sys.executable, "-B", "-c", code],
            cwd=tmp_path,
            env=settings,
            capture_output=True,
            text=True,
            check=True,
        )
        return int(done.stdout), COMPILING in done.stderr

    return run


def test_a_kernel_is_compiled_again_only_when_what_goes_into_it_changes(run):
    assert run() == (2, True)
    assert run(words="Other words.", before=READ_ONLY) == (2, False)
    assert run(step=5, before=READ_ONLY) == (10, True)


def test_a_damaged_cache_only_costs_a_recompile(run, tmp_path):
    run()
    (file,) = (tmp_path / "cache").rglob("*.kernel")
    whole = file.read_bytes()
    middle = len(whole) // 2
    for content in (b"", whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]):
        file.write_bytes(content)
        assert run() == (2, True)
    assert run() == (2, False)


def test_numbas_own_cache_serves_where_its_private_parts_have_changed(run, tmp_path):
    gone = "import numba.misc.appdirs as changed; del changed.AppDirs"
    assert run(before=gone) == (2, False)
    assert {file.suffix for file in (tmp_path / "cache").rglob("*.*")} == {".nbi", ".nbc"}
