"""The hand calculation as data, as a table, and as a student would write it out."""

from collections.abc import Sequence
from typing import Any

from builder.plan.graph import FLOAT_BYTES, Dense, Node, PadShortcut, Plan, Shape, field_figure, field_text, shape_text
from builder.plan.outline import Fold, folds, opened_block, why_past_the_image
from builder.plan.windows import Window, windows
from builder.report.text import labelled, printable, table
from builder.spec.layers import (
    Activation,
    BaseConv,
    BatchNorm,
    Conv,
    Crop,
    Dropout,
    FixedNorm,
    GlobalPool,
    GroupNorm,
    LayerNorm,
    Pad,
    Pool,
    Rescale,
    Shuffle,
    Slice,
    StochasticDepth,
    Transposed,
    Upsample,
)
from builder.support.files import bytes_text
from builder.support.wording import plural

HEADINGS = ["Layer", "Details", "Output", "Trainable", "Other", "MACs", "Field", "Weights", "Activations"]
STAGE_HEADINGS = ["Stage", "Contents", "Output", "Parameters", "MACs", "Field"]


def summary_data(plan: Plan) -> dict[str, Any]:
    return {
        "name": plan.config.name,
        "description": plan.config.description,
        "input": list(plan.input.output),
        "output": list(plan.last.output),
        "params": plan.params,
        "trainable_params": plan.trainable_params,
        "non_trainable_params": plan.params - plan.trainable_params,
        "macs": plan.macs,
        **_field_data(plan.receptive_field),
        "weight_bytes": plan.weight_bytes,
        "activation_bytes": plan.activation_bytes,
        "wrong_expectations": list(plan.wrong_expectations),
        "layers": [_layer_data(node) for node in plan.layers],
    }


def _layer_data(node: Node) -> dict[str, Any]:
    account = node.account
    return {
        "name": node.name,
        "type": node.type,
        "details": details(node),
        "block": node.block,
        "inputs": [source.name for source in node.inputs],
        "output": list(node.output),
        "params": account.params,
        "trainable_params": account.trainable,
        "non_trainable_params": account.non_trainable,
        "macs": account.macs,
        **_field_data(account.receptive_field),
        "weight_bytes": FLOAT_BYTES * account.params,
        "activation_bytes": account.activation_bytes,
        "working": account.working,
    }


def _field_data(sides: Shape) -> dict[str, Any]:
    return {"receptive_field": field_figure(max(sides)), "receptive_field_shape": list(map(field_figure, sides))}


def _field_cell(sides: Shape) -> str:
    return field_text(sides[0]) if sides[0] == sides[1] else field_text(*sides)


def sides_text(sides: Shape) -> str:
    return str(sides[0]) if sides[0] == sides[1] else shape_text(sides)


def details(node: Node) -> str:
    """A few words on what the layer does. `/2` is a stride."""
    words: list[object] = []
    match operation := node.operation:
        case BaseConv():
            words = [shape_text(operation.kernel), _stride(operation.stride), _padding(operation.padding, "same")]
            words += [max(operation.dilation) > 1 and f"dilation {sides_text(operation.dilation)}"]
            words += [isinstance(operation, Conv) and operation.groups > 1 and f"{operation.groups} groups"]
        case Pool():
            stride = operation.stride or operation.size
            words = [operation.type, shape_text(operation.size), _stride(stride), _padding(operation.padding, "valid")]
            words += [operation.ceil and "ceil", _dropped(windows(operation, node.inputs[0].output))]
        case Transposed():
            words = [
                shape_text(operation.kernel),
                f"up {sides_text(operation.stride)}",
                _padding(operation.padding, "same"),
            ]
        case Upsample():
            words = [f"up {sides_text(operation.size)}", operation.interpolation]
        case Pad() | Crop():
            words = [_sides(operation.sides)]
        case Shuffle():
            words = [f"{operation.groups} groups"]
        case Slice():
            words = ["channels {} to {}".format(*operation.channels)]
        case Rescale():
            words = [f"×{operation.scale[0]:.3g}" if len(operation.scale) == 1 else "by channel"]
        case StochasticDepth():
            words = [f"{operation.rate:g}"]
        case Activation(slope=float() as slope):
            words = [operation.type, f"{slope:g}"]
        case GlobalPool() | BatchNorm() | LayerNorm() | GroupNorm() | FixedNorm() | Activation():
            words = [operation.type]
        case Dropout():
            words = [f"{operation.rate:g}", operation.spatial and "spatial"]
        case PadShortcut():
            words = [_stride(operation.stride), "zeros"]
        case Dense():
            words = [not operation.bias and "no bias"]
    words.append(node.activation != "none" and node.activation)
    return " ".join(str(word) for word in words if word)


def _stride(stride: Shape) -> str:
    return f"/{sides_text(stride)}" if max(stride) > 1 else ""


