"""Functions of one number, written so that a loop which calls them still vectorises.

The C library's logarithm and exponential take one number at a time, which keeps the whole loop
scalar. These work on a float32's bits instead, which hold `2**exponent * mantissa`.
"""

from typing import Any

import numpy as np

from consensa._jit import helper

Float = Any  # A float32 or a float64. Numba compiles each function for the types that it meets.

ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)
LOG_2 = np.float32(np.log(2))
MANTISSA_BITS = 23
EXPONENT_BIAS = 127

_LOG_PER_BIT = np.float32(np.log(2) / 2**MANTISSA_BITS)
# A polynomial in the mantissa, highest power first, fitted to what `log` lacks without it.
_LOG_REST = tuple(map(np.float32, (-0.056572054, 0.44718053, -1.4699446, 2.1280295, -89.078325)))
_EXP_SERIES = tuple(map(np.float32, (1 / 120, 1 / 24, 1 / 6)))  # Taylor's, highest power first
_LEAST_EXPONENT = np.float32(-80)  # A float32 underflows soon after exp(-80).
_PER_LOG_2 = np.float32(1 / np.log(2))


@helper
def larger(x: Float, y: Float) -> Float:
    """`y` if either is NaN. Unlike `max`, this is one instruction."""
    return x if x > y else y


@helper
def smaller(x: Float, y: Float) -> Float:
    """`y` if either is NaN."""
    return x if x < y else y


@helper
def clip(x: Float, low: Float, high: Float) -> Float:
    """`low` if `x` is NaN, so that an index made from the result is always in range."""
    x = x if x > low else low
    return x if x < high else high


@helper
def bits(x: Float) -> np.int32:
    """A float32 read as a whole number, which for positive ones grows with their logarithm."""
    return np.float32(x).view(np.int32)


@helper
def mantissa(x: Float) -> Float:
    """What is left, from 1 to 2, once the exponent is taken out."""
    return np.int32(bits(x) & 0x7FFFFF | 0x3F800000).view(np.float32)


@helper
def log(x: Float) -> Float:
    """The logarithm of a positive number, good to 1e-4."""
    a, b, c, d, e = _LOG_REST
    m = mantissa(x)
    return np.float32(bits(x)) * _LOG_PER_BIT + (e + m * (d + m * (c + m * (b + m * a))))


@helper
def exp(x: Float) -> Float:
    """The exponential of a number that is at most 0, good to a share of 1e-5."""
    a, b, c = _EXP_SERIES
    power = larger(x, _LEAST_EXPONENT) * _PER_LOG_2
    whole = np.int32(power - HALF)  # The nearest whole number, since the cast rounds towards 0.
    r = (power - np.float32(whole)) * LOG_2
    series = ONE + r * (ONE + r * (HALF + r * (c + r * (b + r * a))))
    return series * np.int32((whole + EXPONENT_BIAS) << MANTISSA_BITS).view(np.float32)
