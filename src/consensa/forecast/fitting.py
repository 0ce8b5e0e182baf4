"""The steps of a fit. Each starts from the held-out predictions of the one before."""

from dataclasses import replace

import numpy as np

from consensa.engine import Options
from consensa.errors import InputError
from consensa.forecast import bias, damping, faults, holdout, intervals, pooling, skill, stacking
from consensa.forecast.baseline import Baseline
from consensa.forecast.floor import Floor
from consensa.forecast.gaps import series_medians
from consensa.forecast.model import Model, on_loss_scale, trusted
from consensa.forecast.pooling import CONSENSUS, MEAN, MEDIAN, ROBUST, Ranked
from consensa.forecast.table import ALL, COLUMN, POINT, Forecasts, group_means, ratio
from consensa.forecast.trial import Lesson
from consensa.losses import Loss
from consensa.methods.choice import Choice

ENOUGH_ORIGINS = 40  # for each series, once the fit also has
ENOUGH_VALUES = 1_000_000
LEAST_LEVEL = 0.02  # of a series' mean error, for paths that are forecast at zero
COMMON_SHARE = 0.1  # of the paths' squared mean errors, above which series move together


def fit(forecasts: Forecasts, options: Options) -> Model:
    """Faults are mended in `forecasts` itself, which saves a copy of the largest array."""
    if options.loss == "squared_log_error" and (forecasts.truth < 0).any():
        raise InputError("squared_log_error needs truths of zero or more, and some are negative.")
    model = Model(
        options,
        forecasts.members,
        forecasts.keys.columns,
        forecasts.dated,
        forecasts.period,
        Choice(f"a {CONSENSUS:.0%} trimmed mean", "median"),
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
    affordable = np.searchsorted(rows_by_age * forecasts.values[0].size, ENOUGH_VALUES)
    kept = later_paths < max(affordable, ENOUGH_ORIGINS)
    return forecasts if kept.all() else forecasts.take(np.flatnonzero(kept[forecasts.path]))


def _learn(model: Model, forecasts: Forecasts) -> Model:
    points = Ranked.of_points(forecasts)
    plain = points.pool(ROBUST)[:, POINT]
    lesson = _lesson(forecasts, plain, model.options)
    search = skill.Search(lesson)
    pool = search.run(plain)
    pooled = search.held_out(points)
    del points, plain

    if lesson.together:  # the common error may have been that of members that now count little
        errors = ratio(forecasts.truth - pooled, lesson.size)
        lesson = replace(lesson, together=_move_together(forecasts, lesson.holdout, errors))
    biases, point = bias.fit(lesson, pooled)
    damped, point = damping.fit(lesson, pooled, point)
    stack, point = stacking.fit(lesson, pooled, point)
    errors_law = intervals.fit_errors(lesson, point, pooling.spread(forecasts.points, pooled))

    slots = search.present + (point - pooled)[search.trial.rows, None]
    width = 1.0
    if forecasts.has_quantiles:
        bounds = slots[:, 1:]
        width = intervals.fit_width(lesson, bounds, search.trial.rows)
        bounds[:] = intervals.widen(bounds, bounds[:, forecasts.levels == 0.5], width)
    model = replace(
        model, pool=pool, biases=biases, damping=damped, stack=stack, width=width, errors=errors_law
    )
    return replace(model, choice=_choice(model, search, slots))


def _lesson(forecasts: Forecasts, plain: np.ndarray, options: Options) -> Lesson:
    size = _sizes(forecasts, plain)
    # Quantiles are built about a median, which absolute error finds.
    is_mean = forecasts.has_points and options.loss in ("squared_error", "squared_log_error")
    loss = Loss("squared_error" if is_mean else "absolute_error")
    split = holdout.split(forecasts)
    errors = ratio(forecasts.truth - plain, size)
    together = _move_together(forecasts, split, errors)
    return Lesson(forecasts, split, size, loss, together, split.independence(errors))


def _move_together(forecasts: Forecasts, split: holdout.Holdout, errors: np.ndarray) -> bool:
    paths = forecasts.path_means(errors)
    origin = split.origin[forecasts.path_starts]
    common = group_means(paths, origin, origin.max() + 1)[origin]
    return bool(common @ common > COMMON_SHARE * (paths @ paths))


def _sizes(forecasts: Forecasts, plain: np.ndarray) -> np.ndarray:
    """How large errors are on each row: its series' root mean square error, in proportion to the
    level of its path, together with the members' spread on the row."""
    errors = np.abs(forecasts.truth - plain)
    series = forecasts.series[forecasts.path_starts]
    usual_error = series_medians(forecasts.path_means(errors), series)[series]
    usual_error += LEAST_LEVEL * forecasts.series_means(errors)[series]
    level = (forecasts.path_means(np.abs(plain)) + usual_error)[forecasts.path]
    relative = forecasts.series_means(ratio(errors, level) ** 2)[forecasts.series]
    return np.sqrt(relative * level**2 + pooling.spread(forecasts.points, plain) ** 2)


def _choice(model: Model, search: skill.Search, slots: np.ndarray) -> Choice:
    trim = model.pool.trim
    steps = [{MEAN: "a mean", MEDIAN: "a median"}.get(trim, f"a {trim:.0%} trimmed mean")]
    steps += [f"weights from skill{_where(each.by)}" for each in model.pool.skills]
    steps += [f"a bias{_where(each.amounts.by)}" for each in model.biases]
    steps += ["a slope on recent swings"] if model.damping is not None else []
    steps += ["stacking"] if model.stack is not None else []
    steps += [f"intervals {model.width:g} times as wide"] if model.width != 1 else []
    rule, plain_trim = ("mean", MEAN) if search.lesson.degree == 2 else ("median", MEDIAN)
    gain = search.trial.gain(search.sample.pool(plain_trim), slots)
    return Choice(", ".join(steps), rule, gain if len(slots) else None)


def _where(by: str) -> str:
    return "" if by == ALL else f" for each {by.removeprefix(COLUMN)}"
