"""Read a request's JSON within limits, and write a reply's."""

import asyncio
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from consensa._jit import kernel

# This holds 10,000 rows of five members' probabilities for ten classes, with all their digits.
MOST_BYTES = 16 * 2**20
# A worker answers nobody else while it blends a batch, so a batch must be short.
MOST_ROWS = 10_000
# With thousands of classes, a few bytes of labels could ask for gigabytes of probabilities.
MOST_PROBABILITIES = 2_000_000
# A client that has not sent its body within so many seconds only holds memory.
LONGEST_WAIT = 30.0

_QUOTE, _BACKSLASH, _COMMA, _OPEN_LIST, _CLOSE_LIST, _OPEN_MAP, _CLOSE_MAP = b'"\\,[]{}'


def most_rows(classes: int) -> int:
    return min(MOST_ROWS, MOST_PROBABILITIES // classes)


@kernel
def count_rows(text: np.ndarray, state: np.ndarray) -> int:
    """The length of the longest list that is inside no other, in a piece of JSON.

    Such a list has an entry for each row, in every request. `state` is four zeros before the first
    piece, and carries the count to the next.
    """
    in_string, escaped, depth, rows = state
    longest = 0
    for byte in text:
        if escaped:
            escaped = 0
        elif in_string:
            escaped, in_string = int(byte == _BACKSLASH), int(byte != _QUOTE)
        elif byte == _COMMA:
            rows += depth == 1
            longest = max(longest, rows)
        elif byte == _QUOTE:
            in_string = 1
        elif byte == _OPEN_LIST or (depth and byte == _OPEN_MAP):
            rows = rows if depth else 1
            depth += 1
        elif depth and byte in (_CLOSE_LIST, _CLOSE_MAP):
            depth -= 1
    state[0], state[1], state[2], state[3] = in_string, escaped, depth, rows
    return longest


class RowCounter:
    """Follows a body as it arrives, so that too many rows are refused without being parsed."""

    def __init__(self) -> None:
        self._state = np.zeros(4, np.int64)

    def longest(self, piece: bytes) -> int:
        return count_rows(np.frombuffer(piece, np.uint8), self._state)


async def read(request: Request, rows: int) -> Any:
    """The parsed body. Reading stops at the first piece that passes a limit."""
    too_long = f"the body is over {MOST_BYTES // 2**20} MiB; send fewer rows at a time."
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        raise HTTPException(413, too_long)
    body, counter = bytearray(), RowCounter()
    try:
        async with asyncio.timeout(LONGEST_WAIT):
            async for piece in request.stream():
                if len(body) + len(piece) > MOST_BYTES:
                    raise HTTPException(413, too_long)
                if piece and counter.longest(piece) > rows:
                    raise HTTPException(413, f"there are over {rows:,} rows; send fewer at a time.")
                body += piece
    except TimeoutError:
        raise HTTPException(408, f"the body took over {LONGEST_WAIT:g} seconds.") from None
    return _parse(body)


def _parse(body: bytearray) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        pass
    # Python's own clients write NaN and Infinity, and a reply that was cut short may end in half a
    # character. Neither is JSON, but one member's value must not cost the others their answer.
    try:
        parsed = json.loads(body.decode(errors="replace"))
        return json.loads(json.dumps(parsed, ensure_ascii=False).encode(errors="replace"))
    except json.JSONDecodeError as error:
        raise HTTPException(400, f"the body is not JSON: {error}.") from None
    except (RecursionError, ValueError):
        raise HTTPException(400, "the body is nested too deeply, or a number too long.") from None


def reply(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """Arrays are written as lists, and NaN and infinity as null."""
    # orjson writes contiguous arrays of numbers itself, and hands over all others.
    body = orjson.dumps(content, lambda array: array.tolist(), orjson.OPT_SERIALIZE_NUMPY)
    return Response(body, status, headers, "application/json")


def refusal(
    status: int,
    error: str,
    member: str | None = None,
    row: int | None = None,
    headers: Mapping[str, str] | None = None,
) -> Response:
    return reply({"error": error, "member": member, "row": row}, status, headers)
