"""The record of prediction intervals. It holds statistics of the errors, and no label."""

from consensa.engine.intervals import Intervals, histogram, widths
from consensa.engine.intervals.deviations import MemberScales
from consensa.engine.intervals.histogram import Histogram
from consensa.engine.intervals.widths import Widths
from consensa.saving.fields import REAL, WHOLE, Array, Record, Scope, require
from consensa.saving.methods import METHOD
from consensa.saving.numbers import BOUNDS


def _scales(attributes: dict, scope: Scope) -> MemberScales:
    require((attributes["weights"] >= 0).all(), "some weights are negative")
    return MemberScales(**attributes)


_SCALES = Record(
    MemberScales,
    _scales,
    weights=("weights", Array("members")),
    usual_distances=("usual", Array("members")),
    leading=("leading", Array("leading", dtype=int, below="members")),
)
_WIDTHS = Record(
    Widths,
    floors=("floors", Array(2)),
    knots=("knots", Array(widths.KNOTS)),
    absence_coefficients=("absence", Array("absences")),
    ranges=("ranges", Array(2, "features")),
    coefficients=("coef", Array(2, lambda scope: 1 + scope["features"])),
)
HISTOGRAM = Record(
    Histogram, shares=("shares", Array(len(histogram.EDGES) - 1)), rows=("rows", REAL)
)


def _intervals(attributes: dict, scope: Scope) -> Intervals:
    attributes.setdefault("snapshot", scope.get("method"))
    intervals = Intervals(**attributes)
    leading = len(intervals.scales.leading)
    sizes = len(intervals.widths.absence), intervals.widths.ranges.shape[1]
    expected = widths.OTHER_ABSENCES + leading, widths.OTHER_FEATURES + widths.KNOTS - 1 + leading
    require(sizes == expected, "the widths do not fit the members")
    return intervals


_FIELDS = {
    "ruler": ("scales", _SCALES),
    "widths": ("widths", _WIDTHS),
    "errors": ("errors", HISTOGRAM),
    "bounds": ("label_bounds", BOUNDS),
}
FITTED = Record(Intervals, _intervals, **_FIELDS)
LEARNT = Record(
    Intervals, _intervals, **_FIELDS, snapshot=("snapshot", METHOD), labelled=("labelled", WHOLE)
)
