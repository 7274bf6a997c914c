"""What a search may vary, and the config that each choice of values stands for."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import Any, TypeAlias

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from builder.plan import Plan, plan_written
from builder.plan.outline import depth
from builder.spec.conditions import with_defaults
from builder.spec.loading import MULTIPLIERS, Written
from builder.spec.overrides import Change, changed
from builder.spec.places import Items, Text, plain
from builder.spec.sweep import Space, value_text

Values: TypeAlias = dict[str, Any]

NARROWEST = 4
LEAST_SIDE = 24  # an input is not shrunk below it
KINDS = ("plain", "separable", "residual")


class SearchSpace(ABC):
    distributions: dict[str, BaseDistribution]

    def __init__(self, space: Space) -> None:
        ((name, document),) = space.models
        self.catalogue = space.catalogue
        written = Written(changed(changed(document, space.fixed), space.overrides), name)
        self.written = written._replace(document=with_defaults(written.document, []))
        self.base = plan_written(self.written, self.catalogue)
        # Both are set once the data is read.
        self.outputs: int | None = None
        self.training_images = 1

    @abstractmethod
    def candidate(self, values: Values) -> Written:
        """It may raise a ConfigError, for values that do not go together."""

    def plan(self, values: Values) -> Plan:
        settings = {"head.outputs": self.outputs} if self.outputs else {}
        return plan_written(self.candidate(values).changed(settings, None), self.catalogue)

    def smallest(self) -> Iterator[Values]:
        """Values that are likely to cost least."""
        for end in (0, -1):
            yield {name: _ends(distribution)[end] for name, distribution in self.distributions.items()}

    def like_model(self) -> Iterator[Values]:
        """Values that are worth trying first, from the largest network down."""
        yield from ()

    def shown(self, values: Values) -> Values:
        return values

    def standing_alone(self, written: Written) -> dict[str, Any]:
        """As plain values that mean the same in any folder."""
        config, document = self.base.config, plain(written.document)
        paths = {
            "data": {"source": config.data.source},
            "train": config.train.model_dump(include={"start_from", "teacher"}),
        }
        for section, known in paths.items():
            for key in known.keys() & (document.get(section) or {}).keys():
                document[section][key] = known[key]
        return dict(document)


class GivenValues(SearchSpace):
    """The keys and values that a sweep file lists."""

    def __init__(self, space: Space) -> None:
        super().__init__(space)
        self.axes = {".".join(axis.path): axis for axis in space.searched}
        self.distributions = {}
        for name, axis in self.axes.items():
            if axis.range is None:
                assert isinstance(axis.values, Items)
                self.distributions[name] = CategoricalDistribution([value_text(value) for value in axis.values])
            elif axis.range.whole:
                self.distributions[name] = IntDistribution(int(axis.range.min), int(axis.range.max), axis.range.log)
            else:
                self.distributions[name] = FloatDistribution(axis.range.min, axis.range.max, axis.range.log)

    def candidate(self, values: Values) -> Written:
        changes = []
        for name, axis in self.axes.items():
            if isinstance(axis.values, Items):
                value = next(listed for listed in axis.values if value_text(listed) == values[name])
            else:
                value = Text(_rounded(values[name])).at(axis.values.place)
            changes.append(Change(axis.path, value))
        return self.written._replace(document=changed(self.written.document, changes))


class Architectures(SearchSpace):
    """Networks of stages, round the model's own size. Of a model with trained weights, only the input varies."""

    def __init__(self, space: Space) -> None:
        super().__init__(space)
        config, rate = self.base.config, self.base.config.train.peak_rate
        self.document = self.standing_alone(self.written)
        self.distributions = {"learning rate": FloatDistribution(rate / 2, rate * 2, log=True)}
        side = min(config.input[:2])
        shares = [share for share in (0.5, 0.75) if side * share >= LEAST_SIDE]
        self.distributions["input"] = CategoricalDistribution([*shares, 1])
        self.varies_layers = config.train.start_from is None
        if not self.varies_layers:
            return
        maps = [node.output for node in self.base.layers if len(node.output) == 3 and node.account.macs]
        halvings = round(math.log2(side / min(maps[-1][:2]))) if maps else 2
        most_stages = max(1, min(halvings + 1, int(math.log2(side))))
        self.own_stages = max(1, min(halvings, most_stages))
        first_width = max(maps[0][2] if maps else 16, NARROWEST)
        deepest = max(3, math.ceil(depth(self.base) / most_stages))
        self.distributions |= {
            "stages": IntDistribution(max(1, min(halvings - 1, most_stages)), most_stages),
            "width": IntDistribution(int(math.log2(NARROWEST)), round(math.log2(first_width)) + 1),  # its power of two
            "first kernel": CategoricalDistribution([3, 5]),
            "kernel": CategoricalDistribution([3, 5]),
        }
        for stage in range(1, most_stages + 1):
            downsampling = ["stride", "pool", "none"] if stage == 1 else ["stride", "pool"]
            self.distributions |= {
                f"depth {stage}": IntDistribution(1, deepest),
                f"block {stage}": CategoricalDistribution(KINDS),
                f"downsampling {stage}": CategoricalDistribution(downsampling),
            }
            if stage > 1:
                self.distributions[f"widening {stage}"] = CategoricalDistribution([1, 2])
        if config.head and (config.head.dense or config.head.pool == "flatten" or not config.head.output_layer):
            self.distributions["head"] = CategoricalDistribution(["pooled", "as given"])

    def candidate(self, values: Values) -> Written:
        height, width, channels = self.base.config.input
        document: dict[str, Any] = self.document | {
            "input": [round(height * values["input"]), round(width * values["input"]), channels]
        }
        document["train"] = (document.get("train") or {}) | {"learning_rate": _rounded(values["learning rate"])}
        if self.varies_layers:
            document = {key: value for key, value in document.items() if key not in ("allow", "blocks", *MULTIPLIERS)}
            document["layers"] = list(_layers(values))
            if "any_input" in self.base.config.allow:
                document["allow"] = ["any_input"]
        if values.get("head") == "pooled":
            gone = ("dense", "activation", "dropout_on", "output_layer", "expect")
            document["head"] = {key: value for key, value in document["head"].items() if key not in gone} | {
                "pool": "avg"
            }
        return Written.of(document, self.catalogue)

    def smallest(self) -> Iterator[Values]:
        least, _ = super().smallest()
        least["learning rate"] = self.base.config.train.peak_rate
        yield least
        if self.varies_layers:
            for stages, block in product(_ends(self.distributions["stages"]), KINDS[:2]):
                yield least | {"stages": stages} | {name: block for name in least if name.startswith("block")}

    def like_model(self) -> Iterator[Values]:
        """The model's own shape, as far as stages can have it, at each width."""
        values: Values = {"learning rate": self.base.config.train.peak_rate, "input": 1}
        if not self.varies_layers:
            yield values
            return
        types = Counter(node.type for node in self.base.layers)
        block = "plain"
        if types["depthwise"]:
            block = "separable"
        elif types["add"]:
            block = "residual"
        _, deepest = _ends(self.distributions["depth 1"])
        own = {
            "depth": max(1, min(round(types["conv"] / self.own_stages), deepest)),
            "block": block,
            "downsampling": "pool" if types["pool"] else "stride",
            "widening": 2,
            "head": "as given",
        }
        values |= {"stages": self.own_stages, "first kernel": 3, "kernel": 3}
        for name in self.distributions:
            choice = name.partition(" ")[0]
            if choice in own:
                values[name] = own[choice]
        narrowest, widest = _ends(self.distributions["width"])
        for width in range(widest - 1, narrowest - 1, -1):  # the widest is twice the model's
            yield values | {"width": width}

    def shown(self, values: Values) -> Values:
        """Without those of stages that it does not have."""
        used = {name: value for name, value in values.items() if not _is_unused(name, values)}
        return used | {"width": 2 ** values["width"]} if self.varies_layers else used


