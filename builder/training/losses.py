"""What each task asks of the output layer: its loss, and the scale of its targets."""

from typing import TypeAlias

import keras
import numpy as np
from keras import ops

from builder.data.dataset import Array
from builder.model.network import Tensor
from builder.spec import Config
from builder.spec.recipe import FLIP_EFFECTS


class Classification:
    def __init__(self, config: Config, targets: Array) -> None:
        self.is_softmax = config.task == "multiclass"
        self.smoothing = config.train.label_smoothing
        self.weights = None
        if config.train.class_weights == "balanced":
            # For a sigmoid, the classes are each output's no and yes.
            ones = targets.reshape(len(targets), -1).sum(0)
            counts = np.bincount(targets) if self.is_softmax else np.array([len(targets) - ones, ones])
            self.weights = (len(targets) / (len(counts) * counts.clip(1))).astype(np.float32)

    def losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        """One for each image."""
        if self.is_softmax:
            classes = logits.shape[-1]
            wanted = ops.one_hot(targets, classes) * (1 - self.smoothing) + self.smoothing / classes
            losses = -ops.sum(wanted * ops.log_softmax(logits), axis=-1)
            return losses if self.weights is None else losses * ops.take(self.weights, targets)
        truth = ops.reshape(ops.cast(targets, "float32"), logits.shape)
        losses = ops.softplus(logits) - logits * (truth * (1 - self.smoothing) + self.smoothing / 2)
        if self.weights is not None:
            losses *= (1 - truth) * self.weights[0] + truth * self.weights[1]
        return ops.mean(losses, axis=-1)

    def outputs(self, logits: Tensor) -> Tensor:
        return ops.softmax(logits) if self.is_softmax else ops.sigmoid(logits)

    def flipped(self, targets: Tensor, flips: Tensor) -> Tensor:
        return targets

    def start(self, output_layer: keras.Layer) -> None:
        pass

    def finish(self, output_layer: keras.Layer) -> None:
        pass


class Regression:
    """Trains on targets of unit spread, so that one recipe suits prices and probabilities alike."""

    def __init__(self, config: Config, targets: Array) -> None:
        assert config.head
        self.head = config.head
        self.activation = keras.activations.get(self.head.last_activation.replace("none", "linear"))
        effects = [FLIP_EFFECTS[effect] for effect in config.data.augment.flip_targets or ["keep"]]
        self.flip_factor, self.flip_offset = np.array(effects, np.float32).T
        targets = np.concatenate([targets, targets * self.flip_factor + self.flip_offset], dtype=np.float64)
        self.mean, spread = targets.mean(0), targets.std(0)
        # Only what can be folded into the output layer afterwards: relu has no shift, and tanh neither.
        can_shift = self.head.last_activation == "none" and self.head.bias
        self.shift = (self.mean * can_shift).astype(np.float32)
        self.scale = np.where((spread > 0) & (self.head.last_activation != "tanh"), spread, 1).astype(np.float32)

    def losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        wanted = (targets - self.shift) / self.scale
        values = self.activation(logits)
        if self.head.last_activation == "relu":  # one that is stuck at zero under a positive target must still learn
            values = ops.where(wanted > 0, logits, values)
        error = ops.abs(values - wanted)
        huber = ops.where(error < 1, 0.5 * error * error, error - 0.5)
        return ops.mean(huber if self.head.loss == "huber" else error * error, axis=-1)

    def outputs(self, logits: Tensor) -> Tensor:
        return self.activation(logits) * self.scale + self.shift

    def flipped(self, targets: Tensor, flips: Tensor) -> Tensor:
        return ops.where(flips[:, None] > 0, targets * self.flip_factor + self.flip_offset, targets)

    def start(self, output_layer: keras.Layer) -> None:
        if self.head.last_activation == "relu" and self.head.bias:
            output_layer.bias.assign(self.mean / self.scale / self.head.logit_scale)

    def finish(self, output_layer: keras.Layer) -> None:
        """Folds the scale into the layer, so that the saved model speaks in the targets' own units."""
        output_layer.kernel.assign(output_layer.kernel.numpy() * self.scale)
        if self.head.bias:
            output_layer.bias.assign(output_layer.bias.numpy() * self.scale + self.shift / self.head.logit_scale)


Objective: TypeAlias = Classification | Regression


def objective_for(config: Config, training_targets: Array) -> Objective:
    return (Regression if config.task == "regression" else Classification)(config, training_targets)
