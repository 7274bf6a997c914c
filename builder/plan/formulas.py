"""The hand calculation: one function for each kind of layer, from its inputs to its account."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import assert_never

from builder.plan.graph import (
    Account,
    Add,
    Dense,
    Flatten,
    Input,
    Join,
    Multiply,
    Operation,
    PadShortcut,
    Shape,
    field_text,
    shape_text,
)
from builder.plan.reach import UNCOUNTED, Reach, Reading, joined
from builder.plan.windows import Window, transposed_cuts, windows
from builder.spec.layers import (
    Activation,
    BatchNorm,
    Conv,
    Crop,
    Depthwise,
    Dropout,
    FixedNorm,
    GlobalPool,
    GroupNorm,
    LayerNorm,
    LayerScale,
    Pad,
    Pool,
    Rescale,
    Shuffle,
    Slice,
    StochasticDepth,
    Transposed,
    Upsample,
)


class ShapeError(Exception):
    """A layer cannot take what it is given. `key` is the option to point at."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


# The variants of a sweep have most of their layers in common.
@lru_cache(maxsize=10_000, typed=True)
def account_for(operation: Operation, *inputs: Account) -> Account:
    source = inputs[0]
    match operation:
        case Conv():
            assert operation.filters, "the planner has worked out `expand`"
            return convolution(operation, source, operation.filters, operation.groups)
        case Depthwise():
            depth = source.output[-1]
            return convolution(operation, source, depth * operation.multiplier, groups=depth)
        case Pool():
            return pooling(operation, source)
        case GlobalPool():
            _need_map(source)
            depth = source.output[-1]
            return _read(source, _whole_map(source), (1, 1, depth) if operation.keep_dims else (depth,), {})
        case Transposed():
            return transposed(operation, source)
        case Upsample():
            return upsampling(operation, source)
        case Pad() | Crop():
            return with_other_edges(operation, source)
        case Shuffle():
            return shuffle(operation, source)
        case Slice():
            return channel_slice(operation, source)
        case LayerScale():
            _need_map(source)
            depth = source.output[-1]
            return Account(source.output, source.reach, depth, working={"params": f"1·{depth} = {depth:,}"})
        case Rescale():
            if not {len(operation.scale), len(operation.offset)} <= {1, source.output[-1]}:
                raise ShapeError("", f"scale and offset each take one number, or {source.output[-1]}: one a channel")
            return Account(source.output, source.reach)
        case FixedNorm():
            count = 2 * source.output[-1] + 1
            working = {"params": f"2·{source.output[-1]} statistics + 1 count = {count:,}"}
            return Account(source.output, source.reach, non_trainable=count, working=working)
        case BatchNorm() | LayerNorm() | GroupNorm():
            return normalisation(operation, source)
        case Activation(type="prelu"):
            depth = source.output[-1]
            return Account(source.output, source.reach, depth, working={"params": f"1·{depth} = {depth:,}"})
        case Dropout(spatial=True):
            _need_map(source)
            return Account(source.output, source.reach)
        case Activation() | Dropout() | StochasticDepth() | Input():
            return Account(source.output, source.reach)
        case Flatten():
            size = math.prod(source.output)
            working = {"output": f"{'·'.join(map(str, source.output))} = {size:,}"}
            return _read(source, _whole_map(source), (size,), working)
        case Dense():
            return dense(operation, source)
        case Add():
            if len({branch.output for branch in inputs}) > 1:
                shapes = " and ".join(shape_text(branch.output) for branch in inputs)
                raise ShapeError("inputs", f"{shapes} cannot be added; their shapes must be equal")
            return Account(source.output, _union(inputs))
        case Multiply():
            return product(inputs)
        case Join():
            return concatenation(inputs)
        case PadShortcut():
            axes = tuple(Window(source.output[axis], 1, operation.stride[axis], None) for axis in (0, 1))
            return _slide(axes, source, source.output[-1] + operation.extra_channels)
        case _:
            assert_never(operation)


def convolution(layer: Conv | Depthwise, source: Account, filters: int, groups: int) -> Account:
    _need_map(source)
    depth = source.output[-1]
    if depth % groups or filters % groups:
        raise ShapeError(
            "groups",
            f"{groups} groups must divide both the {depth} channels of the {shape_text(source.output)} input "
            f"and the {filters} filters; use a divisor of {math.gcd(depth, filters)}",
        )
    axes = windows(layer, source.output)
    if layer.pad_mode == "reflect" and any(max(axis.pads) >= axis.size for axis in axes):
        widest = max(max(axis.pads) for axis in axes)
        raise ShapeError("pad_mode", f"cannot reflect {widest} pixels of a {shape_text(source.output)} input; use zero")
    result = _slide(axes, source, filters)
    height, width, _ = result.output

    weights_each = layer.kernel[0] * layer.kernel[1] * depth // groups
    params = (weights_each + layer.has_bias) * filters
    macs = height * width * filters * weights_each

    one_filter = f"{layer.kernel[0]}·{layer.kernel[1]}·{depth}" + (f"/{groups}" if groups > 1 else "")
    working = result.working | {
        "params": f"({one_filter}{' + 1' if layer.has_bias else ''})·{filters} = {params:,}",
        "MACs": f"{height}·{width}·{filters}·({one_filter}) = {macs:,}",
    }
    trainable = params if not layer.frozen else filters if layer.bias_epochs else 0
    return replace(result, trainable=trainable, non_trainable=params - trainable, macs=macs, working=working)


