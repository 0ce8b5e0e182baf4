"""Find what each distance says, for one set of peers, from the baseline's rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from consensa._utils.order import median, quantiles
from consensa.health import likelihood
from consensa.health.baseline import NEGLIGIBLE, Baseline
from consensa.health.distance import CROWD_WEIGHT, LEVELS, NEAREST, UNJUDGED, Peers, measure, weigh
from consensa.health.evidence import FLOOR, Scales, bins, digests
from consensa.health.units import FEWEST_ROWS

QUORUM = 0.6  # of the weight of its peers that usually answers
VOICES = (0.1, 2)  # the bounds of a peer's weight in the crowd, over the median's
BEYOND = np.array([2, 4, 9])  # times the usual distance, in the strata past the fitted range
BORROWED = 4  # rows, added to each stratum as hard ones: of twice the overall distance
LEAST_USUAL = 0.2  # of the overall distance, in any stratum
STEADY = np.array([0.05, 0.15, 0.35, 0.6], np.float32)  # the choices for `Scales.steady`
FURTHER = (6, 40)  # times the usual distance, which the simulated mild faults add
BROKEN_TOGETHER = 0.4  # the share of members that are unrelated when the panel's line is simulated
FEWEST_PEERS = 3  # for the panel's line: the scatter of two is only their own distance
LEAST_SLOPE = 0.05  # a member that follows its peers less cannot be held to them
LEAST_INDEPENDENCE = 0.2  # even where errors run on, gross faults must be found soon


class Reading:
    """Some rows as `distance` measures them. `heard` are the answers that serve as peers."""

    def __init__(
        self, z: np.ndarray, answered: np.ndarray, heard: np.ndarray, peers: Peers
    ) -> None:
        self._z = np.ascontiguousarray(z, np.float32)
        weights = weigh(np.ascontiguousarray(answered), np.ascontiguousarray(heard), peers)
        self.expected, self.distance, self.spread, self.strata = measure(
            self._z, weights, peers, True
        )
        self.answered = answered
        self.heard = heard
        self.judged = self.distance >= 0

    @property
    def digests(self) -> np.ndarray:
        return digests(self._z)

    def bins(self, scales: Scales, distance: np.ndarray | None = None) -> np.ndarray:
        """The bin of each distance, or of others on the same rows."""
        given = self.distance if distance is None else np.ascontiguousarray(distance, np.float32)
        return bins(given, self.spread, self.strata, scales).astype(np.intp)

    def unrest(self, scales: Scales) -> np.ndarray:
        """How many times their usual spread each member's peers have on these rows, 1 at least."""
        ratios = self.spread * scales.per_spread[:, self.strata] * self.judged
        return np.maximum((ratios.sum(1) + BORROWED) / (self.judged.sum(1) + BORROWED), 1)


@dataclass
class Calibration:
    """Arrays have a line for each member, and one for the panel. Streams share them."""

    peers: Peers
    scales: Scales
    usual: np.ndarray  # the mean distance
    ratios: np.ndarray  # each bin's likelihood if the row is bad, over that if it is not
    independence: np.ndarray  # the part of a row's evidence that the row before did not give

    @cached_property
    def steps(self) -> np.ndarray:
        """Each bin's evidence against a member that is taken to be healthy."""
        steps = likelihood.steps(self.ratios, self.independence)
        # Several faults that excuse each other must be on most rows.
        steps[-1] = likelihood.steps(self.ratios[-1:], self.independence[-1:], share=1)
        return steps

    def weights(self, member: int) -> np.ndarray:
        """Every member's weight as a peer of this one."""
        weights = self.peers.voices.astype(float)
        weights[member] = 0
        weights *= CROWD_WEIGHT / (weights.sum() + 1e-30)
        np.add.at(weights, self.peers.nearest[member], self.peers.weights[member])
        return weights


def calibrate(baseline: Baseline, eligible: np.ndarray) -> Calibration:
    """`eligible` says which members may be peers."""
    return baseline.recall(("peers", eligible.tobytes()), lambda: _calibrate(baseline, eligible))


