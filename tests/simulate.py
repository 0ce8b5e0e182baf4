"""Seeded members of known quality, and ways to break them."""

import numpy as np
from scipy.special import softmax

import consensa

NOISE = (0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
KINDS = ("numbers", "probabilities", "labels")


def members(kind, rows, seed=0, noise=NOISE, classes=4, hardness=1.0):
    """Outputs of members m0 (the best), m1, ..., and the truth."""
    rng = np.random.default_rng(seed)
    if kind == "numbers":
        signal = rng.normal(size=rows)
        outputs = [signal + 0.35 * size * hardness * rng.normal(size=rows) for size in noise]
        truth = signal + 0.15 * rng.normal(size=rows)
        return {f"m{k}": 50 + 10 * output for k, output in enumerate(outputs)}, 50 + 10 * truth
    scores = 3 * rng.normal(size=(rows, classes))
    truth = (scores + rng.gumbel(size=scores.shape)).argmax(1)
    outputs = [softmax(scores + s * hardness * rng.normal(size=scores.shape), 1) for s in noise]
    return {f"m{k}": p.argmax(1) if kind == "labels" else p for k, p in enumerate(outputs)}, truth


def blend(kind, method="auto", **options):
    estimator = consensa.BlendRegressor if kind == "numbers" else consensa.BlendClassifier
    return estimator(method, **options)


def predict(model, outputs):
    classify = getattr(model, "classes_", None) is not None
    return model.predict_proba(outputs) if classify else model.predict(outputs)


def loss(predicted, truth):
    if predicted.ndim == 1:
        return np.sqrt(np.mean((predicted - truth) ** 2))
    return -np.log(predicted[np.arange(len(truth)), truth].clip(1e-9)).mean()


def rows(outputs, index):
    return {name: output[index] for name, output in outputs.items()}


def without(outputs, *names):
    return {name: output for name, output in outputs.items() if name not in names}


def statuses(live):
    """The members that are not healthy."""
    return {name: h.status for name, h in live.health().items() if h.status != "healthy"}


def broken(outputs, name, fault, start, stop=None, seed=0):
    rng = np.random.default_rng(seed)
    whole = outputs[name].astype(float)
    own, labels = whole[start:stop], outputs[name].dtype.kind == "i"
    column = (-1,) + (1,) * (own.ndim - 1)
    match fault:
        case "silent":
            new = np.nan
        case "stuck":
            new = own[0]
        case "shuffled":
            new = rng.permutation(own)
        case "late":
            new = np.roll(own, 1, axis=0)
        case "flaky" | "decay":
            share = 0.25 if fault == "flaky" else np.linspace(0, 1, len(own))
            hit = (rng.random(len(own)) < share).reshape(column)
            new = np.where(hit, rng.permutation(own), own)
        case "noisy" if labels:
            new = rng.integers(4, size=len(own))
        case "noisy" if own.ndim == 2:
            new = rng.dirichlet(np.full(own.shape[1], 0.5), len(own))
        case "noisy":
            new = own + 10 * rng.normal(size=len(own))
        case "swapped":
            new = np.array([1, 0, 2, 3])[own.astype(int)] if labels else own[:, [1, 0, 2, 3]]
        case "leaning":
            new = own * [1, 1, 300, 1]
            new /= new.sum(1, keepdims=True)
        case _:
            new = fault(own)
    whole[start:stop] = new
    return outputs | {name: whole}
