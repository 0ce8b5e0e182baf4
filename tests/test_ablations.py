"""The benchmark of ablations keeps up with the source that it patches."""

import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
AREAS = sorted(path.stem for path in (ROOT / "benchmarks/ablations").glob("[!_]*.py"))


@pytest.mark.parametrize("name", AREAS)
def test_every_switch_finds_its_target(name, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    area = importlib.import_module(f"benchmarks.ablations.{name}")
    assert area.SWITCHES and callable(area.cases)
    assert set(getattr(area, "GUARDS", ())) <= set(area.SWITCHES)
    for patch in area.SWITCHES.values():
        with patch:  # raises if the target has gone
            pass
