"""Each image's loss, from the logits."""

from typing import Any

from keras import ops


def image_losses(logits: Any, targets: Any, label_smoothing: float) -> Any:
    classes = logits.shape[-1]
    wanted = ops.one_hot(targets, classes) * (1 - label_smoothing) + label_smoothing / classes
    return -ops.sum(wanted * ops.log_softmax(logits), axis=-1)
