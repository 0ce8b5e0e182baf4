"""The routes. Those written with a plain `def` may wait for the store, and run in threads."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from consensa.errors import InputError
from consensa.server import bodies, messages, metrics, page, replies
from consensa.server.bodies import refusal, reply
from consensa.server.guard import PREDICT, PROBES, Guard, Tokens
from consensa.server.messages import M, documented
from consensa.server.replies import Stream
from consensa.store import SharedService, StoreUnavailableError

# Each request that waits for members holds a thread, and one more for each member.
MOST_WAITING = 256
RETRY = {"Retry-After": "1"}


def create_app(stream: Stream, tokens: Tokens | None = None, title: str = "consensa") -> FastAPI:
    """Serve a live blend or a service that has a store."""
    app = FastAPI(
        title=title,
        version=version("consensa"),
        docs_url=None,  # FastAPI's two pages of documentation load scripts from elsewhere.
        redoc_url=None,
        redirect_slashes=False,
    )
    live = replies.live_of(stream)
    live.on_empty = "missing"  # One row that nobody answered must not fail the others.
    most_rows = bodies.most_rows(live.model.schema.width)
    waiting = 0

    async def read(request: Request, form: type[M]) -> M:
        return messages.check(form, await bodies.read(request, most_rows))

    form = messages.Inputs if isinstance(stream, SharedService) else messages.Outputs

    @app.post(PREDICT, **documented(form, messages.Prediction))
    async def predict(request: Request) -> Response:
        """Blend a batch of rows. This never waits for the store."""
        nonlocal waiting
        if not isinstance(stream, SharedService):
            return reply(replies.blended(stream, await read(request, messages.Outputs)))
        batch = await read(request, messages.Inputs)
        if waiting >= MOST_WAITING:
            return refusal(503, "too many requests are waiting for members.", headers=RETRY)
        waiting += 1
        try:
            return reply(await replies.asked(stream, batch))
        finally:
            waiting -= 1

    @app.post("/v1/labels", **documented(messages.Labels, messages.Receipt))
    async def labels(request: Request) -> Response:
        """Learn from the true values of rows that any worker has predicted."""
        given = await read(request, messages.Labels)
        messages.check_classes(live.model.schema, given.y)
        receipt = await run_in_threadpool(stream.learn, ids=given.ids, y=given.y)
        return reply(receipt._asdict())

    @app.post("/v1/retire", **documented(messages.Member, messages.Status))
    async def retire(request: Request) -> Response:
        """Stop using a member, on every worker."""
        await run_in_threadpool(stream.retire, (await read(request, messages.Member)).member)
        return await run_in_threadpool(status)

    @app.post("/v1/reset", **documented(messages.Reset, messages.Status))
    async def reset(request: Request) -> Response:
        """Judge a member afresh, and use it again, on every worker."""
        given = (await read(request, messages.Reset)).model_dump(exclude_defaults=True)
        await run_in_threadpool(lambda: stream.reset(**given))
        return await run_in_threadpool(status)

    @app.get("/v1/status", **documented(None, messages.Status))
    def status() -> Response:
        """The health of the blend, of each member and of the store."""
        return reply(replies.status(stream))

    @app.get("/v1/performance", **documented(None, messages.Performance))
    def performance(metric: str | None = None) -> Response:
        """The loss of the blend and of each member, over about the last 1,000 rows."""
        return reply(replies.performance(stream, metric))

    @app.get("/v1/usage", **documented(None, messages.Usage))
    def usage() -> Response:
        """Rows, labels, and each member's left-out values and calls, over all workers."""
        return reply(replies.usage(stream))

    @app.get("/metrics", response_class=PlainTextResponse)
    def prometheus() -> Response:
        """The whole service's figures, whichever worker is asked."""
        return Response(metrics.exposition(stream), media_type=metrics.MEDIA_TYPE)

    @app.get("/", response_class=HTMLResponse)
    def overview() -> Response:
        """A page for people."""
        return HTMLResponse(page.render(stream, title), headers=page.HEADERS)

    async def probe() -> Response:
        """A worker takes requests only once it can predict, which it can without the store."""
        return PlainTextResponse("ok")

    for path in PROBES:
        app.get(path, response_class=PlainTextResponse, openapi_extra={"security": []})(probe)

    for kind in (InputError, StoreUnavailableError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(Guard, tokens=tokens)
    app.add_middleware(metrics.Meter, stream=stream, routes=set(app.openapi()["paths"]))
    if tokens is not None:
        schema: dict[str, Any] = app.openapi()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
    return app


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, StoreUnavailableError):
        return refusal(503, str(error), headers=RETRY)
    if isinstance(error, InputError):
        return refusal(422, str(error), error.member, error.row)
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail, headers=error.headers)
    if isinstance(error, ClientDisconnect):
        return refusal(400, "the client left before it had sent the body.")
    return refusal(500, "the server failed; its log says where.")
