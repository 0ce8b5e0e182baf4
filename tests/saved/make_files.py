"""Writes saved files: `PYTHONPATH=tests python tests/saved/make_files.py FOLDER`.

Between them they hold every kind of record. A file that exists is never written again, so that
later releases are held to it. Beside each is what it predicted after loading.
"""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl
from simulate import KINDS, blend, broken, members, predict

import consensa

COSTS = {"m0": 3, "m1": 1, "m2": 0.5, "m3": 0}


def sample(kind, seed, crowd):
    noise = np.linspace(0.4, 1, 27) if crowd else (0.4, 0.5, 0.6, 0.7)
    outputs, y = members("probabilities" if kind == "scores" else kind, 120, seed, noise)
    outputs = {name: output.astype(float) for name, output in outputs.items()}
    for k, output in enumerate(outputs.values() if crowd else ()):
        output[(np.arange(120) - k) % 9 > 0] = np.nan
    if kind == "scores":
        outputs["m1__score"] = np.log(outputs.pop("m1"))
        sure = outputs.pop("m2")
        outputs |= {"m2__label": sure.argmax(1), "m2__confidence": sure.max(1)}
    return outputs, y


def nested(flat):
    """`m2__label` and `m2__confidence` as one member's output."""
    outputs = {}
    for key, values in flat.items():
        name, _, part = key.partition("__")
        outputs[name] = outputs.get(name, {}) | {part: values} if part else values
    return outputs


def stream(folder, kind, method, crowd=False, **options):
    path = folder / f"{'-'.join([kind, method, *['crowd'] * crowd, *options])}.consensa"
    (past, y), (new, truth), (later, _) = (sample(kind, seed, crowd) for seed in range(3))
    live = blend(kind, method, **options).fit(nested(past), y).live()
    if kind == "numbers" and not crowd:
        new, later = (broken(each, "m0", lambda x: 10 * x, 20) for each in (new, later))
    predict(live, nested(new))
    keep(path, live.learn(nested(new), truth).retire("m3"), later)


def keep(path, live, later):
    if path.exists():
        return
    live.save(path)
    live, later = consensa.load(path), {name: own[20:30] for name, own in later.items()}
    health = {name: [h.status, h.reason, h.since] for name, h in live.health().items()}
    facts = {"health": json.dumps(health), "weights": live.method_.weights_}
    expected = predict(live, nested(later))
    np.savez_compressed(path.with_suffix(""), expected=expected, **facts, **later)


def changed(folder, kind):
    """A stream with a member added and one retrained, and another whose members are in dispute."""
    (past, y), (new, truth), (later, _) = (sample(kind, seed, False) for seed in range(3))
    live = blend(kind, "auto").fit({name: past[name] for name in ("m1", "m2", "m3")}, y).live()
    live.add("m0").reset("m2", retrained=True)
    predict(live, new)
    keep(folder / f"{kind}-changed.consensa", live.learn(new, truth), later)
    live = blend(kind, "auto").fit(past, y).live()
    for outputs in (new, later):
        outputs.update({name: outputs[name][::-1] for name in ("m0", "m1")})
    predict(live, new)
    keep(folder / f"{kind}-disputed.consensa", live, later)


def replies(seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(1000, size=200)
    slips = rng.integers(1, 4, (4, 200)) * (rng.random((4, 200)) < 0.2)
    return {f"m{k}": np.char.mod("It is %d.", truth + own) for k, own in enumerate(slips)}, truth


def answers(folder):
    if (path := folder / "open-ended.answers").exists():
        return
    blend = consensa.BlendAnswers(key="number", max_error_rate=0.1, costs=COSTS).fit(*replies(0))
    live, later = blend.live(), replies(2)[0]
    live.predict(replies(1)[0])
    live.learn(*replies(1)).save(path)
    live = consensa.load(path)
    estimated = live.performance()["estimated"]
    found = vars(live.answer(later))
    del found["probabilities"]
    found["prediction"] = found["prediction"].astype(str)
    np.savez_compressed(path.with_suffix(""), estimated=estimated, **found, **later)


def past_forecasts():
    rng, (shop, week) = np.random.default_rng(0), np.indices((8, 12)).reshape(2, -1)
    noisy = {name: 50 * (1 + shop) * rng.lognormal(0, 0.1, 96) for name in ("y", "a", "b", "c")}
    table = pl.DataFrame({"unique_id": shop, "cutoff": week, "ds": week + 1, **noisy})
    return table.filter(pl.col("cutoff") < 11), table.filter(cutoff=11).drop("y")


def forecaster(folder):
    path = folder / "forecaster.forecast"
    if path.exists():
        return
    past, now = past_forecasts()
    consensa.BlendForecaster().fit(past).save(path)
    expected = consensa.load(path).predict(now, level=[80]).select(pl.col("^consensa.*$"))
    np.savez_compressed(path.with_suffix(""), expected=expected, **now.to_dict())


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    for kind in KINDS:
        for method in ("auto", "consensus"):
            stream(folder, kind, method)
        stream(folder, kind, "auto", crowd=True)
    for method in ("confidence", "greedy", "best", "mean", "median", "trimmed", "vote"):
        stream(folder, "probabilities", method)
    stream(folder, "scores", "auto")
    stream(folder, "numbers", "auto", loss="quantile", quantile=0.9, trusted=["m1"])
    stream(folder, "probabilities", "auto", costs=COSTS)
    stream(folder, "probabilities", "auto", max_error_rate=0.3)
    stream(folder, "labels", "auto", key="text")
    for kind in KINDS:
        changed(folder, kind)
    answers(folder)
    forecaster(folder)
