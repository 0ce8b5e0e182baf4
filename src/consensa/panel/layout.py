"""Where each member's values go in a block of rows."""

from collections.abc import Sequence

import numpy as np

from consensa.panel.calibration import Calibration
from consensa.panel.classes import ClassIndex
from consensa.panel.gather import Piece
from consensa.panel.invalid import Unreadable
from consensa.panel.kinds import Kind
from consensa.panel.view import Panel


class Layout:
    """The members, the classes, and the kind and the calibration of each member's output.

    A block has one channel, that is, one line of values, for each member and class.
    """

    def __init__(
        self,
        members: tuple[str, ...],
        classes: np.ndarray | None,
        kinds: tuple[Kind, ...],
        calibration: Calibration | None = None,
        exact: bool = False,
    ) -> None:
        self.members = members
        self.classes = classes
        self.kinds = kinds
        self.task = kinds[0].task
        self.index = None if classes is None else ClassIndex(classes, exact)
        self.width = 1 if classes is None else len(classes)
        self.calibration = calibration or Calibration.neutral(kinds, self.width)
        self.limits = np.empty((0, 2)) if self.calibration is None else self.calibration.limits()
        self.places = {name: k for k, name in enumerate(members)}
        self.channels = np.arange(len(members) * self.width).reshape(len(members), self.width)

    def panel(
        self,
        rows: int,
        pieces: Sequence[Piece],
        forms: np.ndarray,
        blank: np.ndarray | None = None,
        unreadable: Unreadable | None = None,
    ) -> Panel:
        about = self.members, self.classes, self.kinds
        return Panel(*about, rows, pieces, forms, blank, unreadable, self.calibration)
