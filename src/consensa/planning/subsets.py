"""Combine whichever members are in use on each row, outside a pass over a panel."""

import numpy as np

from consensa.methods import Method


def last_answers(used: np.ndarray, answered: np.ndarray) -> np.ndarray:
    """As in every blend, a row's last answers are never dropped."""
    return used | (answered & ~used.any(0))


def combine(method: Method, block: np.ndarray, used: np.ndarray) -> np.ndarray:
    """(rows, classes), with NaN where nobody is in use."""
    output = np.empty(block.shape[:0:-1])
    empty = ~used.any(0)
    if empty.any():
        block = block.copy()
        block[..., empty] = 1 / block.shape[1]
    method.combine(np.ascontiguousarray(block), np.ascontiguousarray(used | empty), output)
    output[empty] = np.nan
    return output


def verdicts(output: np.ndarray) -> np.ndarray:
    """Each row's number, or its likeliest class."""
    return output[:, 0] if output.shape[1] == 1 else output.argmax(1)
