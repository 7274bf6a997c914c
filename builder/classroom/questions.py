"""Which layers of a network are asked, and the words that ask them."""

import random
from collections.abc import Iterable
from typing import NamedTuple

from builder.plan.graph import Dense, Join, Multiply, Node, PadShortcut, Plan, shape_text
from builder.plan.windows import Window, transposed_cuts, windows
from builder.spec.layers import (
    Activation,
    BaseConv,
    BatchNorm,
    Conv,
    Crop,
    FixedNorm,
    GlobalPool,
    GroupNorm,
    LayerNorm,
    LayerScale,
    Pad,
    Pool,
    Slice,
    Transposed,
    Upsample,
)

MOST_LAYERS = 10
RULES = (
    "Each layer takes the output of the one above, unless its input is given. The output size is (N − F + 2·P)/S + 1, "
    'rounded down. Padding "same" gives N/S, rounded up. "1 by 2" is 1 for the height and 2 for the width.'
)
TRANSPOSED_RULE = 'A transposed convolution gives (N − 1)·S + F − 2·P + its output padding, or N·S with "same".'


class Question(NamedTuple):
    node: Node
    description: str
    given_input: str  # none where it is the student's own answer in the row above


class Quiz(NamedTuple):
    questions: list[Question]
    instructions: str


def quiz(plan: Plan, seed: int = 0) -> Quiz:
    """The layers that change the shape or have weights. Of a deep network, a stretch of them that the seed chooses."""
    layers = [node for node in plan.layers if node.account.params or node.output != node.inputs[0].output]
    start = random.Random(seed).randrange(len(layers) - MOST_LAYERS + 1) if seed and len(layers) > MOST_LAYERS else 0
    asked = layers[start : start + MOST_LAYERS]
    questions = []
    for above, node in zip([None, *asked], asked, strict=False):
        follows_on = above is not None and [source.output for source in node.inputs] == [above.output]
        questions.append(Question(node, described(node), "" if follows_on else input_text(node)))
    instructions = [RULES]
    if any(isinstance(node.operation, Transposed) for node in asked):
        instructions.append(TRANSPOSED_RULE)
    if len(layers) > len(asked):
        instructions.append(
            f"These are layers {start + 1} to {start + len(asked)} of the {len(layers)} that change the shape or "
            "have weights. Another seed asks others."
        )
    return Quiz(questions, " ".join(instructions))


def input_text(node: Node) -> str:
    return " and ".join(shape_text(source.output) for source in node.inputs)


def described(node: Node) -> str:
    """All that it takes to work the layer out, and nothing that gives the answer away."""
    return ", ".join(filter(None, _words(node)))


def _words(node: Node) -> list[str]:
    depth = node.inputs[0].output[-1]
    match layer := node.operation:
        case BaseConv():
            kernel = shape_text(layer.kernel)
            if isinstance(layer, Conv):
                words = [f"{layer.filters} filters of {kernel}", f"{layer.groups} groups" if layer.groups > 1 else ""]
            else:
                words = [f"depthwise: {node.output[-1] // depth} of {kernel} for each channel"]
            dilation = f"dilation {_by_axis(layer.dilation)}" if max(layer.dilation) > 1 else ""
            return [*words, *_sliding(windows(layer, node.inputs[0].output)), dilation, _bias(layer.has_bias)]
        case Pool():
            rounding = "rounding up unless the last window would start beyond the input" if layer.ceil else ""
            axes = windows(layer, node.inputs[0].output)
            return [f"{layer.type} pool of {shape_text(layer.size)}", *_sliding(axes), rounding]
        case Transposed():
            filters = f"transposed: {layer.filters} filters of {shape_text(layer.kernel)}"
            return [filters, f"stride {_by_axis(layer.stride)}", *_transposed_padding(layer), _bias(layer.has_bias)]
        case Dense():
            return [f"dense of {layer.units} units", "at each pixel" * (len(node.output) > 1), _bias(layer.bias)]
        case BatchNorm() | LayerNorm() | GroupNorm():
            return [f"{layer.type} norm", "no scale" * (not layer.scale), "no center" * (not layer.center)]
        case FixedNorm():
            return ["fixed norm: a mean and a variance for each channel, and one count"]
        case LayerScale():
            return ["layer scale: a learned factor for each channel"]
        case Activation():
            return [f"{layer.type}: a learned slope for each channel"]
        case GlobalPool():
            return [f"global {layer.type} pool", "kept as a map" * layer.keep_dims]
        case Upsample():
            return [f"upsample by a factor of {_by_axis(layer.size)}"]
        case Pad() | Crop():
            (top, bottom), (left, right) = layer.sides
            return [f"{layer.kind}: {top} at the top, {bottom} at the bottom, {left} on the left, {right} on the right"]
        case Slice():
            return ["slice: the channels from {} up to, and without, {}".format(*layer.channels)]
        case PadShortcut():
            zeros = f"and {layer.extra_channels} more channels of zeros"
            return ["shortcut: single pixels", f"stride {_by_axis(layer.stride)}", "padding same", zeros]
        case Join():
            return ["concat: joins the channels"]
        case Multiply():
            return ["multiply: value by value, and a size of 1 is repeated"]
        case _:
            return [node.type]


def _sliding(axes: tuple[Window, ...]) -> list[str]:
    paddings = ["same" if axis.padding is None else _ends(*axis.stated_pads) for axis in axes]
    return [f"stride {_by_axis(axis.stride for axis in axes)}", f"padding {_by_axis(paddings)}"]


def _transposed_padding(layer: Transposed) -> list[str]:
    if layer.padding == "same":
        return ["padding same"]
    paddings, output_paddings = [], []
    for axis in (0, 1):
        before, after = transposed_cuts(layer, axis)
        added = -after if layer.padding == "valid" else layer.output_padding
        paddings.append(_ends(before, after + added))
        output_paddings.append(added)
    return [f"padding {_by_axis(paddings)}", f"output padding {_by_axis(output_paddings)}"]


def _ends(before: int, after: int) -> str:
    return str(before) if before == after else f"{before} before and {after} after"


def _by_axis(values: Iterable[object]) -> str:
    return " by ".join(dict.fromkeys(map(str, values)))


def _bias(has_bias: bool) -> str:
    return "with bias" if has_bias else "no bias"
