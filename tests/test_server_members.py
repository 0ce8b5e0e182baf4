"""The server in front of members that are real servers themselves, and the page on costs."""

import contextlib
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pytest
from pages import DOCS, run
from priced import PRICES, Vendors, classes, numbers
from served import HOST, PATIENCE, post, scrape, serving
from stores import eventually

from consensa import BlendClassifier, BlendRegressor
from consensa.server import app

NEW, TRUTH = classes(3000, seed=1, width=2)


class Vendor:
    """A member over HTTP. A text is a row's number. It keeps its port when it is restarted."""

    def __init__(self, name):
        self.name = name
        self.port = 0
        self.requests = 0
        self.nonsense = []
        self.awake = threading.Event()
        self.awake.set()
        self.start()

    def start(self):
        vendor = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["texts"]
                self.send_response(200)
                self.end_headers()
                self.wfile.write(vendor.reply(texts).encode())

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer((HOST, self.port), Handler)
        self.server.handle_error = lambda *_: None  # the client may have given up
        self.port = self.server.server_port
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def reply(self, texts):
        self.requests += 1
        self.awake.wait(PATIENCE)
        if self.nonsense:
            return self.nonsense[self.requests % len(self.nonsense)](texts)
        return json.dumps(NEW[self.name][list(map(int, texts)), 1].tolist())

    def stop(self):
        self.awake.set()
        self.server.shutdown()
        self.server.server_close()


@pytest.fixture(scope="module")
def blend():
    return BlendClassifier(costs=PRICES).fit(*classes(2000, width=2))


@pytest.fixture
def vendors():
    started = {name: Vendor(name) for name in PRICES}
    yield started
    for vendor in started.values():
        vendor.stop()


@pytest.fixture
def serve(blend, vendors, tmp_path):
    """Starts the server, and returns a client for it."""
    with contextlib.ExitStack() as running:
        calls = running.enter_context(httpx.Client(timeout=PATIENCE, trust_env=False))

        def member(vendor):
            address = f"http://{HOST}:{vendor.port}"
            return lambda texts: calls.post(address, json={"texts": texts}).json()

        def start(**options):
            members = {name: member(vendor) for name, vendor in vendors.items()}
            service = blend.connect(members, store=tmp_path / "store.db", **options)
            return running.enter_context(serving(service))

        yield start


def predict(client, start, size=50):
    rows = range(start, start + size)
    return post(client, "predict", inputs=list(map(str, rows)), ids=list(rows))["prediction"]


def usage(client):
    return client.get("/v1/usage").json()["members"]


def error(client, start, stop):
    labels = [predict(client, first) for first in range(start, stop, 50)]
    return np.mean(np.concatenate(labels) != TRUTH[start:stop])


def test_the_page_on_costs():
    page = run("costs.md")
    spent = sum(own["cost"] for own in page["service"].usage().values())
    assert spent <= 3.03 * len(page["new"])
    assert np.mean(page["labels"] != page["spam"][page["new"]]) < 0.055  # "large": 0.06


def test_concurrent_requests_hold_the_budget_and_take_labels(serve, vendors):
    client = serve(budget=2.0)
    with ThreadPoolExecutor(8) as pool:
        labels = np.concatenate(list(pool.map(lambda i: predict(client, i), range(0, 2000, 50))))
    assert np.mean(labels != TRUTH[:2000]) < 0.07
    spent, seen = usage(client), scrape(client)
    assert sum(own["cost"] for own in spent.values()) < 1.05 * 2.0 * 2000
    for name, own in spent.items():
        assert own["calls"] == vendors[name].requests == seen[f"member_calls_total {name}"]
        assert own["cost"] == PRICES[name] * own["rows"] == seen[f"member_cost_total {name}"]
        assert own["time"] == pytest.approx(seen[f"member_call_seconds_sum {name}"])
        assert own["failures"] == seen[f"member_failures_total {name}"] == 0
    late = post(client, "labels", ids=[3, 1999], y=TRUTH[[3, 1999]].tolist())
    assert late["learnt"] == 2 and "Seconds a call" in client.get("/").text
    rules = (DOCS / "alerts.yml").read_text()
    assert set(re.findall(r"consensa_(\w+)", rules)) <= {name.split()[0] for name in seen}


def test_a_slow_member_is_abandoned_and_then_left_alone(serve, vendors):
    client = serve(timeout=0.5)
    vendors["cheap"].awake.clear()
    assert error(client, 0, 600) < 0.07
    assert vendors["cheap"].requests <= 5
    assert usage(client)["cheap"]["status"] == "excluded"


def test_a_member_dies_and_comes_back(serve, vendors):
    client = serve(budget=3.0)
    error(client, 0, 200)
    vendors["local"].stop()
    assert error(client, 200, 700) < 0.1
    assert usage(client)["local"]["status"] == "excluded"
    vendors["local"].start()
    error(client, 700, 2000)
    before = usage(client)["local"]
    predict(client, 2000)
    assert before["status"] == "healthy"
    assert usage(client)["local"]["rows"] == before["rows"] + 50


def test_a_member_that_returns_nonsense_harms_no_request(serve, vendors):
    client = serve(budget=3.0)
    vendors["local"].nonsense = [
        lambda texts: "<html>Bad gateway</html>",
        lambda texts: json.dumps(["perhaps"] * len(texts)),
        lambda texts: json.dumps([-7.5] * len(texts)),
        lambda texts: json.dumps({"error": "quota"}),
        lambda texts: json.dumps([0.5] * (len(texts) + 1)),
    ]
    assert error(client, 0, 1000) < 0.1
    assert usage(client)["local"]["status"] == "excluded"


def test_with_every_member_down_the_labels_are_null(serve, vendors):
    client = serve(budget=3.0)
    for vendor in vendors.values():
        vendor.stop()
    assert predict(client, 0, size=2) == [None, None]


def test_requests_past_the_limit_do_not_wait_for_members(serve, vendors, monkeypatch):
    monkeypatch.setattr(app, "MOST_WAITING", 1)
    client = serve()
    vendors["dear"].awake.clear()
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(predict, client, 0, 2)
        eventually(lambda: vendors["dear"].requests)
        assert client.post("/v1/predict", json={"inputs": ["2"]}).status_code == 503
        assert client.get("/readyz").status_code == 200
        vendors["dear"].awake.set()
    assert len(first.result()) == len(predict(client, 2, 2)) == 2


def test_numbers_and_their_intervals_cost_one_round_of_calls(tmp_path):
    blend, members = BlendRegressor().fit(*numbers(500)), Vendors(numbers(5, seed=1)[0])
    with serving(blend.connect(members, store=tmp_path / "store.db")) as client:
        found = post(client, "predict", inputs=list(range(5)))
    assert len(members.calls) == len(members)
    np.testing.assert_allclose(found["prediction"], blend.predict(members.outputs))
    np.testing.assert_allclose(found["intervals"], blend.predict_interval(members.outputs))


def test_the_secrets_in_a_members_address_are_not_shown(blend, tmp_path, caplog):
    def refused(_):
        request = httpx.Request("POST", f"http://me:hunter2@{HOST}/spam?v=1&key=hunter3")
        httpx.Response(401, request=request).raise_for_status()

    members = Vendors(NEW) | {"dear": refused}
    with serving(blend.connect(members, store=tmp_path / "store.db")) as client:
        for row in range(4):
            post(client, "predict", inputs=[row])
        for text in (client.get("/").text, client.get("/v1/status").text, caplog.text):
            assert "401 Unauthorized" in text and "/spam" in text and "hunter" not in text
