"""Self-correction for crowds, in which no two members need ever meet twice.

An answer's witnesses are whoever else answered its row. Its distance from them falls in one of a
few levels, and a filter for each member asks whether its levels are still those of the fit.
"""

from dataclasses import dataclass

import numpy as np

from consensa._simd.jit import helper, kernel
from consensa.health import layout
from consensa.health.baseline import Units, fit_units
from consensa.health.cases import STAGES, Health, Log
from consensa.health.judge import DISAGREES
from consensa.panel.answers import Answers

QUANTILES = [0.4, 0.65, 0.8, 0.9, 0.96, 0.99]  # of the fit's distances, which part the levels
BORROWED = 12  # answers of the average member, added to each member's own
STEP = 0.003  # of the hardship, for each answer
MUTED = 0.02  # what is left of the voice of a member that is out
STANDINGS = ("healthy", "suspect", "excluded")
_SURE, _CLEARED = STAGES["doubted"].high, STAGES["benched"].low
# Columns of `state`, after the odds of the two kinds of fault.
STANDING, ONSET, STATE = range(2, 5)


@dataclass
class CrowdBaseline(Units):
    """How a crowd behaved at fitting. All members share one line of `units`."""

    units: np.ndarray
    width: int
    voices: np.ndarray  # each member's weight as a witness
    usual: float  # the squared distance of the average answer
    edges: np.ndarray
    ratios: np.ndarray  # (members, levels, 2): the evidence for "unrelated" and for "far"

    @classmethod
    def fit(cls, answers: Answers, members: int) -> "CrowdBaseline":
        units, width = np.ones((1, layout.UNITS)), len(answers.values)
        if width == 1:  # the first answers of some rows stand for all
            seats, step = np.arange(8)[:, None], len(answers.starts) // 5000 + 1
            given = seats < answers.counts[::step]
            values = answers.values[0].take(answers.starts[:-1:step] + seats, mode="clip")
            units[0] = np.median(fit_units(values, given)[0][given.any(1)], 0)
        norms = cls(units, width, np.ones(members), 1.0, np.empty(0), np.empty(0))
        answers = answers.keep(answers.passed(norms.credible))
        z = norms.embed(answers.values[None])[0]
        for _ in range(2):
            norms._fit_voices(answers, z)
        norms._fit_levels(answers, z)
        return norms

    def _fit_voices(self, answers: Answers, z: np.ndarray) -> None:
        distances = _measure(answers.starts, answers.who, z, z, self.voices, 0.0)
        who, distances = answers.who[distances >= 0], distances[distances >= 0]
        self.usual = max(float(distances.sum()) / max(len(who), 1), 1e-6)
        # Four usual answers are added to each member's own.
        totals = np.bincount(who, distances / self.usual, len(self.voices)) + 4
        self.voices = ((np.bincount(who, None, len(totals)) + 4) / totals).clip(0.05, 4) ** 2

    def _fit_levels(self, answers: Answers, z: np.ndarray) -> None:
        """Compare how each member's distances fall with how they would under simulated faults."""
        rng, members, levels = np.random.default_rng(0), len(self.voices), len(QUANTILES) + 1
        well, unrelated = (
            _measure(answers.starts, answers.who, own, z, self.voices, self.usual)
            for own in (z, z.take(rng.permutation(z.shape[1]), 1))
        )
        who, unrelated, well = (each[well >= 0] for each in (answers.who, unrelated, well))
        self.edges = np.quantile(np.r_[well[:: len(well) // 50_000 + 1], 0], QUANTILES) + 1e-6
        far = well + 6 * np.median(np.r_[self.edges, 0.5]) * rng.exponential(1, len(well))
        graded = [np.searchsorted(self.edges, each) for each in (well, unrelated, far)]
        shares = np.stack([np.bincount(each, None, levels) + 1 for each in graded], 1)
        shares = shares / shares.sum(0)
        own = np.bincount(who * levels + graded[0], None, members * levels).reshape(members, -1)
        own = own + BORROWED * shares[:, 0]
        ratios = shares[:, 1:] / (own / own.sum(1, keepdims=True))[..., None]
        self.ratios = ratios.clip(0.01, 50).astype(np.float32)

    @property
    def numbers(self) -> bool:
        return self.width == 1


class CrowdMonitor:
    """Attributes are replaced and never changed, so a shallow copy is a snapshot."""

    def __init__(self, reference: CrowdBaseline, trusted: np.ndarray) -> None:
        self.trusted = trusted
        self.reference, self.rows = reference, 0
        self.state, self.hardship = np.zeros((len(reference.voices), STATE)), 0.0

    def health(self) -> list[Health]:
        found = [Health()] * len(self.state)
        for k in np.flatnonzero(self.state[:, STANDING]):
            found[k] = _health(*self.state[k, STANDING:])
        return found

    def step(self, answers: Answers, log: Log) -> np.ndarray:
        """Which answers to use."""
        norms, self.state = self.reference, self.state.copy()
        used = answers.passed(norms.mask_outliers)
        changes, self.hardship = _follow(
            answers.starts, answers.who, norms.embed(answers.values[None])[0], norms.voices,
            norms.usual, norms.edges, norms.ratios, self.trusted, self.state, self.hardship,
            self.rows, used,
        )  # fmt: skip
        log += [
            (row, {k: _health(standing, onset)}) for row, k, standing, onset in changes.tolist()
        ]
        self.rows += len(answers.starts) - 1
        return used | self.trusted[answers.who]

    def forget(self, k: int) -> None:
        self.state = self.state.copy()
        self.state[k] = 0, 0, 0, self.rows


def _health(standing: float, onset: float) -> Health:
    return Health(STANDINGS[int(standing)], DISAGREES, int(onset)) if standing else Health()


@helper
def _compare(
    own: np.ndarray,
    z: np.ndarray,
    first: int,
    voices: np.ndarray,
    usual: float,
    distances: np.ndarray,
) -> None:
    """How far, squared, each of one row's answers in `own` lies from the others in `z`; -1 without
    a witness. Given the `usual` distance, it is over what the others' disagreement excuses."""
    count, total, energy, scatter = len(voices), 0.0, 0.0, 0.0
    for a in range(count):
        total, energy, distances[a, 0], distances[a, 1] = (
            total + voices[a],
            energy + voices[a] ** 2,
            0,
            0,
        )
    for c in range(len(z)):
        mean = 0.0
        for a in range(count):
            mean += voices[a] * z[c, first + a] / max(total, 1e-12)
        for a in range(count):
            gap, rest = z[c, first + a] - mean, max(total - voices[a], 1e-12)
            distances[a, 0] += (own[c, first + a] - mean + gap * voices[a] / rest) ** 2
            distances[a, 1] += gap**2
            scatter += voices[a] * gap**2
    for a in range(count):
        rest = total - voices[a]
        if rest < 1e-9:
            distances[a, 0] = -1
        elif usual:
            spread = max(scatter - voices[a] * distances[a, 1] * total / rest, 0) / rest
            witnesses = max(rest**2 / max(energy - voices[a] ** 2, 1e-18), 1)
            distances[a, 0] /= (usual / witnesses + spread) * (1 + 1 / witnesses)


@kernel
def _measure(
    starts: np.ndarray,
    who: np.ndarray,
    own: np.ndarray,
    z: np.ndarray,
    voices: np.ndarray,
    usual: float,
) -> np.ndarray:
    found, heard, distances = np.empty(len(who)), np.empty(len(voices)), np.empty((len(voices), 2))
    for i in range(len(starts) - 1):
        first, count = starts[i], starts[i + 1] - starts[i]
        for a in range(count):
            heard[a] = voices[who[first + a]]
        _compare(own, z, first, heard[:count], usual, distances)
        for a in range(count):
            found[first + a] = distances[a, 0]
    return found


@helper
def _cautious(ratio: float) -> float:
    """Three quarters of the evidence, since a member's answers share its habits."""
    return 0.98 * np.sqrt(ratio * np.sqrt(ratio))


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
    heard, distances = np.empty(len(voices)), np.empty((len(voices), 2))
    changes, changed = np.empty((len(who), 4), np.int64), 0
    for i in range(len(starts) - 1):
        first, count = starts[i], starts[i + 1] - starts[i]
        for a in range(count):
            k = who[first + a]
            heard[a] = voices[k] * used[first + a] * (MUTED if state[k, STANDING] else 1)
        _compare(z, z, first, heard[:count], usual, distances)
        for a in range(count):
            k, level = who[first + a], 0
            if distances[a, 0] >= 0:
                for edge in edges:
                    level += distances[a, 0] > edge
                unrelated, far = ratios[k, level, 0], ratios[k, level, 1]
                well = 1 / (1 - hardship + hardship * unrelated)
                if not state[k, STANDING]:  # a step up the likelihood's gradient
                    hardship = min(max(hardship + STEP * (unrelated - 1) * well, 0.0), 0.9)
                unrelated = (state[k, 0] + layout.ONSET_RATE) * _cautious(unrelated * well)
                far = (state[k, 1] + layout.ONSET_RATE) * _cautious(far * well)
                share = 1 / (1 + layout.RECOVERY_RATE * (unrelated + far))
                state[k, 0], state[k, 1], odds = unrelated * share, far * share, unrelated + far
                was = state[k, STANDING]
                now = 0 if odds < _CLEARED else max(was, (odds > 1) + (odds > _SURE))
                now = min(now, 1) if trusted[k] else now
                if odds < layout.QUIET:
                    state[k, ONSET] = first_row + i + 1
                if now != was:
                    line, changed, state[k, STANDING] = changes[changed], changed + 1, now
                    line[0], line[1], line[2], line[3] = first_row + i, k, now, state[k, ONSET]
            used[first + a] &= state[k, STANDING] == 0
    return changes[:changed], hardship
