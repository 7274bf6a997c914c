"""Starting weights. Those that Keras lacks are assigned after building, so the saved model stays stock."""

from typing import Any

import keras
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

FIXED = ("zeros", "ones")
WHITENING_EPSILON = 5e-4  # keeps directions with almost no variance from being blown up


def initializer(name: str, seed: int | None = None) -> Any:
    if name in ("fan_in_uniform", "identity", "whiten"):  # ±1/√fan-in, which is PyTorch's default
        return keras.initializers.VarianceScaling(1 / 3, "fan_in", "uniform", seed)
    if name == "unit_normal":
        return keras.initializers.RandomNormal(stddev=1, seed=seed)
    return keras.initializers.get({"class_name": name, "config": {} if name in FIXED else {"seed": seed}})


def start_as_identity(layer: keras.Layer) -> None:
    """Make the first filters pass their channel through. Any further filters stay random."""
    kernel = np.array(layer.kernel.numpy())
    height, width, depth, filters = kernel.shape
    centre = (height - 1) // 2, (width - 1) // 2
    if isinstance(layer, keras.layers.DepthwiseConv2D):
        kernel[..., 0] = 0
        kernel[(*centre, slice(None), 0)] = 1
    else:
        per_group = filters // layer.groups
        for start in range(0, filters, per_group):
            for channel in range(min(depth, per_group)):
                kernel[..., start + channel] = 0
                kernel[(*centre, channel, start + channel)] = 1
    layer.kernel.assign(kernel)


def start_as_whitening(layer: keras.Layer, images: NDArray[np.float32]) -> None:
    """Filters that decorrelate the patches of normalised images, and their negatives for the activation."""
    height, width, depth, _ = layer.kernel.shape
    views = sliding_window_view(images, (height, width, depth), axis=(1, 2, 3))
    size = height * width * depth
    covariance = np.zeros((size, size))
    for chunk in np.array_split(views, max(1, views.size // 2**22)):
        patches = chunk.reshape(-1, size)
        covariance += patches.T @ patches
    variances, directions = np.linalg.eigh(covariance / (views.size // size))
    filters = (directions / np.sqrt(variances.clip(0) + WHITENING_EPSILON)).reshape(height, width, depth, size)
    layer.kernel.assign(np.concatenate([filters, -filters], axis=-1).astype(np.float32))
