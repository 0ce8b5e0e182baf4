"""The page on costs, and its recipe in front of real servers on this machine."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pytest
import uvicorn
from pages import run
from priced import PRICES, classes

from consensa import BlendClassifier

HOST = "127.0.0.1"
PATIENCE = 30  # seconds, after which a test that waits for something has failed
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
def page():
    return run("costs.md")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("http") / "spam.consensa"
    BlendClassifier(costs=PRICES, on_empty="missing").fit(*classes(2000, width=2)).save(path)
    return path


@pytest.fixture
def vendors(monkeypatch):
    monkeypatch.setenv("no_proxy", HOST)
    started = {name: Vendor(name) for name in PRICES}
    yield started
    for vendor in started.values():
        vendor.stop()


@pytest.fixture
def serve(page, saved, vendors):
    """Starts the recipe's application, and returns a client for it."""
    running = []

    def start(budget=None, timeout=PATIENCE):
        urls = {name: f"http://{HOST}:{vendor.port}" for name, vendor in vendors.items()}
        app = page["create_app"](saved, urls, budget, timeout)
        listener = socket.create_server((HOST, 0))
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        address = f"http://{HOST}:{listener.getsockname()[1]}"
        running.append((server, thread, httpx.Client(base_url=address, timeout=2 * PATIENCE)))
        return running[-1][2]

    yield start
    for server, thread, client in running:
        client.close()
        server.should_exit = True
        thread.join(PATIENCE)


def predict(client, start, size=50):
    texts = [str(row) for row in range(start, start + size)]
    return client.post("/predict", json={"texts": texts}).raise_for_status().json()["labels"]


def error(client, start, stop):
    labels = [predict(client, first) for first in range(start, stop, 50)]
    return np.mean(np.concatenate(labels) != TRUTH[start:stop])


def test_the_page(page):
    spent = sum(own["cost"] for own in page["service"].usage().values())
    assert spent <= 3.03 * len(page["new"])
    assert np.mean(page["labels"] != page["spam"][page["new"]]) < 0.055  # "large": 0.06


def test_concurrent_requests_hold_the_budget_and_take_labels(serve):
    client = serve(budget=2.0)
    with ThreadPoolExecutor(8) as pool:
        labels = np.concatenate(list(pool.map(lambda i: predict(client, i), range(0, 2000, 50))))
    assert np.mean(labels != TRUTH[:2000]) < 0.07
    usage = client.get("/usage").json()
    assert sum(own["cost"] for own in usage.values()) < 1.05 * 2.0 * 2000
    assert not any(own["failures"] for own in usage.values())
    late = {"texts": ["3", "1999", "2999"], "labels": TRUTH[[3, 1999, 2999]].tolist()}
    assert client.post("/labels", json=late).json() == {"skipped": 1}


def test_a_slow_member_is_abandoned_and_then_left_alone(serve, vendors):
    client = serve(timeout=1.0)
    vendors["cheap"].awake.clear()
    assert error(client, 0, 600) < 0.07
    assert vendors["cheap"].requests <= 5
    assert client.get("/usage").json()["cheap"]["status"] == "excluded"


def test_a_member_dies_and_comes_back(serve, vendors):
    client = serve(budget=3.0)
    error(client, 0, 200)
    vendors["local"].stop()
    assert error(client, 200, 700) < 0.1
    assert client.get("/usage").json()["local"]["status"] == "excluded"
    vendors["local"].start()
    error(client, 700, 2000)
    before = client.get("/usage").json()["local"]
    predict(client, 2000)
    assert before["status"] == "healthy"
    assert client.get("/usage").json()["local"]["rows"] == before["rows"] + 50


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
    assert client.get("/usage").json()["local"]["status"] == "excluded"


def test_with_every_member_down_the_labels_are_null(serve, vendors):
    client = serve(budget=3.0)
    for vendor in vendors.values():
        vendor.stop()
    assert predict(client, 0, size=2) == [None, None]
