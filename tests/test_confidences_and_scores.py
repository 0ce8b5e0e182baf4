"""Labels with a confidence, and scores: every form reads alike, and each is worth what it earns."""

import io
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.metrics import log_loss, roc_auc_score

import consensa
from consensa import BlendClassifier, InputError
from consensa.panel import Sparse

WORDS = np.array(["ant", "bee", "cat", "dog"], object)
pytestmark = pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")


def beliefs(rows=2000, classes=3, members="abc", seed=0):
    """Each member's exact posterior, from evidence of its own."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    signal = 1.3 * np.eye(classes)[y]
    return {m: softmax(1.3 * (signal + rng.normal(size=signal.shape)), 1) for m in members}, y


def confident(P, scale=lambda sure: sure):
    return {m: {"label": p.argmax(1), "confidence": scale(p.max(1))} for m, p in P.items()}


def scored(P, scale=lambda logit: logit):
    return {m: {"score": scale(np.log(p))} for m, p in P.items()}


def held_out_loss(shape, method="auto", labelled=True, **sizes):
    (P, y), (Q, truth) = beliefs(**sizes), beliefs(**sizes, seed=1)
    blend = BlendClassifier(method, self_correct=False).fit(shape(P), y if labelled else None)
    return log_loss(truth, blend.predict_proba(shape(Q)))


def labels_only(P):
    return {m: p.argmax(1) for m, p in P.items()}


SCALES = {
    "percent": lambda sure: 100 * sure,
    "logarithm": np.log,
    "inverted": lambda sure: 1 - sure,
    "nearly one": lambda sure: 1 - 1e-9 * (1 - sure),
    "three levels": lambda sure: np.digitize(sure, [0.65, 0.85]),
    "some missing": lambda sure: np.where(np.arange(len(sure)) % 5, sure, np.nan),
}


@pytest.mark.parametrize("scale", SCALES)
def test_a_confidence_on_any_scale_nears_the_true_probabilities(scale):
    best, worst = (held_out_loss(shape, classes=2) for shape in (dict, labels_only))
    loss = held_out_loss(lambda P: confident(P, SCALES[scale]), classes=2)
    assert loss < best + 0.35 * (worst - best)


@pytest.mark.parametrize("value", [0.9, np.nan])
def test_a_confidence_that_says_nothing_costs_nothing(value):
    loss = held_out_loss(lambda P: confident(P, lambda sure: np.full(len(sure), value)))
    assert loss < 1.02 * held_out_loss(labels_only)


def test_agreement_tells_what_a_confidence_is_worth():
    P, y = beliefs(3000)
    errors = [1 - BlendClassifier().fit(x).score(x, y) for x in (confident(P), labels_only(P))]
    assert errors[0] < 0.92 * errors[1]


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("scale", [lambda s: 1e6 + 40 * s, lambda s: -s], ids=["large", "inverted"])
def test_logits_in_any_units_give_back_the_probabilities(scale, classes):
    loss = held_out_loss(lambda P: scored(P, scale), "mean", classes=classes, members="a")
    assert loss < 1.01 * held_out_loss(dict, "mean", classes=classes, members="a")


def test_ranks_are_scores_and_not_classes():
    P, y = beliefs(600, classes=2)
    ranks = {m: p[:, 1].argsort().argsort() for m, p in P.items()}
    with pytest.raises(InputError, match="a__score") as error:
        BlendClassifier().fit(ranks, y)
    assert error.value.member == "a"
    one = {"a": {"score": ranks["a"]}}
    chances = BlendClassifier("mean").fit(one, y).predict_proba(one)[:, 1]
    assert roc_auc_score(y, chances) == pytest.approx(roc_auc_score(y, ranks["a"]))
    with pytest.raises(InputError, match="only labels"):
        BlendClassifier().fit(one)


@pytest.mark.parametrize("kind", ["confidence", "score"])
def test_members_that_know_nothing_get_no_credit_from_their_own_calibration(kind):
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=300)
    noise = {str(k): softmax(rng.normal(size=(300, 10)), 1) for k in range(8)}
    shape = confident if kind == "confidence" else scored
    blend = BlendClassifier(self_correct=False).fit(shape(noise), y)
    fresh = {m: rng.permutation(p) for m, p in noise.items()}
    assert log_loss(y, blend.predict_proba(shape(fresh))) < 1.03 * np.log(10)


def records(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def wide(outputs, names=None):
    return {
        f"{m}__{(names or {}).get(k, k)}": v for m, own in outputs.items() for k, v in own.items()
    }


PYCARET = {"label": "prediction_label", "confidence": "prediction_score"}
FORMS = {
    "pandas": lambda out: pd.DataFrame(wide(out)),
    "polars, with a score": lambda out: pl.DataFrame(wide(out, {"confidence": "score"})),
    "a frame each": lambda out: {m: pd.DataFrame(own).assign(id=7) for m, own in out.items()},
    "PyCaret": lambda out: {m: pd.DataFrame(own).rename(columns=PYCARET) for m, own in out.items()},
    "records": lambda out: {m: records(own) for m, own in out.items()},
    "rows of records": lambda out: records({m: records(own) for m, own in out.items()}),
    "structs": lambda out: pl.DataFrame({m: records(own) for m, own in out.items()}),
    "sparse": lambda out: {m: Sparse(np.arange(300), own, 300) for m, own in out.items()},
    "one sparse": lambda out: out | {"a": Sparse(np.arange(300), out["a"], 300)},
}


@pytest.fixture(scope="module")
def vendors():
    P, y = beliefs(300)
    outputs = confident(P)
    for own in outputs.values():
        own["label"] = WORDS[own["label"]].tolist()
    outputs["b"]["label"][4] = None
    outputs["c"]["confidence"][5] = np.nan
    return outputs, WORDS[y], BlendClassifier(self_correct=False).fit(outputs, WORDS[y])


@pytest.mark.parametrize("form", FORMS)
def test_all_forms_of_confidences_agree(vendors, form):
    outputs, y, blend = vendors
    given = FORMS[form](outputs)
    expected = blend.predict_proba(outputs)
    assert_allclose(blend.predict_proba(given), expected, atol=1e-6)
    refitted = BlendClassifier(self_correct=False).fit(given, y)
    assert_allclose(refitted.predict_proba(given), expected, atol=1e-4)


def test_a_row_by_itself_gives_what_it_does_in_a_batch(vendors):
    outputs, _, blend = vendors
    expected = blend.predict_proba(outputs)
    for i in range(8):
        row = {m: {key: column[i] for key, column in own.items()} for m, own in outputs.items()}
        lists = {m: {key: [value] for key, value in own.items()} for m, own in row.items()}
        for form in (row, lists, [row], {m: [own] for m, own in row.items()}):
            assert_allclose(blend.predict_proba(form), expected[i : i + 1], atol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_all_forms_of_scores_agree(classes):
    P, y = beliefs(300, classes)
    logs = {m: np.log(p) for m, p in P.items()}
    logs["b"][3] = np.nan
    logs["c"][4] = 0
    outputs = {m: {"score": own} for m, own in logs.items()}
    blend = BlendClassifier(self_correct=False).fit(outputs, WORDS[y])
    expected = blend.predict_proba(outputs)
    named = {m: dict(zip(WORDS, own.T, strict=False)) for m, own in logs.items()}
    kept = np.flatnonzero(np.arange(300) != 3)
    forms = [
        logs,
        {m: {"score": own} for m, own in named.items()},
        pd.DataFrame({f"{m}__score__{c}": v for m, own in named.items() for c, v in own.items()}),
        {m: [{"score": row} for row in own.tolist()] for m, own in logs.items()},
        outputs | {"b": Sparse(kept, {"score": logs["b"][kept]}, 300)},
    ]
    if classes == 2:
        forms.append(
            pl.DataFrame({f"{m}__score": own[:, 1] - own[:, 0] for m, own in logs.items()})
        )
    for form in forms:
        assert_allclose(blend.predict_proba(form), expected, atol=1e-6)
    for i in range(6):
        row = {m: {"score": own[i : i + 1]} for m, own in logs.items()}
        assert_allclose(blend.predict_proba(row), expected[i : i + 1], atol=1e-6)


def test_a_crowd_shares_what_its_confidences_are_worth():
    def crowd(seed, with_confidence):
        P, y = beliefs(2000, seed=seed)
        outputs = {}
        for m, own in confident(P, lambda sure: np.ceil(5 * sure)).items():
            for worker, rows in enumerate(np.arange(2000).reshape(-1, 100).T):
                values = {key: column[rows] for key, column in own.items()}
                outputs[f"{m}{worker}"] = Sparse(
                    rows, values if with_confidence else values["label"], 2000
                )
        return outputs, y

    losses = []
    for with_confidence in (True, False):
        new, truth = crowd(1, with_confidence)
        blend = BlendClassifier(self_correct=False).fit(*crowd(0, with_confidence))
        losses.append(log_loss(truth, blend.predict_proba(new)))
    assert losses[0] < 0.95 * losses[1]


def test_a_member_may_name_a_class_that_is_never_true():
    P, y = beliefs(classes=2)
    outputs = confident(P)
    for own in outputs.values():
        own["label"] = np.where(own["confidence"] < 0.6, 2, own["label"])
    blend = BlendClassifier().fit(outputs, y)
    assert blend.predict_proba(outputs)[:, 2].max() < 0.02
    assert blend.score(outputs, y) > 0.9


def test_a_class_named_score_wins_over_the_suffix():
    P, y = beliefs(300, classes=2)
    names = np.array(["miss", "score"])
    lone = pd.DataFrame({f"{m}__score": p[:, 1] for m, p in P.items()})
    both = lone.assign(**{f"{m}__miss": p[:, 0] for m, p in P.items()})
    for frame, labels in ((lone, names[y]), (both, None)):
        blend = BlendClassifier("mean", self_correct=False).fit(frame, labels)
        assert_allclose(blend.predict_proba(frame), np.mean(list(P.values()), 0), atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "before", "after"),
    [(confident, 1, 100), (confident, 100, 1), (confident, 1, 0.05), (scored, 1, 20)],
)
def test_a_change_of_scale_is_seen(shape, before, after):
    (P, y), (Q, _) = beliefs(members="abcde"), beliefs(members="abcde", seed=1)
    live = BlendClassifier().fit(shape(P, lambda v: before * v), y).live()
    usual = shape(Q, lambda v: before * v)
    live.predict(usual | {"d": shape(Q, lambda v: after * v)["d"]})
    assert [m for m, health in live.health().items() if health.status != "healthy"] == ["d"]


def test_a_saved_calibration_is_whole_and_checked(tmp_path):
    P, y = beliefs(300)
    outputs = P | {"a": confident(P)["a"], "c": scored(P)["c"]}
    blend = BlendClassifier().fit(outputs, y)
    blend.save(tmp_path / "good")
    loaded = consensa.load(tmp_path / "good")
    assert_array_equal(loaded.predict_proba(outputs), blend.predict_proba(outputs))
    calibration = blend.model_.schema.calibration
    ours = [calibration.confidence_curve, *calibration.confidences, *calibration.scores]
    good = zipfile.ZipFile(tmp_path / "good")
    arrays = {n: np.load(io.BytesIO(good.read(n))) for n in good.namelist() if n.endswith(".npy")}
    for own in ours:
        name = next(n for n, array in arrays.items() if np.array_equal(array, own))
        with zipfile.ZipFile(tmp_path / "bad", "w") as bad:
            for other in good.namelist():
                with bad.open(other, "w") as entry:
                    np.save(entry, own[..., :-1]) if other == name else entry.write(
                        good.read(other)
                    )
        with pytest.raises(InputError):
            consensa.load(tmp_path / "bad")


def test_compare_calibrates_inside_each_fold():
    rng = np.random.default_rng(0)
    y = rng.integers(8, size=240)
    outputs = confident({m: softmax(rng.normal(size=(240, 8)), 1) for m in "abc"})
    outputs["d"] = {"score": expit(rng.normal(size=(240, 8)))}
    result = consensa.compare(outputs, y, methods=["mean"], repeats=1, task="classification")
    assert result.metric == "log_loss"
    assert result.scores["mean"].min() > 0.99 * np.log(8)


def test_a_confidence_may_be_a_word_or_a_percentage():
    def words(sure):
        return np.array(["Low", "medium", "HIGH"], object)[SCALES["three levels"](sure)]

    def percentages(sure):
        return [f"{value:.3%}" for value in sure]

    for text, numbers in ((words, SCALES["three levels"]), (percentages, SCALES["percent"])):
        losses = [held_out_loss(lambda P, s=s: confident(P, s), "mean") for s in (text, numbers)]
        assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_a_few_labels_do_not_outweigh_agreement():
    P, y = beliefs(3000)
    few = np.where(np.arange(3000) < 10, y, np.nan)
    errors = [1 - BlendClassifier().fit(x, few).score(x, y) for x in (confident(P), labels_only(P))]
    assert errors[0] < errors[1]


@pytest.mark.parametrize("shape", [confident, scored, dict])
@pytest.mark.parametrize("reply", [{"error": 429}, {"detail": "busy"}, "ERROR", -1, []])
def test_a_services_failure_is_no_answer_alone_or_among_records(shape, reply):
    P, y = beliefs(300)
    blend = BlendClassifier("mean", self_correct=False).fit(shape(P), y)
    outputs = shape({m: p[:2] for m, p in P.items()})
    good = {m: list(own) if shape is dict else records(own) for m, own in outputs.items()}
    expected = blend.predict_proba(good | {"b": [good["b"][0], None]})
    assert_allclose(blend.predict_proba(good | {"b": [good["b"][0], reply]}), expected, atol=1e-6)
    alone = {m: own[1:] for m, own in good.items()} | {"b": [reply]}
    assert_allclose(blend.predict_proba(alone), expected[1:], atol=1e-6)


def test_a_far_score_is_invalid_unless_the_row_is_odd_for_another_member_too():
    P, y = beliefs(300, classes=2)
    schema = BlendClassifier().fit(scored(P), y).model_.schema
    batch = {"a": {"score": [1e3, 1e3]}, "b": {"score": [1.0, -1e3]}, "c": {"score": [1.0, 1.0]}}
    expected = [[False, True, True], [True, True, True]]
    assert schema.read(batch).answered().tolist() == expected
    for i in range(2):
        row = {m: {"score": own["score"][i]} for m, own in batch.items()}
        assert schema.read(row).answered().tolist() == expected[i : i + 1]
