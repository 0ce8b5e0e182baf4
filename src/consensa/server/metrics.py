"""What Prometheus scrapes.

Counts are added up in the store, so any worker gives those of the whole service, and a worker that
dies takes with it only what it had not yet stored.
"""

import time
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
    SummaryMetricFamily,
)
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from consensa.engine.passes import REASONS
from consensa.health import STATUSES
from consensa.server import replies
from consensa.server.guard import PREDICT
from consensa.server.replies import Stream

# The buckets' upper bounds, in seconds, reach from one row's blending to a slow member's call.
BUCKETS = 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30
MEDIA_TYPE = "text/plain; version=0.0.4"
BLEND_STATUSES = "healthy", "shifted", "degraded"
_BUCKET_NAMES = [*map(str, map(float, BUCKETS)), "+Inf"]
_CALLS = {
    "calls": "Calls to the member.",
    "rows": "Rows that the member was asked about.",
    "failures": "Calls to the member that raised or were late.",
    "cost": "What the member's calls cost, in the units of the blend's costs.",
}
_LOSSES = {
    "at_fit": "on the fitting rows",
    "estimated": "on recent rows, estimated without need of labels",
    "measured": "on recent labelled rows",
}


class Meter:
    """Middleware that counts requests, and times those that predict."""

    def __init__(self, app: ASGIApp, stream: Stream, routes: set[str]) -> None:
        self.app = app
        self.stream = stream
        self.routes = routes  # Any other path would let a client add series without end.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        began, code = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal code
            code = message.get("status", code)
            await send(message)

        try:
            await self.app(scope, receive, noting)
        finally:
            route = scope["path"] if scope["path"] in self.routes else "other"
            counts: dict[str, float] = {f"requests {route} {code}": 1}
            if route == PREDICT and code == 200:
                seconds = time.perf_counter() - began
                bucket = _BUCKET_NAMES[bisect_left(BUCKETS, seconds)]
                counts |= {"latency": seconds, f"latency {bucket}": 1}
            self.stream.count(counts)


class _Figures(Collector):
    def __init__(self, stream: Stream) -> None:
        self.stream = stream

    def collect(self) -> Iterator[Metric]:
        yield from _usage(replies.usage(self.stream))  # It comes first, since it catches up.
        yield from _health(replies.status(self.stream))
        yield from _losses(replies.performance(self.stream))
        yield from _requests(self.stream.counts())


def exposition(stream: Stream) -> bytes:
    return generate_latest(_Figures(stream))


def _family(kind: Any, name: str, text: str, labels: str, samples: dict[Any, Any]) -> Metric:
    """`samples` maps the values of the `labels` to a figure, which is left out if it is None."""
    family = kind(f"consensa_{name}", text, labels=labels.split())
    for values, figure in samples.items():
        if figure is not None:
            family.add_metric(values, float(figure))
    return family


def _health(status: dict[str, Any]) -> Iterator[Metric]:
    gauge, members, store = GaugeMetricFamily, status["members"].items(), status["store"]
    blend = {(each,): status["status"] == each for each in BLEND_STATUSES}
    yield _family(gauge, "blend_status", "1 for the blend's status, else 0.", "status", blend)
    now = {(name, each): own["status"] == each for name, own in members for each in STATUSES}
    yield _family(gauge, "member_status", "1 for its status, else 0.", "member status", now)
    in_use = {(name,): own["in_use"] for name, own in members}
    yield _family(gauge, "member_in_use", "Whether its answers count.", "member", in_use)
    yield gauge("consensa_store_up", "Whether this worker reaches the store.", int(store["up"]))


def _losses(found: dict[str, Any]) -> Iterator[Metric]:
    metric, members = found["metric"], found["members"].items()
    for kind, text in _LOSSES.items():
        own = {(metric,): found["blend"][kind]}
        yield _family(GaugeMetricFamily, f"blend_loss_{kind}", f"Loss {text}.", "metric", own)
        each = {(name, metric): line[kind] for name, line in members}
        name = f"member_loss_{kind}"
        yield _family(GaugeMetricFamily, name, f"Loss {text}.", "member metric", each)


def _usage(usage: dict[str, Any]) -> Iterator[Metric]:
    counter, members = CounterMetricFamily, usage["members"].items()
    yield counter("consensa_rows", "Rows predicted.", usage["rows"])
    yield counter("consensa_labels", "Labels learnt.", usage["labels"])
    left_out = {(name, why): own[why] for name, own in members for why in REASONS}
    yield _family(counter, "member_left_out", "Values not used.", "member reason", left_out)
    called = [(name, own) for name, own in members if "calls" in own]
    if not called:
        return
    for figure, text in _CALLS.items():
        samples = {(name,): own[figure] for name, own in called}
        yield _family(counter, f"member_{figure}", text, "member", samples)
    latency = SummaryMetricFamily(
        "consensa_member_call_seconds", "Time in calls to the member.", labels=["member"]
    )
    for name, own in called:
        latency.add_metric([name], own["calls"], own["time"])
    yield latency


def _requests(counts: dict[str, float]) -> Iterator[Metric]:
    parts = {tuple(key.split()): count for key, count in counts.items()}
    requests = {key[1:]: count for key, count in parts.items() if key[0] == "requests"}
    yield _family(CounterMetricFamily, "requests", "Requests answered.", "route code", requests)
    within = accumulate(counts.get(f"latency {name}", 0) for name in _BUCKET_NAMES)
    yield HistogramMetricFamily(
        "consensa_predict_seconds",
        "Time to answer a request for predictions.",
        list(zip(_BUCKET_NAMES, within, strict=True)),
        counts.get("latency", 0),
    )
