"""Who may ask the server what. Tokens are tested on the loopback address."""

import logging

import pytest
from priced import numbers
from served import ADMIN, READ, serving

from consensa import BlendRegressor, InputError
from consensa.server import Tokens

ROW = {"predictions": {"dear": [1.0]}, "ids": ["a"]}
ACTIONS = {
    "/v1/labels": {"ids": ["a"], "y": [1.0]},
    "/v1/retire": {"member": "fair"},
    "/v1/reset": {"member": "fair"},
}
PAGES = "/", "/metrics", "/v1/status", "/v1/usage", "/v1/performance", "/openapi.json"


@pytest.fixture(scope="module")
def blend():
    return BlendRegressor().fit(*numbers(300))


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_without_tokens_a_foreign_page_is_refused(blend, tmp_path):
    with serving(blend.live(store=tmp_path / "store.db")) as client:
        own = str(client.base_url).rstrip("/")
        for headers in (
            {"Host": "shop.example"},
            {"Host": "localhost.shop.example"},
            {"Host": "127.0.0.1.shop.example:8000"},
            {"Host": "[::1"},
            {"Origin": "https://shop.example"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "cross-site"},
            {"Sec-Fetch-Site": "same-site"},
        ):
            assert client.get("/v1/status", headers=headers).status_code == 403
            assert client.post("/v1/predict", json=ROW, headers=headers).status_code == 403
            assert client.get("/readyz", headers=headers).text == "ok"
        for kind in ("text/plain", "text/plain; application/json", "multipart/form-data", ""):
            reply = client.post("/v1/predict", json=ROW, headers={"Content-Type": kind})
            assert reply.status_code == 415
        assert client.get("/v1/status").json()["rows"] == 0
        for headers in (
            {"Host": "localhost:9"},
            {"Host": "[::1]:8000"},
            {"Origin": own, "Sec-Fetch-Site": "same-origin"},
            {"Content-Type": "Application/JSON; charset=utf-8"},
        ):
            assert client.post("/v1/predict", json=ROW, headers=headers).status_code == 200


def test_each_token_opens_its_own_routes_and_is_never_shown(blend, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "consensa")
    with serving(blend.live(store=tmp_path / "store.db"), Tokens(READ, ADMIN)) as client:
        seen = []
        client.event_hooks["response"] = [lambda r: seen.append(f"{r.headers} {r.read()}")]
        strangers = [{}, bearer(READ[:-1]), bearer(ADMIN + "0"), {"Authorization": READ}]
        strangers += [{"Authorization": "Basic ?A"}, {"Authorization": b"Bearer \xff"}]
        for headers in strangers:
            for page in (*PAGES, "/nowhere", f"/?token={READ}"):
                reply = client.get(page, headers=headers)
                assert reply.status_code == 401 and "Basic" in reply.headers["WWW-Authenticate"]
            for route, body in (ACTIONS | {"/v1/predict": ROW}).items():
                assert client.post(route, json=body, headers=headers).status_code == 401
        assert client.get("/livez").text == client.get("/readyz").text == "ok"

        reader = bearer(READ) | {"Host": "blend.example"}
        assert client.post("/v1/predict", json=ROW, headers=reader).status_code == 200
        for route, body in ACTIONS.items():
            assert client.post(route, json=body, headers=reader).status_code == 403
            assert client.post(route, json=body, headers=bearer(ADMIN)).status_code == 200
        for page in PAGES:
            assert client.get(page, auth=("anyone", READ)).status_code == 200
            assert client.get(page, headers=bearer(ADMIN)).status_code == 200
        assert client.post("/v1/retire", data={"a": 1}, auth=("", ADMIN)).status_code == 415
        assert client.get("/openapi.json", headers=reader).json()["security"] == [{"token": []}]
    assert not any(token in text for token in (READ, ADMIN) for text in (*seen, caplog.text))


@pytest.mark.parametrize(
    ("host", "read", "admin", "words"),
    [
        ("0.0.0.0", "", "", "needs two tokens"),
        ("", "", "", "needs two tokens"),
        ("localhost.example", "", "", "needs two tokens"),
        ("::", READ, "", "CONSENSA_ADMIN_TOKEN must be set"),
        ("127.0.0.1", "", ADMIN, "CONSENSA_READ_TOKEN must be set"),
        ("::", "hunter2", ADMIN, "at least 16"),
        ("::", READ, READ, "must differ"),
    ],
)
def test_another_address_needs_two_good_tokens(monkeypatch, host, read, admin, words):
    monkeypatch.setenv("CONSENSA_READ_TOKEN", read)
    monkeypatch.setenv("CONSENSA_ADMIN_TOKEN", admin)
    with pytest.raises(InputError, match=words) as refusal:
        Tokens.for_host(host)
    assert not any(token and token in str(refusal.value) for token in (read, admin))
