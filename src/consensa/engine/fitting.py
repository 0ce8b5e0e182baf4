"""Choose the rows that count, and fit a method and what is healthy on them."""

from dataclasses import replace
from typing import Any

import numpy as np

from consensa import methods
from consensa.errors import InputError
from consensa.health import Reference
from consensa.health.calibration import rehearse
from consensa.health.crowd import Norms
from consensa.methods.crowd import FactorCrowd, LabelCrowd
from consensa.methods.examples import Examples
from consensa.panel import CROWD_SHARE, Panel, answers, check_size


def fit(
    method: methods.Method,
    panel: Panel,
    target: np.ndarray | None,
    weight: np.ndarray | None,
    self_correct: bool,
    random_state: Any,
) -> tuple[methods.Method, Reference | Norms | None]:
    """The fitted method, which may be a counterpart of the given one, and what is healthy."""
    examples, absence = _examples(panel, target, weight, _seed(random_state))
    if examples.coverage < CROWD_SHARE and (for_crowd := _for_crowd(method, panel)):
        return for_crowd, _fit_crowd(for_crowd, examples)
    check_size(len(panel.members), crowd=False)
    return _fit_blocks(method, examples, absence, self_correct)


def _fit_blocks(
    method: methods.Method, examples: Examples, absence: np.ndarray, self_correct: bool
) -> tuple[methods.Method, Reference | None]:
    reference, rows, numbers = None, examples.panel, examples.panel.classes is None
    if self_correct or numbers:
        reference = Reference.fit(examples.panel, examples.target, absence)
    if reference is not None and numbers:
        # One wild value would decide a least-squares fit, so no method sees it.
        censored = replace(examples.panel, censor=reference.tame)
        coverage = _coverage(censored)[1].mean()
        if coverage < examples.coverage:
            examples.panel, examples.coverage = censored, coverage
    if isinstance(method, methods.Auto) and not method.suits(examples):
        method = methods.Consensus()
    method.fit(examples)
    return method, rehearse(reference, rows) if reference and self_correct else reference


def _for_crowd(method: methods.Method, panel: Panel) -> methods.Method | None:
    """The method, or its counterpart, if it can work on a crowd's answers alone."""
    if type(method) in (methods.Auto, methods.Consensus):
        hard = panel.classes is not None and all(panel.hard)
        return (LabelCrowd if hard else FactorCrowd)(**method.get_params())
    return method if method.takes_crowds else None


def _fit_crowd(method: methods.Method, examples: Examples) -> Norms:
    norms = Norms.fit(examples.sample_answers(1e7).joined(), len(examples.panel.members))
    if norms.numbers:
        examples.panel = replace(examples.panel, censor=norms.credible)
    method.fit(examples)
    return norms


def _seed(random_state: Any) -> int | None:
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int(random_state.random() * 2**31)
    return random_state


def _coverage(panel: Panel) -> tuple[np.ndarray, np.ndarray]:
    """Which rows have an answer, and the share of those that each member answered."""
    anyone, counts = np.empty(len(panel), bool), np.zeros(len(panel.members))
    if panel.is_sparse:
        for rows, given in answers.read(panel):
            anyone[rows] = given.counts > 0
            counts += np.bincount(given.who, None, len(counts))
    else:
        for rows, _, answered in panel.blocks(np.float32):
            anyone[rows] = answered.any(0)
            counts += answered.shape[1] if answered.all() else np.count_nonzero(answered, axis=1)
    return anyone, counts / max(anyone.sum(), 1)


def _examples(
    panel: Panel, target: np.ndarray | None, weight: np.ndarray | None, seed: int | None
) -> tuple[Examples, np.ndarray]:
    """The rows that count, and the share of them that each member left unanswered."""
    nothing = np.broadcast_to(np.nan, len(panel))
    examples = Examples(
        panel,
        nothing if target is None else target,
        np.broadcast_to(1.0, len(panel)) if weight is None else weight,
        1.0,
        seed,
    )
    if not examples.weight.all():
        examples = examples.take(np.flatnonzero(examples.weight))
    anyone, coverage = _coverage(examples.panel)
    if not anyone.any():
        raise InputError("no member answered any row, so there is nothing to fit on.")
    if not anyone.all():
        examples = examples.take(np.flatnonzero(anyone))
    if target is not None and np.isnan(examples.target).all():
        raise InputError("no row has both a label and an answer; to fit without labels, omit y.")
    # Whole numbers from 1 up are counts of rows. Other weights only say which rows matter more.
    if examples.weight.min() != 1 or (weight is not None and (examples.weight % 1).any()):
        examples.weight = examples.weight / examples.weight.mean()
    examples.coverage = float(coverage.mean())
    return examples, 1 - coverage
