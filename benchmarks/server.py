"""`consensa serve` on one worker, beside a bare FastAPI route around stacking's final step.

    python -m benchmarks.server

Both run under the same Uvicorn, on the loopback address. One client sends requests that were
encoded beforehand, one at a time, and the two servers take turns.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import joblib
import numpy as np
import psutil
from fastapi import FastAPI
from fastapi.responses import JSONResponse
from pydantic import BaseModel

import consensa
from benchmarks.timing import Stacking, simulate

MEMBERS, CLASSES, FITTED, SERVED = 5, 10, 3000, 10_000
ROUNDS, SECONDS = 3, 1.5
HOST = "127.0.0.1"


class Body(BaseModel):
    predictions: dict[str, list[list[float]]]


def bare() -> FastAPI:
    """As quick as a plain route gets: it takes no thread, and FastAPI does not encode its reply."""
    stacking, app = joblib.load(os.environ["STACKING"]), FastAPI()

    @app.post("/v1/predict")
    async def predict(body: Body):
        p = stacking.predict_proba(np.hstack(list(map(np.array, body.predictions.values()))))
        labels = stacking.classes_[p.argmax(1)]
        return JSONResponse({"prediction": labels.tolist(), "probabilities": p.tolist()})

    return app


class Server:
    def __init__(self, arguments: list[str], **variables: str) -> None:
        with socket.create_server((HOST, 0)) as spare:
            self.port = spare.getsockname()[1]
        command = [sys.executable, "-m", *arguments, "--port", str(self.port)]
        self.process = subprocess.Popen(command, env=os.environ | variables)

    def close(self) -> None:
        self.process.terminate()
        self.process.wait()

    @contextlib.contextmanager
    def client(self):
        """A bare socket, since an HTTP library would take longer than either server."""
        while (connection := socket.socket()).connect_ex((HOST, self.port)):
            connection.close()
            assert self.process.poll() is None
            time.sleep(0.1)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

        def send(request: bytes) -> None:
            connection.sendall(request)
            assert b" 200 " in (line := replies.readline()), line
            while (line := replies.readline()) != b"\r\n":
                if line.lower().startswith(b"content-length:"):
                    length = int(line.partition(b":")[2])
            replies.read(length)

        with connection, connection.makefile("rb") as replies:
            yield send

    def rate(self, requests: list[bytes]) -> float:
        with self.client() as send:
            send(requests[0])
            began, sent = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - began) < SECONDS:
                send(requests[sent % len(requests)])
                sent += 1
        return sent / elapsed


def encoded(outputs: dict, size: int) -> list[bytes]:
    requests = []
    for start in range(FITTED, FITTED + SERVED, size):
        batch = {name: output[start : start + size].tolist() for name, output in outputs.items()}
        body = json.dumps({"predictions": batch})
        head = f"POST /v1/predict HTTP/1.1\r\nHost: {HOST}\r\nContent-Type: application/json\r\n"
        requests.append(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
    return requests


def memory(server: Server, requests: list[bytes]) -> list[str]:
    """Resident memory after each fifth of a million rows."""
    sizes = []
    with server.client() as send:
        for sent in range(1, 1001):
            send(requests[sent % len(requests)])
            if sent % 200 == 0:
                sizes.append(f"{psutil.Process(server.process.pid).memory_info().rss / 2**20:.0f}")
    return sizes


def main() -> None:
    outputs, y = simulate(FITTED + SERVED, MEMBERS, CLASSES)
    fitted = {name: output[:FITTED] for name, output in outputs.items()}
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        model, stacking = Path(folder, "blend.consensa"), Path(folder, "stacking.joblib")
        consensa.BlendClassifier().fit(fitted, y[:FITTED]).save(model)
        joblib.dump(Stacking(fitted, y[:FITTED], CLASSES).model, stacking)
        ours = running.enter_context(contextlib.closing(Server(["consensa", "serve", str(model)])))
        command = ["uvicorn", "benchmarks.server:bare", "--factory", "--no-access-log"]
        peer = running.enter_context(contextlib.closing(Server(command, STACKING=str(stacking))))
        lines = ["| rows a request | rows a second | bare route's | ratio |", "|---|---|---|---|"]
        for size in (1, 1000):
            requests = encoded(outputs, size)
            rates = [[each.rate(requests) for each in (ours, peer)] for _ in range(ROUNDS)]
            own, other = size * np.median(rates, axis=0)
            lines.append(f"| {size:,} | {own:,.0f} | {other:,.0f} | {own / other:.2f} |")
        lines.append(f"\nMiB after each 200,000 rows more: {', '.join(memory(ours, requests))}")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
