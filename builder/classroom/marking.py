"""Marks answers on a network's shapes and counts, and says what a wrong one probably overlooked."""

import math
import random
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from builder.plan.graph import Dense, Node, Shape, shape_text
from builder.plan.windows import Window, windows
from builder.spec.layers import BaseConv, BatchNorm, Pool

Quantity = Literal["shape", "params"]


class Verdict(NamedTuple):
    is_right: bool
    message: str
    working: str = ""


def right_answer(node: Node, quantity: Quantity) -> str:
    return shape_text(node.output) if quantity == "shape" else f"{node.account.params:,}"


def working(node: Node, quantity: Quantity) -> str:
    steps = node.account.working
    if quantity == "params":
        return steps.get("params", "it has no weights: 0")
    lines = [f"{name} {steps[name]}" for name in ("size", "height", "width", "output", "channels") if name in steps]
    return "; ".join([*lines, f"so {shape_text(node.output)}" if lines else shape_text(node.output)])


def marked(node: Node, quantity: Quantity, answer: str) -> Verdict:
    given = _numbers(answer, is_shape=quantity == "shape" and len(node.output) > 1)
    if given is None:
        form = "height x width x depth, or one number for a flat layer" if quantity == "shape" else "the total alone"
        return Verdict(False, f"Write it as numbers: {form}.")
    right = node.output if quantity == "shape" else (node.account.params,)
    if given == right:
        return Verdict(True, "Right.")
    slips = _shape_slips(node, given) if quantity == "shape" else _count_slips(node, given)
    return Verdict(False, next(slips, "Not yet."), working(node, quantity))


def _numbers(answer: str, is_shape: bool) -> Shape | None:
    """In a single number, commas and spaces group the thousands."""
    text = answer.strip().strip("()[] ").rstrip(", ")
    text = re.sub(r"^(none|\?|-1|n|batch)\s*[,x×]\s*", "", text, flags=re.IGNORECASE)  # the batch, as Keras prints it
    if not is_shape and re.fullmatch(r"\d{1,3}([,. ]\d{3})+", text):
        text = re.sub(r"\D", "", text)
    parts = re.split(r"\s*[x×X*,·]\s*|\s+", text)
    return tuple(map(int, parts)) if all(re.fullmatch(r"\d{1,20}", part) for part in parts) else None


def _shape_slips(node: Node, given: Shape) -> Iterator[str]:
    source, operation = node.inputs[0].output, node.operation
    if len(given) != len(node.output):
        yield "This layer gives a flat list: one number." if len(node.output) == 1 else "Give height, width and depth."
    elif len(given) == 3 and given[1:] + given[:1] == node.output:
        yield "The depth comes last here."
    elif given[:-1] == node.output[:-1] and isinstance(operation, BaseConv):
        yield "The size is right. The depth is the number of filters, whatever the input's was."
    elif given[:-1] == node.output[:-1] and isinstance(operation, Pool):
        yield "The size is right. A pool keeps the depth."
    elif node.type == "flatten" and given == (math.prod(source[:-1]),):
        yield "You left out the depth: every channel is flattened."
    elif isinstance(operation, BaseConv | Pool):
        axes = windows(operation, source)
        for slip, sizes in _sizes_by_slip(axes[0]).items():
            if given[:2] == (sizes, _sizes_by_slip(axes[1])[slip]) != node.output[:2]:
                yield slip


def _sizes_by_slip(axis: Window) -> dict[str, int]:
    before, after = axis.pads
    return {
        "You left out the padding.": axis._replace(padding=0).output,
        "You left out the stride.": axis._replace(stride=1).output,
        "You left out the dilation.": axis._replace(dilation=1).output,
        "You left out the + 1: the first place counts too.": axis.output - 1,
        "The padding is on both sides, so it counts twice.": axis._replace(padding=(0, after)).output,
        "Round down: a window that hangs over the edge does not count.": -(
            (axis.span - axis.size - before - after) // axis.stride
        )
        + 1,
    }


def _count_slips(node: Node, given: Shape) -> Iterator[str]:
    operation, params, depth, units = node.operation, node.account.params, node.inputs[0].output[-1], node.output[-1]
    counts: list[tuple[int, str]] = []
    if isinstance(operation, BaseConv | Dense):
        has_bias = operation.has_bias if isinstance(operation, BaseConv) else operation.bias
        biases, unit = units * has_bias, "filter" if isinstance(operation, BaseConv) else "unit"
        counts = [
            (params - biases, f"You left out the bias: one for each {unit}."),
            (params - biases + units, "This layer has no bias."),
            (params - biases + 1, f"There is a bias for each {unit}, and not one in all."),
            (params // units, f"That is one {unit}, and there are {units:,}."),
        ]
    if isinstance(operation, BaseConv):
        taps = math.prod(operation.kernel)
        counts += [
            (taps * units + biases, f"You left out the input's depth: each filter goes through all {depth} channels."),
            (taps * units, f"You left out the input's depth of {depth}, and the bias."),
            (taps * depth * units + biases, "Each filter sees only the channels of its own group."),
            (params * math.prod(node.output[:2]), "The weights are shared: every place uses the same ones."),
        ]
    if isinstance(operation, BatchNorm):
        counts = [(params - 2 * depth, "Keras also counts the moving mean and variance of each channel.")]
    if not params:
        yield "This layer has nothing to learn."
    yield from (slip for count, slip in counts if given == (count,))


def random_network(seed: int) -> dict[str, Any]:
    """A small config whose windows all fit, with something new in each layer."""
    draw = random.Random(seed).choice
    side = draw((24, 28, 32, 36, 48, 64))
    layers: list[dict[str, Any]] = []
    config = {"name": f"practice-{seed}", "input": [side, side, draw((1, 3))], "layers": layers}
    for filters in (draw((4, 8, 16)), draw((16, 32)), draw((32, 64))):
        options = [
            Window(side, kernel, stride, padding)
            for kernel in (3, 5, 7)
            for stride in (1, 1, 2)
            for padding in (0, kernel // 2)
        ]
        window = draw([each for each in options if each.fits and each.output >= min(side, 4)])
        layers.append(
            {"conv": {"filters": filters, "kernel": window.kernel, "stride": window.stride, "padding": window.padding}}
        )
        side = window.output
        if side % 2 == 0 and side >= 8:
            layers.append({"pool": {"type": draw(("max", "avg")), "size": 2}})
            side //= 2
    return config | {"head": {"dense": [draw((32, 64, 100))], "outputs": draw((2, 5, 10))}}
