"""The function that every format exports: raw pixels in, named numbers out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from builder.data.dataset import Array
from builder.export.card import Card
from builder.model.stored import copy_weights
from builder.tasks import task_named
from builder.tasks.decisions import ruled_columns
from builder.tasks.rules import UNFAMILIAR, Rule


@dataclass
class Served:
    model: keras.Model  # gives the outputs and the features
    card: Card
    references: Array | None = None  # typical features of the training images

    def __post_init__(self) -> None:
        self.model = _servable(self.model)

    def image_spec(self, dtype: str = "uint8") -> Any:
        return tf.TensorSpec((None, *self.card.input), dtype, name="image")

    def numbers(self, image: Any) -> dict[str, Any]:
        outputs, features = self.model(tf.cast(image, tf.float32), training=False)
        return self.named(outputs, features, self.card.outputs)

    def named(self, outputs: Any, features: Any, names: Mapping[str, str]) -> dict[str, Any]:
        """What follows from the network's results. `names` has the export's name for each answer that is wanted."""
        card, task = self.card, task_named(self.card.task)
        answers = {"outputs": outputs, "features": features}
        if self.references is not None and "distance" in names:
            cosines = tf.matmul(tf.math.l2_normalize(features, axis=1), self.references.T)
            answers["distance"] = 1 - tf.reduce_max(cosines, axis=1, keepdims=True)
        if "familiar" in names:
            is_unfamiliar = card.rule.refused(None, answers["distance"])[UNFAMILIAR]
            answers["familiar"] = 1 - tf.cast(is_unfamiliar[:, None], tf.float32)
        if "ruled" in names:
            answers["ruled"] = ruled_columns(task, card.rule, card.classes, answers, keras.ops)
        if card.has_answer_columns and "outputs" in names:
            answers["outputs"] = task.ruled(outputs, Rule(), card.classes, keras.ops)
        return {name: answers[key] for key, name in names.items()}


class GroupedConv2D(keras.layers.Conv2D):
    """Keras sends grouped convolutions through XLA, for their gradients' sake. ONNX and some servers have no XLA."""

    def convolution_op(self, inputs: Any, kernel: Any) -> Any:
        outputs = tf.nn.convolution(inputs, kernel, self.strides, self.padding.upper(), dilations=self.dilation_rate)
        # Without oneDNN, TensorFlow would fuse this with its bias into a kernel that cannot run it.
        return tf.ensure_shape(outputs, outputs.shape)


def _servable(model: keras.Model) -> keras.Model:
    """The same model, in layers that every runtime can run."""
    grouped = {layer.name: layer for layer in model.layers if type(layer) is keras.layers.Conv2D and layer.groups > 1}
    replacements = {name: GroupedConv2D.from_config(layer.get_config()) for name, layer in grouped.items()}
    for layer in model.layers:
        if isinstance(layer, keras.layers.Normalization):
            replacements[layer.name] = _as_rescaling(layer)
    if not replacements:
        return model
    copy = keras.models.clone_model(model, clone_function=lambda layer: replacements.get(layer.name, layer))
    copy_weights(model, copy, grouped)
    return copy


def _as_rescaling(norm: keras.layers.Normalization) -> keras.layers.Rescaling:
    """ONNX would make inputs of the tensors that this layer keeps outside its variables."""
    scale = 1 / np.maximum(np.sqrt(norm.adapt_variance.numpy()), keras.config.epsilon())
    return keras.layers.Rescaling(scale.tolist(), (-norm.adapt_mean.numpy() * scale).tolist(), name=norm.name)
