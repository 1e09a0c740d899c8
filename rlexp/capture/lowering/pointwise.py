"""ATen ops that work element by element, as functions of expressions."""

import math
import operator
from collections.abc import Callable

from rlexp.capture.ir import Expr, Unsupported, where
from rlexp.capture.lowering import maths
from rlexp.capture.lowering.maths import absolute, exp, maximum, minimum, sigmoid


def _scaled(x: Expr, alpha: Expr | None) -> Expr:
    return x if alpha is None else x * alpha


def _power(x: Expr, exponent: Expr) -> Expr:
    one = result = Expr("const", x.dtype, data=1)
    if exponent.op == "const" and exponent.data in range(-2, 5):
        for _ in range(abs(int(exponent.data))):
            result = result * x
        return result if exponent.data >= 0 else 1 / result
    if exponent.op == "const" and exponent.data in (0.5, -0.5):
        return x.call("sqrt") if exponent.data > 0 else 1 / x.call("sqrt")
    if x.dtype.is_floating_point:
        return x.call("pow", exponent)
    square = x
    for bit in range(x.dtype.itemsize * 8 - 1):  # by squaring
        result, square = result * where((exponent >> bit & 1).eq(1), square, one), square * square
    return where((exponent < 0) & absolute(x).ne(1), 0, result)


def _rounding(intrinsic: str) -> Callable[[Expr], Expr]:
    return lambda x: x.call(intrinsic) if x.dtype.is_floating_point else x


def _round(x: Expr, decimals: Expr | None = None) -> Expr:
    nearest = _rounding("roundeven")
    return nearest(x * 10**decimals.data) / 10**decimals.data if decimals else nearest(x)


def _shift_left(x: Expr, n: Expr) -> Expr:
    bits = x.dtype.itemsize * 8
    return where((n >= 0) & (n < bits), x << (n & (bits - 1)), 0)


def _shift_right(x: Expr, n: Expr) -> Expr:
    return x >> maths.clamp(n, 0, x.dtype.itemsize * 8 - 1)


def _polygamma(order: Expr, x: Expr) -> Expr:
    if order.data > 1:
        raise Unsupported("there is no native version of this form of polygamma")
    return maths.polygamma(order.data, x)


def _in_c(name: str) -> Callable[..., Expr]:
    return lambda x, *others: x.in_c(name, *others)


