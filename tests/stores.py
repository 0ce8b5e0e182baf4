"""Stores for tests: an SQLite file, and a real Valkey or Redis server on the loopback address."""

import shutil
import socket
import subprocess
import time

import pytest


def eventually(condition, seconds=20):
    """The limit is far above what a quiet machine needs, so that a busy one fails no test."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came to hold"
        time.sleep(0.02)
    return found


class Server:
    """It keeps its port and its files, so it can be killed and started again."""

    def __init__(self, folder, *options):
        self.program = shutil.which("valkey-server") or shutil.which("redis-server")
        if self.program is None:
            pytest.skip("neither valkey-server nor redis-server is on PATH")
        pytest.importorskip("redis")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.folder, self.options = folder, options

    def start(self):
        place = ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", str(self.folder)]
        command = [self.program, *place, "--save", "", "--appendonly", "yes", *self.options]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert any("Ready to accept" in line for line in self.process.stdout), "it did not start"
        return self

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        if self.process.returncode is None:
            self.kill()


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path) as running:
        yield running


@pytest.fixture(params=["sqlite", "redis"])
def store(request, tmp_path):
    """What `store=` takes, for an empty store of each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "blend.db")
    return request.getfixturevalue("server").url
