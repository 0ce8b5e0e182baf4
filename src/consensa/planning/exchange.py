"""Members that could stand in for one another, such as samples of one language model.

If some members are *exchangeable*, a row with their answers shuffled is as likely as the row itself
(de Finetti). Each fitting row then shows many orders in which its answers might have come, and a
hundred rows are enough to learn when an answer is settled.
"""

import numpy as np

# Members are told apart only on strong evidence, since shuffling those that are nearly alike does
# little harm, and planning on few rows does much.
SIGNIFICANCE = 0.001


def groups(block: np.ndarray, answered: np.ndarray, costs: np.ndarray) -> list[np.ndarray]:
    """The sets of members that have one price and lie equally far from their mean, by Friedman's
    test of ranks within rows. No answer ranks as the furthest."""
    from scipy.stats import chi2, rankdata  # It is slow to import, and only a fit needs it.

    found = []
    for cost in np.unique(costs):
        members = np.flatnonzero(costs == cost)
        if len(members) < 3:  # Two members always lie equally far from their mean.
            continue
        given = answered[members]
        values = np.where(given[:, None], block[members], 0)
        mean = values.sum(0) / np.maximum(given.sum(0), 1)
        distances = np.where(given, np.abs(values - mean).sum(1), np.inf)
        # Rounding in the sums must not rank two equal answers apart.
        ranks = rankdata(distances.astype(np.float32), axis=0) - (len(members) + 1) / 2
        statistic = (len(members) - 1) * np.sum(ranks.sum(1) ** 2) / (np.sum(ranks**2) or 1)
        if chi2.sf(statistic, len(members) - 1) > SIGNIFICANCE:
            found.append(members)
    return found


def shuffles(
    groups: list[np.ndarray], members: int, rows: int, rng: np.random.Generator
) -> np.ndarray:
    """(members, rows): whose answer each member gives on each row."""
    sources = np.arange(members)[:, None].repeat(rows, 1)
    for group in groups:
        sources[group] = rng.permuted(sources[group], axis=0)
    return sources
