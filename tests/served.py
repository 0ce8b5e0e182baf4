"""Real servers on the loopback address, in a thread or as the command."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import threading

import httpx
import uvicorn
from prometheus_client.parser import text_string_to_metric_families
from stores import eventually

from consensa.server import create_app

HOST = "127.0.0.1"
PATIENCE = 60  # seconds, after which a test that waits for something has failed
READ, ADMIN = "read-0123456789abcdef", "admin-0123456789abcdef"


def client_for(port, **options):
    address = f"http://{HOST}:{port}"
    return httpx.Client(base_url=address, timeout=PATIENCE, trust_env=False, **options)


@contextlib.contextmanager
def serving(stream, tokens=None):
    """A client for the stream's application. The stream is closed afterwards."""
    with stream, socket.create_server((HOST, 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        app = create_app(stream, tokens)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", access_log=False))
        thread = threading.Thread(target=server.run, args=([listener.dup()],), daemon=True)
        thread.start()
        try:
            with client_for(listener.getsockname()[1]) as client:
                yield client
        finally:
            eventually(lambda: server.started)
            server.should_exit = True
            thread.join(PATIENCE)


class Command:
    """`consensa` in a process of its own, once it listens."""

    def __init__(self, folder, *arguments, start=("-m", "consensa"), **variables):
        self._log = folder / "log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, *start, *map(str, arguments), "--port", "0"],
                cwd=folder,
                env=os.environ | variables,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    @property
    def log(self):
        return self._log.read_text()

    def said(self, pattern, times=1):
        def found():
            assert self.process.poll() is None, self.log
            matches = re.findall(pattern, self.log)
            return len(matches) >= times and matches

        return eventually(found, PATIENCE)

    def client(self, **options):
        return client_for(self.said(r"running on http://127.0.0.1:(\d+)")[0], **options)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)


def plain(outputs, rows):
    return {name: output[rows].tolist() for name, output in outputs.items()}


def post(client, route, **body):
    reply = client.post(f"/v1/{route}", json=body)
    assert reply.status_code == 200, reply.text
    return reply.json()


def scrape(client):
    """Each sample, under its name followed by the values of its labels in their names' order."""
    text = client.get("/metrics").raise_for_status().text
    samples = (each for family in text_string_to_metric_families(text) for each in family.samples)
    found = {}
    for name, labels, value, *_ in samples:
        found[" ".join([name.removeprefix("consensa_"), *map(labels.get, sorted(labels))])] = value
    return found
