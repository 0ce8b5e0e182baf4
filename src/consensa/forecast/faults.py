"""Which members are broken on which paths.

A path's distance is its mean gap from the members' median, in scales (see `baseline`). It is judged
against the member's usual distance and the other paths of its origin, never by the order of rows.
A large distance alone is dissent. It is a fault if it is extreme, or if a mechanical cause fits it.
"""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from consensa.forecast.baseline import FAR, LONE_FACTOR, Norms
from consensa.forecast.findings import Fault, Findings
from consensa.forecast.gaps import Gaps
from consensa.forecast.table import Forecasts, ratio
from consensa.stats.units import common_ratio

# These are multiples of the member's usual distance, which sound members often double. A slight
# rise tells only beside other evidence, and on most series at once.
SLIGHT, UNUSUAL, VERY_UNUSUAL = 1.3, 2.5, 5.0
VERY_FAR = 3 * FAR  # Truths seldom lie so many scales from the centre, so it is seldom knowledge.
WILD = 50.0  # So many scales on any one row are a fault, whatever the member usually does.
UNHEARD_OF = 30.0  # Even an epidemic seldom reaches this many times its series' usual level.

COMMON_FACTOR = 1.5  # A factor on most paths means other units from here on, as miles do.
FACTOR_SCATTER = 0.25  # Its logarithm must vary by less than this share from series to series.
REPAIR_SLACK = 0.1  # It is taken for a power of ten if its logarithm is this near to one.
AGREEMENT = 0.25  # A ratio to the others means much if their spread is below this of their level.

# Undoing a shift must leave less than this of the gaps' variance, where a sound member's grows: on
# one path, on most paths, or on most paths whose gaps have also grown.
LONE_SHIFT, CLEAR_SHIFT, FAINT_SHIFT = 0.35, 0.5, 0.8
SHORTEST_SHIFT = 4  # A path of fewer rows has no shape.
SHORTEST_LONE_SHIFT = 6  # A shorter one fits a shift by chance too often to stand alone.

MATCH = 0.35  # A path fits another series if its gap there is this share of the gap to its own.
MOST_MATCHED = 300  # Only so many stray paths are looked for, since each is compared with all.

MOST = 0.7  # This share of an origin's paths counts as most: no fault shows on flat series.
MANY = 0.2  # This share is far more than a sound member is ever found broken on.
ENOUGH_PATHS = 5  # With fewer, one cannot speak of most or many.
TIE = 1.5  # If two members' gaps differ by a smaller factor, neither is to blame.
_MECHANICAL = (Fault.LATE, Fault.EARLY, Fault.OTHER_SERIES, Fault.REPAIRED)


