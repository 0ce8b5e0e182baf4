"""The tutorial on language models, and its recipe in front of a server on this machine."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from pages import run


@pytest.fixture(scope="module")
def page():
    return run("tutorials/language-models.md")


def right(texts, questions):
    return np.array(
        [text.endswith(f" {2 * q:,}.") for text, q in zip(texts, questions, strict=True)]
    )


def test_the_examples(page):
    new = page["new"]
    everyone = right(page["answer"].prediction, new)
    assert everyone.mean() > max(right(own, new).mean() for own in page["replies"].values())
    assert page["answer"].confidence.mean() == pytest.approx(everyone.mean(), abs=0.03)
    assert np.mean(page["preferred"] == page["better"]) > 0.97
    assert right(page["settled"].prediction, new).mean() > 0.97
    assert sum(page["settled"].asked.values()).mean() < 6
    checked = page["checked"]
    assert checked.accepted.mean() > 0.5
    assert right(checked.prediction, new)[checked.accepted].mean() > 0.95
    assert page["careful"].status().status == "healthy"


def test_the_cascade_keeps_up_with_a_plain_one_at_its_budget(page):
    """The plain one asks "large" where the next two differ, for as long as its money lasts."""
    new, replies, prices = page["new"], page["replies"], page["prices"]
    spent = sum(own["cost"] for own in page["cascade"].usage().values()) / len(new)
    assert spent == pytest.approx(12, abs=0.5)
    differ = np.array(replies["medium"]) != replies["small"]
    affordable = (spent - prices["medium"] - prices["small"]) * len(new) / prices["large"]
    plain = np.where(differ & (differ.cumsum() <= affordable), replies["large"], replies["medium"])
    assert right(page["cheaply"], new).mean() > right(plain, new).mean()


class Endpoint(BaseHTTPRequestHandler):
    """Doubles a number. Each model errs in its own way, and some requests fail or are cut short."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers["Authorization"], request))
        model, number = int(request["model"]), int(request["messages"][0]["content"].split()[1])
        turn = (number + 4 * model) % 13
        message = {
            "role": "assistant",
            "content": f"It is {2 * number + (turn < 2) * (1 + model)}.",
        }
        choice = {"message": message, "finish_reason": "length" if turn == 1 else "stop"}
        usage = {"prompt_tokens": 10, "completion_tokens": 5}
        self.send_response(429 if turn == 2 else 200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice], "usage": usage}).encode())

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64  # Three members each open eight connections at once.


@pytest.fixture
def server():
    with Server(("127.0.0.1", 0), Endpoint) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")
def test_the_recipe(page, server):
    address = f"http://127.0.0.1:{server.server_port}/v1"
    members = {k: page["chat"](address, k, "key", (1e5, 4e5), temperature=0.7) for k in "012"}
    questions = [f"Double {number}" for number in range(91)]
    truths = 2 * np.arange(91)
    service = page["serve"](members, dict.fromkeys(members, 2), questions[:52], truths[:52], None)
    path, authorization, request = server.requests[0]
    assert (path, authorization, request["temperature"]) == (
        "/v1/chat/completions",
        "Bearer key",
        0.7,
    )
    answer = service.answer(questions[52:])
    assert answer.prediction.tolist() == [f"It is {truth}." for truth in truths[52:]]
    # A call costs 3 by its tokens. One that failed is charged the declared price.
    assert [own["cost"] for own in service.usage().values()] == pytest.approx([36 * 3 + 3 * 2] * 3)
    assert [own["missing"] for own in service.left_out().values()] == [6] * 3