def _calibrate(baseline: Baseline, eligible: np.ndarray) -> Calibration:
    z = baseline.z
    answered = baseline.answered
    peers = _choose_peers(baseline, eligible)
    peers = _fit_habits(peers, z, Reading(z, answered, answered, peers))
    reading = Reading(z, answered, answered, peers)
    scales, usual = _fit_scales(reading, baseline)

    residuals = (z - reading.expected) * reading.judged[:-1, None]
    lagged = np.einsum("kcn,kcn->k", residuals[..., 1:], residuals[..., :-1])
    carried = (lagged / (np.einsum("kcn,kcn->k", residuals, residuals) + 1e-30)).clip(0, 1) ** 2
    independence = np.maximum((1 - carried) / (1 + carried), LEAST_INDEPENDENCE)
    independence = np.append(independence, median(independence))

    simulated = _simulate_faults(baseline, reading, peers, usual)
    faults = [reading.bins(scales, each) for each in simulated]
    ratios = likelihood.likelihood_ratios(reading.bins(scales), *faults)
    # Where errors run on, the sample holds few spells, and worse ones will come.
    allowance = np.log2((1 + baseline.negligible / usual) ** 2 / independence).round().astype(int)
    ratios = likelihood.tolerating(ratios, allowance)
    blind = reading.judged.sum(1) < FEWEST_ROWS
    blind[:-1] |= np.abs(peers.slopes) < LEAST_SLOPE
    blind[-1] |= eligible.sum() < FEWEST_PEERS
    ratios[blind] = 0.5

    return Calibration(peers, scales, usual, ratios, independence)


def _choose_peers(baseline: Baseline, eligible: np.ndarray) -> Peers:
    members, channels, _ = baseline.z.shape
    apart = np.where(eligible & ~np.eye(members, dtype=bool), baseline.distances, np.inf)
    apart = np.pad(apart, ((0, 0), (0, NEAREST)), constant_values=np.inf)
    nearest = np.argsort(apart, axis=1, kind="stable")[:, :NEAREST]
    distances = np.take_along_axis(apart, nearest, 1)
    nearest = np.minimum(nearest, members - 1)
    # No peer outweighs the second, or a copy's fault would seem to be its twin's as well.
    least = np.where(np.isfinite(distances[:, 1:2]), distances[:, 1:2], distances[:, :1])
    least = np.maximum(least, NEGLIGIBLE * median(baseline.distances))
    weights = np.maximum(distances, least) ** -1.5
    weights *= (1 - CROWD_WEIGHT) / (weights.sum(1, keepdims=True) + 1e-300)
    voices = 1 / quantiles(baseline.distances, 0.5)
    voices = np.clip(voices / median(voices), *VOICES) * eligible
    voices /= voices.sum() + 1e-300
    rates = baseline.answered.mean(1)
    quorum = QUORUM * np.append((weights * rates[nearest]).sum(1), voices @ rates)

    low, high = -1.0, 1.0
    if baseline.numbers:
        span = baseline.limits.high - baseline.limits.low
        beyond = span * len(BEYOND) / (LEVELS - 2 * len(BEYOND))
        low = baseline.limits.low - beyond
        high = baseline.limits.high + beyond
    weights, voices, quorum = (each.astype(np.float32) for each in (weights, voices, quorum))
    offsets = np.zeros((members, channels), np.float32)
    return Peers(nearest, weights, voices, quorum, offsets, np.ones(members, np.float32), low, high)


def _fit_habits(peers: Peers, z: np.ndarray, reading: Reading) -> Peers:
    judged = reading.judged[:-1]
    share = (judged / np.maximum(judged.sum(1, keepdims=True), 1)).astype(np.float32)
    own_mean = np.einsum("kcn,kn->kc", z, share)
    mean = np.einsum("kcn,kn->kc", reading.expected, share)
    centred = reading.expected - mean[..., None]
    weighted = centred * share[:, None]
    variance = np.einsum("kcn,kcn->k", weighted, centred) + 1e-12
    slopes = (np.einsum("kcn,kcn->k", weighted, z) + 1e-12) / variance
    return peers._replace(offsets=own_mean - slopes[:, None] * mean, slopes=slopes)


