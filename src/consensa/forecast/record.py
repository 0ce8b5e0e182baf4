"""A fitted forecaster in the saved file. It holds statistics of the errors, and no truth."""

from typing import Any

import numpy as np

from consensa.engine import Options
from consensa.forecast.baseline import Baseline
from consensa.forecast.bias import Bias, Damping
from consensa.forecast.floor import Floor
from consensa.forecast.intervals import HEIGHTS, PRIOR_SLOPES, ErrorLaw
from consensa.forecast.layout import Columns
from consensa.forecast.model import Model
from consensa.forecast.pooling import MEDIAN, Pool
from consensa.forecast.stacking import Stack
from consensa.forecast.table import ALL, COLUMN, HORIZON, SERIES, Lookup
from consensa.forecast.times import Calendar
from consensa.forecast.widths import Widths
from consensa.panel import Task
from consensa.saving import FORECASTER
from consensa.saving.document import OPTIONS
from consensa.saving.fields import (
    FLAG,
    REAL,
    TEXT,
    Array,
    Converted,
    Each,
    Field,
    Optional,
    Record,
    Scope,
    Size,
    read_entry,
    require,
)
from consensa.saving.intervals import HISTOGRAM
from consensa.saving.methods import CHOICE


class _Labels(Field):
    """Text that names the groups, and so gives their number. It is a list, since an array would
    pad every name to the longest."""

    def write(self, value: np.ndarray) -> list[str]:
        return value.tolist()

    def read(self, saved: Any, scope: Scope) -> np.ndarray:
        require(isinstance(saved, list) and set(map(type, saved)) == {str}, "they are not text")
        scope["groups"] = len(saved)
        return np.array(saved, object)


def _lookup(*each: Size) -> Record:
    def build(attributes: dict[str, Any], scope: Scope) -> Lookup:
        require(attributes["by"] in scope["groupings"], "it is by an unknown column")
        return Lookup(**attributes)

    table = Array("groups", *each)
    return Record(
        Lookup, build, by=("by", TEXT), labels=("labels", _Labels()), table=("table", table)
    )


def _model(attributes: dict[str, Any], scope: Scope) -> Model:
    model = Model(members=scope["names"], key_columns=scope["key_columns"], **attributes)
    options: Options = model.options
    options.check(Task.REGRESSION, labelled=True)
    require(model.calendar.period > 0, "the period is not positive")
    require((model.widths.factors > 0).all(), "a width is not positive")
    np.busdaycalendar(model.calendar.weekdays)  # This refuses what is no week.
    require(0 <= model.pool.trim <= MEDIAN, "the trim is out of range")
    require(model.baseline is not None or not options.self_correct, "the baseline is missing")
    return model


_NAMES = Converted(Each(TEXT), list, list)
_COLUMNS = Record(
    Columns,
    id=("id_col", Converted(_NAMES, np.atleast_1d, lambda ids: ids[0] if len(ids) == 1 else ids)),
    time=("time_col", TEXT),
    cutoff=("cutoff_col", TEXT),
    target=("target_col", TEXT),
    members=("members", Optional(_NAMES)),
    name=("name", TEXT),
)
_BASELINE = Record(
    Baseline,
    series=("labels", _Labels()),
    level=("level", Array("groups")),
    magnitude=("magnitude", Array("groups")),
    noise=("noise", Array("groups")),
    least_noise=("least_noise", REAL),
    usual_gaps=("usual", Array("groups", "members")),
    usual_gaps_elsewhere=("usual_elsewhere", Array("members")),
    reach=("reach", Array("members")),
)
_ERRORS = Record(
    ErrorLaw,
    least=("least", REAL),
    slopes=("slopes", Array(len(PRIOR_SLOPES))),
    factors=("factors", Each(_lookup())),
    known_series=("known", HISTOGRAM),
    new_series=("new", HISTOGRAM),
    zero_shares=("zeros", Array(len(HEIGHTS))),
)
_FLOOR = Record(
    Floor,
    signed=("signed", _lookup()),
    others_signed=("others_signed", FLAG),
    rests_on_zero=("rests_on_zero", FLAG),
)
_POOL = Record(Pool, trim=("trim", REAL), skills=("skills", Each(_lookup("members"))))
_BIAS = Record(Bias, amounts=("amounts", _lookup()), relative=("relative", FLAG))
_DAMPING = Record(Damping, series=("series", _lookup(2)), slope=("slope", REAL))
_CALENDAR = Record(
    Calendar, dated=("dated", FLAG), period=("period", REAL), weekdays=("weekdays", TEXT)
)
_WIDTHS = Record(Widths, reach=("reach", Array("levels")), factors=("factors", Array("levels")))
_STACK = Record(Stack, coefficients=("coefficients", Array("members")))
_MODEL = Record(
    Model,
    _model,
    options=("options", OPTIONS),
    calendar=("calendar", _CALENDAR),
    unrelated=("unrelated", Each(TEXT)),
    choice=("choice", CHOICE),
    baseline=("baseline", Optional(_BASELINE)),
    pool=("pool", _POOL),
    biases=("biases", Each(_BIAS)),
    damping=("damping", Optional(_DAMPING)),
    stack=("stack", Optional(_STACK)),
    widths=("widths", _WIDTHS),
    highest_probability=("highest_probability", REAL),
    errors=("errors", Optional(_ERRORS)),
    floor=("floor", Optional(_FLOOR)),
)


def write(columns: Columns, model: Model) -> dict[str, Any]:
    return {
        "layout": FORECASTER,
        "columns": _COLUMNS.write(columns),
        "members": Each(TEXT).write(model.members),
        "series_columns": Each(TEXT).write(model.key_columns),
        "model": _MODEL.write(model),
    }


def read(document: dict[str, Any]) -> tuple[Columns, Model]:
    members = read_entry(document, "members", Each(TEXT), {})
    key_columns = read_entry(document, "series_columns", Each(TEXT), {})
    scope = {
        "names": members,
        "members": len(members),
        "key_columns": key_columns,
        "groupings": (ALL, HORIZON, SERIES, *(COLUMN + name for name in key_columns)),
    }
    return read_entry(document, "columns", _COLUMNS, {}), read_entry(
        document, "model", _MODEL, scope
    )
