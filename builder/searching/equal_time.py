"""How long each candidate trains: for as many epochs as fit into the model's own time."""

import math
from fractions import Fraction
from typing import Any

from builder.plan import Node, Plan, make_plan
from builder.spec.layers import Conv
from builder.spec.recipe import MOST_SIZES, Epochs
from builder.training.growth import Growth
from builder.training.schedules import run_length

MOST_EPOCHS_FACTOR = 3
MOST_SMALL_PARTS_ADDED = 2  # to a training whose images grow
# Training time in plain MACs for one image, fitted to the steps of 37 small networks on a CPU in bfloat16.
MACS_FOR_A_LAYER = 600_000
MACS_FOR_A_VALUE = 50  # of a layer's output
DEPTHWISE_FACTOR = 15
STRIDED_FACTOR = 3


def equal_time_settings(model: Plan, candidate: Plan, images: int) -> dict[str, Any]:
    """The candidate's epochs. Where images grow, keeping them small for longer may pay for one more."""
    rule = model.config.train.epochs
    own_epochs = rule.at_least if isinstance(rule, Epochs) else rule
    most_epochs = own_epochs * MOST_EPOCHS_FACTOR
    allowed = own_epochs * _mean_cost(model, images)
    epochs = math.floor(allowed / _mean_cost(candidate, images))
    if epochs >= most_epochs:
        return {"train.epochs": _scaled(rule, most_epochs)}
    grow = candidate.config.train.grow
    for added in range(1, MOST_SMALL_PARTS_ADDED + 1):
        sizes = grow.sizes[:1] * added + grow.sizes
        if len(sizes) > MOST_SIZES:
            break
        slower = grow.model_copy(update={"sizes": sizes})
        plan = make_plan(candidate.config.with_train(grow=slower))
        if (epochs + 1) * _mean_cost(plan, images) <= allowed:
            written = slower.model_dump(mode="json", exclude_defaults=True)
            return {"train.epochs": _scaled(rule, epochs + 1), "train.grow": written}
    return {"train.epochs": _scaled(rule, max(1, epochs))}


def training_cost(plan: Plan) -> int:
    cost = 0
    for node in plan.layers:
        cost += MACS_FOR_A_LAYER + MACS_FOR_A_VALUE * math.prod(node.output)
        cost += _slowness(node) * node.account.macs
    return cost


def _mean_cost(plan: Plan, images: int) -> Fraction:
    """Over the sizes that its images grow through. It is exact, or rounding could cost the model itself an epoch."""
    growth = Growth(plan, run_length(plan.config.train, images), images)
    return Fraction(sum(training_cost(part) for part in growth.plans), len(growth.plans))


def _scaled(rule: int | Epochs, epochs: int) -> int | dict[str, int]:
    if isinstance(rule, Epochs):
        return {"at_least": epochs, "min_steps": max(1, rule.min_steps * epochs // rule.at_least)}
    return epochs


def _slowness(node: Node) -> int:
    """How many plain MACs take as long as one of this layer's."""
    if node.type == "depthwise":
        return DEPTHWISE_FACTOR
    if isinstance(node.operation, Conv) and node.operation.stride != (1, 1):
        return STRIDED_FACTOR
    return 1
