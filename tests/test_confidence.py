"""The confidence method against a plain transcription of Do et al.'s equations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from simulate import members

from consensa import BlendClassifier, InputError
from consensa.methods import Confidence

OUTPUTS, Y = members("probabilities", 200, noise=(0.5, 1.5, 3.0))
P = np.stack(list(OUTPUTS.values()), 1)


def gates(p, beta):
    e = np.array([row.max() - np.delete(row, row.argmax()).mean() for row in p])  # equation 1
    return np.maximum(0, e - beta)  # equation 2


def ensemble(p, beta):
    return softmax(gates(p, beta) @ p)  # equations 3 and 4


def mean_loss(beta):
    return -np.mean([np.log(ensemble(p, beta)[y]) for p, y in zip(P, Y, strict=True)])


def fit(**options):
    return BlendClassifier(Confidence(**options), self_correct=False).fit(OUTPUTS, Y)


def test_a_full_batch_step_follows_the_finite_difference_gradient():
    before, after = (
        fit(solver="sgd", epochs=epochs, batch_size=200, learning_rate=1.0).method_.thresholds_
        for epochs in (3, 4)
    )
    slopes = [(mean_loss(before + h) - mean_loss(before - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
    assert_allclose(before - after, slopes, rtol=1e-4)


def test_mini_batch_descent_matches_the_equations():
    beta, rng = np.zeros(3), np.random.default_rng(0)
    for _ in range(3):
        order = rng.permutation(200)
        for batch in (order[start : start + 16] for start in range(0, 200, 16)):
            slopes = [  # equations 7 and 9
                -(P[i] * (gates(P[i], beta) > 0)[:, None])
                @ (ensemble(P[i], beta) - np.eye(4)[Y[i]])
                for i in batch
            ]
            beta = beta - 0.5 * np.mean(slopes, 0)  # equations 10 and 11
    method = fit(solver="sgd", epochs=3, learning_rate=0.5).method_
    assert_allclose(method.thresholds_, beta, atol=1e-5)
    assert_allclose(method.loss_curve_[[0, -1]], [mean_loss(np.zeros(3)), mean_loss(beta)], 1e-5)
    assert len(method.loss_curve_) == 4


def test_the_default_solver_converges_below_the_papers():
    fitted = fit()
    beta = fitted.method_.thresholds_
    assert all(
        mean_loss(beta) <= mean_loss(beta + h) + 1e-6 for h in np.r_[np.eye(3), -np.eye(3)] / 20
    )
    assert fitted.method_.loss_curve_[-1] < fit(solver="sgd").method_.loss_curve_[-1]
    assert beta.min() < -0.5  # thresholds are not clipped
    assert_allclose(fitted.predict_proba(OUTPUTS), [ensemble(p, beta) for p in P], atol=1e-4)


def test_shut_gates_give_the_mean():
    outputs, y = members("probabilities", 300, noise=(1, 1))
    fitted = BlendClassifier("confidence", self_correct=False).fit(outputs, (y + 1) % 4)
    unsure = np.array([[0.3, 0.25, 0.25, 0.2]])
    assert fitted.method_.thresholds_.min() > 0.1
    both = fitted.predict_proba({"m0": unsure, "m1": unsure[:, [0, 3, 2, 1]]})
    assert_allclose(both, [[0.3, 0.225, 0.25, 0.225]])


@pytest.mark.parametrize("options", [{"solver": "adam"}, {"batch_size": 0}, {"learning_rate": -1}])
def test_bad_options(options):
    with pytest.raises(InputError, match=next(iter(options))):
        fit(**options)
