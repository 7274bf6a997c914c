"""The formulas of `formulas.py` in symbols, to set beside a layer's working."""

import re

from builder.plan.graph import Dense, Node
from builder.spec.layers import BaseConv, BatchNorm, Conv, GroupNorm, LayerNorm, Pool, Transposed

MEANINGS = {
    "N": "the input's side",
    "F": "the window's side",
    "P": "the padding on each side",
    "S": "the stride",
    "d": "the dilation",
    "D": "the input's depth",
    "K": "the number of filters",
    "G": "the number of groups",
    "H": "the map's height",
    "W": "the map's width",
    "I": "the number of inputs",
    "U": "the number of units",
    "R": "the field before this layer",
    "J": "the input pixels between two neighbours of the layer before",
}


def in_symbols(node: Node) -> dict[str, str]:
    """By the quantities of its working. Where that is plain enough, there is none."""
    formulas: dict[str, str] = {}
    match operation := node.operation:
        case BaseConv():
            one_filter = "F·F·D" if isinstance(operation, Conv) and operation.groups == 1 else "F·F·D/G"
            formulas = _sliding("(d·(F − 1) + 1)" if max(operation.dilation) > 1 else "F")
            formulas |= {"params": _with_bias(one_filter, operation.has_bias) + "·K", "MACs": f"H·W·K·({one_filter})"}
        case Pool():
            formulas = _sliding("F")
        case Transposed():
            formulas = dict.fromkeys(("size", "height", "width"), "(N − 1)·S + F − 2·P")
            formulas |= {"params": _with_bias("F·F·D", operation.has_bias) + "·K", "MACs": "N·N·K·(F·F·D)"}
        case Dense():
            macs = "I·U" if len(node.output) == 1 else "H·W·I·U"
            formulas = {"params": "(I + 1)·U" if operation.bias else "I·U", "MACs": macs}
        case BatchNorm() | LayerNorm() | GroupNorm():
            moving = " + 2·D" if isinstance(operation, BatchNorm) else ""
            formulas = {"params": f"{operation.scale + operation.center}·D{moving}"}
        case _ if node.type == "flatten":
            formulas = {"output": "H·W·D"}
    if not all(axis.is_even for axis in node.inputs[0].account.reach):
        formulas.pop("field", None)  # after upsampling, there is no one jump
    return {quantity: formulas.get(quantity, "") for quantity in node.account.working}


def legend(node: Node) -> dict[str, str]:
    used = set(re.findall("[A-Za-z]", " ".join(in_symbols(node).values())))
    return {letter: meaning for letter, meaning in MEANINGS.items() if letter in used}


def _sliding(span: str) -> dict[str, str]:
    return dict.fromkeys(("size", "height", "width"), f"(N − {span} + 2·P)/S + 1") | {"field": f"R + ({span} − 1)·J"}


def _with_bias(weights: str, has_bias: bool) -> str:
    return f"({weights} + 1)" if has_bias else f"({weights})"
