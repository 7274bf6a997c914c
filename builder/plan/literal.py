"""Refuses a word-for-word translation from Keras or PyTorch that would be another network here.

A stored run is never held to these rules: its config has every default written out.
"""

from collections.abc import Iterator

from builder.plan.graph import Dense, Node, Plan
from builder.spec import ConfigError
from builder.spec.layers import KINDS, Activation, Pool
from builder.spec.places import Table, Text

KINDS_WITH_RELU = ("conv", "depthwise", "separable", "conv_transpose", "dense")


def require_as_meant(plan: Plan) -> None:
    problems = [*_channels_first(plan), *_second_activations(plan), *_second_output_layer(plan)]
    if problems:
        raise ConfigError(*problems)


def _channels_first(plan: Plan) -> Iterator[str]:
    config = plan.config
    first, second, third = config.input
    if first in (1, 3) and min(second, third) > 4 and "any_input" not in config.allow:
        yield config.origin.problem(
            "input",
            f"is [height, width, channels], so this is {first} high with {third} channels; write "
            f"[{second}, {third}, {first}], or, if it is meant, {config.origin.allowing('any_input')}",
        )


def _second_activations(plan: Plan) -> Iterator[str]:
    for node in plan.layers:
        if node.in_head or node.type not in ("activation", "norm"):
            continue
        is_layer = isinstance(node.operation, Activation)
        activation = node.operation.type if isinstance(node.operation, Activation) else node.activation
        if activation == "none":
            continue
        earlier, is_harmless = node.inputs[0], is_layer and activation == "relu"  # a second ReLU changes nothing
        while earlier.activation == "none" and earlier.type in ("norm", "pool", "dropout"):
            is_max = isinstance(earlier.operation, Pool) and earlier.operation.type == "max"
            is_harmless = is_harmless and (is_max or earlier.type == "dropout")
            earlier = earlier.inputs[0]
        if _has_unasked_relu(earlier) and not is_harmless:
            yield earlier.origin.problem(
                "",
                f"this ends in a ReLU unless it says otherwise, and {node.name} is a second activation after it; "
                f"{_without_relu(earlier)}, or the same with relu if both are meant",
            )


def _without_relu(node: Node) -> str:
    """A short form, such as `conv: 16`, has no room for another option."""
    written = node.origin.value
    kind, options = written["kind"], written.keys() - {"kind", "origin"}
    if options == {KINDS[kind].shorthand} and isinstance(value := written[KINDS[kind].shorthand], Text):
        return f"write `{kind}: {{{KINDS[kind].shorthand}: {value}, activation: none}}`"
    return "add `activation: none` here"


def _has_unasked_relu(node: Node) -> bool:
    written = node.origin and node.origin.value
    if node.activation != "relu" or not isinstance(written, Table):
        return False
    return written.get("kind") in KINDS_WITH_RELU and "activation" not in written


def _second_output_layer(plan: Plan) -> Iterator[str]:
    config, head = plan.config, plan.config.head
    if head is None:
        return
    outputs = plan.last.output[0]
    if head.dense[-1:] == (outputs,) and "activation" not in head.model_fields_set:
        yield config.origin.problem(
            "head.dense",
            f"lists only hidden layers, and the head adds its {outputs} outputs after them; remove the last {outputs}, "
            "or add `activation: relu` to the head if a hidden layer of that width is meant",
        )
    body = [node for node in plan.layers if not node.in_head]
    if not body:
        return
    last = body[-1]
    activation = last.operation.type if isinstance(last.operation, Activation) else last.activation
    is_as_wide = isinstance(last.operation, Dense) and last.output == (outputs,)
    if head.output_layer and not head.dense and is_as_wide and (activation == "none" or _has_unasked_relu(last)):
        message = "the head adds the output layer; remove this one"
        if activation == "none" and not head.dropout and head.bias and config.task_kind.activation:
            message += ", or set `output_layer: false` in the head"
        yield last.origin.problem("", message)
    elif activation == head.last_activation != "none" and last.output == (outputs,):
        message = f"the head adds the output layer and its {activation}; remove them here"
        yield last.origin.problem("", message)
    elif not head.output_layer and _has_unasked_relu(last):
        yield last.origin.problem("", f"this gives the outputs, which its ReLU would cut off; {_without_relu(last)}")
