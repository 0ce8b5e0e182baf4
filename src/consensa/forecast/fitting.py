"""The steps of a fit. Each starts from the held-out predictions of the one before."""

from dataclasses import replace

import numpy as np

from consensa.engine import Options
from consensa.errors import InputError
from consensa.forecast import bias, faults, holdout, intervals, pooling, skill, stacking, widths
from consensa.forecast.baseline import Baseline
from consensa.forecast.floor import Floor, highest_probability
from consensa.forecast.model import Model, on_loss_scale, trusted
from consensa.forecast.pooling import CONSENSUS, MEAN, MEDIAN, ROBUST, Ranked
from consensa.forecast.table import ALL, COLUMN, POINT, Forecasts, group_means, ratio
from consensa.forecast.trial import LEAST_ORIGINS, TrainingSet
from consensa.losses import Loss
from consensa.methods.choice import Choice

# A fit keeps this many origins of each series, and more until it has this many values.
KEPT_ORIGINS, KEPT_VALUES = 40, 1_000_000
# Series move together if their origins' mean errors explain this share of the paths' mean errors.
COMMON_SHARE = 0.1
WIDTH_IN_SPREADS = 4.0  # A 95% interval is about four standard deviations wide.
WAVE = 2.0  # They are in a wave if their common level has also changed by this factor.
LASTING = 0.95  # An error with one sign at this share of the origins has outlasted any wave.


def fit(forecasts: Forecasts, options: Options) -> Model:
    """Faults are mended in `forecasts` itself, which saves a copy of the largest array."""
    if options.loss == "squared_log_error" and (forecasts.truth < 0).any():
        raise InputError("squared_log_error needs truths of zero or more, and some are negative.")
    model = Model(
        options,
        forecasts.members,
        forecasts.keys.columns,
        forecasts.calendar,
        Choice(f"no truths were found, so a {CONSENSUS:.0%} trimmed mean", "median"),
        forecasts.unrelated,
    )
    forecasts = _recent(forecasts)
    if options.self_correct:
        baseline, gaps = Baseline.fit(forecasts)
        model = replace(model, baseline=baseline)
        if options.self_correct != "warn":
            norms = baseline.norms(forecasts, gaps, model.columns(forecasts))
            findings = faults.find(
                forecasts, gaps, norms, trusted(forecasts, options), search=False
            )
            forecasts = findings.apply(forecasts, in_place=True)
    model = replace(model, highest_probability=highest_probability(forecasts))
    labelled = ~np.isnan(forecasts.truth) & ~np.isnan(forecasts.points).all(1)
    if not labelled.any():
        return model
    if not labelled.all():
        forecasts = forecasts.take(np.flatnonzero(labelled))
    return _learn(replace(model, floor=Floor.fit(forecasts)), on_loss_scale(forecasts, options))


def _recent(forecasts: Forecasts) -> Forecasts:
    """Without the oldest origins of a large table, whose weight has all but faded."""
    series = forecasts.series[forecasts.path_starts]
    later_paths = np.searchsorted(series, series, "right") - np.arange(len(series)) - 1
    rows_by_age = np.cumsum(np.bincount(later_paths, forecasts.path_lengths))
    affordable = np.searchsorted(rows_by_age * forecasts.values[0].size, KEPT_VALUES)
    kept = later_paths < max(affordable, KEPT_ORIGINS)
    return forecasts if kept.all() else forecasts.take(np.flatnonzero(kept[forecasts.path]))


