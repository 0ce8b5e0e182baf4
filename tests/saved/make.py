"""Write this format version's files: `PYTHONPATH=tests python tests/saved/make.py`.

Run it once, when the version changes. Files of earlier versions are never written again.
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
]

for kind, method in CASES:
    noise, path = (0.4, 0.5, 0.6, 0.7), Path(__file__).with_name(f"v{VERSION}-{kind}-{method}")
    live = blend(kind, method).fit(*members(kind, 150, noise=noise)).live()
    new, y = members(kind, 190, seed=1, noise=noise)
    new = broken(new, "m0", (lambda x: x * 10) if kind == "numbers" else "swapped", 20)
    past, rest = rows(new, slice(150)), rows(new, slice(150, None))
    predict(live, past)
    live.learn(past, y[:150]).save(path.with_suffix(".consensa"))
    health = json.dumps({name: each.status for name, each in live.health().items()})
    first = predict(live, rest)
    second = predict(live.learn(rest, y[150:]), rest)
    np.savez(path, health=health, y=y[150:], first=first, second=second, **rest)
