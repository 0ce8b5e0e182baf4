"""`auto` for numbers: ridge regression around non-negative least squares."""

import numpy as np

from consensa._utils.order import median, winsorize
from consensa.methods.examples import Batch, Examples, fill_gaps
from consensa.methods.numbers import regression
from consensa.methods.numbers.pool import NumberPool
from consensa.methods.solvers import skill


def suits(examples: Examples) -> bool:
    """Where not, `consensus` with the labels does better."""
    return not examples.crowd and examples.coverage > skill.LEAST_COVERAGE


def fit(examples: Examples) -> NumberPool:
    examples = examples.labelled()
    members = len(examples.panel.members)
    sample = skill.first_sample(examples)
    found = skill.measure(sample)
    pool = NumberPool(members)
    pool.mix_ = found.mix
    pool.spread_ = found.spread
    pool.worth_ = _worth(sample, pool.mix_)
    scaled = sample._replace(weight=sample.weight * pool.worth_)
    typical, slope, offset = _start(pool, scaled, found.useful)
    centre = np.r_[slope * typical, np.zeros(members), offset]
    freedom = max(abs(slope), 0.1) / pool.oversize()
    pool.set_prior(typical, found.freedom * freedom)
    coef, hessian = regression.fit(pool, examples, centre, pool.prior_, pool.worth_)
    pool.set_range(examples, coef)
    # A member held at zero may yet be a row's only answer, or be retrained.
    pool.set_prior(typical, freedom)
    pool.set_posterior(coef, hessian)
    return pool


def _start(pool: NumberPool, sample: Batch, useful: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Set the units. Returns non-negative weights that add up to one, and the slope and offset
    of their blend, which are 1 and 0 unless the rows plainly say otherwise."""
    from scipy.optimize import nnls

    weight = sample.weight / sample.weight.sum()
    target = winsorize(sample.target)
    pool.centre_ = float(target @ weight)
    pool.unit_ = float(np.sqrt((target - pool.centre_) ** 2 @ weight)) or 1.0
    answers = fill_gaps(sample.block, sample.used, pool.mix_)[useful, 0]
    errors = winsorize((answers - sample.target) / pool.unit_)
    errors -= (errors @ weight)[:, None]
    covariance = (errors * weight) @ errors.T
    pool.variance_ = max(float(covariance.diagonal().min()), 1e-12)
    # Minimising w'Aw over the simplex is this least-squares problem, up to scale.
    ridge = np.diag(4 / sample.weight.sum() + 1e-10 * covariance.diagonal() / pool.variance_)
    root = np.linalg.cholesky(covariance / pool.variance_ + ridge)
    weights = np.zeros(len(useful))
    weights[useful] = nnls(root.T, np.linalg.solve(root, np.ones(len(root))))[0]
    weights /= weights.sum()
    blend = winsorize((weights[useful] @ answers - pool.centre_) / pool.unit_)
    target, centred = (target - pool.centre_) / pool.unit_, blend - blend @ weight
    spread = centred**2 @ weight + 1e-12
    slope = (centred * target) @ weight / spread
    noise = float((target - slope * centred) ** 2 @ weight)
    doubt = 9 * noise / sample.weight.sum()  # three standard errors, squared
    slope = 1 + _beyond(slope - 1, doubt / spread)
    pool.variance_ = max(min(pool.variance_, 2 * noise), 1e-12)
    return weights, slope, _beyond(-slope * (blend @ weight), doubt)


def _worth(sample: Batch, mix: np.ndarray) -> float:
    """What a row is worth beside an independent one, where errors run on from row to row."""
    answers = fill_gaps(sample.block, sample.used, mix)[:, 0]
    blend, carried = mix @ answers, 1.0
    for series in (winsorize(blend - sample.target)[None], winsorize(answers - blend)):
        series = series - series.mean(1, keepdims=True)
        lagged = (series[:, 1:] * series[:, :-1]).sum(1) / ((series**2).sum(1) + 1e-300)
        carried *= max(median(lagged), 0)
    return max((1 - carried) / (1 + carried), 0.05) if carried > 0.2 else 1.0


def _beyond(estimate: float, doubt: float) -> float:
    """Zero for an estimate whose square is within `doubt`, and nearly all of a far larger one."""
    return estimate * max(1 - doubt / (estimate**2 + 1e-300), 0)