def _learn(model: Model, forecasts: Forecasts) -> Model:
    points = Ranked.of_points(forecasts)
    plain = points.pool(ROBUST)[:, POINT]
    data = _training_set(forecasts, plain, model.options)
    search = skill.Search(data)
    model = replace(model, pool=search.run(plain))
    pooled = search.held_out(points)
    del points, plain

    if data.together and not data.wave:  # The common error may have left with the poor members.
        errors = ratio(forecasts.truth - pooled, data.size)
        data = replace(data, together=_move_together(forecasts, data.holdout, errors))
    biases, point = bias.fit(data, pooled)
    stack, point = stacking.fit(data, pooled, point)
    slots = search.present + (point - pooled)[search.trial.rows, None]
    if total := bias.fit_total(data, point):
        biases.append(total)
        point = point + total.of(forecasts, point)
    errors_law = intervals.fit_errors(data, point, pooling.spread(forecasts.points, pooled))
    model = replace(model, biases=tuple(biases), stack=stack, errors=errors_law)
    if forecasts.has_quantiles:
        model = replace(model, widths=widths.fit(data, slots[:, 1:], search.trial.rows))
    return replace(model, choice=_choice(model, search, slots))


def _training_set(forecasts: Forecasts, plain: np.ndarray, options: Options) -> TrainingSet:
    spread = pooling.spread(forecasts.points, plain)
    if forecasts.has_quantiles:  # The members' own intervals say more than their disagreement.
        width = np.ptp(Ranked(forecasts.values[:, [1, -1]].copy()).pool(ROBUST), axis=1)
        spread = np.where(width > 0, width / WIDTH_IN_SPREADS, spread)
    size = intervals.error_sizes(forecasts, plain, spread)
    # Quantiles are built about a median, which absolute error finds.
    is_mean = forecasts.has_points and options.loss in ("squared_error", "squared_log_error")
    loss = Loss("squared_error" if is_mean else "absolute_error")
    split = holdout.split(forecasts)
    errors = ratio(forecasts.truth - plain, size)
    together = _move_together(forecasts, split, errors)
    wave = together and _in_wave(forecasts, split, plain, errors)
    return TrainingSet(forecasts, split, size, loss, together, wave, split.independence(errors))


def _in_wave(
    forecasts: Forecasts, split: holdout.Holdout, plain: np.ndarray, errors: np.ndarray
) -> bool:
    """Whether the series' common level has swung widely, and their common error may be a lag
    behind it. An error that has kept its sign on the way up and on the way down is none."""
    level = ratio(np.abs(plain), forecasts.series_means(np.abs(plain))[forecasts.series])
    origin = np.unique(split.origin, return_inverse=True)[1]
    levels, common = (group_means(each, origin, origin.max() + 1) for each in (level, errors))
    rises = np.count_nonzero(np.diff(levels) > 0)
    turned = min(rises, len(levels) - 1 - rises) >= LEAST_ORIGINS
    lasting = turned and max(np.mean(common > 0), np.mean(common < 0)) >= LASTING
    return bool(levels.max() > WAVE * levels.min() and not lasting)


def _move_together(forecasts: Forecasts, split: holdout.Holdout, errors: np.ndarray) -> bool:
    paths = forecasts.path_means(errors)
    origin = split.origin[forecasts.path_starts]
    common = group_means(paths, origin, origin.max() + 1)[origin]
    return bool(common @ common > COMMON_SHARE * (paths @ paths))


def _choice(model: Model, search: skill.Search, slots: np.ndarray) -> Choice:
    """`slots` are held out, so they lack what was fitted on them: the total and the widths."""
    trim, widest = model.pool.trim, round(model.widths.factors[-1], 2)
    steps = [{MEAN: "a mean", MEDIAN: "a median"}.get(trim, f"a {trim:.0%} trimmed mean")]
    steps += [f"weights from skill{_where(each.by)}" for each in model.pool.skills]
    steps += dict.fromkeys(f"a bias{_where(each.amounts.by)}" for each in model.biases)
    steps += ["stacking"] if model.stack is not None else []
    steps += [f"the widest interval {widest:g} times as wide"] if widest != 1 else []
    rule, plain_trim = ("mean", MEAN) if search.data.degree == 2 else ("median", MEDIAN)
    gain = search.trial.saved(search.sample.pool(plain_trim), slots)
    return Choice(", ".join(steps), rule, gain if len(slots) else None)


def _where(by: str) -> str:
    return "" if by == ALL else f" for each {by.removeprefix(COLUMN)}"
