"""Find who answered in a gathered block, and which outputs are no probabilities."""

import numpy as np

from consensa._jit import helper, kernel
from consensa._jit.maths import ONE, ZERO

# A member's form is what `settle` must know of it. SPARSE is added to any of the others.
WHOLE = 0
FIRST_IMPLIED = 1  # Of two classes, only the second's probability is given.
SECOND_IMPLIED = 2
SPARSE = 4  # A row of zeros is no answer.

EXACT = 1e-5  # Probabilities whose sum is this near to 1 are left as they are.
LEAST_PROBABILITY = -1e-4  # A subtraction's rounding can leave this much of a zero.


def lone_form(given: int) -> int:
    """The form of a member that gives only this one of two classes."""
    return FIRST_IMPLIED if given else SECOND_IMPLIED


@helper
def _are_exact(own: np.ndarray, total: np.ndarray) -> bool:
    """Whether a member's outputs are all finite numbers, or all exact probabilities. `total` is
    room for each row's sum."""
    classes, rows = own.shape
    exact = True
    if classes == 1:
        for i in range(rows):
            exact &= abs(own[0, i]) < np.inf
        return exact
    for i in range(rows):
        total[i] = ZERO
    for c in range(classes):
        for i in range(rows):
            total[i] += own[c, i]
            exact &= own[c, i] >= ZERO
    for i in range(rows):
        exact &= abs(total[i] - ONE) < np.float32(EXACT / 2)
    return exact


@kernel
def settle(block: np.ndarray, forms: np.ndarray, answered: np.ndarray, invalid: np.ndarray) -> bool:
    """Find who answered, zero the rest, and make rounded probabilities sum to one.

    Returns whether any output is no probability. Only then is `invalid` filled in; such outputs
    are no answers, but are left as they came.
    """
    any_invalid = False
    members, classes, rows = block.shape
    slack = min(0.11 + 0.005 * classes, 0.5)  # what rounding to a decimal or two can lose
    total = np.empty(rows, block.dtype)
    for k in range(members):
        own = block[k]
        found = answered[k]
        sparse = forms[k] >= SPARSE
        implied = forms[k] % SPARSE - 1
        if implied >= 0:
            for i in range(rows):
                own[implied, i] = ONE - own[1 - implied, i]
        if _are_exact(own, total):
            found[:] = True
            continue
        lowest = np.empty(rows, block.dtype)
        first = own[0]
        for i in range(rows):
            total[i] = lowest[i] = first[i]
        for c in range(1, classes):
            line = own[c]
            for i in range(rows):
                total[i] += line[i]
                lowest[i] = line[i] if line[i] < lowest[i] else lowest[i]
        for i in range(rows):
            found[i] = abs(total[i]) < np.inf
        for c in range(classes):
            line = own[c]
            for i in range(rows):
                line[i] = line[i] if found[i] else ZERO
        odd = sparse
        for i in range(rows if classes > 1 else 0):
            odd |= found[i] & ((abs(total[i] - 1) > EXACT) | (lowest[i] < 0))
        for i in range(rows if odd else 0):
            if not found[i]:
                continue
            if sparse and total[i] == 0 and lowest[i] == 0:
                found[i] = False
            elif classes > 1 and (abs(total[i] - 1) > EXACT or lowest[i] < 0):
                if abs(total[i] - 1) > slack or lowest[i] < LEAST_PROBABILITY:
                    if not any_invalid:
                        invalid[:] = False
                    any_invalid = True
                    invalid[k, i] = True
                    found[i] = False
                    continue
                for c in range(classes):
                    own[c, i] = max(own[c, i], 0) / total[i]
    return any_invalid
