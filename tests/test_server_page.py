"""The server's page, in a real browser."""

import contextlib
import re
import shutil
import subprocess
import tempfile

import numpy as np
import pytest
from priced import classes
from served import ADMIN, HOST, PATIENCE, READ, plain, post, scrape, serving
from stores import eventually

from consensa import BlendClassifier
from consensa.server import Tokens

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not BROWSER, reason="Chromium is not installed")
MARKUP = "<img src=/stolen><b>&amp;"
NAMES = MARKUP, "cheap", "fair", "dear"


@pytest.fixture
def live(tmp_path):
    return BlendClassifier().fit(*classes(600, names=NAMES)).live(store=tmp_path / "store.db")


@contextlib.contextmanager
def browser(address, folder, *options):
    """It can reach no address but the loopback one."""
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking"
    flags += " --no-proxy-server --no-first-run"
    only_here = f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}"
    profile = f"--user-data-dir={tempfile.mkdtemp(dir=folder)}"
    command = [BROWSER, *flags.split(), *options, only_here, profile, address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield lambda: process.communicate(timeout=PATIENCE)[0]
        finally:
            process.terminate()


def test_the_page_shows_a_fault_keeps_names_as_text_and_refreshes(live, tmp_path):
    new = classes(3000, seed=1, names=NAMES)[0]
    new[MARKUP][500:] = np.roll(new[MARKUP][500:], 1, axis=0)
    with serving(live, Tokens(READ, ADMIN)) as client:
        client.auth = "", READ
        post(client, "predict", predictions=plain(new, slice(500)))
        eventually(live.history)
        post(client, "predict", predictions=plain(new, slice(500, None)))
        eventually(lambda: not live.health()[MARKUP].in_use)
        address = f"http://me:{READ}@{HOST}:{client.base_url.port}/"
        with browser(address, tmp_path), browser(address, tmp_path, "--dump-dom") as shown:
            page = shown()
            eventually(lambda: live.counts().get("requests / 200", 0) > 2)  # One has come again.
    assert '"healthy">The blend is healthy.</span> One of 4 members is excluded.' in page
    assert "<th>&lt;img src=/stolen&gt;&lt;b&gt;&amp;amp;</th>" in page
    assert not re.search(r"<(img|b|script|link|iframe)\b|https?:|url\(", page) and READ not in page
    assert page.count('<svg class="timeline"') == 5 and page.count('<rect class="excluded"') == 1
    assert "excluded" in page.partition('id="incidents"')[2]


def test_another_sites_page_can_neither_act_nor_read(live, tmp_path):
    with serving(live) as client:
        retire = f"http://{HOST}:{client.base_url.port}/v1/retire"
        (tmp_path / "foreign.html").write_text(f"""<body><script>
            const body = '{{"member": "fair"}}', json = {{"Content-Type": "application/json"}};
            Promise.allSettled([
                fetch("{retire}", {{method: "POST", body, mode: "no-cors"}}),
                fetch("{retire}", {{method: "POST", body, headers: json}}),
            ]).then(() => document.body.append("sent" + " both"));
        </script>""")
        foreign = (tmp_path / "foreign.html").as_uri()
        with browser(foreign, tmp_path, "--dump-dom", "--virtual-time-budget=5000") as shown:
            assert "sent both" in shown()
        assert scrape(client)["requests_total 403 /v1/retire"] == 2
        assert client.get("/v1/status").json()["members"]["fair"]["in_use"]
