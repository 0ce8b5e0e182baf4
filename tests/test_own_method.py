"""The contract for a user's own method."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pages import run
from simulate import blend, members, predict, without

import consensa


class Fixed(consensa.methods.Method):
    needs_labels = False

    def __init__(self, weights):
        self.weights = weights

    def fit(self, examples):
        if self.weights is not None:
            self.weights_ = self.weights
        return self


def test_the_page_on_extending():
    names = run("extending.md")
    assert_allclose(names["blend"].method_.weights_, [0.9, 0.1], atol=0.02)
    result = consensa.compare(names["predictions"], names["y"], methods=[names["InverseError"]()])
    assert result.blend == "inverseerror"


@pytest.mark.parametrize("kind", ["numbers", "probabilities"])
@pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")
def test_weights_give_the_weighted_average_of_those_who_answer(kind):
    outputs, _ = members(kind, 100, noise=(0.4, 0.5, 0.6, 0.7))
    fitted = blend(kind, Fixed([3, 1, 0, 0])).fit(outputs)
    a, b, c, d = outputs.values()
    assert_allclose(predict(fitted, outputs), 0.75 * a + 0.25 * b)
    assert_allclose(predict(fitted, without(outputs, "m0")), b)
    assert_allclose(predict(fitted, without(outputs, "m0", "m1")), (c + d) / 2)


@pytest.mark.parametrize("weights", [None, [1, 1], [1, -1, 1], [0, 0, 0], [1, np.nan, 1]])
def test_a_fit_that_breaks_the_contract_is_refused(weights):
    with pytest.raises(consensa.InputError, match="Fixed.fit must set weights_ to 3"):
        blend("numbers", Fixed(weights)).fit(np.arange(30.0).reshape(10, 3))


def test_it_cannot_be_saved_and_leaves_no_file(tmp_path):
    fitted = blend("numbers", Fixed([1, 1, 1])).fit(np.arange(30.0).reshape(10, 3))
    with pytest.raises(consensa.InputError, match="Fixed cannot be saved"):
        fitted.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())
