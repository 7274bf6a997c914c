"""Update rules as pure functions of tensors.

Keras's optimizers keep their state in variables, and TensorFlow's have no stateless form. These let one
compiled loop serve both backends, and make a checkpoint a plain list of arrays.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar, NamedTuple, Protocol, TypeAlias

import numpy as np
from keras import ops

from builder.model.network import Tensor
from builder.spec import recipe

Update: TypeAlias = tuple[Tensor, list[Tensor]]

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_ROUNDS = 3
MUON_LEAST_STEP = 0.1  # of the step of a kernel with unit filters, so that one of zeros gets going
MUON_SGD_MOMENTUM = 0.85
MUON_OTHER_RATES = {"adam": 0.1, "sgd": 2.0}  # as multiples of Muon's own rate


class Role(Enum):
    HIDDEN_KERNEL = auto()
    DEPTHWISE_KERNEL = auto()
    OUTPUT_KERNEL = auto()
    VECTOR = auto()  # biases, norms and slopes


class StepInfo(NamedTuple):
    """Where a weight's training began, and how far it has come."""

    factor: Tensor  # the schedule's share of the peak rate
    step: Tensor  # counts from 1
    start_norm: Tensor  # of the weight, before the first step. Of a stack of weights, one for each


class Rule(Protocol):
    slots: ClassVar[int]  # tensors of the weight's shape that it remembers, all starting at zero

    def __call__(self, weight: Tensor, gradient: Tensor, slots: Sequence[Tensor], info: StepInfo) -> Update:
        """The weight and its slots after one step."""


@dataclass(frozen=True)
class Sgd:
    rate: float
    momentum: float
    nesterov: bool
    penalty: float  # L2, added to the gradient
    slots: ClassVar[int] = 1

    def __call__(self, weight: Tensor, gradient: Tensor, slots: Sequence[Tensor], info: StepInfo) -> Update:
        if self.penalty:
            gradient = gradient + self.penalty * weight
        if not self.momentum:
            return weight - self.rate * info.factor * gradient, list(slots)
        velocity = self.momentum * slots[0] + gradient
        direction = gradient + self.momentum * velocity if self.nesterov else velocity
        return weight - self.rate * info.factor * direction, [velocity]


@dataclass(frozen=True)
class Adam:
    rate: float
    options: recipe.Adam
    decay: float  # L2 for adam; taken off the weight directly for adamw
    slots: ClassVar[int] = 2

    def __call__(self, weight: Tensor, gradient: Tensor, slots: Sequence[Tensor], info: StepInfo) -> Update:
        beta1, beta2, rate = self.options.beta1, self.options.beta2, self.rate * info.factor
        if self.decay and self.options.type == "adamw":
            weight = weight * (1 - rate * self.decay)
        elif self.decay:
            gradient = gradient + self.decay * weight
        mean = beta1 * slots[0] + (1 - beta1) * gradient
        square = beta2 * slots[1] + (1 - beta2) * (gradient * gradient)
        deviation = ops.sqrt(square / (1 - beta2**info.step)) + self.options.epsilon
        return weight - rate / (1 - beta1**info.step) * mean / deviation, [mean, square]


@dataclass(frozen=True)
class RmsProp:
    rate: float
    options: recipe.RmsProp
    penalty: float  # L2, added to the gradient
    slots: ClassVar[int] = 2

    def __call__(self, weight: Tensor, gradient: Tensor, slots: Sequence[Tensor], info: StepInfo) -> Update:
        if self.penalty:
            gradient = gradient + self.penalty * weight
        square = self.options.rho * slots[0] + (1 - self.options.rho) * (gradient * gradient)
        step = self.rate * info.factor * gradient / ops.sqrt(square + self.options.epsilon)
        velocity = self.options.momentum * slots[1] + step
        return weight - velocity, [square, velocity]


@dataclass(frozen=True)
class Muon:
    rate: float
    momentum: float
    slots: ClassVar[int] = 1

    def __call__(self, weight: Tensor, gradient: Tensor, slots: Sequence[Tensor], info: StepInfo) -> Update:
        stacked, filters = tuple(ops.convert_to_tensor(info.start_norm).shape), weight.shape[-1]
        as_matrix = (*stacked, -1, filters)
        velocity = self.momentum * slots[0] + gradient
        direction = orthogonalised(ops.reshape(gradient + self.momentum * velocity, as_matrix))
        matrix, start_norm = ops.reshape(weight, as_matrix), ops.reshape(info.start_norm, (*stacked, 1, 1))
        # Bounds on the norm take the place of weight decay. They include the norm that the kernel came with, so
        # only steps change it, and that of unit filters, which a layer with no norm after it may need to grow to.
        unit_norm, norm = math.sqrt(filters), _norm(matrix)
        lowest, highest = ops.minimum(start_norm, unit_norm), ops.maximum(start_norm, unit_norm)
        held_norm = ops.minimum(ops.maximum(norm, lowest), highest)
        # A step in proportion to the kernel keeps the rate's meaning the same in every layer.
        rate = self.rate * info.factor * ops.maximum(held_norm / unit_norm, MUON_LEAST_STEP)
        return ops.reshape(matrix * (held_norm / norm) - rate * direction, weight.shape), [velocity]


def orthogonalised(matrix: Tensor) -> Tensor:
    """Pushes every singular value towards 1, so that rare directions learn as fast as common ones."""
    a, b, c = NEWTON_SCHULZ
    x = matrix / _norm(matrix)
    rows, columns = x.shape[-2:]
    is_tall, transposed = rows > columns, ops.swapaxes(x, -1, -2)
    # Each round multiplies x by a polynomial in its small Gram matrix, so x itself is needed only at the two ends.
    gram = transposed @ x if is_tall else x @ transposed
    identity, product = a * np.eye(min(rows, columns), dtype=np.float32), None
    for remaining in reversed(range(NEWTON_SCHULZ_ROUNDS)):
        polynomial = b * gram + c * (gram @ gram) + identity
        product = polynomial if product is None else product @ polynomial
        if remaining:
            gram = polynomial @ gram @ polynomial
    return x @ product if is_tall else product @ x


def _norm(matrix: Tensor) -> Tensor:
    return ops.sqrt(ops.sum(matrix * matrix, axis=(-2, -1), keepdims=True)) + 1e-12


def rule_for(role: Role, train: recipe.Train) -> Rule:
    options, rate = train.optimizer, train.peak_rate
    if isinstance(options, recipe.Muon):
        return _muon_rule(role, options, rate, train.weight_decay)
    decay = 0 if role is Role.VECTOR else train.weight_decay
    if isinstance(options, recipe.Sgd):
        return Sgd(rate, options.momentum, options.nesterov, decay)
    if isinstance(options, recipe.RmsProp):
        return RmsProp(rate, options, decay)
    return Adam(rate, options, decay)


def _muon_rule(role: Role, options: recipe.Muon, rate: float, weight_decay: float) -> Rule:
    if role is Role.HIDDEN_KERNEL:
        return Muon(rate, options.momentum)
    stated = options.output_rate if role is Role.OUTPUT_KERNEL else options.bias_rate
    own_rate = stated or rate * MUON_OTHER_RATES[options.others]
    decay = weight_decay * rate / own_rate  # so that every group shrinks alike, whatever its own rate
    if options.others == "sgd":
        return Sgd(own_rate, MUON_SGD_MOMENTUM, True, decay)
    return Adam(own_rate, recipe.Adam(type="adamw", beta2=0.99), decay)
