"""Elementary functions. The common ones are plain arithmetic, which vectorises; libm doesn't."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from rlexp.capture.ir import Expr, checked, rarely, where

_LN2_HIGH = 0.693359375  # few enough bits that a multiple of it is exact
_LN2_LOW = math.log(2) - _LN2_HIGH
_ROUNDER = 1.5 * 2**23  # adding this leaves the nearest integer in the low bits
_ROUNDER_BITS, _SQRT_HALF_BITS = 0x4B400000, 0x3F3504F3
# A minimax fit of tanh(x) / x on [0, 9] by a quotient of quartics in x²; relative error 2e-8.
_TANH_ABOVE = (1, 0.133839803, 0.00349899615, 2.06612638e-05, 1.34198236e-08)
_TANH_BELOW = (1, 0.467173018, 0.0258902067, 0.00032910385, 7.80473009e-07)

# The same for erf(x) / x on [0, 4]; relative error 2e-8.
_ERF_ABOVE = (1.12837914, 0.193545888, 0.0531018611, 0.0038833819, 0.000284567185, 1.98678122e-06)
_ERF_BELOW = (1, 0.504858133, 0.115350347, 0.0152073255, 0.00118558121, 3.74202313e-05)
# For each dtype: the integer of its size, how many terms to take, and up to which x a multiple
# of π/2 can be subtracted exactly, in these parts.
_HALF_PI_32 = (1.57080078125, -4.4545158743858e-06, 6.07710051e-11)
_HALF_PI_64 = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21)
_SINE = {
    torch.float32: (torch.int32, 11, 2**10, _HALF_PI_32),
    torch.float64: (torch.int64, 18, 2**19, _HALF_PI_64),
}
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # B₂, B₄ and so on


def maximum(x: Expr, y: Expr) -> Expr:
    return where(x.ne(x), x, where(x > y, x, y))


def minimum(x: Expr, y: Expr) -> Expr:
    return where(x.ne(x), x, where(x < y, x, y))


def clamp(x: Expr, low: Any = None, high: Any = None) -> Expr:
    """A NaN in x stays. The bounds must not be NaN."""
    x = x if low is None else where(x < low, low, x)
    return x if high is None else where(x > high, high, x)


def absolute(x: Expr) -> Expr:
    return x.call("fabs") if x.dtype.is_floating_point else where(x < 0, -x, x)


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    result: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        result = x * result + coefficient
    return result


def _power_of_two(n: Expr) -> Expr:
    return ((n + 127) << 23).bits_as(torch.float32)


def exp(x: Expr) -> Expr:
    if x.dtype != torch.float32:
        return x.call("exp")
    x = clamp(x, -104, 89)
    rounded = x * math.log2(math.e) + _ROUNDER  # eˣ = 2ⁿ e^rest
    n, whole = rounded.bits_as(torch.int32) - _ROUNDER_BITS, rounded - _ROUNDER
    rest = x - whole * _LN2_HIGH - whole * _LN2_LOW
    series = _polynomial(rest, [1 / math.factorial(k) for k in range(8)])
    return series * _power_of_two(n >> 1) * _power_of_two(n - (n >> 1))  # 2ⁿ alone may overflow


def expm1(x: Expr) -> Expr:
    u = exp(x)  # the quotient corrects for how this was rounded
    return where(u.eq(1), x, where(absolute(x) < 1, (u - 1) * (x / log(u)), u - 1))


def _levelling_off(x: Expr, end: float, above: Sequence[float], below: Sequence[float]) -> Expr:
    """x times a quotient of polynomials in x², which beyond `end` rounds to ±1."""
    square = clamp(x * x, None, end**2)
    return clamp(x * _polynomial(square, above) / _polynomial(square, below), -1, 1)


def tanh(x: Expr) -> Expr:
    if x.dtype != torch.float32:
        return x.in_c("tanh")
    return _levelling_off(x, 9, _TANH_ABOVE, _TANH_BELOW)


def _sine(x: Expr, quarter_turns: int, in_libm: Expr) -> Expr:
    """sin(x + quarter_turns π/2), by Taylor's series within π/4 of the nearest multiple of π/2."""
    integer, terms, largest, half_pi = _SINE[x.dtype]
    rounder = 1.5 / torch.finfo(x.dtype).eps
    rounded = x * (2 / math.pi) + rounder
    quadrant, rest = rounded.bits_as(integer) + quarter_turns, x
    for part in half_pi:
        rest = rest - (rounded - rounder) * part
    square, series = rest * rest, [(-1) ** (k // 2) / math.factorial(k) for k in range(terms)]
    sine = rest + rest * square * _polynomial(square, series[3::2])
    value = where((quadrant & 1).eq(0), sine, _polynomial(square, series[::2]))
    return rarely(absolute(x) > largest, in_libm, where((quadrant & 2).eq(0), value, -value))


def sin(x: Expr) -> Expr:
    return _sine(x, 0, x.call("sin"))


def cos(x: Expr) -> Expr:
    return _sine(x, 1, x.call("cos"))


def log(x: Expr) -> Expr:
    if x.dtype != torch.float32:
        return x.call("log")
    bits = x.bits_as(torch.int32)
    n = (bits - _SQRT_HALF_BITS) >> 23
    mantissa = (bits - (n << 23)).bits_as(torch.float32)  # between √½ and √2
    s = (mantissa - 1) / (mantissa + 1)
    result = n.to(x.dtype) * math.log(2) + s * _polynomial(s * s, [2 / k for k in (1, 3, 5, 7, 9)])
    special = where(x.eq(0), -math.inf, where(x < 0, math.nan, x))
    return where((x > 0) & (x < math.inf), result, special)


def log1p(x: Expr) -> Expr:
    u = x + 1  # the quotient corrects for how this was rounded
    return where(u.eq(1) | u.eq(math.inf), x, log(u) * (x / (u - 1)))


def sigmoid(x: Expr) -> Expr:
    return 1 / (1 + exp(-x))


def erf(x: Expr) -> Expr:
    if x.dtype != torch.float32:
        return x.in_c("erf")
    return _levelling_off(x, 4, _ERF_ABOVE, _ERF_BELOW)


def polygamma(order: int, x: Expr) -> Expr:
    """Digamma or trigamma: by the recurrence up to x + 8, and from there by Stirling's series.
    A negative x is reflected."""
    dtype, x = x.dtype, x.to(torch.float64)
    y = where(x < 0, 1 - x, x)
    steps = [1 / (y + k) for k in range(8)]
    r = 1 / (y + 8)
    if order == 0:
        terms = [b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)]
        value = log(y + 8) - r / 2 - r * r * _polynomial(r * r, terms) - sum(steps)
        reflected = value - math.pi / (math.pi * x).in_c("tan")
    else:
        value = (
            r + r * r / 2 + r * r * r * _polynomial(r * r, _BERNOULLI) + sum(s * s for s in steps)
        )
        ratio = math.pi / (math.pi * x).call("sin")
        reflected = ratio * ratio - value
    return where(x < 0, reflected, value).to(dtype)


def _nonzero(divisor: Expr) -> Expr:
    return divisor if divisor.dtype.is_floating_point else checked(divisor, divisor.ne(0), 1)


def fmod(x: Expr, y: Expr) -> Expr:
    return x.rem(_nonzero(y))


def truncated_divide(x: Expr, y: Expr) -> Expr:
    return (x / y).call("trunc") if x.dtype.is_floating_point else x / _nonzero(y)


def remainder(x: Expr, y: Expr) -> Expr:
    rest = fmod(x, y)
    return where(rest.ne(0) & ((rest < 0) ^ (y < 0)), rest + y, rest)


def floor_divide(x: Expr, y: Expr) -> Expr:
    quotient = (x - remainder(x, y)) / _nonzero(y)
    if not x.dtype.is_floating_point:
        return quotient
    return where(y.eq(0), x / y, quotient.call("roundeven"))
