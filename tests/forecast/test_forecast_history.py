"""Backtests, saved files and the report."""

import io
import pickle
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
import series
from numpy.testing import assert_allclose
from sklearn import clone
from sklearn.metrics import mean_absolute_error, mean_pinball_loss, root_mean_squared_error

import consensa
from consensa import BlendForecaster, InputError

TABLE = series.wide([0.02, 0.04, 0.1, 0.2], origins=4, series=12)


@pytest.mark.parametrize("lead", [0, 1])
def test_a_backtest_equals_fits_by_hand_on_the_truths_that_were_out(lead):
    """Paths overlap the next origin, and with no lead the cutoff's own truth is not out."""
    table = series.long(TABLE)
    days = (table.reference_date - table.reference_date.min()).dt.days // 2
    table["reference_date"] = table.reference_date.min() + pd.to_timedelta(days, "D")
    table["target_end_date"] = table.reference_date + pd.to_timedelta(table.horizon - 1 + lead, "D")
    results = []
    for origin, now in list(table.groupby("reference_date"))[1:]:
        past = table[table.reference_date < origin]
        out = past.target_end_date < now.target_end_date.min()
        results.append(BlendForecaster().fit(past.assign(y=past.y.where(out))).predict(now))
    rows = pd.concat(results).merge(table[[*series.HUB_KEYS, "y"]].drop_duplicates())
    by_level = dict(list(rows.groupby("output_type_id")))
    pinball = [mean_pinball_loss(part.y, part.value, alpha=q) for q, part in by_level.items()]
    median = by_level[0.5]

    scores = BlendForecaster().backtest(table, level=90).set_index("model")
    assert list(scores.index) == ["consensa", "mean", "median", *"abcd"]
    inside = median.y.between(by_level[0.05].value.to_numpy(), by_level[0.95].value.to_numpy())
    expected = {
        "mae": mean_absolute_error(median.y, median.value),
        "rmse": root_mean_squared_error(median.y, median.value),
        "wis": 2 * np.mean(pinball),
        "coverage_90": inside.mean(),
    }
    assert_allclose(scores.loc["consensa", list(expected)].astype(float), list(expected.values()))
    assert scores.relative_mae["median"] == 1 and scores.relative_mae.idxmax() == "d"


def test_a_backtest_uses_the_version_that_was_out_at_each_origin():
    forecasts = pl.from_pandas(TABLE.drop(columns="y"))
    final = TABLE[["unique_id", "ds", "y"]].assign(as_of=pd.Timestamp("2030-01-01"))
    early = final.assign(as_of=final.ds, y=(final.y + TABLE.d * 99) / 100)
    misled = BlendForecaster().backtest(forecasts, pd.concat([final, early]))
    informed = BlendForecaster().backtest(forecasts, final.drop(columns="as_of"))
    assert isinstance(misled, pl.DataFrame) and misled["mae"][0] > 2 * informed["mae"][0]
    assert misled["mae"][1:].equals(informed["mae"][1:]) and misled["wis"][1:].is_null().all()
    with pytest.raises(InputError, match="needs truths"):
        BlendForecaster().backtest(forecasts)


@pytest.fixture(scope="module")
def learnt():
    """A table and a blend that has learnt every kind of thing from it."""
    table = series.wide([0.02, 0.04, 0.1, 0.2], origins=20, steps=2)
    usual = table.groupby("unique_id").y.transform("mean")
    table["y"] = (3 * table.y + usual) / 4 * np.where(table.unique_id < "s15", 1.2, 0.9)
    return table, BlendForecaster(["unique_id"], name="ours", trusted=["a"]).fit(table)


def test_a_saved_forecaster_predicts_as_it_did_and_holds_no_truth(learnt, tmp_path):
    table, blend = learnt
    blend.save(tmp_path / "blend")
    expected = blend.predict(table, level=90)
    loaded = consensa.load(tmp_path / "blend")
    for other in (loaded, pickle.loads(pickle.dumps(blend)), clone(loaded).fit(table)):
        pd.testing.assert_frame_equal(other.predict(table, level=90), expected)
    with zipfile.ZipFile(tmp_path / "blend") as saved:
        arrays = [np.load(saved.open(name)) for name in saved.namelist() if name.endswith(".npy")]
    assert not any(np.isin(table.y, each).any() for each in arrays if each.dtype.kind == "f")


def test_no_array_of_the_wrong_shape_gets_past_load(learnt, tmp_path):
    learnt[1].save(tmp_path / "good")
    with zipfile.ZipFile(tmp_path / "good") as good:
        entries = {name: good.read(name) for name in good.namelist()}
    arrays = [name for name in entries if name.endswith(".npy")]
    assert any("bias" in name for name in arrays)
    for name in arrays:
        with zipfile.ZipFile(tmp_path / "bad", "w") as bad:
            for other in entries.keys() - {name}:
                bad.writestr(other, entries[other])
            with bad.open(name, "w") as entry:
                np.save(entry, np.load(io.BytesIO(entries[name]))[:-1])
        with pytest.raises(InputError, match="damaged"):
            consensa.load(tmp_path / "bad")


@pytest.mark.parametrize("truths", [True, False])
def test_the_report(tmp_path, truths):
    table = TABLE.assign(a=TABLE.a.where(TABLE.cutoff < TABLE.cutoff.max(), TABLE.a * 1000))
    table = table.rename(columns={"a": "<b>a"}).drop(columns=[] if truths else "y")
    page = BlendForecaster().report(table, path=tmp_path / "page.html").read_text("utf-8")
    assert "&lt;b&gt;a</strong>: it is in other units" in page and "<b>a" not in page
    assert page.count("<img") == 2 + truths and ("below the median" in page) == truths
