"""A hook into a pass, for results that need more of each row than its prediction."""

import numpy as np

from consensa.engine.mixing import Mixed
from consensa.methods import Method
from consensa.panel.answers import Answers


class Recorder:
    """Gets the rows in their order, as repaired, after `method` has written `out` for them."""

    def add_block(
        self,
        method: Method,
        block: np.ndarray,
        answered: np.ndarray,
        used: np.ndarray,
        out: np.ndarray,
    ) -> None:
        """On a row that nobody answered, `used` holds everyone and `out` is NaN."""
        raise NotImplementedError

    def add_mixed(self, mixed: Mixed) -> None:
        """Says which rows of the last block were a mixture of several hypotheses' answers."""

    def add_answers(
        self, method: Method, given: Answers, used: np.ndarray, out: np.ndarray
    ) -> None:
        raise NotImplementedError
