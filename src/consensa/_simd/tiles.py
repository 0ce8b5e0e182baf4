"""Move lanes to and from arrays, which must be C-contiguous and are addressed by their flat index.

A tile is sixteen rows of a block. Kernels keep what they reuse within a tile on a shelf: an array
of whole lanes, small enough for the nearest cache.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types

from consensa._simd.jit import helper, in_place, kernel
from consensa._simd.lanes import (
    FLOATS,
    INT,
    INTS,
    NARROW,
    WIDE,
    WIDTH,
    ZIPS,
    call,
    convert,
    has,
    if_above,
    intrinsic,
    pick,
    repeat,
    shuffle,
)

NOWHERE = np.empty((1, 1, 1))  # these two are for `line_start`
WITHIN = np.empty(0, np.intp)


def _access(result: Any, emit: Callable[..., Any], array: Any, *kinds: Any) -> Any:
    """`emit` gets the context, the builder, a pointer to the array's data, and the arguments."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        arguments = (
            context.cast(builder, value, kind, types.intp)
            if kind in types.integer_domain
            else value
            for value, kind in zip(values[1:], map(types.unliteral, kinds), strict=True)
        )
        found = emit(context, builder, data, *arguments)
        return context.get_dummy_value() if result == types.void else found

    return (result(array, *kinds), lower) if array.layout == "C" else None


def _move(context: Any, builder: Any, data: Any, place: Any, count: Any, lanes: Any = None) -> Any:
    """Store the first `count` of `lanes` or, without any, load so many and zeros for the rest."""
    vector = ir.VectorType(data.type.pointee, WIDTH)
    pointer = builder.bitcast(builder.gep(data, [place]), vector.as_pointer())
    name = f"v16{vector.element.intrinsic_name}.p0"

    def masked() -> Any:
        limit = repeat(builder, builder.trunc(count, INT))
        mask = builder.icmp_signed("<", INTS(list(range(WIDTH))), limit)
        if lanes is None:
            return call(
                builder, f"llvm.masked.load.{name}", vector, pointer, INT(1), mask, vector(None)
            )
        return call(
            builder, f"llvm.masked.store.{name}", ir.VoidType(), lanes, pointer, INT(1), mask
        )

    # Unless the lanes are one register that takes a mask, a branch around the mask costs less.
    if has(context, "avx512bw") and not isinstance(vector.element, ir.DoubleType):
        return masked()
    found = []
    with builder.if_else(builder.icmp_signed(">=", count, count.type(WIDTH)), True) as (
        whole,
        part,
    ):
        with whole:
            plain = (
                builder.load(pointer, align=1)
                if lanes is None
                else builder.store(lanes, pointer, align=1)
            )
            found.append((plain, builder.block))
        with part:
            found.append((masked(), builder.block))
    if lanes is not None:
        return None
    either = builder.phi(vector)
    for value, block in found:
        either.add_incoming(value, block)
    return either


def _load(context: Any, builder: Any, data: Any, place: Any, count: Any, wanted: Any) -> Any:
    found = _move(context, builder, data, place, count)
    if isinstance(found.type.element, ir.IntType):
        return builder.uitofp(found, wanted)
    resize = builder.fptrunc if wanted == FLOATS else builder.fpext
    return found if found.type == wanted else resize(found, wanted)


def _loader(kind: Any) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, data: Any, place: Any, count: Any) -> Any:
        return _load(context, builder, data, place, count, context.get_value_type(kind))

    return emit


def _precision(array: Any) -> Any:
    return WIDE if array.dtype == types.float64 else NARROW


@intrinsic
def load(context: Any, array: Any, place: Any, count: Any) -> Any:
    """Up to `count` elements from `place` on, as float32; the other lanes are zero."""
    return _access(NARROW, _loader(NARROW), array, place, count)


@intrinsic
def load_wide(context: Any, array: Any, place: Any, count: Any) -> Any:
    return _access(WIDE, _loader(WIDE), array, place, count)


@intrinsic
def store(context: Any, array: Any, place: Any, count: Any, lanes: Any) -> Any:
    """Write up to `count` lanes from `place` on, in the array's own type."""

    def emit(context: Any, builder: Any, data: Any, at: Any, size: Any, value: Any) -> None:
        value = convert(context, builder, value, lanes, _precision(array))
        if isinstance(data.type.pointee, ir.IntType):
            value = builder.trunc(
                builder.fptosi(value, INTS), ir.VectorType(data.type.pointee, WIDTH)
            )
        _move(context, builder, data, at, size, value)

    return _access(types.void, emit, array, place, count, lanes)


