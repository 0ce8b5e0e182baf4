import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from consensa.cli import main


class Command:
    """Runs `consensa` in this process, in an empty folder."""

    def __init__(self, capsys):
        self._capsys = capsys

    def text(self, *arguments):
        status = main(self._words(arguments))
        out, err = self._capsys.readouterr()
        assert status == 0, err
        return out

    def __call__(self, *arguments):
        return json.loads(self.text(*arguments, "--json"))

    def error(self, *arguments):
        """The one line of a refusal, which must leave the folder as it was."""
        before = self._files()
        status = main(self._words(arguments))
        out, err = self._capsys.readouterr()
        err = re.sub(r"consensa: compiling.*\n", "", err)
        assert status != 0 and not out
        assert err.startswith("error: ") and err.count("\n") == 1 and "unexpected" not in err, err
        assert self._files() == before
        return err

    def mean(self, *arguments):
        """The summary and the output of a plain average, which a test can work out for itself."""
        flags = "-o mean.parquet --method mean --no-self-correct"
        return self("combine", *arguments, flags), pl.read_parquet("mean.parquet")

    @staticmethod
    def _words(arguments):
        """Strings are split at spaces; an argument in a list is taken whole."""
        return [word for a in arguments for word in (a.split() if isinstance(a, str) else a)]

    @staticmethod
    def _files():
        found = (path for path in Path().rglob("*") if path.is_file() and path.suffix != ".lock")
        return {path: path.read_bytes() for path in found}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Command(capsys)


@pytest.fixture
def small_batches(monkeypatch):
    """Files of a few thousand rows are then streamed in several pieces."""
    monkeypatch.setattr("consensa.files.readers.SLICE_CELLS", 1)
    monkeypatch.setattr("consensa.files.readers.BLOCK_CHARACTERS", 50_000)


@pytest.fixture
def forecasts():
    def make(rows=60, seed=0):
        rng = np.random.default_rng(seed)
        truth = rng.normal(1500, 400, rows)
        noise = {"a": 20, "b": 30, "c": 40, "d": 50}
        members = {m: (truth + rng.normal(0, sd, rows)).round(2) for m, sd in noise.items()}
        ids = [f"{row:04}" for row in range(rows)]
        return pl.DataFrame({"id": ids, **members, "price": truth.round(2)})

    return make


@pytest.fixture
def votes():
    def make(classes=("cat", "dog", "owl"), rows=120):
        rng = np.random.default_rng(0)
        truth = rng.choice(classes, rows)
        members = {
            member: np.where(rng.random(rows) < 0.75, truth, rng.choice(classes, rows))
            for member in "abcde"
        }
        return pl.DataFrame({"id": [f"r{row}" for row in range(rows)], **members, "kind": truth})

    return make


@pytest.fixture
def chances():
    def make(classes=("cat", "dog", "owl"), rows=120):
        rng = np.random.default_rng(0)
        truth = rng.integers(len(classes), size=rows)
        columns = {"id": [f"r{row}" for row in range(rows)]}
        for member in "abc":
            odds = np.exp(1.5 * np.eye(len(classes))[truth] + rng.normal(size=(rows, len(classes))))
            for name, column in zip(classes, odds.T / odds.sum(axis=1), strict=True):
                columns[f"{member}__{name}"] = column
        return pl.DataFrame({**columns, "kind": np.array(classes)[truth]})

    return make