class _Origins:
    """Figures over each member's paths of one origin, given back for each path."""

    def __init__(self, forecasts: Forecasts) -> None:
        cutoffs = forecasts.cutoff[forecasts.path_starts]
        self.of_path = np.unique(cutoffs, return_inverse=True)[1]
        paths = np.arange(len(cutoffs) + 1)
        self._summing = sparse.csc_array((np.ones(len(cutoffs)), self.of_path, paths))

    def mostly(self, holds: np.ndarray, among: np.ndarray, share: float = MOST) -> np.ndarray:
        count = self._summing @ among
        most = (count >= ENOUGH_PATHS) & (self._summing @ (holds & among) >= share * count)
        return most[self.of_path]

    def groups(self, marked: np.ndarray) -> list[tuple[np.ndarray, int]]:
        """The marked paths of each member and origin that has any, with the member."""
        members, paths = np.nonzero(marked.T)
        keys = members * len(marked) + self.of_path[paths]
        order = np.argsort(keys, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
        return [(paths[part], int(members[part[0]])) for part in parts if len(part)]


def find(
    forecasts: Forecasts, gaps: Gaps, norms: Norms, trusted: np.ndarray, *, search: bool
) -> Findings:
    """`search` also looks for each stray path among the other series, which takes longer."""
    origins = _Origins(forecasts)
    answered = ~np.isnan(gaps.mean)
    distance = ratio(gaps.mean, norms.scale)
    raised = distance > UNUSUAL * norms.usual
    unusual = raised & (distance > 1)
    fault = np.zeros(distance.shape, np.int8)
    factor = gaps.factor.copy()

    # Each rule overrules those above it, since it says more about the cause.
    far = unusual & (distance > FAR)
    fault[far | (unusual & (distance > VERY_UNUSUAL * norms.usual))] = Fault.DISSENT
    fault[raised & origins.mostly(raised, answered)] = Fault.DISSENT
    fault[unusual & (distance > VERY_FAR)] = Fault.FAR
    fault[answered & origins.mostly(far, answered)] = Fault.FAR
    fault[ratio(gaps.largest, norms.scale) > WILD] = Fault.WILD
    _mark_shifts(fault, gaps, origins, raised, distance > SLIGHT * norms.usual)
    plain = (unusual & _agreed(gaps)) | (fault > Fault.NONE)
    plain &= gaps.magnitude > norms.demand  # One whole demand is many times a sparse series' mean.
    fault[plain & _comparable(gaps) & _beyond(gaps.factor, LONE_FACTOR)] = Fault.UNITS
    # A member that is broken on many series loses the benefit of the doubt on the others.
    widespread = origins.mostly(fault > Fault.DISSENT, answered, MANY)
    fault[widespread & raised & (fault <= Fault.DISSENT)] = Fault.FAR
    if search:
        # Single values fit another series too easily, unless they are far from their own.
        stray = np.where(gaps.answers > 1, unusual, far)
        _mark_other_series(fault, forecasts, gaps, origins, stray)
    fault[unusual & _agreed(gaps) & (gaps.factor == 0)] = Fault.ZEROS
    _mark_common_units(fault, factor, gaps, norms, origins, raised)

    fault = _pardon(fault, gaps, norms, trusted)
    # A sole member has no peers, so only its series' past can speak against it.
    growth = ratio(gaps.magnitude, norms.past, np.nan)
    unchecked = (answered.sum(1, keepdims=True) == 1) & (growth > UNHEARD_OF)
    fault[unchecked], factor[unchecked] = Fault.UNCHECKED, growth[unchecked]
    return Findings(fault, factor)


def _pardon(fault: np.ndarray, gaps: Gaps, norms: Norms, trusted: np.ndarray) -> np.ndarray:
    answered = ~np.isnan(gaps.mean)
    # Truths outrank agreement. But foreseeing a few promotions does not excuse a shift.
    borne_out = (norms.reach > 0) & (gaps.largest <= norms.reach * norms.scale)
    mechanical = np.isin(fault, _MECHANICAL) & (norms.usual < FAR)
    mechanical &= gaps.mean > UNUSUAL * norms.usual * norms.scale
    fault[borne_out & ~mechanical] = Fault.NONE
    fault[(fault > Fault.NONE) & trusted] = Fault.DISSENT
    # Two members that are equally far from their centre cannot be told apart.
    tied = (answered.sum(1) <= 2)[:, None] & (gaps.mean <= TIE * gaps.spread[:, None])
    fault[(fault > Fault.NONE) & tied] = Fault.DISSENT
    # The many are not overruled by the few, so somebody always answers.
    acted = (fault > Fault.DISSENT) & (fault != Fault.REPAIRED)
    fault[acted & (2 * acted.sum(1) > answered.sum(1))[:, None]] = Fault.DISSENT
    return fault


def _mark_shifts(
    fault: np.ndarray, gaps: Gaps, origins: _Origins, raised: np.ndarray, slightly: np.ndarray
) -> None:
    testable = (gaps.answers >= SHORTEST_SHIFT) & np.isfinite(gaps.if_late)
    long = testable & (gaps.answers >= SHORTEST_LONE_SHIFT)
    for kind, left in ((Fault.LATE, gaps.if_late), (Fault.EARLY, gaps.if_early)):
        common = origins.mostly((left < FAINT_SHIFT) & slightly & long, testable)
        common |= origins.mostly((left < CLEAR_SHIFT) & (raised | long), testable)
        fault[(common & (gaps.answers > 0)) | (long & raised & (left < LONE_SHIFT))] = kind


def _comparable(gaps: Gaps) -> np.ndarray:
    """A forecast of zero is in no units."""
    return np.isfinite(gaps.factor) & (gaps.factor > 0)


def _agreed(gaps: Gaps) -> np.ndarray:
    return gaps.spread[:, None] < AGREEMENT * gaps.magnitude


def _beyond(factor: np.ndarray, least: float) -> np.ndarray:
    return (factor > least) | (factor < 1 / least)


def _mark_common_units(
    fault: np.ndarray,
    factor: np.ndarray,
    gaps: Gaps,
    norms: Norms,
    origins: _Origins,
    raised: np.ndarray,
) -> None:
    """A power of ten is undone. Any other factor cannot be told from the member's own bias."""
    comparable = _comparable(gaps)
    common = origins.mostly(_beyond(gaps.factor, COMMON_FACTOR) & raised, comparable)
    common |= origins.mostly(_beyond(gaps.factor, LONE_FACTOR), comparable)
    for paths, member in origins.groups(common & (gaps.answers > 0)):
        compared = paths[comparable[paths, member]]
        powers = np.log10(gaps.factor[compared, member])
        power = np.log10(common_ratio(gaps.factor[compared, member]))
        if np.median(np.abs(powers - power)) > FACTOR_SCATTER * abs(power):
            continue
        # Twelve months' worth is near ten, and so is a warm day in kelvin over one in Celsius.
        left = np.abs(10 ** (powers - round(power)) - 1) * gaps.magnitude[compared, member]
        fits = np.median(ratio(left, norms.scale[compared, 0])) < 1
        exact = fits and abs(power - round(power)) < REPAIR_SLACK
        # The member's other series, if there are any, may be in the right units.
        affected = paths[_beyond(gaps.factor[paths, member], 10 ** abs(power / 2))]
        fault[affected, member] = Fault.REPAIRED if exact else Fault.UNITS
        factor[affected, member] = 10.0 ** (round(power) if exact else power)


def _mark_other_series(
    fault: np.ndarray, forecasts: Forecasts, gaps: Gaps, origins: _Origins, unusual: np.ndarray
) -> None:
    """A bad join moves paths between series, so a stray path fits the centre of another series on
    which the member strays too. Or it copies one, and the member gives two series the same path."""
    common = np.zeros_like(unusual)
    for paths, member in origins.groups(unusual):
        for length in np.unique(forecasts.path_lengths[paths]):
            alike = paths[forecasts.path_lengths[paths] == length]
            rows = forecasts.path_starts[alike, None] + np.arange(length)
            own = forecasts.points[rows[:MOST_MATCHED], member]
            apart = cdist(own, gaps.centre[rows], "cityblock") / length
            matched = apart.min(1) < MATCH * gaps.mean[alike[:MOST_MATCHED], member]
            if matched.mean() > MOST:
                common[alike, member] = True
            fault[alike[_in_cycles(apart.argmin(1), matched)], member] = Fault.OTHER_SERIES
    answered = ~np.isnan(gaps.mean)
    fault[origins.mostly(common, answered) & answered] = Fault.OTHER_SERIES
    for member in np.flatnonzero((fault == Fault.DISSENT).any(0)).tolist():
        means = forecasts.path_means(forecasts.points[:, member])
        pairs = origins.of_path + 1j * means
        place, counts = np.unique(pairs, return_inverse=True, return_counts=True)[1:]
        copied = (counts[place] > 1) & (means != np.round(means))  # whole numbers often repeat
        fault[copied & (fault[:, member] == Fault.DISSENT), member] = Fault.OTHER_SERIES


def _in_cycles(target: np.ndarray, matched: np.ndarray) -> np.ndarray:
    """The paths that have changed places among themselves. Among thousands of series a stray path
    often fits another by chance, but seldom one whose own path leads back to it."""
    kept = np.flatnonzero(matched)
    while len(still := np.intersect1d(kept, target[kept])) < len(kept):
        kept = still
    return kept