def pooling(layer: Pool, source: Account) -> Account:
    _need_map(source)
    axes = windows(layer, source.output)
    if any(max(axis.pads if axis.padding is None else axis.stated_pads) >= axis.kernel for axis in axes):
        raise ShapeError("padding", f"a {shape_text(layer.size)} window would see only padding; pad by less")
    if layer.ceil and layer.padding == "same":
        raise ShapeError("ceil", "`same` padding keeps the last window already; remove it")
    return _slide(axes, source, source.output[-1])


def normalisation(norm: BatchNorm | LayerNorm | GroupNorm, source: Account) -> Account:
    depth = source.output[-1]
    if isinstance(norm, GroupNorm) and depth % norm.groups:
        raise ShapeError(
            "groups",
            f"{norm.groups} norm groups do not divide the {depth} channels of {shape_text(source.output)}; "
            f"use a divisor of {depth}",
        )
    learned = norm.scale + norm.center  # a factor and an offset
    moving = 2 if isinstance(norm, BatchNorm) else 0  # a mean and a variance
    terms = f"{learned}·{depth} learned" + (f" + {moving}·{depth} moving statistics" if moving else "")
    working = {"params": f"{terms} = {(learned + moving) * depth:,}"}
    return Account(source.output, source.reach, learned * depth, moving * depth, working=working)


def dense(layer: Dense, source: Account) -> Account:
    *pixels, inputs = source.output  # on a feature map, it is applied at each pixel
    params = (inputs + layer.bias) * layer.units
    macs = math.prod(pixels) * inputs * layer.units
    working = {
        "params": f"{f'({inputs} + 1)' if layer.bias else inputs}·{layer.units} = {params:,}",
        "MACs": f"{'·'.join(map(str, source.output))}·{layer.units} = {macs:,}",
    }
    return Account((*pixels, layer.units), source.reach, params, macs=macs, working=working)


def concatenation(branches: Sequence[Account]) -> Account:
    if len({branch.output[:-1] for branch in branches}) > 1:
        shapes = ", ".join(shape_text(branch.output) for branch in branches)
        raise ShapeError("branches", f"the branches give {shapes}; their heights and widths must be equal")
    depths = [branch.output[-1] for branch in branches]
    working = {"channels": f"{' + '.join(map(str, depths))} = {sum(depths):,}"}
    return Account((*branches[0].output[:-1], sum(depths)), _union(branches), working=working)


def product(factors: Sequence[Account]) -> Account:
    """A factor may have one value for each channel, or one for each pixel."""
    if all(len(factor.output) == 1 for factor in factors):
        shapes = [factor.output for factor in factors]
    else:
        shapes = [(1, 1, *factor.output)[-3:] for factor in factors]
    output = tuple(map(max, zip(*shapes, strict=True)))
    texts = [shape_text(factor.output) for factor in factors]
    if any(size not in (1, whole) for shape in shapes for size, whole in zip(shape, output, strict=True)):
        raise ShapeError("", f"{' and '.join(texts)} cannot be multiplied; each size must be equal, or 1")
    return Account(output, _union(factors), working={"output": f"{' times '.join(texts)}, value by value"})


def transposed(layer: Transposed, source: Account) -> Account:
    """Each input pixel adds a whole kernel to the output, a stride further on than the pixel before it."""
    _need_map(source)
    *sizes, depth = source.output
    outputs, readings, lines = [], [], []
    for axis, size in enumerate(sizes):
        kernel, stride = layer.kernel[axis], layer.stride[axis]
        before, after = transposed_cuts(layer, axis)
        if layer.output_padding and (layer.padding == "same" or after < min(kernel - stride, 0)):
            raise ShapeError("output_padding", "can only keep pixels that a number as `padding` cuts off; use less")
        outputs.append((size - 1) * stride + kernel - before - after)
        cut = f" − {before + after}" if before + after > 0 else f" + {-before - after}" if before + after else ""
        lines.append(f"({size} − 1)·{stride} + {kernel}{cut} = {outputs[-1]}")
        overlap = max(kernel - stride, 0)
        readings.append(Reading(before - overlap, before, factor=stride) if size > 1 else Reading.of_all(size))
    if min(outputs) < 1:
        raise ShapeError("padding", f"cuts off all that the {shape_text(source.output)} input gives; use less")
    one_filter = f"{layer.kernel[0]}·{layer.kernel[1]}·{depth}"
    weights_each = layer.kernel[0] * layer.kernel[1] * depth
    params = (weights_each + layer.has_bias) * layer.filters
    macs = math.prod(sizes) * layer.filters * weights_each
    working = _by_axis(lines) | {
        "field": _field_working(source, readings),
        "params": f"({one_filter}{' + 1' if layer.has_bias else ''})·{layer.filters} = {params:,}",
        "MACs": f"{sizes[0]}·{sizes[1]}·{layer.filters}·({one_filter}) = {macs:,}",
    }
    return replace(_read(source, readings, (*outputs, layer.filters), working), trainable=params, macs=macs)


