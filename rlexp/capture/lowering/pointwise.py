"""ATen ops that work element by element, as functions of expressions."""

import operator
from collections.abc import Callable

from rlexp.capture.ir import Expr, Unsupported, where
from rlexp.capture.lowering import maths
from rlexp.capture.lowering.maths import absolute, exp, maximum, minimum, sigmoid


def _scaled(x: Expr, alpha: Expr | None) -> Expr:
    return x if alpha is None else x * alpha


def _power(x: Expr, exponent: Expr) -> Expr:
    if exponent.op == "const" and exponent.data in (0, 1, 2, 3):
        result = Expr("const", x.dtype, data=1)
        for _ in range(int(exponent.data)):
            result = result * x
        return result
    if not x.dtype.is_floating_point:
        raise Unsupported("it raises integers to a power")
    return x.call("pow", exponent)


def _divide(x: Expr, y: Expr, rounding_mode: str | None = None) -> Expr:
    if rounding_mode == "trunc":
        raise Unsupported("it divides with truncation")
    return maths.floor_divide(x, y) if rounding_mode else x / y


def _clamp(x: Expr, low: Expr | None = None, high: Expr | None = None) -> Expr:
    if all(bound is None or bound.op == "const" for bound in (low, high)):
        return maths.clamp(x, low, high)
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def _lerp(start: Expr, end: Expr, weight: Expr) -> Expr:
    """From the nearer end, so that a weight of 1 gives `end` exactly."""
    gap = end - start
    return where(absolute(weight) < 0.5, start + weight * gap, end - gap * (1 - weight))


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
    "neg": operator.neg,
    "abs": absolute,
    "sign": _sign,
    "sgn": _sign,
    "reciprocal": lambda x: 1 / x,
    "sqrt": lambda x: x.call("sqrt"),
    "rsqrt": lambda x: 1 / x.call("sqrt"),
    "sin": lambda x: x.call("sin"),
    "cos": lambda x: x.call("cos"),
    "pow": _power,
    "exp": exp,
    "log": maths.log,
    "log1p": maths.log1p,
    "maximum": maximum,
    "minimum": minimum,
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
    "__rshift__": lambda x, n: x >> maths.clamp(n, 0, x.dtype.itemsize * 8 - 1),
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
