"""Each image's features, computed once for given weights and then kept in the cache."""

import hashlib
from functools import cached_property

import keras
import numpy as np
from keras import ops

from builder.data.cache import remembered
from builder.data.dataset import Array, Images, Split, filled_up
from builder.model.network import EAGER_BATCH, Tensor, features_of
from builder.model.pretrained import load_timm_weights
from builder.model.stored import copy_weights
from builder.plan import Plan, make_plan
from builder.runs.record import Device
from builder.runs.run import Run
from builder.support.interrupts import stop_if_interrupted
from builder.support.progress import SILENT, Progress
from builder.training.devices import backend, choose_device, inference_batch_size


class Extractor:
    """For a model whose weights below the output layer do not change while this is in use."""

    def __init__(self, plan: Plan, model: keras.Model, device: Device) -> None:
        self.plan, self.device = plan, device
        self.model = keras.Model(model.input, features_of(model, plan))
        self.batch_size = max(EAGER_BATCH, inference_batch_size(plan, device))
        self._forward = backend().compiled(self._features, device)

    @classmethod
    def of(cls, run: Run, trained: keras.Model | None) -> "Extractor":
        """With the trained model's weights, or else with the ImageNet weights that the run started from."""
        plan = make_plan(run.config.with_train(device="auto", devices=1, precision="auto"))
        device = choose_device(plan)
        model = backend().assembler(device).model(plan, run.record.data.normalize)
        if trained is None:
            load_timm_weights(model, plan, str(run.config.train.start_from))
        else:
            copy_weights(trained, model, [node.name for node in plan.layers if node.account.params])
        return cls(plan, model, device)

    def __call__(self, split: Split, progress: Progress = SILENT) -> Array:
        pixels = hashlib.sha256()
        for images in split.batches(self.batch_size):
            pixels.update(np.ascontiguousarray(images).data)
        return remembered(f"features {self._identity} {pixels.hexdigest()}", lambda: self._computed(split, progress))

    def of_batch(self, images: Images) -> Array:
        filled = filled_up(images, self.batch_size)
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