_IN_C = ["tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "asinh", "acosh", "atanh"]
_IN_C += ["erfc", "lgamma", "hypot", "exp2", "log2", "log10"]


def _divide(x: Expr, y: Expr, rounding_mode: str | None = None) -> Expr:
    if rounding_mode == "trunc":
        return maths.truncated_divide(x, y)
    return maths.floor_divide(x, y) if rounding_mode else x / y


def _clamp(x: Expr, low: Expr | None = None, high: Expr | None = None) -> Expr:
    if all(bound is None or bound.op == "const" for bound in (low, high)):
        return maths.clamp(x, low, high)
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def _lerp(start: Expr, end: Expr, weight: Expr, near: Expr | None = None) -> Expr:
    """From the nearer end, so that a weight of 1 gives `end` exactly. `near` says whether
    that is the start, if it is known."""
    gap = end - start
    return where(
        near.ne(0) if near else absolute(weight) < 0.5,
        start + weight * gap,
        end - gap * (1 - weight),
    )


def _sign(x: Expr) -> Expr:
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


def _elu(
    x: Expr, alpha: Expr | int = 1, scale: Expr | int = 1, input_scale: Expr | int = 1
) -> Expr:
    return where(x > 0, x, (exp(x * input_scale) - 1) * alpha) * scale


def _elu_backward(
    g: Expr, alpha: Expr, scale: Expr, input_scale: Expr, is_result: Expr, x: Expr
) -> Expr:
    slope = x + alpha * scale if is_result.data else alpha * scale * exp(x * input_scale)
    return g * where(x > 0, scale, slope * input_scale)


def _softplus(x: Expr, beta: Expr | int = 1, threshold: Expr | int = 20) -> Expr:
    return where(x * beta > threshold, x, maths.log1p(exp(x * beta)) / beta)


def _gelu_gate(x: Expr, approximate: str) -> tuple[Expr, Expr]:
    """The share of x that passes, and its slope."""
    if approximate == "none":
        return 0.5 + 0.5 * maths.erf(x * 0.5**0.5), exp(-0.5 * x * x) * (2 * math.pi) ** -0.5
    root = (2 / math.pi) ** 0.5
    t = maths.tanh(root * (x + 0.044715 * x * x * x))
    return 0.5 + 0.5 * t, 0.5 * root * (1 - t * t) * (1 + 3 * 0.044715 * x * x)


def _gelu_backward(g: Expr, x: Expr, approximate: str = "none") -> Expr:
    gate, slope = _gelu_gate(x, approximate)
    return g * (gate + x * slope)


def _silu_backward(g: Expr, x: Expr) -> Expr:
    s = sigmoid(x)
    return g * s * (1 + x * (1 - s))


# Every argument, number or tensor, arrives in the dtype of the result.
POINTWISE: dict[str, Callable[..., Expr]] = {
    "add": lambda x, y, alpha=None: x + _scaled(y, alpha),
    "sub": lambda x, y, alpha=None: x - _scaled(y, alpha),
    "rsub": lambda x, y, alpha=None: y - _scaled(x, alpha),
    "mul": operator.mul,
    "div": _divide,
    "floor_divide": maths.floor_divide,
    "remainder": maths.remainder,
    "fmod": maths.fmod,
    **{name: _rounding(name) for name in ("floor", "ceil", "trunc")},
    "round": _round,
    **{name: _in_c(name) for name in _IN_C},
    "erf": maths.erf,
    "digamma": lambda x: maths.polygamma(0, x),
    "polygamma": _polygamma,
    "expm1": maths.expm1,
    "copysign": lambda x, y: x.call("copysign", y),
    "neg": operator.neg,
    "abs": absolute,
    "sign": _sign,
    "sgn": _sign,
    "reciprocal": lambda x: 1 / x,
    "sqrt": lambda x: x.call("sqrt"),
    "rsqrt": lambda x: 1 / x.call("sqrt"),
    "sin": maths.sin,
    "cos": maths.cos,
    "pow": _power,
    "exp": exp,
    "log": maths.log,
    "log1p": maths.log1p,
    "maximum": maximum,
    "minimum": minimum,
    "fmax": lambda x, y: where(x.ne(x) | (y > x), y, x),
    "fmin": lambda x, y: where(x.ne(x) | (y < x), y, x),
    "clamp": _clamp,
    "clamp_min": lambda x, low: _clamp(x, low),
    "clamp_max": lambda x, high: _clamp(x, None, high),
    "lerp": _lerp,
    "addcmul": lambda x, y, z, value=None: x + _scaled(y * z, value),
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "bitwise_not": operator.invert,
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_not": operator.invert,
    "logical_xor": operator.xor,
    **dict.fromkeys(("__lshift__", "bitwise_left_shift"), _shift_left),
    **dict.fromkeys(("__rshift__", "bitwise_right_shift"), _shift_right),
    "relu": lambda x: maths.clamp(x, 0),
    "threshold_backward": lambda g, x, threshold: where(x <= threshold, 0, g),
    "tanh": maths.tanh,
    "tanh_backward": lambda g, y: g * (1 - y * y),
    "sigmoid": sigmoid,
    "sigmoid_backward": lambda g, y: g * (1 - y) * y,
    "leaky_relu": lambda x, slope=0.01: where(x > 0, x, x * slope),
    "leaky_relu_backward": lambda g, x, slope, _: where(x > 0, g, g * slope),
    "elu": _elu,
    "elu_backward": _elu_backward,
    "silu": lambda x: x * sigmoid(x),
    "silu_backward": _silu_backward,
    "gelu": lambda x, approximate="none": x * _gelu_gate(x, approximate)[0],
    "gelu_backward": _gelu_backward,
    "softplus": _softplus,
    "softplus_backward": lambda g, x, beta, top: where(x * beta > top, g, g * sigmoid(x * beta)),
}

# Their arguments arrive in the dtype that the two have in common.
COMPARISONS: dict[str, Callable[..., Expr]] = {
    "eq": Expr.eq,
    "ne": Expr.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "isnan": lambda x: x.ne(x),
}
