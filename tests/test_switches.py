"""Both sides of every size at which the code takes another way."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from simulate import blend, loss, predict

import consensa
from consensa.engine.intervals import fitting as intervals
from consensa.health import baseline
from consensa.methods.classes import auto, dependence, hedging, holdout, latent_class
from consensa.methods.numbers import labelled as numbers
from consensa.methods.numbers import rows as number_rows
from consensa.methods.solvers import quadratic
from consensa.panel import CROWD_SHARE, stacking, view
from consensa.stats import logistic

pytestmark = pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")


def around(size):
    return int(size), int(size) + 1


def simulate(kind, rows, members, classes, answered, seed):
    rng = np.random.default_rng(seed)
    if kind == "numbers":
        y = rng.normal(50, 10, rows)
        outputs = y[:, None] + rng.normal(0, 4, (rows, members))
    else:
        y = rng.permutation(rows) % classes
        signal = (1 + np.log(classes) / 2) * np.eye(classes)[y][:, None]
        outputs = softmax(signal + rng.normal(size=(rows, members, classes)), 2)
        outputs = outputs.argmax(2).astype(float) if kind == "labels" else outputs
    outputs[rng.random((rows, members)).argsort(1) >= round(answered * members)] = np.nan
    return outputs, y


def check(kind, tmp_path, rows=300, members=3, classes=3, answered=1.0, labelled=True):
    """Fit, predict with a member missing, learn and resume, all about as well as the mean."""
    sizes = members, classes, answered
    (past, y), (new, truth) = simulate(kind, rows, *sizes, 0), simulate(kind, 120, *sizes, 1)
    live = blend(kind, on_empty="missing").fit(past, y if labelled else None).live()
    mean = blend(kind, "mean", self_correct=False).fit(past, y)
    new[:5, 0] = np.nan
    live.learn(new[60:], truth[60:]).save(tmp_path / "state")
    found, plain = predict(live, new[:60]), predict(mean, new[:60])
    assert_allclose(predict(consensa.load(tmp_path / "state"), new[:60]), found, atol=1e-5)
    if kind == "numbers":
        assert loss(found, truth[:60]) < 1.3 * loss(plain, truth[:60])
    else:
        errors = [np.mean(each.argmax(1) != truth[:60]) for each in (found, plain)]
        assert errors[0] < errors[1] + 0.12


@pytest.mark.parametrize(
    ("members", "classes"),
    [
        *((3, classes) for classes in (2, 3, 5, 6, 11)),
        *((3, classes) for classes in around(logistic.MOST_OFFSETS)),
        *((3, classes) for classes in around(np.sqrt(auto.MOST_ENTRIES / 3))),
        *((members, 2) for members in around(auto.MOST_TABLES)),
    ],
)
@pytest.mark.parametrize("kind", ["probabilities", "labels"])
def test_classes(kind, members, classes, tmp_path):
    check(kind, tmp_path, max(300, 6 * classes, 5 * members), members, classes)


@pytest.mark.parametrize("classes", around(np.sqrt(latent_class.MOST_ENTRIES / 20)))
def test_confusion_tables(classes, tmp_path):
    check("labels", tmp_path, 2 * classes, 20, classes, labelled=False)


@pytest.mark.parametrize("members", [2, 3, 4, 5, 6, 64, 65, *around(quadratic.MOST_COVARYING)])
@pytest.mark.parametrize("kind", ["numbers", "probabilities", "labels"])
@pytest.mark.parametrize("labelled", [True, False])
def test_members(kind, members, labelled, tmp_path):
    check(kind, tmp_path, 500, members, labelled=labelled)


@pytest.mark.parametrize("members", around(numbers.MOST_REGRESSED))
def test_regressed_members(members, tmp_path):
    check("numbers", tmp_path, 500, members)


@pytest.mark.parametrize("members", around(dependence.MOST_COMPARED))
def test_workers(members, tmp_path):
    check("labels", tmp_path, 1000, members, answered=0.04, labelled=False)


@pytest.mark.parametrize("threshold", [CROWD_SHARE, auto.LEAST_COVERAGE])
@pytest.mark.parametrize("side", [-1, 0, 1])
@pytest.mark.parametrize("kind", ["numbers", "probabilities", "labels"])
def test_coverage(kind, threshold, side, tmp_path):
    check(kind, tmp_path, 1000, 40, answered=threshold + side / 40)


ROWS = {
    holdout.LEAST_ROWS,
    hedging.FEW_ROWS,
    baseline.MOST_ROWS,
    intervals.TRIAL_ROWS,
    intervals.MOST_ROWS,
    number_rows.MOST_ROWS,
}


@pytest.mark.parametrize("rows", sorted(edge + side for edge in ROWS for side in (-1, 0, 1)))
@pytest.mark.parametrize("kind", ["numbers", "probabilities"])
def test_rows_at_fitting(kind, rows, tmp_path):
    check(kind, tmp_path, rows)


@pytest.mark.parametrize("kind", ["numbers", "probabilities", "labels"])
def test_rows_in_a_call(kind):
    """However many rows come at once, each gets the same answer."""
    fitted = blend(kind).fit(*simulate(kind, 300, 4, 2, 1, 0))
    new = simulate(kind, view.BLOCK_VALUES // 40, 4, 2, 1, 1)[0]
    whole = predict(fitted, new)
    span = fitted.model_.schema.read(new).spans()[0].stop
    edges = 16, 64, 448, stacking.FEW_ROWS, stacking.FEW_VALUES, span
    for rows in (1, *(size for edge in edges for size in around(edge))):
        mapping = {str(k): new[:rows, k] for k in range(4)}
        frames = [pd.DataFrame(mapping)] if new.ndim == 2 else []
        for form in (new[:rows], mapping, *frames):
            assert_allclose(predict(fitted, form), whole[:rows], rtol=1e-6)
