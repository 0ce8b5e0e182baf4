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
from consensa.forecast.pooling import MEAN, MEDIAN, ROBUST, Ranked
from consensa.forecast.table import ALL, COLUMN, POINT, Forecasts, ratio
from consensa.forecast.trial import Lesson
from consensa.losses import Loss
from consensa.methods.choice import Choice


def fit(forecasts: Forecasts, options: Options) -> Model:
    if options.loss == "squared_log_error" and (forecasts.truth < 0).any():
        raise InputError("squared_log_error needs truths of zero or more, and some are negative.")
    model = Model(
        options,
        forecasts.members,
        forecasts.keys.columns,
        forecasts.dated,
        forecasts.period,
        Choice("a trimmed mean with equal weights", "median"),
    )
    if options.self_correct:
        baseline, gaps = Baseline.fit(forecasts)
        model = replace(model, baseline=baseline)
        if options.self_correct != "warn":
            norms = baseline.norms(forecasts, gaps, model.columns(forecasts))
            findings = faults.find(
                forecasts, gaps, norms, trusted(forecasts, options), search=False
            )
            forecasts = findings.apply(forecasts)
    labelled = ~np.isnan(forecasts.truth) & ~np.isnan(forecasts.points).all(1)
    if not labelled.any():
        return model
    if not labelled.all():
        forecasts = forecasts.take(np.flatnonzero(labelled))
    return _learn(replace(model, floor=Floor.fit(forecasts)), on_loss_scale(forecasts, options))


def _learn(model: Model, forecasts: Forecasts) -> Model:
    ranked = Ranked(forecasts.values)
    plain = ranked.pool(ROBUST)
    lesson = _lesson(forecasts, plain[:, POINT], model.options)
    pool, slots = skill.fit(lesson, ranked, plain)

    pooled = slots[:, POINT].copy()
    biases, point = bias.fit(lesson, pooled)
    damped, point = damping.fit(lesson, pooled, point)
    stack, point = stacking.fit(lesson, pooled, point)
    slots += (point - pooled)[:, None]

    width = 1.0
    if forecasts.has_quantiles:
        width = intervals.fit_width(lesson, slots[:, 1:])
        slots[:, 1:] = intervals.widen(
            slots[:, 1:], slots[:, 1:][:, forecasts.levels == 0.5], width
        )
    errors = intervals.fit_errors(lesson, point, pooling.spread(forecasts.points, pooled))
    model = replace(
        model, pool=pool, biases=biases, damping=damped, stack=stack, width=width, errors=errors
    )
    return replace(model, choice=_choice(model, lesson, ranked, slots))


def _lesson(forecasts: Forecasts, plain: np.ndarray, options: Options) -> Lesson:
    size = _sizes(forecasts, plain)
    # Quantiles are built about a median, which absolute error finds.
    is_mean = forecasts.has_points and options.loss in ("squared_error", "squared_log_error")
    loss = Loss("squared_error" if is_mean else "absolute_error")
    split = holdout.split(forecasts)
    return Lesson(
        forecasts, split, size, loss, split.independence(ratio(forecasts.truth - plain, size))
    )


def _sizes(forecasts: Forecasts, plain: np.ndarray) -> np.ndarray:
    """How large errors are on each row: its series' root mean square error, in proportion to the
    level of its path, together with the members' spread on the row."""
    errors = np.abs(forecasts.truth - plain)
    series = forecasts.series[forecasts.path_starts]
    usual_error = series_medians(forecasts.path_means(errors), series)[series]
    level = (forecasts.path_means(np.abs(plain)) + usual_error)[forecasts.path]
    relative = forecasts.series_means(ratio(errors, level) ** 2)[forecasts.series]
    return np.sqrt(relative * level**2 + pooling.spread(forecasts.points, plain) ** 2)


def _choice(model: Model, lesson: Lesson, ranked: Ranked, slots: np.ndarray) -> Choice:
    trim = model.pool.trim
    steps = [{MEAN: "a mean", MEDIAN: "a median"}.get(trim, f"a {trim:.0%} trimmed mean")]
    steps += [f"weights from skill{_where(each.by)}" for each in model.pool.skills]
    steps += [f"a bias{_where(each.amounts.by)}" for each in model.biases]
    steps += ["a slope on recent swings"] if model.damping is not None else []
    steps += ["stacking"] if model.stack is not None else []
    steps += [f"intervals {model.width:g} times as wide"] if model.width != 1 else []
    rule, plain_trim = ("mean", MEAN) if lesson.degree == 2 else ("median", MEDIAN)
    trial = skill.trial_of_slots(lesson)
    gain = trial.gain(ranked.take(trial.rows).pool(plain_trim), slots[trial.rows])
    return Choice(", ".join(steps), rule, gain if len(trial.rows) else None)


def _where(by: str) -> str:
    return "" if by == ALL else f" for each {by.removeprefix(COLUMN)}"
