"""Each image's features, computed once for given weights and then kept in the cache."""

import hashlib
from collections.abc import Callable
from functools import cached_property

import keras
import numpy as np
from keras import ops

from builder.data.cache import remembered
from builder.data.dataset import Array, Images, Split, filled_up
from builder.model.network import EAGER_BATCH, Tensor, features_of
from builder.model.stored import copy_weights
from builder.plan import Plan, make_plan
from builder.runs.folder import RunFolder
from builder.runs.record import Device
from builder.spec.recipe import Normalize
from builder.support.interrupts import stop_if_interrupted
from builder.support.progress import SILENT, Progress
from builder.training.devices import backend, choose_device, inference_batch_size, running_on
from builder.training.weight_sources import WeightSource

CHECKED_IMAGES = 32
MOST_ROUNDING = 0.03  # of the spread of a head's outputs


class Extractor:
    """For a model whose weights below the output layer do not change while this is in use."""

    def __init__(self, plan: Plan, model: keras.Model, normalize: Normalize, device: Device) -> None:
        self.plan, self.normalize, self.device = plan, normalize, device
        self.model = keras.Model(model.input, features_of(model, plan))
        self.batch_size = max(EAGER_BATCH, inference_batch_size(plan, device))
        self._forward = backend().compiled(self._features, device)

    @classmethod
    def of(cls, run: RunFolder, weights: keras.Model | WeightSource, device: str | None = None) -> "Extractor":
        """With the trained model's weights, or with those that the run started from.

        `device` is a value of `train.device`. By default it is the run's own, which need not have its GPU still.
        """
        kind = "cpu" if (device or run.config.train.device) == "cpu" else "auto"
        plan = make_plan(run.config.with_train(device=kind, devices=1, precision="auto"))
        return cls._built(plan, run.record.data.normalize, choose_device(plan), weights)

    @classmethod
    def _built(
        cls, plan: Plan, normalize: Normalize, device: Device, weights: keras.Model | WeightSource
    ) -> "Extractor":
        with running_on(device, plan.config):
            extractor = cls(plan, model := backend().assembler(device).model(plan, normalize), normalize, device)
            if isinstance(weights, WeightSource):
                weights.load_body(model, plan, ())
            else:
                copy_weights(weights, model, [layer.name for layer in extractor.model.layers if layer.weights])
        return extractor

    def exact_where_needed(self, split: Split, head: Callable[[Array], Array]) -> "Extractor | None":
        """The same in float32, if the head's outputs tell the two apart. A saved model runs in float32.

        Rounding the weights shifts every image's features alike. Among look-alikes, that shift can be as large as the
        differences that a head has to go by.
        """
        if self.device.precision == "float32":
            return None
        device = self.device.model_copy(update={"precision": "float32"})
        exact = self._built(self.plan, self.normalize, device, self.model)
        exact.batch_size = min(exact.batch_size, CHECKED_IMAGES)
        ours, theirs = (head(extractor(split.sample(CHECKED_IMAGES))) for extractor in (self, exact))
        is_close = np.mean(np.square(ours - theirs)) <= MOST_ROUNDING**2 * ours.var(axis=0).mean()
        return None if is_close else exact

    def __call__(self, split: Split, progress: Progress = SILENT) -> Array:
        return remembered(f"features {self._identity} {split.pixels_checksum}", lambda: self._computed(split, progress))

    def of_batch(self, images: Images) -> Array:
        filled = filled_up(images, self.batch_size)
        with running_on(self.device, self.plan.config), backend().full_float32():
            return np.asarray(ops.convert_to_numpy(self._forward(*self._tensors, filled))[: len(images)])

    def _computed(self, split: Split, progress: Progress) -> Array:
        results = []
        with progress.task("Features", len(split)) as advance:
            for images in split.batches(self.batch_size):
                stop_if_interrupted()
                results.append(self.of_batch(images))
                advance(len(images))
        return np.concatenate(results)

    def _features(self, weights: list[Tensor], others: list[Tensor], images: Tensor) -> Tensor:
        features, _ = self.model.stateless_call(weights, others, ops.cast(images, "float32"), training=False)
        return ops.cast(features, "float32")

    @cached_property
    def _tensors(self) -> list[list[Tensor]]:
        groups = self.model.trainable_variables, self.model.non_trainable_variables
        return [[ops.convert_to_tensor(variable.numpy()) for variable in group] for group in groups]

    @cached_property
    def _identity(self) -> str:
        """All that the features depend on, beside the pixels."""
        config, normalize = self.plan.config, self.model.get_layer("normalize")
        facts = config.model_dump(include={"input": True, "layers": True, "head": {"pool", "dense", "activation"}})
        identity = hashlib.sha256(repr([facts, normalize.scale, normalize.offset, self.device]).encode())
        for layer in self.model.layers:
            for weight in sorted(layer.weights, key=lambda weight: weight.name):
                identity.update(weight.numpy().tobytes())
        return identity.hexdigest()
