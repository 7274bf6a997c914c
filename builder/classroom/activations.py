"""The activations that act on one number at a time, each with its formula."""

import math
from collections.abc import Callable
from typing import NamedTuple

SELU_SCALE, SELU_ALPHA = 1.05070098, 1.67326324


class Curve(NamedTuple):
    formula: str
    at: Callable[[float], float]


def _sigmoid(x: float) -> float:
    return 1 / (1 + math.exp(-x))


def _hard_sigmoid(x: float) -> float:
    return min(max(x + 3, 0), 6) / 6


CURVES = {
    "relu": Curve("max(x, 0)", lambda x: max(x, 0)),
    "relu6": Curve("min(max(x, 0), 6)", lambda x: min(max(x, 0), 6)),
    "leaky_relu": Curve("max(x, 0.2·x)", lambda x: max(x, 0.2 * x)),
    "prelu": Curve("a·x below 0; a is learned", lambda x: max(x, 0.25 * x)),
    "elu": Curve("eˣ − 1 below 0", lambda x: x if x > 0 else math.expm1(x)),
    "selu": Curve("1.05·x, or 1.76·(eˣ − 1)", lambda x: SELU_SCALE * (x if x > 0 else SELU_ALPHA * math.expm1(x))),
    "gelu": Curve("x·Φ(x)", lambda x: x * (1 + math.erf(x / math.sqrt(2))) / 2),
    "silu": Curve("x·sigmoid(x)", lambda x: x * _sigmoid(x)),
    "mish": Curve("x·tanh(ln(1 + eˣ))", lambda x: x * math.tanh(math.log1p(math.exp(x)))),
    "hard_swish": Curve("x·hard_sigmoid(x)", lambda x: x * _hard_sigmoid(x)),
    "sigmoid": Curve("1/(1 + e⁻ˣ)", _sigmoid),
    "hard_sigmoid": Curve("(x + 3)/6, within 0..1", _hard_sigmoid),
    "tanh": Curve("tanh(x)", math.tanh),
    "step": Curve("1 above 0, else 0", lambda x: float(x > 0)),
}