def _fit_scales(reading: Reading, baseline: Baseline) -> tuple[Scales, np.ndarray]:
    """The usual distance and spread in each stratum, and how far one foretells the other."""
    judged = reading.judged
    channels = baseline.z.shape[1]
    strata = LEVELS if channels == 1 else channels
    pools = np.arange(strata)
    if channels == 1 and baseline.hard:
        # The mean of a few votes gives each away, so a wrong vote would move its row to a stratum
        # in which that vote is usual. Only the leading class may count.
        pools //= LEVELS // 2
    stratum = pools[reading.strata]
    cells = (np.arange(len(judged))[:, None] * strata + stratum)[judged]
    counts = np.bincount(cells, minlength=len(judged) * strata).reshape(-1, strata)

    def by_stratum(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums = np.bincount(cells, values[judged], counts.size).reshape(counts.shape)
        mean = sums.sum(1) / np.maximum(counts.sum(1), 1)
        mean = np.maximum(mean, 0.01 * median(mean) + 1e-10)[:, None]
        usual = (sums + 2 * BORROWED * mean) / (counts + BORROWED)
        return np.maximum(usual, LEAST_USUAL * mean).take(pools, 1), mean[:, 0]

    distance, usual = by_stratum(reading.distance)
    if baseline.numbers:
        edge = len(BEYOND)
        for side in (distance, distance[:, ::-1]):
            last_seen = np.maximum(side[:, -edge - 1], usual)[:, None]
            side[:, -edge:] = np.maximum(side[:, -edge:], last_seen * BEYOND)
    per_distance = (1 / distance).astype(np.float32)
    per_spread = (1 / by_stratum(reading.spread)[0]).astype(np.float32)

    # The likelihood of the distances, were they exponential with the mean that is excused.
    ratio = (reading.distance * per_distance[:, reading.strata] + np.float32(FLOOR)) * judged
    unrest = reading.spread * per_spread[:, reading.strata]
    rows = np.maximum(judged.sum(1), 1)
    costs = []
    for steady in STEADY:
        excused = steady + (1 - steady) * unrest
        mean = (ratio / excused).sum(1) / rows
        costs.append((np.log(excused) * judged).sum(1) / rows + np.log(mean + 1e-9))
    chosen = STEADY[np.argmin(costs, axis=0)]
    chosen[-1] = 1
    return Scales(per_distance, per_spread, chosen, 1 - chosen), usual


def _simulate_faults(
    baseline: Baseline, reading: Reading, peers: Peers, usual: np.ndarray
) -> list[np.ndarray]:
    """The distances on the baseline's rows if each member were unrelated to its peers, or just
    further from them. For the panel's line, a group of members is unrelated to the rest."""
    rng, z, answered = np.random.default_rng(0), baseline.z, reading.answered
    members, _, rows = z.shape
    shuffle = rng.permutation(rows)
    gaps = z[..., shuffle] - reading.expected
    alone = np.where(answered[:, shuffle], np.einsum("kcn,kcn->kn", gaps, gaps), UNJUDGED)
    further = usual[:, None] * rng.chisquare(3, rows) / 3 * rng.choice(FURTHER, rows)
    further += reading.distance

    group = rng.permutation(members)[: max(round(BROKEN_TOGETHER * members), 1)]
    moved, heard = z.copy(), answered.copy()
    moved[group], heard[group] = z[group][..., shuffle], answered[group][:, shuffle]
    unrelated = np.vstack([alone, Reading(moved, heard, heard, peers).distance[-1]])
    # Weak classifiers scatter little more when a group breaks, and a test that also expects gross
    # faults would miss that. Numbers need that caution, since hard rows scatter them without bound.
    if not baseline.numbers:
        further[-1] = unrelated[-1]
    return [np.where(reading.judged, each, UNJUDGED) for each in (unrelated, further)]
