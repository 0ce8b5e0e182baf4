"""Sixteen floats as one Numba value, so that a kernel can keep sixteen rows in registers.

Left to itself the compiler vectorises only innermost loops, which sends every running sum over
members or classes through memory. LLVM splits these vectors to fit whatever the processor has.
Lanes are float32 unless `widen` made them float64. `tiles` moves them to and from arrays.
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
INT = ir.IntType(32)
FLOATS, INTS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(INT, WIDTH)
ZIPS = [[half + lane // 2 + lane % 2 * WIDTH for lane in range(WIDTH)] for half in (0, WIDTH // 2)]


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"consensa.Lanes({dtype})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


NARROW, WIDE = Lanes(types.float32), Lanes(types.float64)


def has(context: Any, feature: str) -> bool:
    """Whether the processor that is being compiled for has this instruction set."""
    return f"+{feature}" in context.codegen().magic_tuple()[2].split(",")


def shuffle(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(INT, len(order))(order))


def repeat(builder: Any, value: Any) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, WIDTH)(None), value, INT(0))
    return shuffle(builder, one, one, [0] * WIDTH)


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def convert(context: Any, builder: Any, value: Any, kind: Any, wanted: Lanes) -> Any:
    """Lanes at the wanted precision, or a number in every lane."""
    if not isinstance(kind, Lanes):
        return repeat(builder, context.cast(builder, value, kind, wanted.dtype))
    resize = builder.fpext if wanted == WIDE else builder.fptrunc
    return value if kind == wanted else resize(value, context.get_value_type(wanted))


def _lanewise(emit: Callable[..., Any], *kinds: Any, result: Any = None) -> tuple[Any, Any]:
    """An operation on lanes and numbers, in the widest precision among the lanes."""
    common = result if isinstance(result, Lanes) else WIDE if WIDE in kinds else NARROW

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, kinds, strict=True)
        return emit(builder, *(convert(context, builder, *pair, common) for pair in pairs))

    return (result or common)(*kinds), lower


def _define(function: Any, instruction: str) -> None:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, instruction)(a, b)

    def typer(a: Any, b: Any) -> Any:
        return WIDE if WIDE in (a, b) else NARROW if NARROW in (a, b) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _lanewise(emit, *signature.args)[1](context, builder, signature, values)

    type_callable(function)(lambda context: typer)
    for pair in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(function, *pair)(lower)


for _name, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _function in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _define(_function, _instruction)


def _choose(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


@intrinsic
def fill(context: Any, value: Any) -> Any:
    """A number in every lane, or wide lanes made narrow."""
    return _lanewise(lambda builder, v: v, value, result=NARROW)


@intrinsic
def widen(context: Any, value: Any) -> Any:
    return _lanewise(lambda builder, v: v, value, result=WIDE)


@intrinsic
def if_above(context: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` where `a > b`, and `otherwise` elsewhere."""
    return _lanewise(_choose, a, b, then, otherwise)


