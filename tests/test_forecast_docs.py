"""The recipes of docs/forecasts.md."""

import pages
import pytest
from numpy.testing import assert_allclose


def test_the_recipes(tmp_path, monkeypatch):
    pytest.importorskip("dask.dataframe")
    monkeypatch.chdir(tmp_path)
    names = pages.run("forecasts.md")
    assert names["scores"].set_index("model").relative_mae["consensa"] < 0.9
    assert set(names["ensemble"].model_id) == {"myteam-blend"}
    spread = names["blended"].sort_values(["unique_id", "ds"])
    assert_allclose(spread.filter(like="consensa"), names["forecast"].filter(like="consensa"))
