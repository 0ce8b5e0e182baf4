"""Any input becomes one aligned value. Every rule on names, classes and task lives here.

`inputs.read_fit` reads a fit's predictions, and `Schema.read` any later ones. Both go this way:

1. `containers` and `outputs` split the input by member, by the rules in `names`, and `keys` parses
   the replies if there is a key.
2. At fit only, `survey` finds each member's kind, `votes` the labels that are classes, and
   `choosing` the blend's classes. `strays` leaves out, or refuses, the replies that are none.
3. `assembly` makes a `Panel` of pieces that point into the user's arrays, with `placing`, `slot`
   and `cells`, in the order that `layout` gives. `row` and `stacking` are short ways past steps 1
   and 3.
4. `Panel.block` copies some rows (`gather`), turns confidences and scores into probabilities
   (`calibration`), and finds who answered (`settling`). For a crowd, `answers` does the same.
"""

from consensa.panel.kinds import Kind, Task
from consensa.panel.view import CROWD_SHARE, MAX_CLASSES, MAX_MEMBERS, Panel, Sparse, check_size

__all__ = [
    "CROWD_SHARE",
    "MAX_CLASSES",
    "MAX_MEMBERS",
    "Kind",
    "Panel",
    "Sparse",
    "Task",
    "check_size",
]
