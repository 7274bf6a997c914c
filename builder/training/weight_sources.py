"""Trained weights to start from: a run's, a Keras file's, or the hub's. Only loading them needs Keras."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from builder.data import Dataset
from builder.errors import suggest
from builder.importing import is_keras, require_file
from builder.plan import Node, Plan, make_plan
from builder.plan.bodies import body_difference
from builder.runs.folder import MODEL, RunFolder
from builder.runs.record import is_run
from builder.spec import Config
from builder.spec.pretrained import ARCHITECTURES, IMAGENET, IMAGENET_GREY, PINS
from builder.spec.recipe import Normalize
from builder.startup import import_keras, library_call
from builder.support.files import sha256_of
from builder.support.findings import Finding

if TYPE_CHECKING:
    import keras

    from builder.importing.conversion import Imported


class WeightSource(ABC):
    @property
    def run(self) -> RunFolder | None:
        """The run that knows which images these weights have learned from."""
        return None

    @abstractmethod
    def require_fitting(self, plan: Plan) -> None:
        """Refuses a plan whose body is another than these weights are for."""

    @abstractmethod
    def normalization(self, config: Config, stated: Normalize | None) -> Normalize:
        """Trained weights make sense only of pixels that are normalised as theirs were."""

    def settled(self, config: Config, dataset: Dataset) -> tuple[Config, Dataset]:
        """The config with what must be found out about these weights, and the data with a finding that says so."""
        return config, dataset

    @abstractmethod
    def load_body(self, model: "keras.Model", plan: Plan, classes: tuple[str, ...]) -> bool:
        """It returns whether it took the head too, as one that answers the same question."""


@dataclass(frozen=True)
class HubWeights(WeightSource):
    repository: str

    @property
    def checksum(self) -> str:
        return PINS[self.repository].sha256

    def require_fitting(self, plan: Plan) -> None:
        """The plan was held against the zoo's own model when it was made."""

    def normalization(self, config: Config, stated: Normalize | None) -> Normalize:
        return _inherited(IMAGENET_GREY if config.input[2] == 1 else IMAGENET, config, stated)

    def load_body(self, model: "keras.Model", plan: Plan, classes: tuple[str, ...]) -> bool:
        from builder.model.pretrained import load_timm_weights

        load_timm_weights(model, plan, self.repository)
        return False

    def load_whole(self, model: "keras.Model", plan: Plan) -> None:
        from builder.model.pretrained import load_timm_weights

        load_timm_weights(model, plan, self.repository, with_head=True)


@dataclass(frozen=True)
class KerasFile(WeightSource):
    path: Path

    @property
    def run(self) -> RunFolder | None:
        is_a_runs = self.path.name == MODEL and is_run(self.path.parent)
        return RunFolder.open(self.path.parent) if is_a_runs else None

    @property
    def checksum(self) -> str:
        return sha256_of(self.imported().source.weights_file or self.path)

    def imported(self) -> "Imported":
        require_file(self.path)
        with library_call():
            import_keras()
            from builder.importing import weights

            return weights.whole(self.path)

    def require_fitting(self, plan: Plan) -> None:
        require_file(self.path)
        import_keras()
        from builder.importing import weights

        weights.require_fitting(plan, self.path)

    def normalization(self, config: Config, stated: Normalize | None) -> Normalize:
        from builder.importing import weights

        return stated or weights.without_head(self.path).scaling.normalize

    def settled(self, config: Config, dataset: Dataset) -> tuple[Config, Dataset]:
        from builder.importing import weights
        from builder.importing.pixels import RAW
        from builder.training.pixel_ranges import PixelRanges

        scaling, stated = weights.without_head(self.path).scaling, config.data.normalize
        is_imported = scaling.is_stated and stated == RAW  # to the last digit, as only `import` writes it
        if scaling.is_certain or (stated and not is_imported):
            return config, dataset
        ranges = PixelRanges(self.path, dataset.known, config)
        if is_imported:
            ranges.require_presumed()
            return config, dataset
        chosen, reason = ranges.to_tune_with()
        finding = Finding(kind="weights", message=f"The starting weights get {chosen.name}: {reason}")
        return config.with_data(normalize=chosen.normalize), replace(dataset, findings=(*dataset.findings, finding))

    def load_body(self, model: "keras.Model", plan: Plan, classes: tuple[str, ...]) -> bool:
        from builder.importing import weights

        weights.load_starting_weights(model, plan, self.path)
        return False

    def load_whole(self, model: "keras.Model", plan: Plan) -> None:
        from builder.importing import weights

        whole = weights.whole(self.path)
        weights.copy_all(whole, model)
        weights.read_as_rgb(model, plan, whole)


