"""The least speed that a release must keep, in one short run."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import consensa
from benchmarks.panels import predict, table
from benchmarks.timing import Call, Stacking, best_times, duration, factor, simulate
from benchmarks.workloads import common_cases, first_run, single_rows

Job = tuple[str, float, Call, Call]  # the work, its floor as speed over the peer's, and both calls
LONGEST_FIRST_RUN = 20  # seconds
WATCHED_ROWS = 20_000  # ADWIN takes a call for each value, so this race is kept shorter.


def ten_classes() -> Iterator[Job]:
    (outputs, y), (new, _) = (simulate(100_000, 10, 10, seed=seed) for seed in (0, 1))
    blend, stack = consensa.BlendClassifier().fit(outputs, y), Stacking(outputs, y, 10)
    fit = partial(consensa.BlendClassifier().fit, outputs, y)
    yield "ten classes, fit", 4, fit, partial(Stacking, outputs, y, 10)
    bulk = partial(predict, blend, new), partial(stack.predict, new)
    yield "ten classes, predict", 1.7, *bulk
    calls = (single_rows(call, new) for call in (blend.live().predict_proba, stack.predict))
    yield "ten classes, 100 live calls of one row", 3, *calls
    yield beside_adwin("ten classes", blend, stack, new)


def numbers_and_two_classes() -> Iterator[Job]:
    for what, classes, kind, outputs, y, new in common_cases():
        blend, stack = kind().fit(outputs, y), Stacking(outputs, y, classes)
        unwatched, peer = kind(self_correct=False).fit(outputs, y), partial(stack.predict, new)
        yield f"{what}, predict, `self_correct=False`", 1, partial(predict, unwatched, new), peer
        yield f"{what}, predict", 0.35, partial(predict, blend, new), peer
        yield beside_adwin(what, blend, stack, new)


def beside_adwin(what: str, blend, stack: Stacking, new: dict) -> Job:
    """The like-for-like peer of a monitored blend: stacking, and river's ADWIN on each member's
    distance from the stack's answer, which needs no labels either."""
    from river.drift import ADWIN

    rows = {name: own[:WATCHED_ROWS] for name, own in new.items()}

    def watch() -> None:
        answer = stack.predict(rows)
        for own in rows.values():
            update = ADWIN().update
            for distance in np.abs(own - answer).reshape(len(own), -1).sum(1).tolist():
                update(distance)

    return f"{what}, predict, beside stacking with ADWIN", 10, partial(predict, blend, rows), watch


def main() -> None:
    lines = []
    for jobs in (ten_classes, numbers_and_two_classes):
        for work, floor, ours, peer in jobs():
            own, other = best_times(ours, peer, budget=0.5)
            times = duration(own), duration(other), factor(other / own)
            lines.append([work, *times, f"{floor}x", "yes" if other >= floor * own else "NO"])
    first = first_run("two classes", runs=1)[0]
    met = "yes" if first < LONGEST_FIRST_RUN else "NO"
    lines.append(["first run, two classes", duration(first), "", "", f"{LONGEST_FIRST_RUN} s", met])
    table(["work", "consensa", "stacking", "faster by", "floor", "met"], lines)