def _padding(padding: str | tuple[Any, ...], usual: str) -> str:
    if isinstance(padding, str):
        return "" if padding == usual else padding
    return f"pad {_sides(padding)}"


def _sides(axes: tuple[Any, ...]) -> str:
    """Such as 1, 1×2 or 0+1."""
    pairs = [axis if isinstance(axis, tuple) else (axis, axis) for axis in axes]
    texts = [str(before) if before == after else f"{before}+{after}" for before, after in pairs]
    return "×".join(dict.fromkeys(texts))


def _dropped(axes: tuple[Window, ...]) -> str:
    lost = [plural(axis.unseen, what) for axis, what in zip(axes, ("row", "column"), strict=True) if axis.unseen]
    return f"(drops {', '.join(lost)})" if lost else ""


def layer_rows(plan: Plan) -> list[list[str]]:
    return [["input", "", shape_text(plan.input.output), *[""] * 6], *rows_of(plan.layers, plan.input)]


def rows_of(nodes: Sequence[Node], previous: Node) -> list[list[str]]:
    rows: list[list[str]] = []
    for node in nodes:
        if node.block and (node.block != previous.block or not rows):
            rows.append([f"{node.block}:", *[""] * 8])
        rows.append(layer_row(node, previous))
        previous = node
    return rows


def layer_row(node: Node, previous: Node) -> list[str]:
    account, others = node.account, [source.name for source in node.inputs if source is not previous]
    return [
        ("  " if node.block else "") + node.name,
        f"{details(node)} {'← ' + ', '.join(others) if others else ''}".strip(),
        shape_text(node.output),
        *(f"{count:,}" if count else "" for count in (account.trainable, account.non_trainable, account.macs)),
        _field_cell(account.receptive_field),
        bytes_text(FLOAT_BYTES * account.params) if account.params else "",
        bytes_text(account.activation_bytes),
    ]


def stage_row(fold: Fold) -> list[str]:
    stage, field = fold.stage, _field_cell(fold.nodes[-1].account.receptive_field)
    return [fold.title, fold.contents, shape_text(stage.output), f"{stage.params:,}", f"{stage.macs:,}", field]


def summary_text(plan: Plan, width: int | None = None, *, may_fold: bool = True) -> str:
    """A deep network is folded into its stages, with one block opened."""
    found = folds(plan) if may_fold else []
    if not found:
        tables = [table(HEADINGS, layer_rows(plan), left=2, width=width)]
    else:
        fold, block = opened_block(found)
        rows = [["input", "", shape_text(plan.input.output), "", "", ""], *map(stage_row, found)]
        opened = table(HEADINGS, rows_of(block, block[0].inputs[0]), left=2, width=width)
        caption = f"One block of {fold.title}, out of {len(plan.layers):,} layers in all:"
        tables = [table(STAGE_HEADINGS, rows, left=2, width=width), f"{caption}\n{opened}"]
    return "\n\n".join([_title(plan), *tables, labelled(totals(plan), width)])


def explanation_text(plan: Plan, width: int | None = None) -> str:
    paragraphs = [_title(plan)]
    for node in plan.layers:
        shapes = " and ".join(shape_text(source.output) for source in node.inputs)
        heading = " ".join(filter(None, [node.name, details(node) and f"({details(node)})"]))
        working = (f"    {quantity:<9}{text}" for quantity, text in node.account.working.items())
        paragraphs.append("\n".join([f"{heading}: {shapes} → {shape_text(node.output)}", *working]))
    terms = " + ".join(f"{node.account.params:,}" for node in plan.layers if node.account.params)
    if "+" in terms:
        paragraphs.append(labelled({"Sum": f"{terms} = {plan.params:,}"}, width or 100))
    return "\n\n".join([*paragraphs, labelled(totals(plan), width)])


def _title(plan: Plan) -> str:
    return printable(": ".join(filter(None, (plan.config.name, plan.config.description.strip()))))


def totals(plan: Plan) -> dict[str, str]:
    others = plan.params - plan.trainable_params
    weights, activations = bytes_text(plan.weight_bytes), bytes_text(plan.activation_bytes)
    field = f"{field_text(*plan.receptive_field)} pixels", why_past_the_image(plan.last_map)
    lines = {
        "Parameters": f"{plan.params:,} ({plan.trainable_params:,} trainable, {others:,} other)",
        "MACs": f"{plan.macs:,} multiply-accumulates for one image",
        "Receptive field": ", ".join(filter(None, field)),
        "Memory": f"{weights} of weights, {activations} of activations an image (float32)",
    }
    if (
        plan.config.head
        and plan.config.head.output_layer
        and not plan.config.head.outputs
        and not plan.config.task_kind.has_fixed_outputs
    ):
        lines["Outputs"] = f"{plan.last.output[0]} assumed; in training the data decides, unless head.outputs does"
    return lines
