"""Put every held-out row through every stage."""

from dataclasses import dataclass

import numpy as np

from consensa.panel import Task
from consensa.planning import calibration
from consensa.planning.cells import Cells
from consensa.planning.chain import Chain, Policy
from consensa.planning.held_out import HeldOut
from consensa.planning.subsets import verdicts
from consensa.planning.teams import members_of, stages_of

CALIBRATED_VALUES = 100_000  # A correction has few coefficients, so more rows add little.


@dataclass
class Stages:
    """Arrays end in (stages, rows), and say what holds once that stage's teams were asked."""

    cells: Cells
    corrections: np.ndarray
    places: np.ndarray  # the cell
    regret: np.ndarray  # for each aim
    scores: np.ndarray  # the error and the loss
    verdicts: np.ndarray  # the number, or the likeliest class
    doubts: np.ndarray

    @classmethod
    def measure(cls, rows: HeldOut, teams: np.ndarray) -> "Stages":
        count = 2 << teams.max()
        shape = count, len(rows.target)
        cells = Cells.start(rows.task, rows.block, rows.used, rows.everyone, rows.open_ended)
        if rows.task is Task.CLASSIFICATION:
            width = calibration.SHAPES + rows.everyone.shape[1]
        else:
            is_quantile = rows.labelled and rows.number_loss.quantile is not None
            width = cells.group_count if is_quantile else 0
        self = cls(
            cells,
            np.zeros((count, width)),
            np.zeros(shape, np.int32),
            np.empty((2, *shape)),
            np.empty((2, *shape)),
            np.empty(shape),
            np.empty(shape),
        )
        for stage in range(count):
            members = members_of(teams, stage)
            used = rows.in_use(members)
            reached = stages_of(teams, used)
            output = rows.output(members)
            if width and 0 < stage < count - 1:
                self.corrections[stage] = _calibrate(rows, cells, output, reached == stage)
            # Votes have few patterns, and each fold's method gives a pattern another doubt. Cells
            # cut by those would each hold one fold, and miss the doubt that it has in service.
            placed = rows.output(members, held_out=False) if rows.open_ended else None
            if width and (reached < count - 1).any():
                correction = self.corrections[reached], cells.bounds
                output = calibration.apply(output, *correction)
                placed = None if placed is None else calibration.apply(placed, *correction)
            keys = cells.keys(reached, rows.block, used, output if placed is None else placed)
            if stage:
                cells.cut(stage, keys[reached == stage], count)
            self.places[stage] = cells.find(keys)
            self.regret[:, stage] = rows.regret(output)
            self.scores[:, stage] = rows.scores(output)
            self.verdicts[stage] = verdicts(output)
            self.doubts[stage] = keys % 1
        return self

    def chain(self, weight: np.ndarray) -> Chain:
        return Chain.fit(self.cells.stages, self.places, self.regret, self.doubts, weight)

    def follow(self, policy: Policy, rows: np.ndarray) -> np.ndarray:
        """The teams that a policy asks about these rows, as stages: (multipliers, rows)."""
        multipliers = np.arange(policy.ask.shape[2])[:, None]
        asked = np.zeros((len(multipliers), len(rows)), np.uint8)
        for team, ask in zip(policy.order, policy.ask, strict=True):
            asked |= ask[self.places[asked, rows], multipliers].astype(np.uint8) << team
        return asked


def _calibrate(rows: HeldOut, cells: Cells, output: np.ndarray, reached: np.ndarray) -> np.ndarray:
    found = np.flatnonzero(reached)
    found = found[:: 1 + len(found) * output.shape[1] // CALIBRATED_VALUES]
    output, weight = output[found], rows.weight[found]
    quantile = rows.number_loss.quantile
    if quantile is not None:
        return calibration.fit_quantile(output, rows.target[found], weight, cells.bounds, quantile)
    return calibration.fit_probabilities(output, rows.class_shares(found) * weight, rows.open_ended)
