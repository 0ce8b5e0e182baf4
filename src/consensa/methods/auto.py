"""The default method."""

from typing import Self

import numpy as np

from consensa.methods.base import Method
from consensa.methods.classes import auto as for_classes
from consensa.methods.consensus import Consensus
from consensa.methods.delegate import Delegate
from consensa.methods.examples import Examples
from consensa.methods.numbers import auto as for_numbers
from consensa.panel import Task

_BY_TASK = {Task.CLASSIFICATION: for_classes, Task.REGRESSION: for_numbers}


class Auto(Delegate):
    """A pool fitted to labels, which departs from the plain mean or vote only as far as rows held
    out from the fit bear out. `choice_` says how far that was, and what it gained.

    Members that say nothing about the target are held at zero. Without labels, `Consensus` takes
    its place.
    """

    name = "auto"

    def choose(self, examples: Examples) -> Method:
        labelled = not np.isnan(examples.target).all()
        return self if labelled and _BY_TASK[examples.panel.task].suits(examples) else Consensus()

    def fit(self, examples: Examples) -> Self:
        return self._delegate_to(_BY_TASK[examples.panel.task].fit(examples))
