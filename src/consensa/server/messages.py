"""The forms of requests and replies, from which the OpenAPI schema is made.

A request is checked here only as far as its outline. The blend reads the members' values.
"""

from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from consensa.errors import InputError
from consensa.panel.classes import UNKNOWN
from consensa.panel.containers import target_column
from consensa.panel.invalid import quote
from consensa.panel.keys import Parser
from consensa.panel.schema import Schema

DEFAULT_LEVEL = 90.0
_IDS: dict[str, Any] = {"items": {"type": ["string", "integer"]}}


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Batch(Message):
    ids: list[Any] | None = Field(
        None,
        description="One for each row, to send its label by. By default the server makes them.",
        json_schema_extra=_IDS,
    )
    level: float | None = Field(
        None, description=f"For numbers, the intervals' percentage; {DEFAULT_LEVEL:g} by default."
    )


class Outputs(Batch):
    predictions: dict[str, Any] = Field(description="Each member's outputs, with null for none.")


class Inputs(Batch):
    inputs: list[Any] = Field(min_length=1, description="The rows to ask the members about.")


class Labels(Message):
    ids: list[Any] = Field(json_schema_extra=_IDS)
    y: list[Any] = Field(description="The true value for each id.")


class Member(Message):
    member: str


class Reset(Member):
    retrained: bool = Field(False, description="Learn anew how the member behaves.")


class Prediction(BaseModel):
    ids: list[str]
    prediction: list[str | float | bool | None] = Field(description="Null if nobody answered.")
    classes: list[str | float | bool] | None = None
    probabilities: list[list[float | None]] | None = None
    confidence: list[float | None] | None = None
    accepted: list[bool] | None = None
    level: float | None = None
    intervals: list[tuple[float | None, float | None]] | None = None


class Receipt(BaseModel):
    learnt: int
    unknown: int
    repeated: int


class MemberStatus(BaseModel):
    status: str
    in_use: bool
    cause: str | None
    reason: str
    since: int | None


class StoreStatus(BaseModel):
    up: bool
    reason: str
    waiting: int = Field(description="Rows that this worker has yet to store.")
    dropped: int = Field(description="Rows that it could not keep while the store was down.")


class Status(BaseModel):
    status: str
    cause: str | None
    reason: str
    since: int | None
    rows: int
    members: dict[str, MemberStatus]
    store: StoreStatus


class Loss(BaseModel):
    at_fit: float | None
    estimated: float | None
    measured: float | None
    labels: int


class Performance(BaseModel):
    metric: str
    blend: Loss
    members: dict[str, Loss]


class Usage(BaseModel):
    rows: int
    labels: int
    members: dict[str, dict[str, float | str | bool | None]]


class Refusal(BaseModel):
    error: str
    member: str | None
    row: int | None


M = TypeVar("M", bound=Message)


def check(form: type[M], body: Any) -> M:
    try:
        return form.model_validate(body)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        fields = ", ".join(sorted(form.model_fields))
        problem = f"{quote(first['loc'][0])}: {first['msg']}" if first["loc"] else "It is no object"
        raise InputError(f"the body must be an object with the keys {fields}. {problem}.") from None


def check_classes(schema: Schema, y: list[Any]) -> None:
    """`learn` only warns of a few labels that name no class, and no client sees a warning."""
    if schema.index is None or schema.open_ended:
        return
    column = target_column(y)
    if schema.key is not None:
        column = Parser(schema.key).labels(column, truths=True)
    unknown = np.flatnonzero(schema.index.look_up(column) == UNKNOWN)
    if len(unknown):
        row = int(unknown[0])
        problem = f"y has the class {quote(y[row])} in row {row}, which {schema.index.unknown}."
        raise InputError(problem, row=row)


def documented(request: type[Message] | None, reply: type[BaseModel]) -> dict[str, Any]:
    """Options for a route that reads its body itself, where FastAPI would not keep to limits."""
    replies = {200: {"model": reply}, "4XX": {"model": Refusal}, "5XX": {"model": Refusal}}
    if request is None:
        return {"responses": replies}
    content = {"application/json": {"schema": request.model_json_schema()}}
    body = {"requestBody": {"required": True, "content": content}}
    return {"responses": replies, "openapi_extra": body}
