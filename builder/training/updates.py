"""Which rule changes each weight. Small weights that are changed alike are stacked, which saves most operations."""

import math
from collections import defaultdict
from typing import NamedTuple

import keras
from keras import ops

from builder.model.network import Tensor
from builder.plan import Plan
from builder.spec.layers import BaseConv
from builder.training.optimizers import Role, Rule, StepInfo, rule_for
from builder.training.schedules import layer_rates

MOST_STACKED_VALUES = 40_000  # of one weight. For a larger one, the copies cost more than they save


class Treatment(NamedTuple):
    rule: Rule
    rate_share: float  # 0 for a weight that is not tuned
    last_step: int  # after which it stays as it is; 0 for none


class Updates:
    def __init__(self, plan: Plan, model: keras.Model, steps_per_epoch: int) -> None:
        self.treatments = _treatments(plan, model, steps_per_epoch)
        self.tuned = [index for index, treatment in enumerate(self.treatments) if treatment.rate_share]
        stacks = defaultdict(list)
        for index in self.tuned:
            shape = model.trainable_variables[index].shape
            kind = (self.treatments[index], tuple(shape)) if math.prod(shape) <= MOST_STACKED_VALUES else index
            stacks[kind].append(index)
        self._stacks = list(stacks.values())

    def after_step(
        self, before: list[list[Tensor]], gradients: list[Tensor], info: StepInfo, is_finite: Tensor
    ) -> list[list[Tensor]]:
        """`before` and the result have each weight followed by its slots. `gradients` are of the tuned weights.

        `info` has the start norms of all weights. Where `is_finite` is given and false, nothing changes.
        """
        after, gradient_of = list(before), dict(zip(self.tuned, gradients, strict=True))
        for stack in self._stacks:
            rule, rate_share, last_step = self.treatments[stack[0]]
            old = [_stacked(list(parts)) for parts in zip(*(before[index] for index in stack), strict=True)]
            gradient = _stacked([gradient_of[index] for index in stack])
            start_norm = _stacked([info.start_norm[index] for index in stack])
            weight, slots = rule(old[0], gradient, old[1:], StepInfo(info.factor * rate_share, info.step, start_norm))
            if last_step:
                weight = ops.where(info.step <= last_step, weight, old[0])
            new = [weight, *slots]
            if is_finite is not None:
                new = [ops.where(is_finite, *choices) for choices in zip(new, old, strict=True)]
            unstacked = [ops.unstack(part) if len(stack) > 1 else [part] for part in new]
            for index, parts in zip(stack, zip(*unstacked, strict=True), strict=True):
                after[index] = list(parts)
        return after


def _stacked(tensors: list[Tensor]) -> Tensor:
    return ops.stack(tensors) if len(tensors) > 1 else tensors[0]


def _treatments(plan: Plan, model: keras.Model, steps_per_epoch: int) -> list[Treatment]:
    """For each of the model's trainable variables."""
    owners = {id(weight): layer for layer in model.layers for weight in layer.weights}
    nodes, shares = {node.name: node for node in plan.layers}, layer_rates(plan)
    last = next((node for node in reversed(plan.layers) if node.account.macs), None)
    treatments = []
    for weight in model.trainable_variables:
        layer = owners[id(weight)]
        node = nodes[layer.name]
        rule = rule_for(_role(weight, layer, node.type, is_last=node is last), plan.config.train)
        epochs = node.operation.bias_epochs if isinstance(node.operation, BaseConv) else 0
        treatments.append(Treatment(rule, shares.get(node.name, 0), epochs * steps_per_epoch))
    return treatments


def _role(weight: keras.Variable, layer: keras.Layer, kind: str, is_last: bool) -> Role:
    if weight is not getattr(layer, "kernel", None) or kind == "layer_scale":
        return Role.VECTOR
    if is_last:
        return Role.OUTPUT_KERNEL
    return Role.DEPTHWISE_KERNEL if kind == "depthwise" else Role.HIDDEN_KERNEL
