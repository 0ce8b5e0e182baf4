"""Open-ended answers: with labels and without, and with samples of one model under a budget."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks import answers
from benchmarks.panels import Panel

CANDIDATES = "consensa.methods.candidates"
DRAWS = 4
SWITCHES = {
    "prior by accuracy": mock.patch(f"{CANDIDATES}._real_share", lambda *_: 0.0),
    "shrinking to real differences": mock.patch(f"{CANDIDATES}._real_share", lambda *_: 1.0),
    "bend for the best members": mock.patch(f"{CANDIDATES}._bend", np.zeros_like),
    "weighted agreement": mock.patch("consensa.methods.votes.ROUNDS", 1),
    "sharper chances for plans": mock.patch("consensa.planning.held_out.SHARPNESS", 1.0),
}
GUARDS = {"sharper chances for plans": '"auto" adds about one error in a hundred rows at most.'}


def _mean(error: Callable[[answers.Panel], float], drawn: list[answers.Panel]) -> float:
    return float(np.mean(list(map(error, drawn))))


def cases(panels: list[Panel], data: Path | None) -> Iterator[tuple[str, Callable[[], float]]]:
    if data is None:
        return
    for name, drawn in answers.panels(data, DRAWS):
        for labels in 0, answers.FEW_LABELS, None:
            error = partial(answers.Panel.blend_error, labels=labels)
            yield (
                f"{name}, {'all' if labels is None else labels} labels",
                partial(_mean, error, drawn),
            )
    for name, drawn in answers.samples(data):
        yield name, partial(_mean, lambda panel: answers.sampled(panel, "auto")[0], drawn[:6])