@in_place
def to_cache_line(array: np.ndarray) -> np.intp:
    """How many elements lie before the first that begins a cache line."""
    return -np.intp(array.ctypes.data) % 64 // array.itemsize


def aligned(shape: tuple[int, int], dtype: Any) -> np.ndarray:
    """An empty array that starts on a cache line, if it is long enough to gain by that."""
    if shape[1] < 256:
        return np.empty(shape, dtype)
    room = np.empty(shape[0] * shape[1] + WIDTH, dtype)
    first = to_cache_line(room)
    return room[first : first - WIDTH].reshape(shape)


@helper
def take(array: np.ndarray, place: int, count: int, places: Any) -> Any:
    """Of the `count` elements from `place` on, those that the lanes of `places` name."""
    found = pick(load(array, place, count), places)
    for first in range(WIDTH, count, WIDTH):
        later = pick(load(array, place + first, count - first), places - first)
        found = if_above(first, places, found, later)
    return found


@helper
def count_tiles(rows: int) -> int:
    return (rows + WIDTH - 1) // WIDTH


@helper
def line_start(block: np.ndarray, addresses: np.ndarray, line: int, length: int) -> int:
    """The flat index at which a block's line begins. With `addresses`, the block is `NOWHERE` and
    its lines lie at those, in arrays that the caller keeps alive."""
    if len(addresses):
        return (entry(addresses, line) - np.intp(block.ctypes.data)) // block.itemsize
    return line * length


@in_place
def address(array: np.ndarray) -> int:
    """Many times quicker than the same line in Python."""
    return array.ctypes.data


@kernel
def shelf(size: int) -> np.ndarray:
    """Room for `size` lanes, none of which straddles two cache lines."""
    room = np.empty((size + 1) * WIDTH, np.float32)
    return room[to_cache_line(room) :][: size * WIDTH]


@kernel
def lines(count: int, rows: int) -> np.ndarray:
    """An empty (count, rows) array that starts on a cache line."""
    return shelf(count * rows // WIDTH + 1)[: count * rows].reshape(count, rows)


def _slot(builder: Any, data: Any, place: Any) -> Any:
    return builder.gep(builder.bitcast(data, FLOATS.as_pointer()), [place])


@intrinsic
def get(context: Any, shelf: Any, place: Any) -> Any:
    def emit(context: Any, builder: Any, data: Any, at: Any) -> Any:
        return builder.load(_slot(builder, data, at), align=4)

    return _access(NARROW, emit, shelf, place)


@intrinsic
def put(context: Any, shelf: Any, place: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, data: Any, at: Any, value: Any) -> None:
        builder.store(value, _slot(builder, data, at), align=4)

    return _access(types.void, emit, shelf, place, lanes)


@intrinsic
def entry(context: Any, array: Any, place: Any) -> Any:
    """One element by its flat index, with no test for a negative one."""

    def emit(context: Any, builder: Any, data: Any, at: Any) -> Any:
        return builder.load(builder.gep(data, [at]))

    return _access(types.uint8 if array.dtype == types.boolean else array.dtype, emit, array, place)


@intrinsic
def prefetch(context: Any, array: Any, place: Any) -> Any:
    """Ask for an element ahead of its use. A place outside the array does no harm."""

    def emit(context: Any, builder: Any, data: Any, at: Any) -> None:
        pointer = builder.bitcast(builder.gep(data, [at]), ir.IntType(8).as_pointer())
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, INT(0), INT(3), INT(1))

    return _access(types.void, emit, array, place)


@intrinsic
def turn(context: Any, array: Any, place: Any, stride: Any) -> Any:
    """Sixteen columns of sixteen rows that lie `stride` apart. They stay in registers if they are
    read in a loop of constant length."""
    columns = types.UniTuple(NARROW, WIDTH)

    def emit(context: Any, builder: Any, data: Any, at: Any, step: Any) -> Any:
        places = (builder.add(at, builder.mul(step, step.type(row))) for row in range(WIDTH))
        rows = [_load(context, builder, data, each, step.type(WIDTH), FLOATS) for each in places]
        # Interleaving the first half with the second four times over is a transpose.
        for _ in range(4):
            pairs = zip(rows[: WIDTH // 2], rows[WIDTH // 2 :], strict=True)
            rows = [shuffle(builder, a, b, order) for a, b in pairs for order in ZIPS]
        return context.make_tuple(builder, columns, rows)

    return _access(columns, emit, array, place, stride)
