"""How far self-correction may act: `warn`, `trusted`, and members that were not asked."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from simulate import KINDS, blend, broken, members, predict, statuses

pytestmark = pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")


def crowd(outputs, seed):
    """Each row keeps three answers."""
    turns = np.random.default_rng(seed).random((len(outputs), len(outputs["m0"]))).argsort(0)
    pairs = zip(outputs.items(), turns, strict=True)
    return {name: np.where(turn < 3, output, np.nan) for (name, output), turn in pairs}


def streams(kind):
    if kind != "crowd":
        return members(kind, 600), members(kind, 400, seed=1)
    noise = np.linspace(0.4, 1, 30)
    (past, y), (new, truth) = (members("numbers", 1000, seed, noise) for seed in (0, 1))
    return (crowd(past, 0), y), (crowd(new, 1), truth)


@pytest.mark.parametrize("kind", [*KINDS, "crowd"])
def test_warn_reports_and_answers_as_off_does(kind):
    past, (new, truth) = streams(kind)
    new = broken(new, "m0", "shuffled" if kind != "crowd" else lambda x: 100 - x, 50)
    task = kind.replace("crowd", "numbers")
    warn, off = (blend(task, self_correct=mode).fit(*past).live() for mode in ("warn", False))
    assert_allclose(predict(warn, new), predict(off, new), rtol=1e-12)
    assert statuses(warn) == {"m0": "excluded"}
    assert_allclose(predict(warn.learn(new, truth), new), predict(off.learn(new, truth), new))


@pytest.mark.parametrize("kind", [*KINDS, "crowd"])
def test_a_trusted_member_is_not_left_out_for_disagreeing(kind):
    past, (new, _) = streams(kind)
    new = broken(new, "m0", "shuffled" if kind != "crowd" else lambda x: 100 - x, 50)
    task = kind.replace("crowd", "numbers")
    live = blend(task, trusted=["m0"]).fit(*past).live()
    predict(live, new)
    assert not live.left_out().get("m0", {}).get("set_aside")
    assert live.health()["m0"].status == "suspect"


@pytest.mark.parametrize("fault", ["silent", "stuck"])
def test_a_trusted_member_can_still_be_silent_or_stuck(fault):
    past, (new, _) = streams("numbers")
    live = blend("numbers", trusted=["m0"]).fit(*past).live()
    live.predict(broken(new, "m0", fault, 50))
    assert statuses(live) == {"m0": "excluded"}


def test_a_member_that_was_not_asked_is_not_silent():
    past, (new, _) = streams("numbers")
    model = blend("numbers").fit(*past).model_
    panel = model.schema.read(broken(broken(new, "m5", "silent", 0), "m6", "silent", 0))
    asked = np.ones((7, len(panel)), bool)
    asked[6] = False
    state = model.start()
    state.predict(panel, "raise", None, [], asked)
    assert [each.status for each in state.health(7)[5:]] == ["excluded", "healthy"]


def audited(fitted, new, fair):
    """Ask m0 about every row, and the others only about the fair ones."""
    asked = np.tile(fair, (7, 1))
    asked[0] = True
    new = {name: np.where(asked[k], new[name], np.nan) for k, name in enumerate(new)}
    changes = []
    live = fitted.live(lambda name, health: changes.append((name, health.status)))
    live.run(new, asked=asked, fair=fair)
    return changes


def test_a_few_fair_rows_find_a_member_that_turns_wrong():
    fitted, (new, _) = blend("labels").fit(*members("labels", 1000)), members("labels", 2000, 1)
    fair = np.arange(2000) % 20 == 0
    assert audited(fitted, new, fair) == []
    assert audited(fitted, broken(new, "m0", "shuffled", 200), fair)[-1] == ("m0", "excluded")


def test_a_stuck_member_stays_out_while_it_is_asked_now_and_then():
    fitted, (new, _) = blend("numbers").fit(*members("numbers", 500)), members("numbers", 900, 1)
    changes = audited(fitted, broken(new, "m1", "stuck", 0), np.arange(900) % 100 < 10)
    assert changes[-1] == ("m1", "excluded") and ("m1", "healthy") not in changes


def test_rules_that_name_one_class_and_mostly_abstain_are_healthy():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=4000)
    fires = rng.random((6, 4000)) < np.where(np.arange(6)[:, None] % 2 == y, 0.5, 0.05)
    X = np.where(fires, np.arange(6)[:, None] % 2, np.nan).T[fires.any(0)]
    changes = []
    blend("labels").fit(X[:1000]).live(lambda *change: changes.append(change)).predict(X[1000:])
    assert changes == []


def test_a_vendor_that_often_gives_one_label_and_confidence_is_not_stuck():
    def sample(seed):
        outputs, y = members("labels", 1000, seed)
        unsure = np.random.default_rng(seed).random(1000) < 0.7
        sureness = np.where(unsure, 0.1, np.linspace(0.5, 1, 1000))
        vendor = {"label": np.where(unsure, 0, outputs["m0"]), "confidence": sureness}
        return outputs | {"m0": vendor}, y

    changes = []
    live = blend("labels").fit(*sample(0)).live(lambda *change: changes.append(change))
    live.predict(sample(1)[0])
    assert changes == []
