"""Every form of input gives the same result, and bad input gets a clear error."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from simulate import members, rows

from consensa import BlendClassifier, BlendRegressor, InputError
from consensa.panel import MAX_CLASSES, MAX_MEMBERS

NAMES = np.array(["ant", "bee", "cat", "dog"])
OUTPUTS, CODES = members("probabilities", 200, noise=(0.5, 1, 1.5))
Y = NAMES[CODES]
pytestmark = pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")


@pytest.fixture(params=[pd, pl], ids=["pandas", "polars"])
def library(request):
    return request.param


def wide(outputs, order=(0, 1, 2, 3)):
    return {f"{name}__{NAMES[c]}": p[:, c] for name, p in outputs.items() for c in order}


def result(predictions, y=Y, estimator=BlendClassifier):
    fitted = estimator().fit(predictions, y)
    return (fitted.predict if estimator is BlendRegressor else fitted.predict_proba)(predictions)


def test_all_forms_of_probabilities_agree(library):
    stacked = np.stack(list(OUTPUTS.values()), 1)
    frames = {
        n: library.DataFrame({NAMES[c]: p[:, c] for c in (2, 0, 3, 1)}) for n, p in OUTPUTS.items()
    }
    lists = {name: p.tolist() for name, p in OUTPUTS.items()}
    forms = [stacked, np.asfortranarray(stacked), stacked.tolist(), frames, lists]
    for form in [*forms, library.DataFrame(wide(OUTPUTS, (3, 1, 0, 2)))]:
        assert_allclose(result(form, library.Series(Y.tolist())), result(OUTPUTS), atol=1e-6)


def test_all_forms_of_numbers_agree(library):
    outputs, y = members("numbers", 100)
    outputs = {name: output.round() for name, output in outputs.items()}
    outputs["m1"][5] = np.nan
    as_lists = {name: [None if v != v else int(v) for v in o] for name, o in outputs.items()}
    series = {name: library.Series(values) for name, values in as_lists.items()}
    masked = {name: np.ma.masked_invalid(output) for name, output in outputs.items()}
    expected = result(outputs, y, BlendRegressor)
    for form in (
        np.column_stack(list(outputs.values())),
        library.DataFrame(as_lists),
        series,
        as_lists,
        masked,
    ):
        assert_allclose(result(form, y, BlendRegressor), expected)


def test_hard_labels_in_any_container_equal_one_hot(library):
    codes = OUTPUTS["m2"].argmax(1)
    one_hot, labels = np.eye(4)[codes], [None, *NAMES[codes[1:]].tolist()]
    one_hot[0] = np.nan
    category = "category" if library is pd else pl.Categorical
    mean = partial(BlendClassifier, "mean")
    expected = result(OUTPUTS | {"m2": one_hot}, estimator=mean)
    for form in (
        labels,
        [np.nan, *labels[1:]],
        library.Series(labels),
        library.Series(labels, dtype=category),
    ):
        assert_allclose(result(OUTPUTS | {"m2": form}, estimator=mean), expected)
    frame = library.DataFrame(
        wide({"m0": OUTPUTS["m0"], "m1": OUTPUTS["m1"]}) | {"m2__label": labels}
    )
    assert_allclose(result(frame, estimator=mean), expected, atol=1e-6)


@pytest.mark.parametrize("classes", [(0, 1), (-1, 1), (1, 2), ("no", "yes"), (False, True)])
def test_a_single_column_is_the_second_classes_probability(classes):
    outputs, codes = members("probabilities", 200, classes=2)
    y, single = np.array(classes)[codes], {name: p[:, 1] for name, p in outputs.items()}
    fitted = BlendClassifier().fit(single, y)
    assert_allclose(fitted.predict_proba(single), result(outputs, y), atol=1e-3)
    for certain in (0, 1):  # still a probability, though it looks like a label
        assert fitted.predict(dict.fromkeys(single, [float(certain)]))[0] == classes[certain]


def test_members_are_matched_by_name_and_may_be_absent():
    fitted = BlendClassifier().fit(OUTPUTS, Y)
    assert_array_equal(fitted.predict_proba(dict(reversed(OUTPUTS.items()))), result(OUTPUTS))
    expected = fitted.predict_proba({"m0": OUTPUTS["m0"], "m2": OUTPUTS["m2"]})
    for nothing in (None, np.full((200, 4), np.nan), np.full((200, 4), np.inf), [None] * 200):
        assert_array_equal(fitted.predict_proba(OUTPUTS | {"m1": nothing}), expected)


def test_class_spellings(library):
    frame = library.DataFrame({f"{n}__{c}": p[:, c] for n, p in OUTPUTS.items() for c in range(4)})
    assert BlendClassifier().fit(frame).classes_.tolist() == [0, 1, 2, 3]
    for y in (CODES * 1.0, CODES.astype(str), library.Series([None, *CODES[1:].tolist()])):
        assert (BlendClassifier().fit(frame, y).predict(frame).astype(int) == CODES).mean() > 0.6
    assert BlendClassifier().fit(frame, y).classes_.dtype.kind == "i"
    assert BlendClassifier().fit({"a": ["7", "007"], "b": ["007", "7"]}).classes_.tolist() == [
        "007",
        "7",
    ]


def test_a_class_absent_from_the_labels_is_kept():
    seen = CODES != 1
    assert len(BlendClassifier().fit(rows(OUTPUTS, seen), CODES[seen]).classes_) == 4
    assert (
        len(BlendClassifier().fit(pl.DataFrame(wide(rows(OUTPUTS, seen))), Y[seen]).classes_) == 4
    )


def test_rounded_probabilities_are_fine():
    rounded = {name: p.round(2) for name, p in OUTPUTS.items()}
    mean = BlendClassifier("mean").fit(rounded).predict_proba(rounded)
    assert_allclose(mean.sum(1), 1)
    assert_allclose(mean, np.mean(list(OUTPUTS.values()), 0), atol=0.015)


def test_input_is_left_as_it_was():
    outputs, y = members("numbers", 200)
    fitted = BlendRegressor().fit(outputs, y)
    outputs["m0"] *= 100
    kept = {name: output.copy() for name, output in outputs.items()}
    fitted.predict(outputs)
    assert all(np.array_equal(outputs[name], kept[name]) for name in kept)


def test_a_row_that_nobody_answered():
    gappy = {name: np.where(np.arange(200)[:, None] == 3, np.nan, p) for name, p in OUTPUTS.items()}
    others = np.arange(200) != 3
    fitted = BlendClassifier().fit(gappy, Y)
    assert_allclose(
        fitted.predict_proba(rows(gappy, others)), result(rows(gappy, others), Y[others])
    )
    with pytest.raises(InputError, match="row 3"):
        fitted.predict(gappy)
    fitted.set_params(on_empty="missing")
    assert fitted.predict(gappy)[3] is None
    assert_array_equal(np.isnan(fitted.predict_proba(gappy)).any(1), ~others)


def test_pandas_rows_are_never_combined_by_position():
    outputs, y = members("numbers", 50)
    series = {name: pd.Series(output) for name, output in outputs.items()}
    fitted = BlendRegressor().fit(series, pd.Series(y))
    assert isinstance(fitted.explain(series), pd.DataFrame)
    with pytest.raises(InputError, match="'m4'.*indexes"):
        fitted.predict(series | {"m4": series["m4"][::-1]})
    for call in (BlendRegressor().fit, fitted.live().learn):
        with pytest.raises(InputError, match="y and .*indexes"):
            call(pd.DataFrame(series), pd.Series(y)[::-1])


BAD_MEMBERS = [
    (OUTPUTS["m1"][:-1], "199"),
    (np.log(OUTPUTS["m1"]), "softmax"),
    (OUTPUTS["m1"] * 100, "divide them by 100"),
    (OUTPUTS["m1"] / 2, "adding up to 1"),
    (OUTPUTS["m1"][:, :3], "3 columns"),
    (OUTPUTS["m1"][:, 0], "one column of fractions"),
    (OUTPUTS["m1"][..., None], "shape"),
    (["eel"] * 200, "'eel'"),
    (pl.DataFrame({"ant": [0.5] * 200, "eel": [0.5] * 200}), "m1__eel"),
]


@pytest.mark.parametrize(("output", "advice"), BAD_MEMBERS)
def test_a_bad_member_is_named(output, advice):
    fitted = BlendClassifier().fit(OUTPUTS, Y)
    with pytest.raises(InputError, match=advice) as error:
        BlendClassifier().fit(OUTPUTS | {"m1": output}, Y)
    assert "'m1'" in str(error.value)
    if advice != "199":
        with pytest.raises(InputError, match=advice) as error:
            fitted.predict({"m1": output})
        assert error.value.member == "m1"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((OUTPUTS, ["ant"] * 200), "one class only"),
        ((OUTPUTS, Y[:50]), "y has 50 rows"),
        ((rows(OUTPUTS, slice(0)), None), "no rows"),
        (({}, None), "no rows"),
        ((np.zeros(5), None), "must be a mapping"),
        ((OUTPUTS, Y, -np.ones(200)), "sample_weight is -1.0 in row 0"),
        ((OUTPUTS, Y, np.zeros(200)), "zero for every row"),
        (({"a": [np.nan, np.nan]}, [0, 1]), "no member answered"),
        (({"a": [-2.5, 1.5]}, [0, 1]), "sigmoid"),
        ((pl.DataFrame({"a": [0, 1], "a__score": [0.5, 0.7]}), [0, 1]), "'a__score'"),
        ((np.zeros((2, MAX_MEMBERS + 1)), [0, 1]), "limit"),
        (({"a": np.arange(MAX_CLASSES + 1)}, None), "limit"),
    ],
)
def test_bad_fits(arguments, message):
    with pytest.raises(InputError, match=message):
        BlendClassifier().fit(*arguments)


def test_bad_predictions():
    fitted = BlendRegressor().fit({"a": [1, 2, 3], "b": [1, 2, 4]}, [1, 2, 3])
    for predictions, message in [
        ({"a": [1], "c": [1]}, "'c' is unknown"),
        ({"a": ["1", "n/a"]}, "'a', in row 1, gives 'n/a'"),
        ({"a": 1.0, "b": [2.0, 3.0]}, "members differ in rows"),
        (np.ones((4, 3)), "3 members"),
    ]:
        with pytest.raises(InputError, match=message):
            fitted.predict(predictions)


def test_a_frame_with_one_unnamed_column_is_the_second_classes_probability(library):
    outputs, y = members("probabilities", 200, classes=2)
    frames = {name: library.DataFrame(p[:, 1:]) for name, p in outputs.items()}
    assert_allclose(result(frames, y), result(outputs, y), atol=1e-3)


def test_unusual_containers():
    lists = {name: pl.Series(p.tolist()) for name, p in OUTPUTS.items()}
    for form in (lists, np.stack(list(OUTPUTS.values()), 1).astype(">f8")):
        assert_allclose(result(form), result(OUTPUTS))
    with pytest.raises(InputError, match="neither text nor a number"):
        BlendClassifier().fit(OUTPUTS, pd.cut(CODES, 4))


@pytest.mark.parametrize("form", ["frame", "labels", "chances"])
def test_a_few_rows_give_what_many_do(library, form):
    outputs, codes = members("probabilities", 1100, classes=2 if form == "chances" else 4)
    y = NAMES[codes]
    if form == "labels":
        outputs = {name: NAMES[p.argmax(1)].astype(object) for name, p in outputs.items()}
        outputs["m1"][1], outputs["m2"][2] = None, np.nan
    elif form == "chances":
        outputs = {name: p[:, 1] for name, p in outputs.items() if name != "m3"}

    def given(span):
        part = rows(outputs, span)
        if form == "frame":
            return library.DataFrame(wide(dict(reversed(part.items())), (2, 0, 3, 1)))
        return {name: output.tolist() for name, output in part.items() if name != "m0"}

    fitted = BlendClassifier(self_correct=False).fit(outputs, y)
    singly = [fitted.predict_proba(given(slice(i, i + 1)))[0] for i in range(5)]
    assert_allclose(singly, fitted.predict_proba(given(slice(None)))[:5], atol=1e-6)


def test_members_without_any_label_are_refused():
    with pytest.raises(InputError, match="class"):
        BlendClassifier().fit({"a": [None, None], "b": [None, None]})
