"""`consensa serve` and `consensa demo --serve` as real processes."""

import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from pages import DOCS, run
from priced import PRICES, classes
from served import ADMIN, READ, Command, plain, post, scrape, serving
from stores import eventually

import consensa
from consensa.cli import main
from consensa.server import Settings

NEW, TRUTH = classes(4000, seed=1)


@pytest.fixture(scope="module")
def blend():
    return consensa.BlendClassifier(costs=PRICES).fit(*classes(600))


@pytest.fixture
def model(blend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blend.save("m.consensa")
    return "m.consensa"


def test_workers_act_as_one_and_outlive_a_kill(model, tmp_path):
    tokens = {"CONSENSA_READ_TOKEN": READ, "CONSENSA_ADMIN_TOKEN": ADMIN}
    # Each request has a new connection, which any worker may take.
    headers = {"Authorization": f"Bearer {ADMIN}", "Connection": "close"}
    with (
        Command(tmp_path, "serve", model, "--workers", 2, **tokens) as server,
        server.client(headers=headers) as client,
        ThreadPoolExecutor(4) as pool,
    ):

        def send(start):
            """Predict 20 rows, send two labels at once, and say how many were learnt."""
            rows = slice(start, start + 20)
            try:
                ids = post(client, "predict", predictions=plain(NEW, rows))["ids"]
                return post(client, "labels", ids=ids[:2], y=TRUTH[rows][:2].tolist())["learnt"]
            except httpx.TransportError:
                return 0

        workers = server.said(r"Started server process \[(\d+)\]", times=2)
        server.said("startup complete", times=2)
        assert sum(pool.map(send, range(0, 400, 20))) == 40
        eventually(lambda: all(scrape(client)["predict_seconds_count"] == 20 for _ in range(6)))
        assert [scrape(client)["rows_total"] for _ in range(6)] == [400] * 6
        post(client, "retire", member="fair")
        server.said("'fair' is excluded")

        sent = pool.map(send, range(400, 1200, 20))
        first = next(sent)
        os.kill(int(workers[0]), signal.SIGKILL)
        learnt = 40 + first + sum(sent)
        assert learnt >= 120 - 2 * 4  # Only the requests under way can be lost.
        server.said("startup complete", times=3)
        eventually(lambda: all(scrape(client)["labels_total"] >= learnt for _ in range(6)))
        assert not any(scrape(client)["member_in_use fair"] for _ in range(6))

        assert client.get(f"/?token={READ}", headers={"Authorization": "x"}).status_code == 401
        last = post(client, "predict", predictions=plain(NEW, slice(3000, 3003)))["ids"]
        assert server.stop() == 0
    assert server.log.count("'fair' is excluded") == 1
    assert not re.search(f"Traceback|{READ}|{ADMIN}", server.log)
    with Settings(model).open() as again:
        assert again.learn(ids=last, y=TRUTH[3000:3003]).learnt == 3
        assert again.health()["fair"].cause == "retired"


def test_the_demo_breaks_a_member_and_stops_cleanly(tmp_path):
    hurried = "import consensa.cli.serve_demo as d; d.PAUSE = 0.02; import consensa.__main__"
    with (
        Command(tmp_path, "demo", "--serve", start=("-c", hurried)) as demo,
        demo.client() as client,
    ):
        demo.said("'neighbours' is excluded")
        incidents = client.get("/").text.partition('id="incidents"')[2]
        assert '<th>neighbours</th><td><span class="status excluded">' in incidents
        assert demo.stop(signal.SIGINT) == 0
    assert "Traceback" not in demo.log and os.listdir(tmp_path) == ["log"]


def test_the_manuals_requests(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("server.md")
    page = (DOCS / "server.md").read_text()
    requests = re.findall(r"curl localhost:8000(\S+)(?: --json '(.*?)')?", page, re.DOTALL)
    assert len(requests) >= 4
    with serving(Settings("demand.consensa").open()) as client:
        for route, body in requests:
            headers = {"Content-Type": "application/json"}
            reply = client.request("POST" if body else "GET", route, content=body, headers=headers)
            assert reply.status_code == 200
        assert client.get("/v1/usage").json()["labels"] == 2


def test_options_reach_the_members_and_a_saved_state_is_resumed(
    blend, model, tmp_path, monkeypatch
):
    monkeypatch.setattr(sys, "path", sys.path[:])
    (tmp_path / "my_vendors.py").write_text(
        "from priced import Vendors, classes\nmembers = Vendors(classes(1000)[0])"
    )
    blend.live().retire("cheap").save("m.state")
    options = {"members": "my_vendors:members", "budget": "5", "max_spend": "300/day"}
    with Settings("m.state", **options).open() as service:
        service.predict(np.arange(1000))
        usage = service.usage()
    assert usage["cheap"]["calls"] == 0 and 0 < sum(own["cost"] for own in usage.values()) <= 300
    with Settings("m.state", store="other.db").open() as live:
        assert live.retired == {"cheap"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--budget 3", "for calls to --members"),
        ("--members nowhere", "MODULE:ATTRIBUTE"),
        ("--members nowhere:at_all", "cannot be imported"),
        ("--members os:sep", "takes a mapping"),
        ("--members os:environ --max-spend 50", "50/day"),
        ("--retain soon", "retain"),
        ("--store m.consensa", "m.consensa"),
        ("--store ftp://me:hunter2@127.0.0.1", "store"),
    ],
)
def test_bad_options_are_refused_before_it_listens(model, capsys, monkeypatch, options, words):
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr("uvicorn.run", lambda *_, **__: pytest.fail("it listens"))
    assert main(["serve", model, "--workers", "2", *options.split()]) == 1
    said = capsys.readouterr().err
    assert words in said and "unexpected" not in said and "hunter2" not in said


def test_help_is_light_and_a_missing_extra_is_named():
    check = (
        "import sys; from consensa.cli import main; main(['serve', '--help']);"
        "print({'fastapi', 'uvicorn', 'numba'} & set(sys.modules));"
        "sys.modules['fastapi'] = None; sys.exit(main(['serve', 'm.consensa']))"
    )
    done = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True)
    assert "--workers" in done.stdout and done.stdout.endswith("set()\n")
    assert done.returncode == 1 and "pip install 'consensa[serve]'" in done.stderr
