"""Self-correction for crowds, in which no two members need ever meet twice.

An answer's peers are whoever else answered its row. Its distance from them falls in one of a few
levels, and a hidden Markov filter for each member asks whether its levels are still those of the
fit, or those of a member that is unrelated to its peers or much further from them.
"""

from dataclasses import dataclass

import numpy as np

from consensa._jit import helper, kernel
from consensa.health import outliers
from consensa.health.incidents import DISAGREES
from consensa.health.outliers import Limits
from consensa.health.status import HEALTHY, Health, Log
from consensa.health.units import Units
from consensa.panel.answers import Answers

SEATS = 8  # the first so many answers of some rows stand for all, when units are fitted
MOST_ROWS = 5_000  # of those
QUANTILES = [0.4, 0.65, 0.8, 0.9, 0.96, 0.99]  # of the fit's distances, which part the levels
BORROWED = 12  # answers of the average member, added to each member's own
VOICES = (0.05, 4)  # the bounds of a member's closeness to its peers, over the average
FURTHER = 6  # times the middle level, which the simulated fault adds
RATIOS = (0.01, 50)  # the bounds of what one answer can say
ONSET_RATE = 3e-6  # the chance on any answer that a fault of one kind begins
RECOVERY_RATE = 1e-4
# Odds of a fault: below which none has begun, below which a member is taken back, and above which
# it is excluded. From even odds on it is suspect.
QUIET, CLEARED, SURE = 40 * ONSET_RATE, 0.03, 300
STEP = 0.003  # of the hardship, for each answer
MOST_HARDSHIP = 0.9
MUTED = 0.02  # what is left of the voice of a member that is out
STANDINGS = ("healthy", "suspect", "excluded")
UNRELATED, FAR, STANDING, ONSET, STATE = range(5)  # columns of a stream's state