def _is_unused(name: str, values: Values) -> bool:
    stage = name.rpartition(" ")[2]
    return stage.isdecimal() and int(stage) > values["stages"]


def _layers(values: Values) -> Iterator[dict[str, Any]]:
    """Each stage begins with the layer that shrinks the map."""
    width = 2 ** values["width"]
    for stage in range(1, values["stages"] + 1):
        width *= values.get(f"widening {stage}", 1)
        block, downsampling = values[f"block {stage}"], values[f"downsampling {stage}"]
        kind = "separable" if block == "separable" else "conv"
        first_kind, first_kernel = ("conv", values["first kernel"]) if stage == 1 else (kind, values["kernel"])
        first = {"filters": width, "kernel": first_kernel}
        if downsampling == "pool":  # before the norm, which then has a quarter of the work
            yield {first_kind: first | {"bias": False, "activation": "none"}}
            yield {"pool": {"type": "max", "size": 2}}
            yield {"norm": {"type": "batch", "activation": "relu"}}
        else:
            yield {first_kind: first | ({"stride": 2} if downsampling == "stride" else {}) | {"norm": "batch"}}
        others = values[f"depth {stage}"] - 1
        layer, repeat = (
            {"filters": width, "kernel": values["kernel"], "norm": "batch"},
            {"repeat": others} if others > 1 else {},
        )
        if others and block == "residual":
            yield {"residual": {"layers": [{"conv": layer}], **repeat}}
        elif others:
            yield {kind: layer | repeat}


def _ends(distribution: Any) -> tuple[Any, Any]:
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices[0], distribution.choices[-1]
    return distribution.low, distribution.high


def _rounded(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.3g}"
