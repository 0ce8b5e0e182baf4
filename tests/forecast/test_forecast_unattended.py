"""Results that nobody checks must still be right: totals, coverage, ranges and what is saved."""

import zipfile

import numpy as np
import pandas as pd
import pytest
import series
from numpy.testing import assert_allclose

from consensa import BlendForecaster, CorrectionWarning

pytestmark = pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")
PAST, NOW = series.split(series.wide())


def grid(count, origins, steps):
    item, origin, step = np.indices((count, origins, steps)).reshape(3, -1)
    keys = {"unique_id": item, "cutoff": origin * steps, "ds": origin * steps + step + 1}
    return pd.DataFrame(keys)


def lumpy(seed, factor=1.0, shape=0.3, origins=5):
    """Members know each part's mean, times a factor."""
    rng = np.random.default_rng(seed)
    table = grid(1000, origins, 3)
    mean = rng.lognormal(0.5, 0.8, 1000)[table.unique_id]
    table["y"] = 1.0 * rng.negative_binomial(shape, shape / (shape + mean))
    table = table.assign(**{m: factor * mean * rng.normal(1, 0.05, len(mean)) for m in "abc"})
    return *series.split(table), mean[table.cutoff == table.cutoff.max()].sum()


def stock_models(seed):
    """Sparse sales, and what simple models make of each series' past."""
    rng = np.random.default_rng(seed)
    sales = rng.poisson(3, (300, 36)) * (rng.random((300, 36)) < rng.beta(1, 6, (300, 1)))
    table = grid(300, 6, 2)
    item, end = table.unique_id, table.cutoff + 23
    sums = sales.cumsum(1)
    return series.split(
        table.assign(
            y=sales[item, table.ds + 23],
            naive=sales[item, end],
            seasonal=sales[item, table.ds + 11],
            window=(sums[item, end] - sums[item, end - 6]) / 6,
            year=(sums[item, end] - sums[item, end - 12]) / 12,
            historic=sums[item, end] / (end + 1),
        )
    )


@pytest.mark.parametrize("factor", [0.75, 1, 1.3])
@pytest.mark.parametrize("seed", range(3))
def test_totals_of_lumpy_demand_are_right(seed, factor):
    past, now, total = lumpy(seed, factor)
    assert BlendForecaster().fit(past).predict(now).consensa.sum() == pytest.approx(total, rel=0.07)


def test_intervals_of_intermittent_demand_cover():
    past, now = stock_models(0)
    result = BlendForecaster().fit(past).predict(now, level=80)
    large = result.consensa > result.consensa.quantile(0.8)
    assert np.mean(now.y[large] > result["consensa-hi-80"][large]) < 0.17


@pytest.mark.parametrize("fitted_on", ["all", "no truths", "other series"])
def test_sound_models_of_sparse_series_are_left_alone(fitted_on):
    past, now = stock_models(1)
    past = {"all": past, "no truths": past.drop(columns="y"), "other series": past[:1000]}
    lines = BlendForecaster().fit(past[fitted_on]).explain(now)
    assert lines.status.isin(["excluded", "repaired"]).mean() < 0.002


