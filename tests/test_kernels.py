"""Compiled loops against their formulas in NumPy, and against themselves as plain Python."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from consensa._jit import maths
from consensa.health import cusum, distance, evidence
from consensa.health.units import Units


def test_logarithm_and_exponential_are_as_good_as_they_say():
    x = np.geomspace(1e-30, 1e6, 500, dtype=np.float32)
    assert_allclose([maths.log(each) for each in x], np.log(x), atol=1e-4, rtol=0)
    x = np.linspace(-70, 0, 500, dtype=np.float32)
    assert_allclose([maths.exp(each) for each in x], np.exp(x.astype(float)), rtol=1e-5)


def test_a_stretched_scale_is_the_signed_logarithm():
    x = np.r_[-np.geomspace(1e-3, 1e9, 50), 0, np.geomspace(1e-3, 1e9, 50)]
    z = Units(np.zeros(1), np.ones(1), 1.0, 0.0).embed(x[None, None])
    assert_allclose(z[0, 0], np.sign(x) * np.log1p(np.abs(x)), atol=2e-6, rtol=1e-6)


def test_evidence_is_the_sum_since_its_lowest_point():
    steps = cusum.exact(np.random.default_rng(0).normal(-0.1, 1, (3, 500)))
    sums = steps.cumsum(1)
    assert np.array_equal(cusum.path(steps), sums - np.minimum.accumulate(sums, 1).clip(max=0))


@pytest.mark.parametrize("channels", [1, 3])
def test_distances_follow_their_formula(channels):
    rng, members, rows = np.random.default_rng(0), 7, 101
    z = rng.normal(size=(members, channels, rows)).astype(np.float32)
    heard = rng.random((members, rows)) < 0.8
    heard[:2] = True
    own = np.arange(members)
    nearest = (own[:, None] + [1, 2, 3, 5]) % members
    weights, voices, offsets, slopes = (
        rng.uniform(0.5, 1.5, shape).astype(np.float32)
        for shape in (nearest.shape, members, (members, channels), members)
    )
    quorum = np.full(members + 1, 2, np.float32)
    peers = distance.Peers(nearest, weights, voices, quorum, offsets, slopes, -0.5, 0.5)
    found = distance.measure(z, distance.weigh(heard, heard, peers), peers, True)

    w = (1 - np.eye(members))[..., None] * voices[:, None] * heard
    w *= distance.CROWD_WEIGHT / w.sum(1, keepdims=True)
    w[own[:, None], nearest] += weights[..., None] * heard[nearest]
    judged = heard & (w.sum(1) > 2)
    w /= w.sum(1, keepdims=True)
    implied = np.einsum("kjn,jcn->kcn", w, z)
    expected = implied + offsets[..., None] + (slopes - 1)[:, None, None] * implied.clip(-0.5, 0.5)
    misses = np.where(judged, ((z - expected) ** 2).sum(1), distance.UNJUDGED)
    spread = np.einsum("kjn,kjcn->kn", w, (z - implied[:, None]) ** 2)
    for result, reference in zip(found, (expected, misses, spread), strict=False):
        assert_allclose(result[:members], reference, rtol=1e-4, atol=1e-4)


def test_bins_are_half_octaves():
    ratios = np.float32([[0.5, 0.74, 0.76, 1.01, 1.51, 2.01, 1e9]])
    ones = np.ones((1, 1), np.float32)
    scales = evidence.Scales(ones, ones, ones[0], 0 * ones[0])
    distances = np.c_[ratios - np.float32(evidence.FLOOR - 1e-3), distance.UNJUDGED]
    found = evidence.bins(distances, np.ones_like(distances), np.zeros(8, np.uint32), scales)
    usual = evidence.USUAL_BIN + np.array([-2, -2, -1, 0, 1, 2])
    assert found[0].tolist() == [*usual, evidence.BINS - 1, evidence.NO_EVIDENCE]


SCRIPT = """
import numpy as np, consensa

rng = np.random.default_rng(0)
y = rng.normal(size=60)
x = y[:, None] + rng.normal(size=(60, 3))
p = 1 / (1 + np.exp(-x))
x[40:, 0] = p[40:, 0] = np.nan
print(*consensa.BlendRegressor().fit(x[:40], y[:40]).predict(x))
print(*consensa.BlendClassifier().fit(p[:40], y[:40] > 0).predict_proba(p)[:, 1])
"""


def test_without_numbas_compiler_the_results_are_the_same():
    def run(disabled):
        settings = os.environ | {"NUMBA_DISABLE_JIT": disabled}
        done = subprocess.run([sys.executable, "-c", SCRIPT], env=settings, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return np.array(done.stdout.split(), float).reshape(2, 60)

    assert_allclose(run("1"), run("0"), atol=1e-4)