@intrinsic
def any_above(context: Any, a: Any, b: Any) -> Any:
    """Whether in some lane `a > b`, or either is NaN."""

    def emit(builder: Any, x: Any, y: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_unordered(">", x, y), ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return _lanewise(emit, a, b, result=types.boolean)


@intrinsic
def larger(context: Any, a: Any, b: Any) -> Any:
    return _lanewise(lambda builder, x, y: _choose(builder, x, y, x, y), a, b)


@intrinsic
def smaller(context: Any, a: Any, b: Any) -> Any:
    return _lanewise(lambda builder, x, y: _choose(builder, y, x, x, y), a, b)


@intrinsic
def sqrt(context: Any, a: Any) -> Any:
    return _lanewise(lambda builder, x: call(builder, "llvm.sqrt.v16f32", FLOATS, x), a)


@intrinsic
def floor(context: Any, a: Any) -> Any:
    return _lanewise(lambda builder, x: call(builder, "llvm.floor.v16f32", FLOATS, x), a)


@intrinsic
def high_bits(context: Any, a: Any, dropped: Any) -> Any:
    """A positive value's bits without the lowest: 23 leave 127 plus its octave, 22 half octaves."""

    def emit(builder: Any, x: Any, count: Any) -> Any:
        kept = builder.ashr(builder.bitcast(x, INTS), builder.fptosi(count, INTS))
        return builder.sitofp(kept, FLOATS)

    return _lanewise(emit, a, dropped)


@intrinsic
def mantissa(context: Any, a: Any) -> Any:
    """What is left, from 1 to 2, once the exponent is taken out."""

    def emit(builder: Any, x: Any) -> Any:
        fraction = builder.and_(builder.bitcast(x, INTS), INTS([0x7FFFFF] * WIDTH))
        return builder.bitcast(builder.or_(fraction, INTS([0x3F800000] * WIDTH)), FLOATS)

    return _lanewise(emit, a)


@intrinsic
def power_of_two(context: Any, whole: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        biased = builder.add(builder.fptosi(x, INTS), INTS([127] * WIDTH))
        return builder.bitcast(builder.shl(biased, INTS([23] * WIDTH)), FLOATS)

    return _lanewise(emit, whole)


def _scan(builder: Any, x: Any, neutral: float, join: Callable[[Any, Any], Any]) -> Any:
    """Join each lane with all those before it, in four doublings."""
    for step in (1, 2, 4, 8):
        order = [WIDTH + lane - step for lane in range(WIDTH)]
        x = join(x, shuffle(builder, FLOATS([neutral] * WIDTH), x, order))
    return x


@intrinsic
def running_sum(context: Any, a: Any) -> Any:
    return _lanewise(lambda builder, x: _scan(builder, x, 0.0, builder.fadd), a)


@intrinsic
def running_min(context: Any, a: Any) -> Any:
    def emit(builder: Any, lanes: Any) -> Any:
        return _scan(builder, lanes, float("inf"), lambda x, y: _choose(builder, y, x, x, y))

    return _lanewise(emit, a)


@intrinsic
def last(context: Any, a: Any) -> Any:
    """The last lane's value in every lane."""
    return _lanewise(lambda builder, x: shuffle(builder, x, x, [WIDTH - 1] * WIDTH), a)


@intrinsic
def previous(context: Any, before: Any, a: Any) -> Any:
    """For each lane of `a`, the lane before it. The first gets the last of `before`."""
    order = list(range(WIDTH - 1, 2 * WIDTH - 1))
    return _lanewise(lambda builder, x, y: shuffle(builder, x, y, order), before, a)


@intrinsic
def interleave(context: Any, a: Any, b: Any) -> Any:
    """The first halves of two wide lanes in alternation, and then the second halves."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        halves = [shuffle(builder, values[0], values[1], order) for order in ZIPS]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(WIDE, 2)(WIDE, WIDE), lower


@intrinsic
def absolute(context: Any, a: Any) -> Any:
    return _lanewise(lambda builder, x: call(builder, "llvm.fabs.v16f32", FLOATS, x), a)


def _permute(builder: Any, entries: Any, wanted: Any) -> Any:
    """LLVM makes one instruction of this, if the vectors fit in a register."""
    size, found = entries.type.count, entries.type(None)
    wanted = builder.and_(wanted, wanted.type([size - 1] * size))
    for lane in map(INT, range(size)):
        entry = builder.extract_element(entries, builder.extract_element(wanted, lane))
        found = builder.insert_element(found, entry, lane)
    return found


def _pick(context: Any, builder: Any, entries: Any, wanted: Any) -> Any:
    if has(context, "avx512f"):
        return call(builder, "llvm.x86.avx512.permvar.sf.512", FLOATS, entries, wanted)
    if not has(context, "avx2"):
        return _permute(builder, entries, wanted)
    halves, found = [list(range(8)), list(range(8, WIDTH))], []
    for own in (shuffle(builder, wanted, wanted, half) for half in halves):
        low, high = (_permute(builder, shuffle(builder, entries, entries, h), own) for h in halves)
        found.append(_by_bit(builder, own, 8, low, high))
    return shuffle(builder, found[0], found[1], list(range(WIDTH)))


def _by_bit(builder: Any, wanted: Any, bit: int, low: Any, high: Any) -> Any:
    upper = builder.and_(wanted, wanted.type([bit] * wanted.type.count))
    return builder.select(builder.icmp_signed("!=", upper, wanted.type(None)), high, low)


@intrinsic
def pick(context: Any, table: Any, places: Any) -> Any:
    """For each lane of `places`, that lane of `table`, modulo 16."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _pick(context, builder, values[0], builder.fptosi(values[1], INTS))

    return NARROW(NARROW, NARROW), lower


@intrinsic
def pick_from_two(context: Any, first: Any, second: Any, places: Any) -> Any:
    """`pick` from a table of twice the length, modulo 32."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        low, high, _ = values
        wanted = builder.fptosi(values[2], INTS)
        if has(context, "avx512f"):
            return call(builder, "llvm.x86.avx512.vpermi2var.ps.512", FLOATS, low, wanted, high)
        found = (_pick(context, builder, half, wanted) for half in (low, high))
        return _by_bit(builder, wanted, WIDTH, *found)

    return NARROW(NARROW, NARROW, NARROW), lower
