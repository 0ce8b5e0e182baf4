"""The record of a blend's plans. It holds averages over the fitting rows, and no row or label."""

from dataclasses import replace
from typing import Any

import numpy as np

from consensa.planning.calibration import SHAPES
from consensa.planning.cells import MOST_GROUPS, Cells
from consensa.planning.chain import Chain
from consensa.planning.dissent import Dissent
from consensa.planning.plans import NAMED_BUDGETS, Floor, Line, Plan, Plans
from consensa.planning.teams import MOST_TEAMS
from consensa.saving.fields import (
    REAL,
    TEXT,
    WHOLE,
    Array,
    Each,
    Index,
    Optional,
    Record,
    Scope,
    require,
)


def _cells(attributes: dict[str, Any], scope: Scope) -> Cells:
    cells = Cells(**attributes)
    numbers = scope["classes"] == 1
    require(len(cells.groups) == (0 if numbers else scope["classes"]), "the groups do not fit")
    require((cells.groups >= 0).all() and cells.group_count <= MOST_GROUPS, "too many groups")
    require(cells.unit > 0, "the unit is not positive")
    require(len(cells) and cells.edges[0] == 0, "the first cell is missing")
    require((np.diff(cells.edges) > 0).all(), "the edges are not in order")
    return cells


def _plans(attributes: dict[str, Any], scope: Scope) -> Plans:
    cells = attributes["cells"]
    teams = np.unique(attributes["teams"]).tolist()
    require(teams == list(range(len(teams))) and len(teams) <= MOST_TEAMS, "a team is empty")
    require(cells.stages[-1] + 1 == scope["stages"] == 2 ** len(teams), "the stages do not fit")
    require((attributes["costs"] >= 0).all(), "a cost is negative")
    widths = (0, cells.group_count) if scope["classes"] == 1 else (SHAPES + scope["classes"],)
    require(scope["coefficients"] in widths, "the corrections do not fit")
    dissent = attributes["dissent"]
    require(dissent.limits.shape == (len(teams), scope["stages"]), "the limits do not fit")
    require(dissent.rates.shape[1] == len(cells), "the rates do not fit the cells")
    require(((dissent.rates > 0) & (dissent.rates < 1)).all(), "a rate is no probability")
    chain = replace(attributes.pop("chain"), stages=cells.stages)
    require(chain.regret.shape[1] == len(cells), "the regrets do not fit the cells")
    limits = [len(teams), len(cells), len(cells)]
    require(((chain.moves >= 0) & (chain.moves < limits)).all(), "a move leads nowhere")
    for aim, level, order in (attributes[name] for name in NAMED_BUDGETS):
        require(aim in (0, 1) and 0 <= level <= scope["prices"] - 1, "a plan has no such price")
        require(set(order) <= set(teams), "a plan has no such team")
    listed = len(attributes["tradeoff"]) - scope["members"]
    require(listed > 0 and scope.get("bars", listed) == listed, "the plans' lines do not fit")
    return Plans(**attributes, chain=chain)


def read_spent(saved: dict[str, Any]) -> dict[str, float]:
    """What a service had spent in each calendar period, which its `max_spend` resumes from."""
    spent = {str(period): float(amount) for period, amount in saved.items()}
    require(all(0 <= amount < np.inf for amount in spent.values()), "a sum spent is no amount")
    return spent


_CELLS = Record(
    Cells,
    _cells,
    groups=("groups", Array("groups", dtype=np.int64)),
    levels=("bounds", Array("levels")),
    unit=("unit", REAL),
    edges=("edges", Array("cells")),
)
_CHAIN = Record(
    Chain,
    lambda attributes, scope: Chain(np.empty(0, int), **attributes),  # the cells know the stages
    regret=("regret", Array(2, "cells")),
    sizes=("sizes", Array("cells")),
    doubts=("doubts", Array("cells")),
    moves=("moves", Array("moves", 3, dtype=np.int32)),
    chances=("chances", Array("moves", dtype=np.float32)),
)
_DISSENT = Record(
    Dissent,
    checkers=("checkers", Array("teams", dtype=np.int64, below="teams")),
    limits=("limits", Array("teams", "stages")),
    rates=("rates", Array("teams", "cells", dtype=np.float32)),
)
_PLAN = Record(Plan, aim=("aim", WHOLE), level=("level", REAL), order=("order", Each(WHOLE)))
_LINE = Record(
    Line, plan=("plan", TEXT), cost=("cost", REAL), loss=("loss", REAL), error=("error", REAL)
)
_FLOOR = Record(Floor, member=("member", Index("members")), until=("until", REAL))
PLANS = Record(
    Plans,
    _plans,
    costs=("costs", Array("members")),
    teams=("teams", Array("members", dtype=np.int64)),
    cells=("cells", _CELLS),
    corrections=("corrections", Array("stages", "coefficients")),
    chain=("chain", _CHAIN),
    prices=("multipliers", Array("prices")),
    dissent=("dissent", _DISSENT),
    auto=("auto", _PLAN),
    best_member=("best_member", _PLAN),
    tradeoff=("tradeoff", Each(_LINE)),
    floor=("floor", Optional(_FLOOR)),
    bars=("bars", Optional(Array("bars", finite=False))),
)
