"""Simulated members with prices. A request is a row's number, which each member looks up."""

import numpy as np
from scipy.special import softmax

PRICES = {"local": 0.0, "cheap": 1.0, "fair": 3.0, "dear": 10.0}
SKILLS = (1.5, 1.8, 2.1, 2.6)


def classes(rows, seed=0, skills=SKILLS, names=PRICES, width=3, ease=1.0):
    """Members that see the class through noise, partly shared, and are calibrated at `ease` 1."""
    rng = np.random.default_rng(seed)
    y = rng.integers(width, size=rows)
    shared = rng.normal(size=(rows, width))
    outputs = {}
    for name, skill in zip(names, skills, strict=True):
        noise = 0.6 * shared + 0.8 * rng.normal(size=(rows, width))
        outputs[name] = softmax(skill * (ease * skill * np.eye(width)[y] + noise), axis=1)
    return outputs, y


def numbers(rows, seed=0, noises=(4, 3, 2, 1), names=PRICES):
    """The members err four times as much on the highest fifth of the values."""
    rng = np.random.default_rng(seed)
    y = rng.uniform(0, 200, rows)
    spread = np.where(y > 160, 4, 1)
    pairs = zip(names, noises, strict=True)
    return {name: y + noise * spread * rng.normal(size=rows) for name, noise in pairs}, y


class Vendors(dict):
    """What `connect` takes. `calls` has each member's name and rows; `faults` change outputs."""

    def __init__(self, outputs):
        self.outputs = outputs
        self.calls = []
        self.faults = {}
        super().__init__({name: self._member(name) for name in outputs})

    def _member(self, name):
        def call(rows):
            self.calls.append((name, rows))
            return self.faults.get(name, np.asarray)(self.outputs[name][rows])

        return call

    def rows_of(self, member):
        return sum(len(rows) for name, rows in self.calls if name == member)

    def bill(self, prices=PRICES):
        return sum(prices[name] * len(rows) for name, rows in self.calls)


def stream(call, start, stop, size=100):
    return np.concatenate(
        [call(np.arange(i, min(i + size, stop))) for i in range(start, stop, size)]
    )


def down(output):
    raise ConnectionError("refused")
