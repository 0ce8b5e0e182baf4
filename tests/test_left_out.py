"""Nothing is left out in silence."""

import warnings

import numpy as np
import pytest
from simulate import blend, broken, members, rows

from consensa import CorrectionWarning


def test_each_reason_is_counted_for_its_member():
    live = blend("numbers").fit(*members("numbers", 500)).live()
    new = members("numbers", 400, seed=1)[0]
    new["m0"][[5, 90]] = np.nan
    new["m1"] = [*new["m1"][:-1], "ERROR"]
    new["m2"][[50, 150, 250]] = 1e9
    for _ in range(2):
        live.predict(new)
    counted = {
        (name, reason): count
        for name, own in live.left_out().items()
        for reason, count in own.items()
        if count
    }
    assert counted == {("m0", "missing"): 4, ("m1", "invalid"): 2, ("m2", "set_aside"): 6}


def test_without_self_correction_an_invalid_answer_warns_and_a_missing_one_does_not():
    outputs, y = members("numbers", 100)
    fitted = blend("numbers", self_correct=False).fit(outputs, y)
    with warnings.catch_warnings(action="error"):
        fitted.predict(outputs | {"m1": [None, *outputs["m1"][1:]]})
    with pytest.warns(CorrectionWarning, match="'m1': its answer was not valid on 1 of 100"):
        fitted.predict(outputs | {"m1": ["ERROR", *outputs["m1"][1:]]})


def test_a_blend_that_only_warns_says_so():
    fitted = blend("numbers", self_correct="warn").fit(*members("numbers", 500))
    with pytest.warns(CorrectionWarning, match="only warning: member 'm0'"):
        fitted.predict(broken(members("numbers", 400, seed=1)[0], "m0", "shuffled", 100))


def test_a_rule_that_was_not_asked_teaches_nothing_about_abstaining():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=4000)
    votes = {name: y ^ (rng.random(4000) < 0.2) for name in "abc"}
    votes["rule"] = np.where(rng.random(4000) < np.where(y, 0.9, 0.05), 1, np.nan)
    past, new = np.split(np.arange(4000), 2)
    costs = {"a": 0, "b": 0, "c": 0, "rule": 1}
    fitted = blend("labels", costs=costs, self_correct=False).fit(rows(votes, past), y[past])
    service = fitted.connect({name: own.take for name, own in votes.items()}, budget=0.0)
    service.predict(new)
    service.learn(new, y[new])
    silent_rule = {"a": [1], "b": [1], "c": [0], "rule": [np.nan]}
    before = fitted.predict_proba(silent_rule)[0, 1]
    assert before < 0.4
    assert service.blend.predict_proba(silent_rule)[0, 1] == pytest.approx(before, abs=0.1)
