"""Whether a blend's outputs have left their usual distribution.

This is a Kolmogorov-Smirnov test on a grid. An output's score is the number itself, or the
probability of the likeliest class. The test follows the share of recent scores at or below each of
some quantiles from the fit, and the share of rows that each class leads. A share `p` has shifted if
it is off by more than::

    max(LEAST_GAP, DEVIATIONS * sqrt(p * (1 - p) * time * (1 / rows + 1 / rows at fitting)))

where `time` is the correlation time of the fitting rows. As in Lévy's distance, a score may also
move a little for free. Votes give only a few distinct scores, and without that allowance the least
change of weights would carry a large share of the rows across a quantile.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from consensa._jit import kernel
from consensa.panel.schema import Schema
from consensa.performance.dependence import correlation_time
from consensa.performance.recent import WINDOW

QUANTILES = 16
# The window moves on a quarter at a time, which is soon enough and costs little.
BLOCKS = 4
BLOCK_ROWS = WINDOW // BLOCKS
# Smaller gaps are everyday drift, however many rows show them.
LEAST_GAP = 0.1
# Chance gives so large a gap less than once in a hundred million rows.
DEVIATIONS = 5.0
# A shift ends at this part of the gap that starts one, so that the status does not flicker.
RECOVERY = 0.7
# The free move of a number, as a part of its size or of the interquartile range, whichever is less.
FREE_PART = 0.02
# The free move of a probability in log-odds. It is larger for votes, whose scores are in steps.
FREE_ODDS, FREE_ODDS_OF_VOTES = 0.1, 1.0
# Only the commonest classes can show how rows are correlated.
MOST_TIMED = 8


@dataclass(frozen=True)
class Outputs:
    """The usual outputs. `least` and `most` have a share for each edge, then one for each class."""

    edges: np.ndarray
    least: np.ndarray
    most: np.ndarray
    time: float
    rows: float

    @classmethod
    def fit(cls, output: np.ndarray, weight: np.ndarray, votes: bool) -> "Outputs":
        scores, width = output.max(1), output.shape[1]
        order = np.argsort(scores)
        ordered, below = scores[order], np.r_[0, weight[order].cumsum()] / weight.sum()
        points = ordered[np.searchsorted(below[1:], (np.arange(QUANTILES) + 0.5) / QUANTILES)]

        def moved(values: np.ndarray, moves: np.ndarray | float) -> np.ndarray:
            if width > 1:
                free = FREE_ODDS_OF_VOTES if votes else FREE_ODDS
                return expit(logit(values.clip(1e-6, 1 - 1e-6)) + moves * free)
            spread = points[3 * QUANTILES // 4] - points[QUANTILES // 4]
            sizes = np.minimum(np.abs(points), spread or np.inf)
            return values + moves * np.maximum(FREE_PART * sizes, 1e-9 * np.abs(points) + 1e-300)

        # Edges lie just beyond a free move on either side, so that a common score has one on each.
        edges = moved(points, np.resize([-1.1, 1.1], QUANTILES))
        lower, upper = moved(edges, -1.0), moved(edges, 1.0)
        if width > 1:  # Scores so near to 1 are all alike.
            upper[upper > 1 - 1e-5] = np.inf
        least, most = (below[np.searchsorted(ordered, each, "right")] for each in (lower, upper))
        leaders = output.argmax(1)
        shares = np.bincount(leaders, weight, width) / weight.sum()
        timed = scores <= points[1::4, None], leaders == np.argsort(-shares)[:MOST_TIMED, None]
        time = max(correlation_time(each.astype(float)) for each in timed)
        return cls(edges, np.r_[least, shares], np.r_[most, shares], time, float(weight.sum()))

    def allowing(self, moved: np.ndarray | None) -> "Outputs":
        """The same, where each share may also have moved by up to so much."""
        if moved is None:
            return self
        least, most = self.least + np.minimum(moved, 0), self.most + np.maximum(moved, 0)
        return replace(self, least=least, most=most)

    def shares(self, output: np.ndarray) -> np.ndarray:
        """Of at most a window's rows."""
        counts = self.no_counts()
        self.advance(counts, 0, output, np.inf, 0.0)
        return counts.sum(0) / max(counts[:, QUANTILES:].sum(), 1)

    def advance(
        self, counts: np.ndarray, first: int, output: np.ndarray, above: float, below: float
    ) -> tuple[int, bool]:
        """Count the outputs into `counts`, whose open block has `first` rows. Stop at the end of a
        block if the `widest` gap is then `above` or `below` these. Returns the rows taken, and
        whether it stopped for that."""
        usual = self.least, self.most, self.time, self.rows
        return _advance(counts, first, output, above, below, self.edges, *usual)

    def no_counts(self) -> np.ndarray:
        """A line for each block of the window, and one for the open block."""
        return np.zeros((BLOCKS + 1, len(self.least)), np.int64)

    def widest(self, counts: np.ndarray) -> tuple[float, int, float]:
        """The widest gap in units of its limit, its place, and the share that is now there."""
        return _widest(counts, self.least, self.most, self.time, self.rows)

    def reason(self, counts: np.ndarray, schema: Schema) -> str:
        _, j, share = self.widest(counts)
        usual = np.clip(share, self.least[j], self.most[j])
        if schema.classes is None:
            what = f"are {self.edges[j]:.4g} or less"
        elif j < QUANTILES:
            what = f"have a confidence of {self.edges[j]:.4g} or less"
        elif schema.open_ended:
            side = "more" if share > usual else "less"
            return f"it gives one answer far {side} often than at fitting"
        else:
            what = f"favour {schema.classes.tolist()[j - QUANTILES]!r}"
        return f"{share:.0%} of its recent predictions {what}, against {usual:.0%} at fitting"