@pytest.mark.parametrize("form", [lambda table: table, series.long])
def test_what_was_learnt_on_the_rise_of_a_wave_does_no_harm_at_its_peak(form):
    rng = np.random.default_rng(0)
    table = grid(30, 15, 2).assign(cutoff=lambda t: t.cutoff // 2, ds=lambda t: t.ds - t.cutoff)
    size = rng.lognormal(4, 1, 30)[table.unique_id]
    level = lambda week: size * 1.25 ** np.minimum(week, 28 - week)  # noqa: E731
    table["y"] = level(table.ds) * rng.lognormal(0, 0.05, (30, 20))[table.unique_id, table.ds]
    for member in "abcd":  # Each lags the wave.
        table[member] = level(table.cutoff) * rng.lognormal(0, 0.05, len(table))
    day = pd.Timestamp("2024-01-01")
    table = table.assign(**{c: day + pd.to_timedelta(table[c], "D") for c in ("ds", "cutoff")})
    past, now = series.split(form(table.assign(y=table.y.where(table.ds <= table.cutoff.max()))))
    result = BlendForecaster().fit(past).predict(now)
    found = result.consensa if "consensa" in result else result.value[result.output_type_id == 0.5]
    assert found.sum() == pytest.approx(series.split(table)[1].a.sum(), rel=0.05)


@pytest.mark.parametrize("width", [0.02, 0.15])
@pytest.mark.parametrize("shock", [0, 0.03])
def test_the_members_intervals_are_calibrated(width, shock):
    table = series.wide(origins=40, steps=2)
    day = pd.factorize(table.cutoff)[0]
    table["y"] *= 1 + np.random.default_rng(0).normal(0, shock, 40)[day]
    scores = BlendForecaster().backtest(series.long(table, width=width), level=90)
    assert scores.coverage_90[0] == pytest.approx(0.9, abs=0.05)
    assert scores.wis[0] < scores.wis[2]


def test_probabilities_stay_between_0_and_1():
    rng = np.random.default_rng(0)
    table = grid(200, 5, 1)
    chance = rng.beta(0.5, 0.5, len(table))
    table["y"] = 1.0 * (rng.random(len(table)) < chance)
    past, now = series.split(table.assign(**{m: rng.normal(chance, 0.03) for m in "abc"}))
    blend = BlendForecaster().fit(past)
    assert blend.predict(now, level=95).filter(like="consensa").stack().between(0, 1).all()
    assert blend.predict(now.assign(a=5.0, b=5.0, c=5.0)).consensa.min() > 3


def test_a_row_keeps_its_only_answer_even_from_a_broken_member():
    now = NOW.copy()
    now.loc[0, list("bcd")] = np.nan
    now.loc[3, "a"] *= 500
    blend = BlendForecaster().fit(PAST)
    assert blend.predict(now).consensa[[0, 3]].tolist() == pytest.approx(NOW.y[[0, 3]], rel=0.2)
    lines = blend.explain(now).query("member == 'a'")
    assert lines.status[:2].tolist() == ["suspect", "excluded"]


def test_a_sole_member_far_beyond_its_series_past_is_reported():
    now = NOW[[*series.KEYS, "a"]].assign(a=NOW.a.where(NOW.unique_id != "s07", NOW.a * 500))
    for past in (PAST, PAST[[*series.KEYS, "y", "a"]]):
        with pytest.warns(CorrectionWarning, match=r"'a' is suspect: .*only answer.*\(s07\)"):
            assert BlendForecaster().fit(past).predict(now).consensa.notna().all()


@pytest.mark.parametrize("truths", [True, False])
@pytest.mark.parametrize("count", [1, 30])
def test_columns_that_are_no_forecasts_are_left_out_and_named(truths, count):
    rng = np.random.default_rng(0)
    table = series.wide(series=count).drop(columns=[] if truths else "y")
    table["flat"] = table.groupby("unique_id").a.transform("mean")
    extra = table.assign(
        price=rng.uniform(1, 5, len(table)), promo=rng.integers(2, size=len(table))
    )
    with pytest.warns(CorrectionWarning, match="'price' is left out.*'promo' is left out"):
        blend = BlendForecaster().fit(extra)
    assert_allclose(
        blend.predict(extra).consensa, BlendForecaster().fit(table).predict(table).consensa
    )
    assert "flat" in blend.members_
    assert "price" in BlendForecaster(members=["a", "price"]).fit(extra).members_


def test_the_lack_of_truths_is_said_first():
    with pytest.warns(CorrectionWarning, match="^No truths were found"):
        blend = BlendForecaster().fit(PAST.rename(columns={"y": "sales"}))
    assert str(blend.choice_).startswith("no truths")
    with pytest.warns(CorrectionWarning, match="^No truths were found: no time"):
        BlendForecaster().fit(PAST.drop(columns="y"), NOW[["unique_id", "ds", "y"]])


@pytest.mark.parametrize("origins", [1, 3])
def test_no_truth_can_be_worked_out_from_a_saved_file(tmp_path, origins):
    table = series.wide(series=50, origins=origins, steps=1)
    BlendForecaster().fit(table).save(tmp_path / "blend")
    with zipfile.ZipFile(tmp_path / "blend") as saved:
        arrays = [np.load(saved.open(name)) for name in saved.namelist() if name.endswith(".npy")]
    own = [each for each in arrays if each.shape == (50,)]
    guesses = np.concatenate([a + sign * b for a in own for b in own for sign in (1, -1)])
    assert not np.isclose(guesses[:, None], table.y, rtol=1e-7).any()


def test_a_long_id_costs_only_its_own_length(tmp_path):
    sizes = []
    for name in ("s00", "x" * 5000):
        BlendForecaster().fit(PAST.replace({"unique_id": {"s00": name}})).save(tmp_path / "blend")
        sizes.append((tmp_path / "blend").stat().st_size)
    assert name in zipfile.ZipFile(tmp_path / "blend").read("header.json").decode()
    assert sizes[1] - sizes[0] < 5 * len(name)


def test_a_backtest_returns_the_forecasts_behind_its_scores():
    table = PAST.assign(d=PAST.d * 1.2)
    scores, rows = BlendForecaster().backtest(table, level=80, return_forecasts=True)
    scores = scores.set_index("model")
    assert_allclose(rows.horizon, (rows.ds - rows.cutoff).dt.days)
    assert len(rows.merge(table, on=[*series.KEYS, "y", "a"])) == scores.rows["consensa"]
    for model in ("consensa", "d"):
        assert scores.bias[model] == pytest.approx((rows[model] - rows.y).mean())
    inside = rows.y.between(rows["consensa-lo-80"], rows["consensa-hi-80"])
    assert scores.coverage_80["consensa"] == pytest.approx(inside.mean())
