"""Walks a config and lays out its graph: repeats, shortcuts, branches and the head become plain layers."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from builder.errors import suggest
from builder.plan.expectations import wrong_expectations
from builder.plan.formulas import ShapeError, account_for, frozen
from builder.plan.graph import (
    Account,
    Add,
    Dense,
    Flatten,
    Input,
    Join,
    Multiply,
    Node,
    Operation,
    PadShortcut,
    Plan,
    shape_text,
)
from builder.plan.reach import Reach
from builder.plan.windows import AXIS_NAMES, fitting_paddings, fitting_strides, windows
from builder.spec import Config, ConfigError
from builder.spec.arithmetic import to_multiple
from builder.spec.config import Head
from builder.spec.layers import (
    Activated,
    Activation,
    AddNamed,
    AnyLayer,
    BaseConv,
    Concat,
    Conv,
    DenseLayer,
    Depthwise,
    Dropout,
    Expect,
    FlattenLayer,
    Gate,
    GlobalPool,
    MultiplyNamed,
    Norm,
    Pool,
    Residual,
    Separable,
    Sequence,
    SqueezeExcite,
    StochasticDepth,
    Transposed,
)
from builder.spec.loading import reloaded
from builder.spec.places import Origin
from builder.support import limits

# The Keras model has layers of these names, and helpers named after each node.
OUR_OWN_NAMES = ("image", "normalize", "logit_scale", "output")
HELPERS = ("pad", "stride", "crop", "edges")
SEPARABLE_WINDOW = ("kernel", "stride", "padding", "pad_mode", "dilation", "multiplier")


def make_plan(config: Config) -> Plan:
    if config.origin is None:  # built in Python, so it has not been through the design rules yet
        config = reloaded(config)
    return _Planner(config).plan()


def _planned_size(layers: Iterable[AnyLayer]) -> int:
    """Counts entries without writing repeats out, so that an absurd count is refused at once."""
    total = 0
    for layer in layers:
        paths = layer.branches if isinstance(layer, Concat) else [getattr(layer, "layers", ())]
        inner = sum(_planned_size(path) for path in paths)
        total += layer.repeat * (max(inner, 1) if layer.kind == "sequence" else inner + 1)
        if total > limits.PLANNED_LAYERS:
            message = f"this makes {total:,} layers, past the limit of {limits.PLANNED_LAYERS:,}"
            raise ConfigError(layer.origin.problem("repeat", message))
    return total


@lru_cache(maxsize=1024)  # a sweep asks for the same few names again and again
def _with_helpers(name: str, activation: str) -> frozenset[str]:
    return frozenset([name, *(f"{name}_{helper}" for helper in (activation, *HELPERS))])


class _Planner:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.nodes: list[Node] = []
        self.numbers: defaultdict[str, int] = defaultdict(int)
        self.taken = set(OUR_OWN_NAMES)
        self.image = Node("image", "input", Input(), (), Account(config.input, (Reach(), Reach())))
        self.named = {"image": self.image}
        self.block_numbers: defaultdict[str, int] = defaultdict(int)
        self.block = ""
        self.in_head = False
        self.problems: list[str] = []
        self.wrong: list[str] = []

    def plan(self) -> Plan:
        _planned_size(self.config.layers)
        config, image = self.config, self.image
        last = self.chain(config.layers, image)
        self.require_all_used(last)
        if config.head:
            self.head(config.head, last)
        if self.problems:
            raise ConfigError(*self.problems)
        plan = Plan(config, image, tuple(self.nodes))
        if config.expect:
            self.wrong += wrong_expectations(
                config.expect, config.origin, plan.layers, plan.last.output, plan.receptive_field
            )
        return Plan(config, image, plan.layers, tuple(dict.fromkeys(self.wrong)))

    def fail(self, origin: Origin, key: str, message: str) -> ConfigError:
        """For a problem that leaves no shape to go on from."""
        return ConfigError(*self.problems, origin.problem(key, message))

    def add(
        self,
        kind: str,
        operation: Operation,
        origin: Origin,
        *inputs: Node,
        activation: str = "none",
        slope: float | None = None,
        name: str | None = None,
    ) -> Node:
        if activation == "prelu" or slope is not None:  # it has weights or a setting, so it is a layer of its own
            plain = self.add(kind, operation, origin, *inputs, name=name)
            return self.add("activation", Activation(type=activation, slope=slope), origin, plain)
        try:
            account = account_for(operation, *[node.account for node in inputs])
        except ShapeError as error:
            raise self.fail(origin, error.key, str(error)) from None
        if max(account.output) > 10**18:
            raise self.fail(origin, "", "this layer has more than 10^18 channels or values; make it smaller")
        if self.config.train.freeze_body and not self.in_head:
            account = frozen(account)
        node = Node(
            self.free_name(kind, name, activation),
            kind,
            operation,
            inputs,
            account,
            activation,
            self.block,
            origin,
            self.in_head,
        )
        self.nodes.append(node)
        return node

    def free_name(self, kind: str, wanted: str | None, activation: str) -> str:
        """Such as conv3, or the user's name, which gets a number from its second use on."""
        while True:
            self.numbers[wanted or kind] += 1
            number = self.numbers[wanted or kind]
            name = f"{kind}{number}" if wanted is None else wanted if number == 1 else f"{wanted}_{number}"
            names = _with_helpers(name, activation)
            if self.taken.isdisjoint(names):
                self.taken |= names
                return name

    def activated(self, kind: str, operation: Operation, layer: Activated, *inputs: Node) -> Node:
        """The operation, then the layer's norm if it has one, then its activation."""
        ending: dict[str, Any] = {"activation": layer.activation, "slope": layer.slope}
        norm = getattr(layer, "norm", None)
        if norm is None:
            return self.add(kind, operation, layer.origin, *inputs, name=layer.name, **ending)
        plain = self.add(kind, operation, layer.origin, *inputs, name=layer.name)
        return self.add("norm", norm, layer.origin, plain, name=layer.name and f"{layer.name}_norm", **ending)

    def named_layer(self, name: str, origin: Origin, key: str) -> Node:
        """The latest layer of that name, so that each copy of a block finds its own."""
        if name not in self.named:
            raise self.fail(origin, key, f"no layer before this one is named '{name}'; {suggest(name, self.named)}")
        return self.named[name]

    def chain(self, layers: Iterable[AnyLayer], source: Node) -> Node:
        for layer in layers:
            start = len(self.nodes)
            if layer.input:
                source = self.named_layer(layer.input, layer.origin, "input")
            for _ in range(layer.repeat):
                source = self.layer(layer, source)
                if layer.name:
                    self.named[layer.name] = source
            self.compare(layer.expect, layer.origin, start, source)
        return source

    def require_all_used(self, last: Node) -> None:
        used = {last, *(source for node in self.nodes for source in node.inputs)}
        for node in self.nodes:
            if node not in used:
                message = f"nothing reads the result of {node.name}; name it as a later layer's input, or remove it"
                self.problems.append(node.origin.problem("", message))

    def compare(self, expect: Expect | None, origin: Origin, start: int, last: Node) -> None:
        if expect:
            made = self.nodes[start:]
            self.wrong += wrong_expectations(expect, origin, made, last.output, last.account.receptive_field)

    def layer(self, layer: AnyLayer, source: Node) -> Node:
        origin = layer.origin
        match layer:
            case Conv() | Depthwise():
                return self.convolution(layer, source)
            case Separable():
                return self.separable(layer, source)
            case Transposed():
                self.check_plain_init(layer)
                return self.activated(layer.kind, layer, layer, source)
            case DenseLayer():
                self.check_plain_init(layer)
                return self.activated("dense", Dense(layer.units, layer.has_bias, layer.init), layer, source)
            case FlattenLayer():
                return self.add("flatten", Flatten(), origin, source, name=layer.name)
            case Norm():
                return self.activated("norm", layer.method, layer, source)
            case Residual():
                return self.residual(layer, source)
            case Gate():
                return self.add(
                    "multiply", Multiply(), origin, source, self.chain(layer.layers, source), name=layer.name
                )
            case SqueezeExcite():
                return self.squeeze_excite(layer, source)
            case AddNamed() | MultiplyNamed():
                others = [self.named_layer(name, origin, "inputs") for name in layer.inputs]
                return self.activated(layer.kind, Add() if layer.kind == "add" else Multiply(), layer, source, *others)
            case Concat():
                if len(layer.branches) < 2:
                    raise self.fail(origin, "branches", "needs two or more; `[]` passes the input through")
                branches = [self.chain(path, source) for path in layer.branches]
                return self.add("concat", Join(), origin, *branches, name=layer.name)
            case Sequence():
                return self.sequence(layer, source)
            case _:
                return self.add(layer.kind, layer, origin, source, name=layer.name)

    def convolution(self, layer: Conv | Depthwise, source: Node) -> Node:
        if isinstance(layer, Conv) and layer.expand:
            layer = layer.model_copy(update={"filters": to_multiple(layer.expand * source.output[-1]), "expand": None})
        self.check_fit(layer, source)
        if layer.init == "whiten":
            self.check_whitening(layer, source)
        return self.activated(layer.kind, layer, layer, source)

    def separable(self, layer: Separable, source: Node) -> Node:
        """The depthwise half has the window, and the 1×1 half has the bias, the norm and the activation."""
        options = {key: getattr(layer, key) for key in layer.model_fields_set | {"origin"}}
        window = {key: options.pop(key) for key in SEPARABLE_WINDOW if key in options}
        shared = {key: options[key] for key in ("origin", "init", "frozen") if key in options}
        name = layer.name and f"{layer.name}_depthwise"
        first = Depthwise.model_construct(**window, **shared, name=name, bias=False, activation="none")
        options.update(kind="conv", kernel=(1, 1))
        second = Conv.model_construct(**options)
        return self.convolution(second, self.convolution(first, source))

    def squeeze_excite(self, layer: SqueezeExcite, source: Node) -> Node:
        origin, depth = layer.origin, source.output[-1]
        hidden = Dense(layer.units or to_multiple(depth * layer.ratio, layer.multiple), True, "glorot_uniform")
        averages = self.add("global_pool", GlobalPool(), origin, source)
        squeezed = self.add("dense", hidden, origin, averages, activation=layer.activation, slope=layer.slope)
        factors = self.add("dense", hidden._replace(units=depth), origin, squeezed, activation=layer.gate)
        return self.add("multiply", Multiply(), origin, source, factors, name=layer.name)

    def check_plain_init(self, layer: Transposed | DenseLayer) -> None:
        if layer.init in ("identity", "whiten"):
            self.problems.append(layer.origin.problem("init", f"{layer.init} is for plain convolutions; use he_normal"))

    def check_fit(self, layer: BaseConv, source: Node) -> None:
        if layer.padding == "same" or "uneven_stride" in self.config.allow or len(source.output) != 3:
            return
        axes = windows(layer, source.output)
        if all(axis.fits for axis in axes) or min(axis.output for axis in axes) < 1:
            return
        strides = " or ".join(map(str, fitting_strides(axes)))
        paddings = " or ".join([*map(str, fitting_paddings(axes)), "same"])
        advice = f"use stride {strides}, or padding {paddings}, or {self.config.origin.allowing('uneven_stride')}"
        for name, axis in zip(AXIS_NAMES, axes, strict=True):
            if not axis.fits:
                where = "" if axes[0] == axes[1] else f"the {name} of "
                message = f"the window does not fit {where}its {shape_text(source.output)} input: {axis.misfit}"
                self.problems.append(layer.origin.problem("stride", f"{message}; {advice}"))

    def check_whitening(self, layer: Conv | Depthwise, source: Node) -> None:
        needed = 2 * layer.kernel[0] * layer.kernel[1] * source.output[-1]
        if source.inputs or not isinstance(layer, Conv) or layer.groups > 1 or max(layer.dilation) > 1:
            message = "whiten is for a plain conv that reads the image itself"
        elif layer.filters != needed:
            message = f"whiten makes two filters for each value of a patch; use `filters: {needed}`"
            message += self.allowance_for(needed)
        else:
            return
        self.problems.append(layer.origin.problem("init", message))

    def allowance_for(self, filters: int) -> str:
        """What else the advice of that many filters needs."""
        is_allowed = filters.bit_count() == 1 or "any_filters" in self.config.allow
        return "" if is_allowed else f", and {self.config.origin.allowing('any_filters')}"

    def sequence(self, layer: Sequence, source: Node) -> Node:
        outer = self.block
        if layer.name and not outer:
            self.block_numbers[layer.name] += 1
            self.block = f"{layer.name} {self.block_numbers[layer.name]}"
        result = self.chain(layer.layers, source)
        self.block = outer
        return result

    def residual(self, layer: Residual, source: Node) -> Node:
        body = self.chain(layer.layers, source)
        if layer.shortcut == "omit" and body.output != source.output:
            ending = Activation(type=layer.activation, slope=layer.slope)
            return body if layer.activation == "none" else self.add("activation", ending, layer.origin, body)
        if layer.stochastic_depth:
            body = self.add("stochastic_depth", StochasticDepth(rate=layer.stochastic_depth), layer.origin, body)
        shortcut = source if body.output == source.output else self.shortcut(layer, source, body)
        return self.activated("add", Add(), layer, body, shortcut)

    def shortcut(self, layer: Residual, source: Node, body: Node) -> Node:
        """The input, brought to the shape that the layers gave it."""
        change = f"the layers turn {shape_text(source.output)} into {shape_text(body.output)}"
        if len(body.output) != 3:
            raise self.fail(layer.origin, "shortcut", f"{change}, and no shortcut can follow that")
        path = []
        node = body
        while node is not source:
            if not node.inputs:
                raise self.fail(layer.origin, "shortcut", f"{change} by way of a named layer; use `add` with its name")
            path.append(node.operation)
            node = node.inputs[0]
        height, width, depth = source.output
        down, across = 1, 1
        for step in path:
            if isinstance(step, BaseConv | Pool):
                rows, columns = windows(step, source.output)
                down, across = min(down * rows.stride, height), min(across * columns.stride, width)
        stride = down, across
        if (sampled := (-(-height // down), -(-width // across))) != body.output[:2]:
            message = f"{change}, but a shortcut with their stride gives {shape_text(sampled)}; use `same` padding"
            raise self.fail(layer.origin, "shortcut", message)
        if layer.shortcut == "identity":
            others = "project or pad" if body.output[-1] >= depth else "project"
            raise self.fail(layer.origin, "shortcut", f"{change}, which cannot be added; use {others}")
        if layer.shortcut == "pad":
            if body.output[-1] < depth:
                raise self.fail(layer.origin, "shortcut", f"{change}, and pad cannot remove channels; use project")
            return self.add("shortcut", PadShortcut(stride, body.output[-1] - depth), layer.origin, source)
        # A projection is a 1×1 version of the last convolution beside it.
        last = next((step for step in path if isinstance(step, BaseConv)), Conv(filters=1))
        style = {"norm": last.norm, "bias": last.bias, "activation": "none", "origin": layer.origin}
        projection = Conv(filters=1).model_copy(
            update={"filters": body.output[-1], "kernel": (1, 1), "stride": stride} | style
        )
        return self.convolution(projection, source)

    def head(self, head: Head, source: Node) -> None:
        self.in_head = True
        origin = Origin(self.config.origin.value["head"])
        start = len(self.nodes)
        if head.init in ("identity", "whiten"):
            self.problems.append(origin.problem("init", f"{head.init} is for convolutions; use he_normal"))
        if head.pool != "flatten":
            source = self.add("global_pool", GlobalPool(type=head.pool), origin, source)
        elif len(source.output) > 1:
            source = self.add("flatten", Flatten(), origin, source)
        if head.output_layer:
            source = self.dense_layers(head, origin, source)
        elif head.outputs in (None, source.output[0]):
            source = self.add("activation", Activation(type="none"), origin, source, activation=head.last_activation)
        else:
            message = f"{head.outputs} outputs are needed, but the last layer has {source.output[0]}; give it that many"
            raise self.fail(origin, "output_layer", message + self.allowance_for(head.outputs))
        self.compare(head.expect, origin, start, source)

    def dense_layers(self, head: Head, origin: Origin, source: Node) -> Node:
        widths = [*head.dense, head.outputs or self.config.task_kind.assumed_outputs]
        activations = [*(head.activation for _ in head.dense), head.last_activation]
        for index, (width, activation) in enumerate(zip(widths, activations, strict=True)):
            follows_hidden_layer = index > 0
            if head.dropout and (follows_hidden_layer or head.dropout_on == "all"):
                source = self.add("dropout", Dropout(rate=head.dropout), origin, source)
            source = self.add("dense", Dense(width, head.bias, head.init), origin, source, activation=activation)
        return source
