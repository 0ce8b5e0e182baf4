"""What the routes say about a shared stream, as plain values and arrays."""

from typing import Any

from consensa.health import Health
from consensa.performance import Answer
from consensa.server.bodies import as_matrix
from consensa.server.messages import DEFAULT_LEVEL, Inputs, Outputs
from consensa.store import SharedLive, SharedService

Stream = SharedLive | SharedService


def live_of(stream: Stream) -> SharedLive:
    return stream.blend if isinstance(stream, SharedService) else stream


def blended(live: SharedLive, batch: Outputs) -> dict[str, Any]:
    level = _level(live, batch.level)
    outputs = {name: as_matrix(output) for name, output in batch.predictions.items()}
    with live.naming(batch.ids) as named:
        if level is None:
            found = _answer(live, live.answer(outputs))
        else:
            found = _bounded(level, *live.predict_with_intervals(outputs, [level]))
    return {"ids": named.ids, **found}


async def asked(service: SharedService, batch: Inputs) -> dict[str, Any]:
    level = _level(service, batch.level)
    with service.naming(batch.ids) as named:
        if level is None:
            found = _answer(service, await service.answer_async(batch.inputs))
        else:
            numbers, bounds = await service.predict_with_intervals_async(batch.inputs, [level])
            found = _bounded(level, numbers, bounds)
    return {"ids": named.ids, **found}


def _level(stream: Stream, wanted: float | None) -> float | None:
    """A level that the blend cannot give is passed on, for the blend to refuse."""
    usual = None if live_of(stream).model.intervals is None else DEFAULT_LEVEL
    return usual if wanted is None else wanted


def _answer(stream: Stream, answer: Answer) -> dict[str, Any]:
    found: dict[str, Any] = {"prediction": answer.prediction}
    if answer.probabilities is not None:
        found |= {"classes": stream.classes_, "probabilities": answer.probabilities}
    if answer.confidence is not None:
        found |= {"confidence": answer.confidence, "accepted": answer.accepted}
    return found


def _bounded(level: float, numbers: Any, bounds: Any) -> dict[str, Any]:
    return {"prediction": numbers, "level": level, "intervals": bounds[0]}


def status(stream: Stream) -> dict[str, Any]:
    members = {
        name: _health(health) | {"in_use": health.in_use}
        for name, health in stream.health().items()
    }
    store = stream.store_status()._asdict()
    return _health(stream.status()) | {"rows": stream.rows, "members": members, "store": store}


def _health(health: Health) -> dict[str, Any]:
    return health._asdict() | {"cause": health.cause}


def performance(stream: Stream, metric: str | None = None) -> dict[str, Any]:
    frame = stream.performance(metric)
    lines = dict(zip(frame["member"], frame.drop("member", "metric").to_dicts(), strict=True))
    return {"metric": frame["metric"][0], "blend": lines.pop(None), "members": lines}


def usage(stream: Stream) -> dict[str, Any]:
    """Each member's values that were left out and, if the server calls it, its calls and cost."""
    calls = stream.usage() if isinstance(stream, SharedService) else {}
    members = {name: own | calls.get(name, {}) for name, own in stream.left_out().items()}
    counts = stream.counts()
    return {name: int(counts.get(name, 0)) for name in ("rows", "labels")} | {"members": members}
