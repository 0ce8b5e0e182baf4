"""From a fitted model and its rows, labelled or not, to plans."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from consensa.engine import Model
from consensa.engine.crowd import CrowdModel
from consensa.errors import InputError
from consensa.methods.examples import Examples
from consensa.planning import teams, tradeoff
from consensa.planning.chain import LOSS, Chain
from consensa.planning.dissent import Dissent
from consensa.planning.held_out import HeldOut
from consensa.planning.plans import Plans
from consensa.planning.stages import Stages
from consensa.planning.validation import CrossValidation
from consensa.stats.folds import FOLDS

LEAST_ROWS = 2 * FOLDS  # Each fold needs more than one row.
# Multipliers are this factor apart. Rows are shared out between neighbours, so finer steps gain
# nothing. The limit on their count bounds a fit's time where costs span many orders of magnitude.
MULTIPLIER_STEP = 1.25
MOST_MULTIPLIERS = 120
# A gain below this share of the regret of asking nobody is not worth the dearest team's cost.
SMALLEST_GAIN = 1e-4


def fit(model: Model, examples: Examples) -> Plans:
    """Plan for the costs in the model's options, on the rows that it was fitted on."""
    costs = read_costs(model.options.costs, model.members)
    if isinstance(model, CrowdModel):
        raise InputError(
            "costs need members that answer most rows, to learn whom to ask next; "
            "these each answer only a few."
        )
    labelled = not np.isnan(examples.target).all()
    examples = examples.labelled() if labelled else examples
    if len(examples) < LEAST_ROWS:
        kind = "labelled rows" if labelled else "rows"
        raise InputError(
            f"costs need at least {LEAST_ROWS} {kind} that some member answered; "
            f"there are {len(examples)}."
        )
    rows = HeldOut(model, examples, costs)

    def regret(members: list[int]) -> float:
        output = rows.output(np.isin(np.arange(len(costs)), members))
        return float(rows.regret(output)[LOSS] @ rows.weight)

    team_of = teams.form(costs, regret)
    team_costs = np.bincount(team_of, costs)
    stages = Stages.measure(rows, team_of)
    chain = stages.chain(rows.weight)
    multipliers = _multipliers(chain, team_costs)
    validation = CrossValidation(rows, stages, chain, team_costs, multipliers)
    auto, best_member, floor, lines, listed = tradeoff.assess(
        validation, model.members, costs, team_of
    )
    rate = model.options.max_error_rate
    bars = None if rate is None else np.array([validation.bar(each, rate) for each in listed])
    return Plans(
        costs=costs,
        teams=team_of,
        cells=stages.cells,
        corrections=stages.corrections,
        chain=chain,
        multipliers=multipliers,
        dissent=Dissent.fit(rows, stages, team_of, team_costs),
        auto=auto,
        best_member=best_member,
        tradeoff=lines,
        floor=floor,
        bars=bars,
    )


def read_costs(costs: Any, members: tuple[str, ...]) -> np.ndarray:
    """A cost for each member, in their order."""
    if not isinstance(costs, Mapping) and not hasattr(costs, "items"):
        raise InputError(
            f"costs is {costs!r}; it must map each member's name to its cost for one row. "
            "Only an ensemble can measure them, with costs='time'."
        )
    given = {str(name): cost for name, cost in costs.items()}
    for name, cost in given.items():
        if name not in members:
            raise InputError(f"costs names {name!r}, which is no member.", member=name)
        if not isinstance(cost, Real) or not 0 <= float(cost) < math.inf:
            raise InputError(
                f"member {name!r} costs {cost!r}; it must be a number, 0 or more.", member=name
            )
    for name in members:
        if name not in given:
            raise InputError(f"member {name!r} has no cost; give 0 if it is free.", member=name)
    return np.array([given[name] for name in members], float)


def _multipliers(chain: Chain, costs: np.ndarray) -> np.ndarray:
    """From one at which only the cheapest team is asked, to one at which any gain is bought."""
    steps = np.diff(np.unique(np.r_[0, costs]))
    largest = np.abs(chain.regret).max()
    if not len(steps) or not largest:
        return np.ones(1)
    highest = 4 * largest / steps.min()
    lowest = SMALLEST_GAIN * (np.abs(chain.regret[:, 0]).min() or largest) / costs.max()
    count = min(int(np.log(highest / lowest) / np.log(MULTIPLIER_STEP)), MOST_MULTIPLIERS)
    return np.geomspace(highest, lowest, count)
