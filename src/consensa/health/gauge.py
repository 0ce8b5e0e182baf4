"""The settings of the kernels for one set of trusted members."""

import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from consensa.health import layout, likelihood
from consensa.health.distance import grade, measure
from consensa.health.odds import weigh


class Reading(NamedTuple):
    found: np.ndarray
    stratum: np.ndarray
    expected: np.ndarray


@dataclass
class Gauge:
    """What `scan` needs. `scales` are one over the usual distance and spread by stratum,
    and `tables` give each bin's likelihood ratio under each kind of fault."""

    witnesses: np.ndarray
    dials: np.ndarray
    offsets: np.ndarray
    edges: np.ndarray
    scales: np.ndarray = field(init=False)
    usual: np.ndarray = field(init=False)  # each member's mean distance
    storm: float = field(init=False)  # more weather than healthy members made
    ratios: np.ndarray = field(init=False)  # see `likelihood`, as for the next three
    shift: np.ndarray = field(init=False)
    novelty: np.ndarray = field(init=False)
    patience: np.ndarray = field(init=False)
    repeats: np.ndarray = field(init=False)  # what a repeated output says, before patience
    leniency: np.ndarray = field(init=False)  # the patience for rows that come sorted

    @cached_property
    def tables(self) -> np.ndarray:
        return likelihood.tables(self.ratios, self.shift, self.novelty, self.patience)

    def read(self, z: np.ndarray, heard: np.ndarray, expectations: bool = True) -> Reading:
        expected = np.empty(z.shape if expectations else (0, 0, 0), np.float32)
        arrays = self.witnesses, self.dials, self.offsets, self.edges
        found, stratum = measure(z, 0, False, heard, *arrays, expected)
        return Reading(found, stratum, expected)

    def grade(
        self, found: np.ndarray, stratum: np.ndarray, answered: np.ndarray, state: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return grade(found, stratum, answered, self.dials, self.scales, state)

    def replay(
        self,
        reading: Reading,
        answered: np.ndarray,
        first_row: int = 0,
        state: np.ndarray | None = None,
    ) -> np.ndarray:
        """The state after these rows; by default, had everyone been well before them."""
        state = fresh_state(len(answered), first_row) if state is None else state.copy()
        bins = self.grade(reading.found, reading.stratum, answered, state)[0]
        bands = _open_bands(len(bins))
        found = reading.found
        weigh(bins, found, answered, answered, self.dials, self.tables, bands, state, first_row)
        return state

    def set_patience(self, patience: np.ndarray) -> None:
        self.patience, self.dials = patience, self.dials.copy()
        self.dials[:, layout.REPEAT] = np.where(
            self.repeats > 0, self.repeats ** (0.7**patience), 0
        )
        vars(self).pop("tables", None)

    def lenient(self) -> "Gauge":
        gauge = copy.copy(self)
        gauge.set_patience(self.leniency)
        return gauge

    def bear(
        self, bins: np.ndarray, found: np.ndarray, answered: np.ndarray, state: np.ndarray
    ) -> np.ndarray:
        """Grow more patient until these healthy rows raise no alarm; return their end state."""
        bands = _open_bands(len(bins))
        while True:
            after, dials = state.copy(), self.dials.copy()
            dials[:, layout.SILENCE] = 0
            weigh(bins, found, answered, answered, dials, self.tables, bands, after, 0)
            alarmed = (after[:, layout.PEAK] > 0.3) & (self.patience < likelihood.MOST_PATIENCE)
            if not alarmed.any():
                return after
            self.set_patience(self.patience + alarmed * (1 + (after[:, layout.PEAK] > 1e4)))
            state[alarmed, layout.PEAK] = 0
            state[alarmed, : layout.WEATHER] /= 10


def _open_bands(members: int) -> np.ndarray:
    """Bands that no odds leave, so that the filter runs to the last row."""
    return np.tile([-1.0, np.inf], (members, 1))


def fresh_state(members: int, row: int = 0) -> np.ndarray:
    state = np.zeros((members, layout.STATE))
    state[:, layout.WEATHER], state[:, layout.OUTPUT], state[:, layout.ONSET] = 1, np.inf, row
    return state