@dataclass(frozen=True)
class RunWeights(WeightSource):
    folder: Path

    @cached_property
    def run(self) -> RunFolder:
        return RunFolder.open(self.folder)

    def require_fitting(self, plan: Plan) -> None:
        self.run.require_trained()
        difference = body_difference(plan, make_plan(self.run.config))
        if difference:
            message = (
                f"the layers of {self.folder} differ from these at {difference}; train that run's own config from it"
            )
            raise plan.config.error("train.start_from", message)

    def normalization(self, config: Config, stated: Normalize | None) -> Normalize:
        return _inherited(self.run.normalize, config, stated)

    def load_body(self, model: "keras.Model", plan: Plan, classes: tuple[str, ...]) -> bool:
        from builder.model.stored import copy_layer, load_model

        earlier = make_plan(self.run.config)
        trained = load_model(earlier, self.run.normalize, self.run.model_file)
        # By their order, as either may have named its layers. Ours may be cut short.
        pairs = list(zip(_weighted(plan, in_head=False), _weighted(earlier, in_head=False), strict=False))
        is_same_question = has_same_classes(self.run, plan.config, classes)
        keeps_head = plan.config.train.keep_head and is_same_question and _head_facts(earlier) == _head_facts(plan)
        if keeps_head:
            pairs += zip(_weighted(plan, in_head=True), _weighted(earlier, in_head=True), strict=True)
        for ours, theirs in pairs:
            copy_layer(trained.get_layer(theirs.name), model.get_layer(ours.name))
        return keeps_head


def weight_source(config: Config) -> WeightSource | None:
    """What `train.start_from` names. Loading a config makes a path absolute, and leaves a repository as it is."""
    name = config.train.start_from
    if name is None:
        return None
    if name in ARCHITECTURES:
        return HubWeights(name)
    if is_keras(name):
        return KerasFile(Path(name))
    if Path(name).is_absolute():
        return RunWeights(Path(name))
    message = f"'{name}' is not a run folder, or weights that we know; {suggest(name, ARCHITECTURES)}"
    raise config.error("train.start_from", message)


def normalization(config: Config, dataset: Dataset) -> Normalize:
    """With one value for each channel."""
    start = weight_source(config)
    if start is None:
        return dataset.normalization(config)
    return start.normalization(config, dataset.normalization(config) if config.data.normalize else None)


def has_same_classes(run: RunFolder, config: Config, classes: tuple[str, ...]) -> bool:
    return run.config.task == config.task and run.classes == classes


def _inherited(normalize: Normalize, config: Config, stated: Normalize | None) -> Normalize:
    if (channels := len(normalize.mean)) != config.input[2]:
        raise config.error("input", f"has {config.input[2]} channels, but the starting weights take {channels}")
    if stated not in (None, normalize):
        raise config.error("data.normalize", f"the starting weights were trained with {normalize}; use measure")
    return normalize


def _head_facts(plan: Plan) -> object:
    assert plan.config.head
    meaning = plan.config.head.model_dump(include={"pool", "activation", "output_activation", "logit_scale"})
    sizes = [(node.inputs[0].output, node.account.params) for node in _weighted(plan, in_head=True)]
    return meaning, len(_weighted(plan, in_head=False)), sizes


def _weighted(plan: Plan, *, in_head: bool) -> list[Node]:
    return [node for node in plan.layers if node.account.params and node.in_head == in_head]
