"""One long text among a member's values costs its own size, and not that for every cell."""

import tracemalloc

import numpy as np
import pytest
from priced import classes, numbers

from consensa import BlendClassifier, BlendRegressor

PAGE = "<html>" * 2000


@pytest.mark.parametrize("form", ["numbers", "labels", "probabilities", "beside arrays"])
def test_a_long_reply_takes_little_memory(form):
    outputs, y = classes(200) if form in ("labels", "probabilities") else numbers(200)
    if form == "labels":
        outputs = {name: own.argmax(1) for name, own in outputs.items()}
    blend = BlendClassifier() if y.dtype.kind == "i" else BlendRegressor()
    live = blend.set_params(method="mean", self_correct=False).fit(outputs, y).live()
    given = {
        name: own if form == "beside arrays" else own.tolist() for name, own in outputs.items()
    }
    given["dear"] = outputs["dear"].tolist()
    given["dear"][1] = None
    expected = live.predict(given)
    given["dear"][1] = [PAGE, 0.0, 0.0] if form == "probabilities" else PAGE
    np.testing.assert_array_equal(live.predict(given), expected)
    tracemalloc.start()
    live.predict(given)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20
