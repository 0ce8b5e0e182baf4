"""The default method where there are no labels."""

from typing import Self

from consensa.methods.classes import consensus as for_classes
from consensa.methods.delegate import Delegate
from consensa.methods.examples import Examples
from consensa.methods.numbers import consensus as for_numbers
from consensa.panel import Task

_BY_TASK = {Task.CLASSIFICATION: for_classes, Task.REGRESSION: for_numbers}


class Consensus(Delegate):
    """Weigh members by how closely each follows what they all share.

    Numbers, and the logarithms of probabilities, follow the one-factor model of Kim, Son, Lee and
    Lee; a high loading and little noise earn more weight. Hard labels follow a latent class model,
    mixed with the vote. Labels, where there are some, fix the scale and the offset, and for hard
    labels may earn more. `safeguards` keeps a noise level from collapsing, and copies or members
    that err together from outvoting the rest.

    Fitted: `loadings_` (1 for the median member), `noise_` (a standard deviation), `factor_std_`
    and `weights_`. For hard labels a loading is accuracy above chance and noise is the error rate.
    """

    name = "consensus"

    def __init__(self, *, safeguards: bool = True) -> None:
        self.safeguards = safeguards

    def fit(self, examples: Examples) -> Self:
        return self._delegate_to(_BY_TASK[examples.panel.task].fit(examples, self.safeguards))
