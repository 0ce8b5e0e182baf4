"""Nothing is left out in silence."""

import warnings

import numpy as np
import pytest
from simulate import blend, broken, members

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
