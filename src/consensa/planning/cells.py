"""What a plan knows about a row: its stage, its group and how much doubt is left.

The group is the leading class, or the range that a number lies in. The doubt is the probability of
the other classes, or how far the members lie from their blend. A *cell* is a range of doubt in one
group at one stage. Cell 0 holds the rows that nobody has answered.
"""

from dataclasses import dataclass

import numpy as np

from consensa.panel import Task

CELL_ROWS = 30  # Fewer would make a cell's averages too noisy to act on.
GROUP_ROWS = 4 * CELL_ROWS  # A group needs a few cells to be of use, so rarer classes share one.
MOST_GROUPS = 32  # A key's whole part is `stage * MOST_GROUPS + group`, and files hold keys.
MOST_NUMBER_GROUPS = 8  # Errors change slowly with the size of a number.
MOST_RANGES = 24  # Finer ranges of doubt in one group would all get the same decision.
MOST_CELLS = 6400  # Over all stages. The time to solve for a policy grows with their count.
ALMOST_ONE = 1 - 1e-9  # The greatest doubt must not spill into the next group's keys.


@dataclass
class Cells:
    """`edges` are the cells' lowest keys, in order. A key is a whole number for the stage and the
    group, plus the doubt."""

    groups: np.ndarray  # each class's; empty for numbers
    bounds: np.ndarray  # where one group of numbers ends and the next begins
    unit: float  # a typical distance between members' numbers
    edges: np.ndarray

    @classmethod
    def start(
        cls, task: Task, block: np.ndarray, used: np.ndarray, output: np.ndarray, alike: bool
    ) -> "Cells":
        """Choose the groups from what everyone says together. `cut` then adds each stage. Classes
        that are all `alike`, as the codes of open-ended answers are, make one group."""
        root = np.zeros(1)
        if task is Task.REGRESSION:
            count = int(np.clip(len(output) // GROUP_ROWS, 1, MOST_NUMBER_GROUPS))
            bounds = np.unique(np.quantile(output, np.arange(1, count) / count))
            unit = float(np.median(_distance(block, used, output))) or 1.0
            return cls(np.empty(0, int), bounds, unit, root)
        rows = np.bincount(output.argmax(1), minlength=output.shape[1])
        common = np.argsort(-rows, kind="stable")[: MOST_GROUPS - 1]
        common = common[rows[common] >= (np.inf if alike else GROUP_ROWS)]
        groups = np.full(len(rows), len(common))
        groups[common] = np.arange(len(common))
        return cls(groups, np.empty(0), 1.0, root)

    def __len__(self) -> int:
        return len(self.edges)

    @property
    def group_count(self) -> int:
        return int(self.groups.max()) + 1 if len(self.groups) else len(self.bounds) + 1

    @property
    def stages(self) -> np.ndarray:
        """Each cell's stage."""
        return self.edges.astype(int) // MOST_GROUPS

    def keys(
        self, stages: np.ndarray, block: np.ndarray, used: np.ndarray, output: np.ndarray
    ) -> np.ndarray:
        if len(self.groups):
            leader = output.argmax(1)
            group = self.groups[leader]
            doubt = 1 - output[np.arange(len(output)), leader]
        else:
            group = np.searchsorted(self.bounds, output[:, 0])
            distance = _distance(block, used, output)
            doubt = distance / (distance + self.unit)
        keys = stages * MOST_GROUPS + group + np.clip(doubt, 0, ALMOST_ONE)
        return np.where(stages > 0, keys, 0)

    def find(self, keys: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, keys, side="right") - 1

    def cut(self, stage: int, keys: np.ndarray, stages: int) -> None:
        """Add a stage's cells, from the keys of its rows. All `stages` come in order."""
        keys = np.sort(keys)
        starts = stage * MOST_GROUPS + np.arange(self.group_count)
        parts = np.split(keys, np.searchsorted(keys, starts[1:]))
        size = max(CELL_ROWS, len(keys) * stages / MOST_CELLS)
        inner = [_ranges(part, size) for part in parts]
        self.edges = np.r_[self.edges, np.unique(np.concatenate([starts, *inner]))]


def _distance(block: np.ndarray, used: np.ndarray, output: np.ndarray) -> np.ndarray:
    """The mean distance of the members in use from their blend, or 0 for a lone member."""
    count = used.sum(0)
    total = np.where(used, np.abs(block[:, 0] - output[:, 0]), 0).sum(0)
    return np.where(count > 1, total / np.maximum(count, 1), 0)


def _ranges(keys: np.ndarray, size: float) -> np.ndarray:
    """Where to cut one group's sorted keys. Ranges are narrow where the doubt is, since the few
    doubtful rows among many sure ones are the ones to tell apart."""
    count = min(int(len(keys) / size), MOST_RANGES)
    if count < 2:
        return np.empty(0)
    mass = np.cumsum(np.sqrt(keys % 1))
    wanted = np.searchsorted(mass, mass[-1] * np.arange(1, count) / count)
    wanted = np.minimum(wanted, len(keys) - CELL_ROWS // 2 * np.arange(count - 1, 0, -1))
    # An edge lies halfway to the next lower key, so that rounding cannot move a tie across it.
    firsts = np.searchsorted(keys, keys[wanted] - 1e-9)
    firsts = firsts[firsts > 0]
    return (keys[firsts - 1] + keys[firsts]) / 2
