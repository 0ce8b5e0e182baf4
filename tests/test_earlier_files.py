"""Files in each format, against what the release that saved them did with them."""

import io
import json
import pickle
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from saved.make_files import nested
from simulate import predict
from sklearn.base import clone

import consensa

SAVED = Path(__file__).parent / "saved"
pytestmark = pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")


def each_file(pattern):
    return pytest.mark.parametrize(
        "file", sorted(SAVED.glob(pattern)), ids=lambda file: f"{file.parent.name}-{file.stem}"
    )


@each_file("format?/*.consensa")
@pytest.mark.parametrize("saved_again", [False, True], ids=["opened", "saved again"])
def test_a_file_predicts_as_it_did(file, saved_again, tmp_path):
    loaded, kept = consensa.load(file), np.load(file.with_suffix(".npz"))
    if saved_again:
        loaded.save(tmp_path / "again")
        loaded = consensa.load(tmp_path / "again")
    for name, (status, reason, since) in json.loads(str(kept["health"])).items():
        found = loaded.health()[name]
        assert (found.status, found.reason, found.since) == (status, reason, since)
    assert_allclose(loaded.method_.weights_, kept["weights"], rtol=1e-6, atol=1e-9)
    outputs = inputs_of(loaded, kept)
    found, expected = predict(loaded, outputs), kept["expected"]
    if file.stem == "stream-numbers-disputed":
        # On the first row that release dropped the one sound member as an outlier.
        assert outputs["m0"][0] <= found[0] < expected[0] - 1
        found, expected = found[1:], expected[1:]
    assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


@each_file("format?/*.answers")
def test_a_blend_of_open_ended_answers_answers_as_it_did(file):
    live, kept = consensa.load(file), np.load(file.with_suffix(".npz"))
    assert_allclose(live.performance()["estimated"], kept["estimated"], rtol=1e-4)
    found = live.answer(inputs_of(live, kept))
    assert found.prediction.tolist() == kept["prediction"].tolist()
    assert found.accepted.tolist() == kept["accepted"].tolist()
    assert_allclose(found.confidence, kept["confidence"], rtol=1e-4)


@each_file("resumed/*.consensa")
def test_a_stream_goes_on_learning(file):
    live, kept = consensa.load(file), np.load(file.with_suffix(".npz"))
    statuses = {name: each.status for name, each in live.health().items()}
    assert statuses == json.loads(str(kept["health"]))
    outputs = {name: kept[name] for name in live.members_}
    first = predict(live, outputs)
    assert_allclose(first[:30], kept["first"][:30], rtol=1e-4, atol=1e-5)
    # A review on row 30 refits a repair of numbers, by another estimator than that release had.
    refitted = live.classes_ is None
    assert_allclose(first[30:], kept["first"][30:], rtol=2e-3 if refitted else 1e-4, atol=1e-5)
    live.learn(outputs, kept["y"])
    assert_allclose(predict(live, outputs), kept["second"], rtol=1e-3, atol=1e-4)


def inputs_of(model, kept):
    if "X" in kept:
        return pd.DataFrame(kept["X"], columns=list("abc"))
    return nested({key: kept[key] for key in kept if key.partition("__")[0] in model.members_})


class OnlyPublicClasses(pickle.Unpickler):
    def find_class(self, module, name):
        if module.partition(".")[0] == "consensa":
            assert name in [*consensa.__all__, *consensa.methods.__all__, "Service", "LiveEnsemble"]
        return super().find_class(module, name)


def pickled_again(model):
    return OnlyPublicClasses(io.BytesIO(pickle.dumps(model))).load()


@each_file("format?/ensemble-*.joblib")
def test_a_pickled_ensemble_predicts_as_it_did(file):
    model, kept = joblib.load(file), np.load(file.with_suffix(".npz"))
    for each in (model, pickled_again(model), *[model.live()] * (model.budget is None)):
        found = predict(each, inputs_of(model, kept))
        assert_allclose(found, kept["expected"], rtol=1e-4, atol=1e-5)
    assert model.method_ is model.blend_.method_
    assert clone(model).get_params().keys() >= type(model)().get_params().keys()


@each_file("format?/[bl]*.joblib")
def test_a_pickled_blend_predicts_as_it_did(file):
    model, kept = joblib.load(file), np.load(file.with_suffix(".npz"))
    for each in (pickled_again(model), model):
        found = predict(each, inputs_of(model, kept))
        assert_allclose(found, kept["expected"], rtol=1e-4, atol=1e-5)


@each_file("format?/service-*.joblib")
def test_a_pickled_service_keeps_its_books_and_the_answers_that_wait_for_labels(file):
    service, kept = joblib.load(file), np.load(file.with_suffix(".npz"))
    X = inputs_of(service, kept)
    for each in (pickled_again(service), service):
        assert each.rows == len(X)
        assert_allclose([own["cost"] for own in each.usage().values()], kept["cost"])
        # Audits start afresh, so under a budget other members may be asked about a few rows.
        same = np.isclose(predict(pickled_again(each), X), kept["expected"], rtol=1e-4, atol=1e-5)
        assert same.mean() >= (1 if "everyone" in file.stem else 0.75)
        assert each.learn(X, np.arange(len(X)) % 3).skipped_labels == 0


def test_a_pickled_ensemble_resumes_the_state_that_was_saved_beside_it():
    model = joblib.load(SAVED / "format2/ensemble-budget.joblib")
    assert model.live(state=consensa.load(SAVED / "format2/ensemble-budget.state")).blend.rows == 40


@each_file("format?/forecaster*.[fj]*")
def test_a_forecaster_predicts_as_it_did(file):
    kept = dict(np.load(file.with_suffix(".npz")))
    expected = kept.pop("expected")
    model = joblib.load(file) if file.suffix == ".joblib" else consensa.load(file)
    for each in (model, pickled_again(model)):
        found = each.predict(pd.DataFrame(kept), level=[80])
        assert_allclose(found.filter(like="consensa"), expected, rtol=1e-5)


def test_the_present_format_has_its_files(tmp_path):
    consensa.BlendRegressor().fit(np.eye(3)).save(tmp_path / "model")
    version = json.loads(zipfile.ZipFile(tmp_path / "model").read("header.json"))["version"]
    assert list(SAVED.glob(f"format{version}/*.consensa"))
