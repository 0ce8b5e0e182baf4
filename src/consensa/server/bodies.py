"""Read a request's JSON within limits, and write a reply's."""

import asyncio
import json
import struct
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import orjson
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from consensa._jit import helper, kernel

# This holds 10,000 rows of five members' probabilities for ten classes, with all their digits.
MOST_BYTES = 16 * 2**20
# A worker answers nobody else while it blends a batch, so a batch must be short.
MOST_ROWS = 10_000
# With thousands of classes, a few bytes of labels could ask for gigabytes of probabilities.
MOST_PROBABILITIES = 2_000_000
# No real input is nested deeper, and the readers of members' outputs recurse.
MOST_LEVELS = 32
# A client that has not sent its body within so many seconds only holds memory.
LONGEST_WAIT = 30.0
# Within a row, so many bytes of plain numbers are passed over by one vector comparison.
BLOCK = 32

_QUOTE, _BACKSLASH, _COMMA, _OPEN_LIST, _CLOSE_LIST, _OPEN_MAP, _CLOSE_MAP = b'"\\,[]{}'


def most_rows(classes: int) -> int:
    return min(MOST_ROWS, MOST_PROBABILITIES // classes)


@helper
def _has_marks(block: np.ndarray) -> bool:
    found = False
    for place in range(BLOCK):
        byte = block[place]
        found |= (byte == _QUOTE) | (byte == _BACKSLASH)
        found |= (byte == _OPEN_LIST) | (byte == _CLOSE_LIST)
        found |= (byte == _OPEN_MAP) | (byte == _CLOSE_MAP)
    return found


@kernel
def _measure(text: np.ndarray, state: np.ndarray) -> tuple[int, int]:
    """`depth` counts the open lists and objects, and `inside` those from the first list on."""
    in_string, escaped, depth, inside, rows = state
    longest = deepest = 0
    for start in range(0, len(text), BLOCK):
        block = text[start : start + BLOCK]
        if inside > 1 and not escaped and len(block) == BLOCK and not _has_marks(block):
            continue
        for byte in block:
            if escaped:
                escaped = 0
            elif in_string:
                escaped, in_string = int(byte == _BACKSLASH), int(byte != _QUOTE)
            elif byte == _COMMA:
                rows += inside == 1
                longest = max(longest, rows)
            elif byte == _QUOTE:
                in_string = 1
            elif byte in (_OPEN_LIST, _OPEN_MAP):
                rows = rows if inside else 1
                inside += inside > 0 or byte == _OPEN_LIST
                depth += 1
                deepest = max(deepest, depth)
            elif byte in (_CLOSE_LIST, _CLOSE_MAP):
                inside, depth = max(inside - 1, 0), depth - 1
    state[0], state[1], state[2], state[3], state[4] = in_string, escaped, depth, inside, rows
    return longest, deepest


class Outline:
    """Follows JSON as it arrives, so that a body can be refused before it is parsed.

    In every request, a list that is inside no other has an entry for each row.
    """

    def __init__(self) -> None:
        self._state = np.zeros(5, np.int64)

    def measure(self, piece: bytes) -> tuple[int, int]:
        """The most rows, and the deepest nesting, that are reached in this piece."""
        return _measure(np.frombuffer(piece, np.uint8), self._state)


async def read(request: Request, rows: int) -> Any:
    """The parsed body. Reading stops at the first piece that passes a limit."""
    too_long = f"the body is over {MOST_BYTES // 2**20} MiB; send fewer rows at a time."
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        raise HTTPException(413, too_long)
    body, outline = bytearray(), Outline()
    try:
        async with asyncio.timeout(LONGEST_WAIT):
            async for piece in request.stream():
                if len(body) + len(piece) > MOST_BYTES:
                    raise HTTPException(413, too_long)
                longest, deepest = outline.measure(piece)
                if longest > rows:
                    raise HTTPException(413, f"there are over {rows:,} rows; send fewer at a time.")
                if deepest > MOST_LEVELS:
                    raise HTTPException(413, f"the body is nested over {MOST_LEVELS} levels deep.")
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
    except ValueError as error:
        raise HTTPException(400, f"the body is not JSON: {error}.") from None


def as_matrix(output: Any) -> Any:
    """Rows of nothing but numbers as an array, several times sooner than the general reader makes
    it. Any other output is left as it is."""
    if type(output) is not list or len(output) < 2 or set(map(type, output)) != {list}:
        return output
    width = len(output[0])
    if width < 2 or set(map(len, output)) != {width}:
        return output
    try:
        packed = struct.pack(f"{len(output) * width}d", *chain.from_iterable(output))
    except struct.error:
        return output
    return np.frombuffer(bytearray(packed)).reshape(-1, width)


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
