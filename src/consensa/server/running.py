"""The worker processes. Uvicorn starts them, replaces any that dies, and stops them."""

import gc
import json
import os
import signal
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from dataclasses import asdict
from typing import Any

import numpy as np
import uvicorn
from fastapi import FastAPI
from uvicorn.config import LOGGING_CONFIG

from consensa.live import Live
from consensa.panel.kinds import Kind
from consensa.server import replies
from consensa.server.app import create_app
from consensa.server.bodies import Outline
from consensa.server.guard import Tokens
from consensa.server.replies import Stream
from consensa.server.settings import Settings

# At shutdown, requests that are under way get so many seconds. Kubernetes kills a pod after 30.
GRACE = 20
# Batches of these sizes take each of the ways through the blend's kernels.
WARM_UP_ROWS = 1, 300
# A batch makes a list for each row and member, and no cycles. So cycles are searched for only
# after this many new objects.
NEW_OBJECTS = 20_000
# Workers are new interpreters, which find the settings in this variable.
_SETTINGS = "CONSENSA_WORKER_SETTINGS"


def run(settings: Settings) -> None:
    """Serve until SIGINT or SIGTERM. Whatever is wrong with the settings is raised at once."""
    tokens = Tokens.for_host(settings.host)
    stream = settings.open()
    if settings.workers == 1:
        return run_stream(stream, settings, tokens)
    with stream:
        _warm_up(stream)  # The workers then find the kernels compiled.
    os.environ[_SETTINGS] = json.dumps(asdict(settings))
    _listen(f"{__name__}:worker", settings, factory=True, workers=settings.workers)


def run_stream(
    stream: Stream,
    settings: Settings,
    tokens: Tokens | None,
    meanwhile: AbstractContextManager[None] | None = None,
) -> None:
    """Serve in this process, within `meanwhile`, and then close the stream."""
    with stream:
        app = _prepared(stream, settings, tokens)
        with meanwhile or nullcontext():
            _listen(app, settings, workers=1)


def worker() -> FastAPI:
    settings = Settings(**json.loads(os.environ.pop(_SETTINGS)))
    stream = settings.open()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with stream:
            yield

    app = _prepared(stream, settings, Tokens.for_host(settings.host))
    app.router.lifespan_context = lifespan
    return app


def _prepared(stream: Stream, settings: Settings, tokens: Tokens | None) -> FastAPI:
    _warm_up(stream)
    app = create_app(stream, tokens, settings.title)
    gc.freeze()  # Searches for cycles then skip the libraries' own objects.
    gc.set_threshold(NEW_OBJECTS)
    return app


def _listen(app: Any, settings: Settings, **options: Any) -> None:
    # Uvicorn raises the signal again once it has shut down. As an interrupt, that ends the command
    # with status 0.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    ours = {"consensa": {"handlers": ["default"], "level": "INFO", "propagate": False}}
    uvicorn.run(
        app,
        host=settings.host,
        port=settings.port,
        log_config=LOGGING_CONFIG | {"loggers": LOGGING_CONFIG["loggers"] | ours},
        access_log=False,  # A client may put a token in an address by mistake.
        proxy_headers=False,
        server_header=False,
        ws="none",
        lifespan="on",
        timeout_graceful_shutdown=GRACE,
        **options,
    )


def _warm_up(stream: Stream) -> None:
    """Load the kernels on a stream of its own, so that the first requests need not wait."""
    Outline().measure(b"[]")
    model = replies.live_of(stream).model
    live = Live(model)
    live.on_empty = "missing"
    label: Any = 1.0 if model.classes is None else model.classes.tolist()[0]
    even = np.full(model.schema.width, 1 / model.schema.width).tolist()
    for rows in WARM_UP_ROWS:
        outputs = {
            Kind.PROBABILITIES: [even] * rows,
            Kind.FIRST_PROBABILITY: [even] * rows,
            Kind.SCORE: {"score": [even] * rows},
        }
        kinds = zip(model.members, model.schema.kinds, strict=True)
        live.answer({name: outputs.get(kind, [label] * rows) for name, kind in kinds})
