"""Self-correction."""

import numpy as np
import pytest
import series
from numpy.testing import assert_allclose, assert_array_equal

from consensa import BlendForecaster, CorrectionWarning

pytestmark = pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")
PAST, NOW = series.split(series.wide([0.02, 0.04, 0.05, 0.05]))
FAULTS = {
    "other units": lambda paths: paths * 1000,
    "units": lambda paths: paths / 60,
    "one period late": lambda paths: np.column_stack([paths[:, 6], paths[:, :-1]]),
    "one period early": lambda paths: np.column_stack([paths[:, 1:], paths[:, 1]]),
    "wrong series": lambda paths: np.roll(paths, 1, axis=0),
    "only zeros": lambda paths: paths * 0,
}


def broken(fault, count, table=NOW):
    paths = table.a.to_numpy().reshape(30, -1).copy()
    paths[:count] = FAULTS[fault](paths[:count])
    return table.assign(a=paths.ravel())


@pytest.fixture(scope="module", params=["truths", "no truths"])
def blend(request):
    return BlendForecaster().fit(PAST if request.param == "truths" else PAST.drop(columns="y"))


@pytest.mark.parametrize("count", [3, 30])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_member_is_named_where_it_is_broken(blend, fault, count):
    now = broken(fault, count)
    with pytest.warns(CorrectionWarning, match=f"member 'a' is .*{fault}.* on {count} of 30"):
        result = blend.predict(now)
    without = blend.predict(NOW.drop(columns="a"))
    assert series.error(result.consensa, NOW) < 1.01 * series.error(without.consensa, NOW)
    lines = blend.explain(now)
    faulty = (lines.member == "a") & (lines.unique_id < f"s{count:02}")
    assert_array_equal(lines.status != "healthy", faulty)
    assert (lines.share[lines.status == "excluded"] == 0).all()


def test_a_power_of_ten_is_undone_exactly(blend):
    now = broken("other units", 30)
    assert blend.health(now)["a"].status == "repaired"
    assert_allclose(blend.predict(now).consensa, blend.predict(NOW).consensa)


def test_a_factor_near_a_power_of_ten_is_not_repaired(blend):
    assert blend.health(NOW.assign(a=NOW.a * 12))["a"].status == "excluded"


def test_quantiles_are_repaired_with_their_member():
    blend = BlendForecaster().fit(series.long(PAST))
    expected = blend.predict(series.long(NOW)).value
    assert_allclose(blend.predict(series.long(broken("other units", 30))).value, expected)


def test_one_wild_value_or_bound_cannot_take_the_answer_down():
    now = series.long(NOW)
    now.loc[4, "value"] = 1e12
    blend = BlendForecaster().fit(series.long(PAST))
    assert blend.predict(now).value.max() < 2 * NOW.y.max()
    assert blend.health(now)["a"].status == "excluded"


def test_one_of_two_members_is_told_by_the_level_of_its_series():
    blend = BlendForecaster(members=["a", "b"]).fit(PAST)
    assert series.error(blend.predict(broken("other units", 3)).consensa, NOW) < 0.05
    now = broken("other units", 30).drop(columns="y")
    undecided = BlendForecaster(members=["a", "b"]).fit(now).health(now)
    assert {health.status for health in undecided.values()} <= {"healthy", "suspect"}


def test_a_fault_in_the_past_does_not_spoil_the_fit():
    past = PAST.assign(a=PAST.a.where(PAST.cutoff < PAST.cutoff.max(), PAST.a * 1000))
    assert_allclose(
        BlendForecaster().fit(past).weights_, BlendForecaster().fit(PAST).weights_, 1e-3
    )


def test_a_member_that_truths_bear_out_is_kept():
    table = series.wide([0.02, 0.04, 0.05, 0.05])
    promoted = np.random.default_rng(0).random(180).repeat(8) < 0.1
    table.loc[promoted, ["y", "a"]] *= 4
    past, now = series.split(table)
    blend = BlendForecaster().fit(past)
    assert blend.health(now)["a"].status == "healthy"
    assert series.error(blend.predict(now).consensa, now) < 0.06
    assert blend.health(now.assign(a=now.a / 1000))["a"].status == "repaired"


def test_truths_outrank_a_majority_in_the_wrong_units():
    past, now = (t.drop(columns="d").assign(b=t.b * 1000, c=t.c * 1000) for t in (PAST, NOW))
    blend = BlendForecaster().fit(past)
    assert blend.health(now)["a"].status == "healthy"
    assert series.error(blend.predict(now).consensa, now) < 0.1


def test_warn_off_and_trusted():
    now = broken("units", 30)
    off = BlendForecaster(self_correct=False).fit(PAST)
    assert off.health(now)["a"].status == "healthy"
    for options in ({"self_correct": "warn"}, {"trusted": ["a"]}):
        blend = BlendForecaster(**options).fit(PAST)
        assert blend.health(now)["a"].status == "suspect"
        assert_array_equal(blend.predict(now).consensa, off.predict(now).consensa)


def test_shares_add_up_to_the_blend():
    blend = BlendForecaster().fit(series.wide([0.02, 0.04, 0.1, 0.2]))
    now = NOW.assign(d=NOW.d.where(NOW.index > 0))
    lines = blend.explain(now)
    assert lines.reason[3] == "it gave no answer"
    total = (lines.share * lines.forecast).groupby(lines.index // 4).sum()
    assert_allclose(total, blend.predict(now).consensa)