@dataclass
class CrowdBaseline:
    """How a crowd behaved at fitting. All members share one line of units and limits."""

    units: Units
    limits: Limits
    voices: np.ndarray  # each member's weight as a peer
    usual: float  # the squared distance of the average answer
    edges: np.ndarray
    ratios: np.ndarray  # (members, levels, 2): the evidence for UNRELATED and for FAR

    @classmethod
    def fit(cls, answers: Answers, members: int) -> "CrowdBaseline":
        units = Units.plain(1)
        limits = Limits(np.ones(1), -1.0, 1.0)
        if len(answers.values) == 1:
            seats = np.arange(SEATS)[:, None]
            step = len(answers.starts) // MOST_ROWS + 1
            given = seats < answers.counts[::step]
            values = answers.values[0].take(answers.starts[:-1:step] + seats, mode="clip")
            units = Units.fit(np.where(given, values, np.nan)).common()
            z = units.common(SEATS).embed(values[:, None])[:, 0]
            limits = Limits.fit(np.where(given, z, np.nan)[given.any(1)])
            limits = limits._replace(stray=np.median(limits.stray, keepdims=True))
        baseline = cls(units, limits, np.ones(members), 1.0, np.empty(0), np.empty(0))
        answers = answers.keep(answers.passed(baseline.credible))
        z = baseline.embed(answers)
        for _ in range(2):
            baseline._fit_voices(answers, z)
        baseline._fit_levels(answers, z)
        return baseline

    def _fit_voices(self, answers: Answers, z: np.ndarray) -> None:
        distances = _measure(answers.starts, answers.who, z, z, self.voices, 0.0)
        who = answers.who[distances >= 0]
        distances = distances[distances >= 0]
        self.usual = max(float(distances.sum()) / max(len(who), 1), 1e-6)
        totals = np.bincount(who, distances / self.usual, len(self.voices)) + BORROWED / 3
        counts = np.bincount(who, None, len(totals)) + BORROWED / 3
        self.voices = (counts / totals).clip(*VOICES) ** 2

    def _fit_levels(self, answers: Answers, z: np.ndarray) -> None:
        """Compare how each member's distances fall with how they would under simulated faults."""
        rng = np.random.default_rng(0)
        members = len(self.voices)
        levels = len(QUANTILES) + 1
        well, unrelated = (
            _measure(answers.starts, answers.who, own, z, self.voices, self.usual)
            for own in (z, z.take(rng.permutation(z.shape[1]), 1))
        )
        who, unrelated, well = (each[well >= 0] for each in (answers.who, unrelated, well))
        sample = well[:: len(well) // (10 * MOST_ROWS) + 1]
        self.edges = np.quantile(np.r_[sample, 0], QUANTILES) + 1e-6
        far = well + FURTHER * np.median(np.r_[self.edges, 0.5]) * rng.exponential(1, len(well))
        graded = [np.searchsorted(self.edges, each) for each in (well, unrelated, far)]
        shares = np.stack([np.bincount(each, None, levels) + 1 for each in graded], 1)
        shares = shares / shares.sum(0)
        own = np.bincount(who * levels + graded[0], None, members * levels).reshape(members, -1)
        own = own + BORROWED * shares[:, 0]
        ratios = shares[:, 1:] / (own / own.sum(1, keepdims=True))[..., None]
        self.ratios = ratios.clip(*RATIOS).astype(np.float32)

    def embed(self, answers: Answers) -> np.ndarray:
        if len(answers.values) == 1:
            return self.units.embed(answers.values[None])[0]
        return np.sqrt(answers.values, dtype=np.float32)

    def _for(self, block: np.ndarray) -> tuple[Units, Limits]:
        stray = self.limits.stray.repeat(len(block))
        return self.units.common(len(block)), self.limits._replace(stray=stray)

    def mask_outliers(self, block: np.ndarray, answered: np.ndarray) -> np.ndarray:
        """For blocks of numbers, as is the next."""
        return outliers.heard(block, answered, *self._for(block))

    def credible(self, block: np.ndarray, answered: np.ndarray) -> np.ndarray:
        return outliers.credible(block, answered, *self._for(block))


class CrowdMonitor:
    """Attributes are replaced and never changed, so a shallow copy is a snapshot."""

    def __init__(self, baseline: CrowdBaseline, trusted: np.ndarray) -> None:
        self.baseline = baseline
        self.trusted = trusted
        self.rows = 0
        self.state = np.zeros((len(trusted), STATE))
        self.hardship = 0.0

    def health(self) -> list[Health]:
        found = [HEALTHY] * len(self.state)
        for k in np.flatnonzero(self.state[:, STANDING]).tolist():
            found[k] = self._health(k, *self.state[k, STANDING:])
        return found

    def step(self, answers: Answers, log: Log) -> np.ndarray:
        """Which answers to use."""
        baseline = self.baseline
        self.state = self.state.copy()
        used = answers.passed(baseline.mask_outliers)
        changes, self.hardship = _follow(
            answers.starts, answers.who, baseline.embed(answers),
            baseline.voices, baseline.usual, baseline.edges, baseline.ratios,
            self.trusted, self.state, self.hardship, self.rows, used,
        )  # fmt: skip
        for row, k, standing, onset in changes.tolist():
            log.append((row, {k: self._health(k, standing, onset)}))
        self.rows += len(answers.starts) - 1
        return used | self.trusted[answers.who]

    def forget(self, k: int) -> None:
        self.state = self.state.copy()
        self.state[k] = 0
        self.state[k, ONSET] = self.rows

    def _health(self, k: int, standing: float, onset: float) -> Health:
        if not standing:
            return HEALTHY
        in_use = bool(self.trusted[k])
        return Health(STANDINGS[int(standing)], DISAGREES, int(onset), "disagrees", in_use)


@helper
def _compare(
    own: np.ndarray, z: np.ndarray, first: int, voices: np.ndarray, usual: float, found: np.ndarray
) -> None:
    """Write to `found[0]` how far, squared, each of one row's answers in `own` lies from the others
    in `z`; -1 without a peer. Given the `usual` distance, it is over what their spread excuses."""
    count = len(voices)
    total = energy = scatter = 0.0
    for a in range(count):
        total += voices[a]
        energy += voices[a] ** 2
        found[0, a] = found[1, a] = 0
    for c in range(len(z)):
        mean = 0.0
        for a in range(count):
            mean += voices[a] * z[c, first + a] / max(total, 1e-12)
        for a in range(count):
            gap = z[c, first + a] - mean
            others_mean = mean - gap * voices[a] / max(total - voices[a], 1e-12)
            found[0, a] += (own[c, first + a] - others_mean) ** 2
            found[1, a] += gap**2
            scatter += voices[a] * gap**2
    for a in range(count):
        rest = total - voices[a]
        if rest < 1e-9:
            found[0, a] = -1
        elif usual:
            spread = max(scatter - voices[a] * found[1, a] * total / rest, 0) / rest
            peers = max(rest**2 / max(energy - voices[a] ** 2, 1e-18), 1)
            found[0, a] /= (usual / peers + spread) * (1 + 1 / peers)


@kernel
def _measure(
    starts: np.ndarray,
    who: np.ndarray,
    own: np.ndarray,
    z: np.ndarray,
    voices: np.ndarray,
    usual: float,
) -> np.ndarray:
    distances = np.empty(len(who))
    heard = np.empty(len(voices))
    found = np.empty((2, len(voices)))
    for i in range(len(starts) - 1):
        first = starts[i]
        count = starts[i + 1] - first
        for a in range(count):
            heard[a] = voices[who[first + a]]
        _compare(own, z, first, heard[:count], usual, found)
        for a in range(count):
            distances[first + a] = found[0, a]
    return distances


@helper
def _update(odds: float, ratio: float) -> float:
    """Three quarters of the evidence counts, since a member's answers share its habits. Answers
    that say nothing let the odds fade."""
    return (odds + ONSET_RATE) * (0.98 * np.sqrt(ratio * np.sqrt(ratio)))


@kernel
def _follow(
    starts: np.ndarray,
    who: np.ndarray,
    z: np.ndarray,
    voices: np.ndarray,
    usual: float,
    edges: np.ndarray,
    ratios: np.ndarray,
    trusted: np.ndarray,
    state: np.ndarray,
    hardship: float,
    first_row: int,
    used: np.ndarray,
) -> tuple[np.ndarray, float]:
    """Advance `state`, and take the answers of members that are out from `used`.

    Returns a line for each change of standing (row, member, standing, onset) and the hardship: the
    share of all answers that have lately been as good as unrelated. Hard rows raise it, and it
    excuses everyone alike.
    """
    heard = np.empty(len(voices))
    found = np.empty((2, len(voices)))
    changes = np.empty((len(who), 4), np.int64)
    changed = 0
    for i in range(len(starts) - 1):
        first = starts[i]
        count = starts[i + 1] - first
        for a in range(count):
            k = who[first + a]
            heard[a] = voices[k] * used[first + a] * (MUTED if state[k, STANDING] else 1)
        _compare(z, z, first, heard[:count], usual, found)
        for a in range(count):
            k = who[first + a]
            if found[0, a] >= 0:
                level = 0
                for edge in edges:
                    level += found[0, a] > edge
                ratio = ratios[k, level, UNRELATED]
                excuse = 1 / (1 - hardship + hardship * ratio)
                if not state[k, STANDING] and voices[k] > 0:  # a step up the likelihood's gradient
                    hardship = min(max(hardship + STEP * (ratio - 1) * excuse, 0.0), MOST_HARDSHIP)
                unrelated = _update(state[k, UNRELATED], ratio * excuse)
                far = _update(state[k, FAR], ratios[k, level, FAR] * excuse)
                odds = unrelated + far
                state[k, UNRELATED] = unrelated / (1 + RECOVERY_RATE * odds)
                state[k, FAR] = far / (1 + RECOVERY_RATE * odds)
                earned = (odds > 1) + (odds > SURE and not trusted[k])
                standing = 0 if odds < CLEARED else max(state[k, STANDING], earned)
                if odds < QUIET:
                    state[k, ONSET] = first_row + i + 1
                if standing != state[k, STANDING]:
                    state[k, STANDING] = standing
                    line = changes[changed]
                    line[0], line[1], line[2], line[3] = first_row + i, k, standing, state[k, ONSET]
                    changed += 1
            used[first + a] &= state[k, STANDING] == 0
    return changes[:changed], hardship