def upsampling(layer: Upsample, source: Account) -> Account:
    _need_map(source)
    *sizes, depth = source.output
    outputs, readings, lines = [], [], []
    for size, factor in zip(sizes, layer.size, strict=True):
        outputs.append(size * factor)
        lines.append(f"{size}·{factor} = {size * factor}")
        if size == 1:
            readings.append(Reading.of_all(size))
        elif layer.interpolation == "bilinear":  # the two inputs on either side of (p + ½)/factor − ½
            readings.append(Reading(1 - factor, factor, stride=2, factor=2 * factor))
        else:
            readings.append(Reading(factor=factor))
    working = _by_axis(lines) | {"field": _field_working(source, readings)}
    return _read(source, readings, (*outputs, depth), working)


def with_other_edges(layer: Pad | Crop, source: Account) -> Account:
    _need_map(source)
    *sizes, depth = source.output
    direction, sign = (1, "+") if isinstance(layer, Pad) else (-1, "−")
    outputs, readings, lines = [], [], []
    for size, (before, after) in zip(sizes, layer.sides, strict=True):
        outputs.append(size + direction * (before + after))
        lines.append(f"{size} {sign} {before} {sign} {after} = {outputs[-1]}")
        readings.append(Reading(-direction * before, -direction * before))
    if min(outputs) < 1:
        raise ShapeError("sides", f"leaves nothing of its {shape_text(source.output)} input; crop less")
    return _read(source, readings, (*outputs, depth), _by_axis(lines))


def shuffle(layer: Shuffle, source: Account) -> Account:
    depth, groups = source.output[-1], layer.groups
    if depth % groups:
        raise ShapeError("groups", f"{groups} groups do not divide {depth} channels; use a divisor of {depth}")
    working = {"channels": f"{groups} groups of {depth // groups} become {depth // groups} groups of {groups}"}
    return Account(source.output, source.reach, working=working)


def channel_slice(layer: Slice, source: Account) -> Account:
    (start, end), depth = layer.channels, source.output[-1]
    if not start < end <= depth:
        raise ShapeError(
            "channels", f"should be [first, end] within the input's {depth} channels, such as [0, {depth}]"
        )
    working = {"channels": f"{end} − {start} = {end - start}"}
    return Account((*source.output[:-1], end - start), source.reach, working=working)


def _read(source: Account, readings: Sequence[Reading], output: Shape, working: dict[str, str]) -> Account:
    """The account of a layer that reads other pixels than its own."""
    reach = tuple(seen.after(reading) for seen, reading in zip(source.reach, readings, strict=True))
    return Account(output, reach, working=working, readings=tuple(readings))


def _field_working(source: Account, readings: Sequence[Reading]) -> str:
    """By the textbook's formula where it holds, which is where all values see equally far."""
    is_even = all(seen.is_even for seen in source.reach) and all(reading.factor == 1 for reading in readings)
    lines = []
    for seen, reading in zip(source.reach, readings, strict=True):
        before, after = seen.field, seen.after(reading).field
        if max(before, seen.jump, after) >= UNCOUNTED:
            lines.append(field_text(after))
        elif is_even:
            lines.append(f"{before} + ({reading.high - reading.low + 1} − 1)·{seen.jump} = {after}")
        else:
            lines.append(f"{before} {'+' if after >= before else '−'} {abs(after - before)} = {after}, at most")
    return " by ".join(dict.fromkeys(lines))


def _by_axis(lines: Sequence[str]) -> dict[str, str]:
    return {"size": lines[0]} if lines[0] == lines[1] else {"height": lines[0], "width": lines[1]}


def frozen(account: Account) -> Account:
    return replace(account, trainable=0, non_trainable=account.params)


def _slide(axes: tuple[Window, ...], source: Account, depth: int) -> Account:
    rows, columns = axes
    if min(rows.output, columns.output) < 1:
        raise ShapeError(
            "",
            f"a {rows.span}×{columns.span} window is larger than its {shape_text(source.output)} input, which "
            "leaves nothing; use a smaller window, more padding, or less pooling before it",
        )
    readings = rows.reading, columns.reading
    working = {"size": rows.working} if rows == columns else {"height": rows.working, "width": columns.working}
    working["field"] = _field_working(source, readings)
    return _read(source, readings, (rows.output, columns.output, depth), working)


def _need_map(source: Account) -> None:
    if len(source.output) != 3:
        raise ShapeError(
            "", f"needs a feature map, but global pooling or flattening has left {source.output[0]} plain values"
        )


def _whole_map(source: Account) -> list[Reading]:
    sides = source.output[:2] if len(source.output) == 3 else (1, 1)
    return [Reading.of_all(side) for side in sides]


def _union(branches: Sequence[Account]) -> tuple[Reach, ...]:
    return tuple(joined(axis) for axis in zip(*(branch.reach for branch in branches), strict=True))
