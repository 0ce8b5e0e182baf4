"""The routes of `consensa serve`, against the same calls on a live blend."""

import json
import shutil
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest
from pages import DOCS
from priced import classes, numbers
from served import HOST, PATIENCE, plain, post, scrape, serving
from stores import Server, eventually

from consensa import BlendClassifier, BlendRegressor
from consensa.blend import BlendAnswers
from consensa.server import bodies, messages

NEW, TRUTH = classes(1500, seed=1)
NAMES = np.array(["ant", "bee", "cat"])
JSON = {"Content-Type": "application/json"}
needs_promtool = pytest.mark.skipif(
    not shutil.which("promtool"), reason="promtool, which comes with Prometheus, is not installed"
)


def strict(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


@pytest.fixture(scope="module")
def blend():
    outputs, y = classes(1000)
    return BlendClassifier(max_error_rate=0.05).fit(outputs, NAMES[y])


@pytest.fixture
def live(blend, tmp_path):
    return blend.live(store=tmp_path / "store.db")


@pytest.fixture
def client(live):
    with serving(live) as client:
        yield client


def test_classes_are_those_of_a_live_blend(blend, client):
    twin = blend.live()
    for rows in (slice(1), slice(1, 300)):
        found = post(client, "predict", predictions=plain(NEW, rows))
        expected = twin.answer(plain(NEW, rows))
        messages.Prediction.model_validate(found)
        assert found["classes"] == NAMES.tolist()
        assert found["prediction"] == expected.prediction.tolist()
        assert found["accepted"] == expected.accepted.tolist()
        np.testing.assert_allclose(found["probabilities"], expected.probabilities)
        np.testing.assert_allclose(found["confidence"], expected.confidence)
    assert len(set(found["ids"])) == 299 and 0 < sum(found["accepted"]) < 299


def test_numbers_come_with_intervals_and_gaps_are_null(tmp_path):
    blend, new = BlendRegressor().fit(*numbers(600)), plain(numbers(20, seed=1)[0], slice(20))
    with serving(blend.live(store=tmp_path / "store.db")) as client:
        for level, body in ((90, {}), (50, {"level": 50})):
            found = post(client, "predict", predictions=new, **body)
            np.testing.assert_allclose(found["prediction"], blend.predict(new))
            np.testing.assert_allclose(found["intervals"], blend.predict_interval(new, level))
        gaps = client.post("/v1/predict", json={"predictions": {"dear": [None, 5.0]}})
        assert strict(gaps.text)["prediction"][0] is None
        assert strict(gaps.text)["intervals"][0] == [None, None]
        assert client.post("/v1/predict", json={"predictions": new, "level": 0}).status_code == 422
        bad = client.post("/v1/labels", json={"ids": found["ids"][:2], "y": [1.0, "many"]})
        assert (bad.status_code, bad.json()["row"]) == (422, 1)


def test_answers_are_served_and_learn_from_lists_of_truths(tmp_path):
    rng = np.random.default_rng(0)
    truths = [f"town {row}" for row in range(200)]
    said = {name: [t if rng.random() < 0.8 else name for t in truths] for name in "abc"}
    with serving(BlendAnswers().fit(said, truths).live(store=tmp_path / "store.db")) as client:
        new = {"a": ["Oslo", None], "b": ["Oslo", None], "c": ["Bergen", None]}
        found = post(client, "predict", predictions=new, ids=["q1", "q2"])
        assert found["prediction"] == ["Oslo", None] and found["confidence"][0] > 0.5
        assert "probabilities" not in found
        assert post(client, "labels", ids=["q1"], y=[["Kristiania", "oslo"]])["learnt"] == 1
        assert client.get("/v1/performance").json()["blend"]["measured"] == 0
        assert client.get("/").status_code == 200 and scrape(client)["rows_total"] == 2


def test_one_members_bad_value_leaves_the_answer_to_the_others(blend, client):
    twin = blend.live()
    values = "NaN", "1e999", '"timeout"', '"\\ud83d"', '{"error": 503}', "[-3, 2, 2]", "[1]", "null"
    for k, value in enumerate(values):
        batch = plain(NEW, slice(20 * k, 20 * k + 20))
        batch["dear"][1] = None
        body = json.dumps({"predictions": batch}).replace("null", value)
        reply = client.post("/v1/predict", content=body, headers=JSON).raise_for_status()
        np.testing.assert_allclose(strict(reply.text)["probabilities"], twin.predict_proba(batch))
    own = client.get("/v1/usage").json()["members"]["dear"]
    assert own["missing"] + own["invalid"] == len(values)


def test_bad_input_is_named_and_changes_nothing(client):
    good = plain(NEW, slice(4))
    ids = post(client, "predict", predictions=good)["ids"]
    before = [client.get(f"/v1/{route}").json() for route in ("usage", "status", "performance")]
    for route, body, member, row, words in [
        ("predict", {"predictions": good | {"new": [0] * 4}}, "new", None, "unknown"),
        ("predict", {"predictions": good | {"dear": good["dear"][:3]}}, "dear", None, "has 3"),
        ("predict", {"predictions": good | {"dear": [[1, 0]] * 4}}, "dear", None, "2 columns"),
        ("predict", {"predictions": {}}, None, None, "no rows"),
        ("predict", {"predictions": [1]}, None, None, "'predictions'"),
        ("predict", {"inputs": [1]}, None, None, "predictions"),
        ("predict", [good], None, None, "no object"),
        ("predict", {"predictions": good, "ids": [1, 2]}, None, None, "ids"),
        ("predict", {"predictions": good, "ids": [1, 2, [3], 4]}, None, 2, "id"),
        ("predict", {"predictions": good, "level": 80}, None, None, "intervals"),
        ("labels", {"ids": ids, "y": ["ant"]}, None, None, "y"),
        ("labels", {"ids": ids, "y": ["ant", "dog", "bee", None]}, None, 1, "'dog'"),
        ("labels", {"ids": ids}, None, None, "'y'"),
        ("retire", {"member": "new"}, "new", None, "unknown"),
        ("reset", {"member": 1}, None, None, "'member'"),
    ]:
        reply = client.post(f"/v1/{route}", json=body)
        assert reply.status_code == 422, body
        refusal = reply.json()
        assert (refusal["member"], refusal["row"]) == (member, row) and words in refusal["error"]
    for text in (b"", b"{", b"\xff\xfe", b"[" + b"1" * 5000 + b"]"):
        assert client.post("/v1/predict", content=text, headers=JSON).status_code == 400
    assert client.get("/v1/performance?metric=luck").status_code == 422
    assert client.get("/v1/predict").status_code == 405
    after = [client.get(f"/v1/{route}").json() for route in ("usage", "status", "performance")]
    assert after == before


def test_no_json_value_in_any_place_is_a_server_error(client):
    odd = [None, True, -1, 1e300, 10**30, "", "x", [], {}, [[]], [{}], {"a": []}, [[[1]], 2]]
    odd += [json.loads("[" * 28 + "]" * 28), json.loads('{"a":' * 28 + "1" + "}" * 28)]
    good = plain(NEW, slice(2))
    ids = post(client, "predict", predictions=good)["ids"]
    for value in odd:
        for route, body in [
            ("predict", {"predictions": good | {"dear": value}}),
            ("predict", {"predictions": {"dear": value}}),
            ("predict", {"predictions": {"dear": [value, value]}}),
            ("predict", {"predictions": {"dear": {"label": value, "confidence": value}}}),
            ("predict", {"predictions": good, "ids": ["a", value]}),
            ("predict", {"predictions": good, "level": value}),
            ("labels", {"ids": ids, "y": [value, value]}),
        ]:
            assert client.post(f"/v1/{route}", json=body).status_code in (200, 422), body


def unfinished(client, header, pieces):
    """The reply to a request whose body never ends."""
    with socket.create_connection((HOST, client.base_url.port), PATIENCE) as connection:
        head = f"POST /v1/predict HTTP/1.1\r\nHost: {HOST}\r\nContent-Type: application/json\r\n"
        connection.sendall(f"{head}{header}\r\n\r\n".encode())
        for piece in pieces:
            connection.sendall(b"%x\r\n%b\r\n" % (len(piece), piece))
        with connection.makefile("rb") as reply:
            return reply.readline()


def test_limits_are_kept_before_the_body_has_come(client, monkeypatch):
    chunked = "Transfer-Encoding: chunked"
    assert b" 413 " in unfinished(client, f"Content-Length: {16 * 2**20 + 1}", [])
    assert b" 413 " in unfinished(client, chunked, [b" " * 2**20] * 16 + [b" "])
    start = b'{"predictions": {"dear": ['
    assert b" 413 " in unfinished(client, chunked, [start, *[b"[0,1,0]," * 1000] * 10])
    assert len(post(client, "predict", predictions={"dear": ["ant"] * 10_000})["ids"]) == 10_000
    assert b" 413 " in unfinished(client, chunked, [b'{"a":' * 20, b"[" * 13])
    monkeypatch.setattr(bodies, "LONGEST_WAIT", 0.05)
    assert b" 408 " in unfinished(client, chunked, [start])
    status = client.get("/v1/status").json()
    assert status["rows"] == 10_000 and (status["cause"] is None) == (status["status"] == "healthy")


def test_rows_are_counted_however_the_body_is_cut():
    rng = np.random.default_rng(0)
    cells = [1.5, 'a,"],[\\', "\\", [1, 2, [3, 4]], {"a": [1, 2], "b,": 2}, None, "}"]
    cells += [[0.125] * 30, ["x" * 50 + '\\"]' + "y" * 70]]
    for _ in range(100):
        sizes = rng.integers(2, 30, 3)
        a, b, c = ([cells[k] for k in rng.integers(len(cells), size=size)] for size in sizes)
        text = json.dumps({"predictions": {"a,[": a, "b": {"label": b}}, "ids": c}).encode()
        cuts, outline = [0, *sorted(rng.integers(len(text), size=20)), None], bodies.Outline()
        pieces = map(text.__getitem__, map(slice, cuts, cuts[1:]))
        assert max(outline.measure(piece)[0] for piece in pieces) == sizes.max()


def test_labels_actions_and_figures(client):
    post(client, "predict", predictions=plain(NEW, slice(500)), ids=list(range(500)))
    y = NAMES[TRUTH].tolist()
    receipt = post(client, "labels", ids=list(range(200)), y=y[:200])
    assert receipt == {"learnt": 200, "unknown": 0, "repeated": 0}
    receipt = post(client, "labels", ids=[199, 200, 900], y=y[199:202])
    assert receipt == {"learnt": 1, "unknown": 1, "repeated": 1}
    found = messages.Performance.model_validate(client.get("/v1/performance").json())
    wrong = np.mean(NEW["dear"][:201].argmax(1) != TRUTH[:201])
    assert found.blend.labels == 201 and found.members["dear"].measured == pytest.approx(wrong)
    assert client.get("/v1/performance?metric=log_loss").json()["metric"] == "log_loss"

    status = messages.Status.model_validate(post(client, "retire", member="fair"))
    assert status.members["fair"].cause == "retired" and not status.members["fair"].in_use
    post(client, "predict", predictions=plain(NEW, slice(500, 510)) | {"cheap": None})
    client.get("/nowhere")
    seen = scrape(client)
    assert (seen["rows_total"], seen["labels_total"]) == (510, 201)
    assert seen["member_status fair excluded"] == seen["member_status dear healthy"] == 1
    assert seen["member_status fair healthy"] == seen["member_in_use fair"] == 0
    assert seen["member_left_out_total cheap missing"] == 10
    assert seen["member_loss_measured dear error"] == pytest.approx(wrong)
    assert seen["member_loss_estimated dear error"] == pytest.approx(wrong, abs=0.04)
    assert seen["requests_total 200 /v1/predict"] == seen["predict_seconds_count"] == 2
    assert seen["requests_total 404 other"] == seen["store_up"] == 1
    assert post(client, "reset", member="fair")["members"]["fair"]["in_use"]


def test_without_its_store_it_predicts_says_so_and_hides_the_password(blend, tmp_path, caplog):
    with Server(tmp_path, "--requirepass", "hunter2") as redis:
        live = blend.live(store=redis.url.replace("//", "//:hunter2@"))
        with serving(live) as client:
            seen = []
            client.event_hooks["response"] = [lambda reply: seen.append(reply.read().decode())]
            redis.kill()
            ids = post(client, "predict", predictions=plain(NEW, slice(2)))["ids"]
            labels = {"ids": ids, "y": ["ant", "bee"]}
            for route, body in {"labels": labels, "retire": {"member": "fair"}}.items():
                reply = client.post(f"/v1/{route}", json=body)
                assert reply.status_code == 503 and reply.headers["Retry-After"]
            assert client.get("/v1/status").json()["store"]["waiting"] == 2
            assert scrape(client)["store_up"] == 0 and client.get("/readyz").status_code == 200
            assert "The store is down" in client.get("/").text
            redis.start()
            eventually(lambda: scrape(client)["store_up"])
            assert post(client, "labels", **labels)["learnt"] == 2
    assert "hunter2" not in "".join(seen) + caplog.text


def test_the_schema_describes_every_route(client):
    schema = client.get("/openapi.json").json()
    versioned = "predict", "labels", "retire", "reset", "status", "performance", "usage"
    others = {"/metrics", "/", "/livez", "/readyz"}
    assert set(schema["paths"]) == {f"/v1/{each}" for each in versioned} | others
    body = schema["paths"]["/v1/predict"]["post"]["requestBody"]["content"]["application/json"]
    assert body["schema"]["required"] == ["predictions"]
    assert "prediction" in schema["components"]["schemas"]["Prediction"]["required"]


@needs_promtool
def test_promtool_accepts_the_metrics_and_the_rules_fire_once(client, tmp_path):
    def promtool(*arguments, **options):
        done = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr

    post(client, "predict", predictions=plain(NEW, slice(100)))
    promtool("check", "metrics", input=client.get("/metrics").text)
    shutil.copy(DOCS / "alerts.yml", tmp_path)
    shutil.copy(Path(__file__).with_name("alerts_test.yml"), tmp_path)
    promtool("check", "rules", "alerts.yml", cwd=tmp_path)
    promtool("test", "rules", "alerts_test.yml", cwd=tmp_path)
