"""Sixteen float32 values as one Numba value, so that a kernel can keep sixteen rows in registers.

Left to itself the compiler vectorises only innermost loops, which sends every running sum over
members or classes through memory. LLVM splits these vectors to fit whatever the processor has.
Arrays must be C-contiguous, and are addressed by their flat index.

Numba's cache does not watch this file: after changing it, delete the `__pycache__` folders.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16
intrinsic: Callable[..., Any] = extending.intrinsic  # callers pass no `context`
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(ir.IntType(32), WIDTH)


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("consensa.Lanes")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


LANES = Lanes()


def _repeat(builder: Any, value: Any) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, WIDTH)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(one, one, _INTS(None))


def _widen(context: Any, builder: Any, values: Any, kinds: Any) -> list[Any]:
    """Lanes as they are, and a number in every lane."""
    return [
        v if kind == LANES else _repeat(builder, context.cast(builder, v, kind, types.float32))
        for v, kind in zip(values, kinds, strict=True)
    ]


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _define(function: Any, emit: Callable[..., Any]) -> None:
    def typer(a: Any, b: Any) -> Any:
        return LANES if LANES in (a, b) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_widen(context, builder, values, signature.args))

    type_callable(function)(lambda context: typer)
    for pair in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(function, *pair)(lower)


for _name, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _function in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _define(_function, lambda builder, a, b, op=_instruction: getattr(builder, op)(a, b))


def _lanewise(emit: Callable[..., Any], *kinds: Any) -> tuple[Any, Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_widen(context, builder, values, kinds))

    return LANES(*kinds), lower


def _choose(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


@intrinsic
def fill(context: Any, value: Any) -> Any:
    return _lanewise(lambda builder, v: v, value)


@intrinsic
def if_above(context: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` where `a > b`, and `otherwise` elsewhere."""
    return _lanewise(_choose, a, b, then, otherwise)


@intrinsic
def larger(context: Any, a: Any, b: Any) -> Any:
    return _lanewise(lambda builder, x, y: _choose(builder, x, y, x, y), a, b)


@intrinsic
def smaller(context: Any, a: Any, b: Any) -> Any:
    return _lanewise(lambda builder, x, y: _choose(builder, y, x, x, y), a, b)


@intrinsic
def sqrt(context: Any, a: Any) -> Any:
    return _lanewise(lambda builder, x: _call(builder, "llvm.sqrt.v16f32", _FLOATS, x), a)


@intrinsic
def exponent(context: Any, a: Any) -> Any:
    """The whole part of the binary logarithm of a positive value."""

    def emit(builder: Any, x: Any) -> Any:
        biased = builder.ashr(builder.bitcast(x, _INTS), _INTS([23] * WIDTH))
        return builder.sitofp(builder.sub(biased, _INTS([127] * WIDTH)), _FLOATS)

    return _lanewise(emit, a)


@intrinsic
def mantissa(context: Any, a: Any) -> Any:
    """What is left, from 1 to 2, once the exponent is taken out."""

    def emit(builder: Any, x: Any) -> Any:
        fraction = builder.and_(builder.bitcast(x, _INTS), _INTS([0x7FFFFF] * WIDTH))
        return builder.bitcast(builder.or_(fraction, _INTS([0x3F800000] * WIDTH)), _FLOATS)

    return _lanewise(emit, a)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any, str]:
    """A pointer to sixteen elements, the mask of the first `count`, and LLVM's name for them."""
    array = signature.args[0]
    place, count = (context.cast(builder, values[j], signature.args[j], types.intp) for j in (1, 2))
    first = builder.gep(context.make_array(array)(context, builder, values[0]).data, [place])
    vector = ir.VectorType(context.get_data_type(array.dtype), WIDTH)
    limit = _repeat(builder, builder.trunc(count, ir.IntType(32)))
    mask = builder.icmp_signed("<", _INTS(list(range(WIDTH))), limit)
    return (
        builder.bitcast(first, vector.as_pointer()),
        mask,
        f"v16{vector.element.intrinsic_name}.p0",
    )


@intrinsic
def load(context: Any, array: Any, place: Any, count: Any) -> Any:
    """Up to `count` elements from `place` on, as floats; the other lanes are zero."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer, mask, name = _address(context, builder, signature, values)
        vector = ir.VectorType(context.get_data_type(array.dtype), WIDTH)
        arguments = pointer, ir.IntType(32)(1), mask, vector(None)
        found = _call(builder, f"llvm.masked.load.{name}", vector, *arguments)
        if array.dtype == types.float32:
            return found
        return (builder.fptrunc if array.dtype == types.float64 else builder.uitofp)(found, _FLOATS)

    return (LANES(array, place, count), lower) if array.layout == "C" else None


@intrinsic
def store(context: Any, array: Any, place: Any, count: Any, lanes: Any) -> Any:
    """Write up to `count` lanes to a float32 array, from `place` on."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer, mask, name = _address(context, builder, signature, values)
        arguments = values[3], pointer, ir.IntType(32)(1), mask
        _call(builder, f"llvm.masked.store.{name}", ir.VoidType(), *arguments)
        return context.get_dummy_value()

    fits = array.layout == "C" and array.dtype == types.float32
    return (types.void(array, place, count, lanes), lower) if fits else None
