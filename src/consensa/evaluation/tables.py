"""From losses by fold to tables and a verdict. Losses are `(candidates, folds)`."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from consensa.evaluation.statistics import ALPHA, differences, ranks
from consensa.metrics import Metric

PairedTest = Callable[[np.ndarray, np.ndarray], np.ndarray]


def score_table(
    candidates: pl.DataFrame, losses: np.ndarray, metric: Metric, test: PairedTest
) -> pl.DataFrame:
    """Add the scores to a frame of name, kind, answered and mean_answered."""
    means = losses.mean(axis=1)
    rank = ranks(means, ties="min")
    p_values = test(losses, losses[rank.argmin()])
    scores = candidates.select("name", "kind").with_columns(
        mean=metric.score(means),
        std=losses.std(axis=1, ddof=1),
        rank=rank,
        p_value=p_values,
        # The best was picked after the fact, from all the others.
        p_adjusted=np.minimum(1, p_values * (len(losses) - 1)),
    )
    scores = scores.hstack(candidates.drop("name", "kind"))
    return scores.sort("rank", maintain_order=True).fill_nan(None)


def drop_table(
    members: Sequence[str], without: np.ndarray, full: np.ndarray, test: PairedTest
) -> pl.DataFrame:
    cost = differences(without, full).mean(axis=1)
    table = {
        "member": members,
        "cost": cost,
        "relative_cost": cost / (full.mean() or np.nan),
        "p_value": test(without, full),
    }
    return pl.DataFrame(table).sort("cost", descending=True, maintain_order=True).fill_nan(None)


def judge(
    blend: tuple[str, np.ndarray],
    member: tuple[str, np.ndarray],
    blends_tried: int,
    metric: Metric,
    test: PairedTest,
) -> tuple[bool, str]:
    """Whether the best blend beats the best member, and the sentence that says so."""
    (blend_name, ours), (member_name, theirs) = blend, member
    figures = (
        f"{blend_name} has {metric.name} {metric.score(ours.mean()):.4g} "
        f"against {metric.score(theirs.mean()):.4g} for {member_name}"
    )
    if differences(ours.mean(), theirs.mean()) >= 0:
        return False, f"Blending does not beat the best member: {figures}."
    # One-sided, since only a gain counts, and charged for every blend that had a try.
    p = min(1.0, blends_tried * float(test(ours, theirs)) / 2)
    if p < ALPHA:
        return True, f"Blending beats the best member: {figures} (p = {p:.2g})."
    return False, (
        f"Blending does not clearly beat the best member: {figures}, "
        f"a gap that chance could explain (p = {p:.2g})."
    )
