"""A plan: the network as a graph of plain layers, each with its shape and counts."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from builder.errors import InputError, suggest
from builder.plan.reach import FIELD_DIGITS, UNCOUNTED, Reach, Reading
from builder.spec import Config
from builder.spec import layers as kinds
from builder.spec.loading import Written
from builder.support.shown import Shown
from builder.support.wording import argument

Shape: TypeAlias = tuple[int, ...]
FLOAT_BYTES = 4


class Input(NamedTuple):
    pass


class Flatten(NamedTuple):
    pass


class Add(NamedTuple):
    pass


class Join(NamedTuple):
    pass


class Dense(NamedTuple):
    units: int
    bias: bool
    init: str


class PadShortcut(NamedTuple):
    """Keeps every stride-th pixel and appends channels of zeros."""

    stride: tuple[int, int]
    extra_channels: int


class Multiply(NamedTuple):
    pass


Operation: TypeAlias = (
    Input | Flatten | Dense | Add | Multiply | Join | PadShortcut
    | kinds.Conv | kinds.Depthwise | kinds.Transposed | kinds.Pool | kinds.GlobalPool | kinds.Upsample
    | kinds.Pad | kinds.Crop | kinds.Shuffle | kinds.Slice | kinds.NormMethod | kinds.LayerScale | kinds.Rescale
    | kinds.Activation | kinds.Dropout | kinds.StochasticDepth
)  # fmt: skip
# These need no room of their own in a runtime: they are folded away, or overwrite their input.
IN_PLACE = (Flatten, kinds.BatchNorm, kinds.Activation, kinds.Dropout, kinds.StochasticDepth, kinds.LayerScale)


@dataclass(frozen=True)
class Account:
    """What the formulas say of one layer."""

    output: Shape
    reach: tuple[Reach, ...]
    trainable: int = 0
    non_trainable: int = 0
    macs: int = 0
    working: dict[str, str] = field(default_factory=dict, compare=False)  # by quantity, with the numbers filled in
    readings: tuple[Reading, ...] = (Reading(), Reading())  # of its inputs' rows, and of their columns

    @property
    def params(self) -> int:
        return self.trainable + self.non_trainable

    @property
    def receptive_field(self) -> Shape:
        return tuple(axis.field for axis in self.reach)

    @property
    def activation_bytes(self) -> int:
        return FLOAT_BYTES * math.prod(self.output)


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    type: str
    operation: Operation
    inputs: tuple["Node", ...] = field(repr=False)
    account: Account
    activation: str = "none"  # applied to the layer's result, as Keras's own layers do
    block: str = ""  # the outermost block that it is part of
    origin: Any = field(default=None, repr=False)
    in_head: bool = False

    def __repr__(self) -> str:
        return f"<{self.name}: {shape_text(self.output)}, {self.account.params:,} parameters>"

    @property
    def output(self) -> Shape:
        return self.account.output


@dataclass(frozen=True)
class Plan(Shown):
    """A network, with every shape and count worked out by formula."""

    config: Config
    input: Node
    layers: tuple[Node, ...]  # in the order of computation
    wrong_expectations: tuple[str, ...] = ()
    written: Written | None = field(default=None, compare=False)  # what `config` was loaded from

    def __repr__(self) -> str:
        return (
            f"<Network {self.config.name}: {len(self.layers):,} layers, {self.params:,} parameters, {self.macs:,} MACs>"
        )

    @property
    def last(self) -> Node:
        return self.layers[-1] if self.layers else self.input

    def layer(self, name: str) -> Node:
        by_name = {node.name.lower(): node for node in self.layers}
        if name.lower() not in by_name:
            raise InputError(f"{argument('layer')}: there is no layer '{name}'; {suggest(name, by_name)}")
        return by_name[name.lower()]

    @property
    def features(self) -> Node:
        """What the output layer reads: the network's description of an image."""
        node = self.last.inputs[0]
        while isinstance(node.operation, kinds.Dropout):
            node = node.inputs[0]
        return node

    @property
    def trainable_params(self) -> int:
        return sum(node.account.trainable for node in self.layers)

    @cached_property
    def params(self) -> int:
        return sum(node.account.params for node in self.layers)

    @cached_property
    def macs(self) -> int:
        return sum(node.account.macs for node in self.layers)

    @property
    def weight_bytes(self) -> int:
        return FLOAT_BYTES * self.params

    @cached_property
    def activation_bytes(self) -> int:
        """Every layer's output for one image, which is what training has to keep."""
        return sum(node.account.activation_bytes for node in self.layers)

    @property
    def peak_activations(self) -> int:
        """The most values that are alive at once in predicting one image, with the layers run in their order."""
        last_use = {source: node for node in self.layers for source in node.inputs}
        alive = peak = math.prod(self.input.output)
        for node in self.layers:
            ended = sum(math.prod(source.output) for source in set(node.inputs) if last_use[source] is node)
            size = math.prod(node.output)
            is_in_place = isinstance(node.operation, IN_PLACE) and ended >= size
            peak = max(peak, alive if is_in_place else alive + size)
            alive += size - ended
        return peak

    @property
    def last_map(self) -> Node:
        """The last layer that gives a feature map; without one, the last of all."""
        return next((node for node in reversed(self.layers) if len(node.output) == 3), self.last)

    @property
    def receptive_field(self) -> Shape:
        """That of the last feature map, as a head always sees everything."""
        return self.last_map.account.receptive_field


def shape_text(shape: Shape) -> str:
    return "×".join(map(str, shape)) if len(shape) > 1 else f"{shape[0]:,}"


def field_text(*sides: int) -> str:
    """A receptive field or a jump, or its height and width."""
    texts = [str(side) if side < UNCOUNTED else f"over 10^{FIELD_DIGITS}" for side in sides]
    return ("×" if max(sides) < UNCOUNTED else " by ").join(texts)


def field_figure(side: int) -> int | None:
    """The same for JSON, where a field that is too large to count is null."""
    return side if side < UNCOUNTED else None