@kernel
def _widest(
    counts: np.ndarray, least: np.ndarray, most: np.ndarray, time: float, fitted: float
) -> tuple[float, int, float]:
    rows = 0
    for block in range(BLOCKS):
        for j in range(QUANTILES, len(least)):
            rows += counts[block, j]
    widest = 0.0, 0, 0.0
    for j in range(len(least) if rows else 0):
        count = 0
        for block in range(BLOCKS):
            count += counts[block, j]
        share = count / rows
        usual = min(max(share, least[j]), most[j])
        middle = (share + usual) / 2
        variance = middle * (1 - middle) * time * (1 / rows + 1 / fitted)
        gap = abs(share - usual) / max(LEAST_GAP, DEVIATIONS * np.sqrt(variance))
        if gap > widest[0]:
            widest = gap, j, share
    return widest


@kernel
def _advance(
    counts: np.ndarray,
    first: int,
    output: np.ndarray,
    above: float,
    below: float,
    edges: np.ndarray,
    least: np.ndarray,
    most: np.ndarray,
    time: float,
    fitted: float,
) -> tuple[int, bool]:
    rows, classes = output.shape
    scores = np.empty(BLOCK_ROWS)
    done = 0
    while done < rows:
        length = min(BLOCK_ROWS - first, rows - done)
        for i in range(length):
            top, leader = output[done + i, 0], 0
            for c in range(1, classes):
                leader += (c - leader) * (output[done + i, c] > top)
                top = max(top, output[done + i, c])
            scores[i] = top
            # A row that nobody answered is NaN, and counts for nothing.
            counts[BLOCKS, QUANTILES + leader] += not np.isnan(top)
        for j in range(QUANTILES):
            count, edge = 0, edges[j]
            for i in range(length):
                count += scores[i] <= edge
            counts[BLOCKS, j] += count
        done, first = done + length, (first + length) % BLOCK_ROWS
        if first == 0:
            for block in range(BLOCKS + 1):
                for j in range(len(least)):
                    counts[block, j] = counts[block + 1, j] if block < BLOCKS else 0
            gap = _widest(counts, least, most, time, fitted)[0]
            if gap > above or gap < below:
                return done, True
    return done, False
