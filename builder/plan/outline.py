"""A plan from further away: its depth, its stages, and the trunk that all paths go through."""

from collections import Counter
from graphlib import TopologicalSorter
from itertools import groupby
from typing import NamedTuple

from builder.plan.graph import Node, Plan, Shape, shape_text
from builder.spec.layers import BaseConv
from builder.support.wording import plural

MOST_LAYERS_UNFOLDED = 60
MOST_LAYERS_IN_BLOCK = 24  # a longer named block is rather a whole stage


class Stage(NamedTuple):
    name: str
    output: Shape
    layers: str
    params: int
    macs: int


class Fold(NamedTuple):
    """A stage of a deep network, with the layers that it stands for."""

    stage: Stage
    parts: list[list[Node]]

    @property
    def title(self) -> str:
        return "head" if self.stage.name == "head" else f"stage {self.stage.name}"

    @property
    def nodes(self) -> list[Node]:
        return [node for part in self.parts for node in part]

    @property
    def blocks(self) -> list[list[Node]]:
        return [part for part in self.parts if len(part) > 1 and any(node.account.macs for node in part)]

    @property
    def widest(self) -> Node:
        """The block that gives most channels, as DenseNet's grow with each block; without blocks, the last layer."""
        ends = [block[-1] for block in reversed(self.blocks)]
        return max(ends, key=lambda node: node.output[-1], default=self.parts[-1][-1])

    @property
    def contents(self) -> str:
        if not self.blocks:
            return self.stage.layers
        first, last = self.blocks[0][-1].output[-1], self.widest.output[-1]
        others = sum(bool(part[0].account.macs) for part in self.parts if len(part) == 1)
        words = [plural(len(self.blocks), "block")]
        if first != last:
            words.append(f"of {first} to {last} channels")
        if others:
            words.append(f"and {plural(others, 'layer')}")
        return " ".join(words)


def folds(plan: Plan) -> list[Fold]:
    """The stages of a network that is too deep to take in layer by layer. Of any other, none."""
    if len(plan.layers) <= MOST_LAYERS_UNFOLDED:
        return []
    found = _by_stage(_whole_blocks(plan))
    return found if any(fold.blocks for fold in found) else []


def opened_block(found: list[Fold], layer: str | None = None) -> tuple[Fold, list[Node]]:
    """The block that has this layer, or else a typical one: the second of the longest stage."""
    for fold in found:
        for block in fold.blocks:
            if any(node.name == layer for node in block):
                return fold, block
    longest = max(found, key=lambda fold: len(fold.blocks))
    return longest, longest.blocks[:2][-1]


def depth(plan: Plan) -> int:
    """Convolutions and dense layers on the longest path, which is how ResNet-50 gets its 50."""
    depths = {plan.input: 0}
    for node in plan.layers:
        depths[node] = max(depths[source] for source in node.inputs) + bool(node.account.macs)
    return depths[plan.last]


def why_past_the_image(chosen: Node) -> str:
    """The reason for a field that is larger than the image. For any other, nothing."""
    earlier = latest_first(chosen)
    image = earlier[-1]
    if all(field <= side for field, side in zip(chosen.account.receptive_field, image.output[:2], strict=True)):
        return ""
    gates = [node for node in earlier if node.type == "multiply" and len(node.output) == 3]
    if any(factor.output[:-1] in ((), (1, 1)) for gate in gates for factor in gate.inputs):
        return "more than the image, as each squeeze-and-excitation averages the whole map and adds its width again"
    return "more than the image, as padding counts"


def latest_first(chosen: Node) -> list[Node]:
    """The layer and all that it depends on, each before its inputs."""
    inputs: dict[Node, tuple[Node, ...]] = {}
    waiting = [chosen]
    while waiting:
        node = waiting.pop()
        if node not in inputs:
            inputs[node] = node.inputs
            waiting += node.inputs
    return list(TopologicalSorter(inputs).static_order())[::-1]


def segments(plan: Plan) -> list[list[Node]]:
    """The layers, cut wherever no branch is open. Each part's last layer is on the trunk."""
    last_use = {source: index for index, node in enumerate(plan.layers) for source in node.inputs}
    parts: list[list[Node]] = []
    open_until, start = last_use.get(plan.input, 0), 0
    for index, node in enumerate(plan.layers):
        if index >= open_until:
            parts.append(list(plan.layers[start : index + 1]))
            start = index + 1
        open_until = max(open_until, last_use.get(node, 0))
    return parts


def stages(plan: Plan) -> list[Stage]:
    """A stage is all that leaves the map at one size. The head is the last."""
    return [fold.stage for fold in _by_stage(segments(plan))]


def _by_stage(parts: list[list[Node]]) -> list[Fold]:
    found: list[Fold] = []
    for size, alike in groupby(parts, lambda part: None if part[-1].in_head else part[-1].output[:-1]):
        own = list(alike)
        nodes = [node for part in own for node in part]
        kinds = Counter(filter(None, map(_kind, nodes)))
        stage = Stage(
            "head" if size is None else str(len(found) + 1),
            nodes[-1].output,
            ", ".join(kind if count == 1 else f"{kind} ({count})" for kind, count in kinds.items()),
            sum(node.account.params for node in nodes),
            sum(node.account.macs for node in nodes),
        )
        found.append(Fold(stage, own))
    return found


def _whole_blocks(plan: Plan) -> list[list[Node]]:
    """The segments, with those of one named block joined, as it may have no shortcut to hold them together."""
    parts: list[list[Node]] = []
    for block, alike in groupby(segments(plan), lambda part: part[-1].block):
        own = list(alike)
        joined = [node for part in own for node in part]
        parts += [joined] if block and len(joined) <= MOST_LAYERS_IN_BLOCK else own
    return parts


def _kind(node: Node) -> str | None:
    if isinstance(node.operation, BaseConv):
        return shape_text(node.operation.kernel) + (" dw" if node.type == "depthwise" else "")
    return {
        "pool": "pool",
        "global_pool": "pool",
        "dense": "dense",
        "conv_transpose": "transposed",
        "upsample": "upsample",
    }.get(node.type)
