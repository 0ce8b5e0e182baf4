"""Write this format version's files: `PYTHONPATH=tests python tests/saved/make.py`.

Run it when the version changes or a case is added. A file that exists is never written again.
"""

import json
from pathlib import Path

import numpy as np
from simulate import blend, broken, members, predict, rows

from consensa.store import VERSION

CASES = [
    ("numbers", "auto"),
    ("numbers", "greedy"),
    ("probabilities", "auto"),
    ("probabilities", "confidence"),
    ("labels", "consensus"),
    ("numbers", "crowd"),
    ("probabilities", "crowd"),
    ("labels", "crowd"),
]


def sample(kind, method, count, seed):
    if method != "crowd":
        return members(kind, count, seed, noise=(0.4, 0.5, 0.6, 0.7))
    outputs, y = members(kind, count, seed, noise=np.linspace(0.4, 1, 30))
    outputs = {name: output.astype(float) for name, output in outputs.items()}
    turns = np.random.default_rng(seed).random((30, count)).argsort(0)
    for output, turn in zip(outputs.values(), turns, strict=True):
        output[turn >= 3] = np.nan
    return outputs, y


for kind, method in CASES:
    path = Path(__file__).with_name(f"v{VERSION}-{kind}-{method}")
    if path.with_suffix(".consensa").exists():
        continue
    live = blend(kind, method.replace("crowd", "auto")).fit(*sample(kind, method, 150, 0)).live()
    new, y = sample(kind, method, 190, 1)
    if method != "crowd":
        new = broken(new, "m0", (lambda x: x * 10) if kind == "numbers" else "swapped", 20)
    past, rest = rows(new, slice(150)), rows(new, slice(150, None))
    predict(live, past)
    live.learn(past, y[:150]).save(path.with_suffix(".consensa"))
    health = json.dumps({name: each.status for name, each in live.health().items()})
    first = predict(live, rest)
    second = predict(live.learn(rest, y[150:]), rest)
    np.savez(path, health=health, y=y[150:], first=first, second=second, **rest)
