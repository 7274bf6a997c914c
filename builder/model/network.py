"""Builds a plan from stock Keras layers, so that the saved model loads without this package.

Keras is given hyperparameters only. It works out every shape and weight itself, or the check could not fail.
"""

import random
import re
import sys
from collections.abc import Mapping
from typing import Any, TypeAlias, assert_never

import keras
import numpy as np
from keras import layers, ops

from builder.model.initializers import FIXED, initializer, start_as_identity
from builder.plan.graph import Add, Dense, Flatten, Input, Join, Multiply, Node, PadShortcut, Plan
from builder.plan.size import refuse_oversized
from builder.plan.windows import Window, cuts_after_valid, keras_padding, overhang_factors, windows
from builder.spec.layers import (
    Activation,
    BatchNorm,
    Conv,
    Crop,
    Depthwise,
    Dropout,
    FixedNorm,
    GlobalPool,
    GroupNorm,
    LayerNorm,
    LayerScale,
    Pad,
    Pool,
    Rescale,
    Shuffle,
    Slice,
    StochasticDepth,
    Transposed,
    Upsample,
)
from builder.spec.recipe import Normalize

Tensor: TypeAlias = Any
OUTPUT_LAYER = "output"
EAGER_BATCH = 2  # given one image outside a graph, oneDNN on AVX2 takes a kernel that is 500 times slower


def build_model(plan: Plan, normalize: Normalize | None = None, seed: int | None = None) -> keras.Model:
    """A float32 model. With `normalize` it takes raw pixels in 0..255."""
    return Assembler().model(plan, normalize, seed)


def features_of(model: keras.Model, plan: Plan) -> Tensor:
    return result_of({layer.name: layer for layer in model.layers}, plan.features)


def result_of(model_layers: Mapping[str, keras.Layer], node: Node, *, activated: bool = True) -> Tensor:
    """The node's output, after any helper layers that follow the one of its own name."""
    helpers = (node.activation, "crop", "edges") if activated else ("crop",)
    names = (f"{node.name}_{helper}" for helper in helpers)
    return model_layers[next((name for name in names if name in model_layers), node.name)].output


def update_moving_statistics(norm: layers.BatchNormalization, mean: Tensor, variance: Tensor) -> None:
    """For the faster forms of batch norm, which work out a batch's statistics themselves."""
    norm.moving_mean.assign(norm.moving_mean.value * norm.momentum + mean * (1 - norm.momentum))
    norm.moving_variance.assign(norm.moving_variance.value * norm.momentum + variance * (1 - norm.momentum))


class Assembler:
    """Each node becomes one layer of the same name, with weightless helpers around it where needed."""

    batch_norm_layer = layers.BatchNormalization
    layer_norm_layer = layers.LayerNormalization
    depthwise_layer = layers.DepthwiseConv2D
    max_pool_layer = layers.MaxPooling2D

    def __init__(self, precision: str = "float32") -> None:
        self.precision = precision

    def conv_layer(self, filters: int | None, **options: Any) -> keras.Layer:
        return layers.Conv2D(filters, **options)

    def model(self, plan: Plan, normalize: Normalize | None, seed: int | None = 0) -> keras.Model:
        """Without a seed, Keras draws from Python's generator, as it does for a model of the user's own."""
        refuse_oversized(plan)
        self._seeds = None if seed is None else random.Random(seed)
        # Keras walks the graph recursively.
        sys.setrecursionlimit(max(sys.getrecursionlimit(), 400 + 8 * len(plan.layers)))
        image = x = keras.Input(plan.input.output, name="image")
        if normalize:
            scale = [1 / (255 * std) for std in normalize.std]
            offset = [-mean / std for mean, std in zip(normalize.mean, normalize.std, strict=True)]
            x = layers.Rescaling(scale, offset, name="normalize", dtype="float32")(x)
        tensors = {plan.input: x}
        for node in plan.layers:
            inputs = [tensors[source] for source in node.inputs]
            if node is plan.last and plan.config.head:
                x = self.output(self.layer(node, inputs, "none"), node, plan.config.head.logit_scale)
            else:
                x = self.layer(node, inputs, node.activation)
            tensors[node] = x
        if x is image:
            x = layers.Identity(name=OUTPUT_LAYER)(x)
        # TensorFlow makes a scope of the name, and takes few characters there.
        name = re.sub(r"[^\w.-]+", "_", plan.config.name, flags=re.ASCII).strip("_-") or "model"
        model = keras.Model(image, x, name=name)
        if plan.config.train.freeze_body:
            body = {node.name for node in plan.layers if not node.in_head}
            for layer in model.layers:
                if layer.name in body:
                    layer.trainable = False  # which also keeps batch norm in inference mode
        return model

    def next_seed(self) -> int | None:
        return self._seeds.randint(1, 10**9) if self._seeds else None

    def initializer(self, name: str) -> Any:
        return initializer(name, None if name in FIXED else self.next_seed())

    def named(self, node: Node, helper: str = "") -> dict[str, str]:
        return {"name": f"{node.name}_{helper}" if helper else node.name, "dtype": self.precision}

    def averaging(self, node: Node) -> dict[str, str]:
        """For a mean over a whole map. In float16, a count of 256 × 256 is infinite, and no gradient would pass."""
        return self.named(node) | ({"dtype": "float32"} if self.precision == "mixed_float16" else {})

    def layer(self, node: Node, inputs: list[Tensor], activation: str) -> Tensor:
        operation, x, named = node.operation, inputs[0], self.named(node)
        match operation:
            case Conv() | Depthwise():
                x = self.convolution(node, operation, x)
            case Pool():
                x = self.pooling(node, operation, x)
            case GlobalPool():
                pool = layers.GlobalMaxPooling2D if operation.type == "max" else layers.GlobalAveragePooling2D
                x = pool(keepdims=operation.keep_dims, **self.averaging(node))(x)
            case BatchNorm():
                x = self.batch_norm(node, operation, x)
            case LayerNorm():
                x = self.layer_norm_layer(**_norm_options(operation), **named)(x)
            case GroupNorm():
                x = layers.GroupNormalization(operation.groups, **_norm_options(operation), **named)(x)
            case FixedNorm():
                x = layers.Normalization(**named)(x)
            case Transposed():
                x = self.transposed(node, operation, x)
            case Upsample():
                x = layers.UpSampling2D(operation.size, interpolation=operation.interpolation, **named)(x)
            case Pad():
                x = layers.ZeroPadding2D(operation.sides, **named)(x)
            case Crop():
                x = layers.Cropping2D(operation.sides, **named)(x)
            case Shuffle():
                order = np.arange(x.shape[-1]).reshape(operation.groups, -1).T.flatten()
                x = layers.Identity(**named)(ops.take(x, order.tolist(), axis=len(x.shape) - 1))
            case Slice():
                x = layers.Identity(**named)(ops.take(x, list(range(*operation.channels)), axis=len(x.shape) - 1))
            case LayerScale():  # the one stock layer that has just a factor for each channel
                start = keras.initializers.Constant(operation.init)
                x = self.depthwise_layer(1, use_bias=False, depthwise_initializer=start, **named)(x)
            case Rescale():
                scale, offset = (
                    list(each) if len(each) > 1 else each[0] for each in (operation.scale, operation.offset)
                )
                x = layers.Rescaling(scale, offset, **named)(x)
            case StochasticDepth():
                whole_images = None, *[1] * len(x.shape[1:])
                x = layers.Dropout(operation.rate, whole_images, self.next_seed(), **named)(x)
            case Multiply():
                x = layers.Multiply(**named)(inputs)
            case Activation(slope=float() as slope):
                x = layers.LeakyReLU(slope, **named)(x)
            case Activation(type="prelu"):
                start = keras.initializers.Constant(0.25)
                x = layers.PReLU(start, shared_axes=[1, 2] if len(x.shape) == 4 else None, **named)(x)
            case Activation():
                x = self.activation(operation.type, x, named)
            case Dropout():
                dropout = layers.SpatialDropout2D if operation.spatial else layers.Dropout
                x = dropout(operation.rate, seed=self.next_seed(), **named)(x)
            case Flatten():
                x = layers.Flatten(**named)(x)
            case Dense(units, bias, init):
                x = layers.Dense(units, use_bias=bias, kernel_initializer=self.initializer(init), **named)(x)
            case Add():
                x = layers.Add(**named)(inputs)
            case Join():
                x = layers.Concatenate(**named)(inputs)
            case PadShortcut(stride, extra_channels):
                x = layers.AveragePooling2D(1, stride, **self.named(node, "stride"))(x)  # faster than slicing
                x = ops.pad(x, [(0, 0), (0, 0), (0, 0), (0, extra_channels)])
                x = layers.Identity(**named)(x)
            case Input():
                pass
            case _:
                assert_never(operation)
        return x if activation == "none" else self.activation(activation, x, self.named(node, activation))

    def activation(self, name: str, x: Tensor, named: dict[str, str]) -> Tensor:
        if name == "step":
            return ops.sign(layers.Activation("relu", **named)(x))
        return layers.Activation("linear" if name == "none" else name, **named)(x)

    def output(self, logits: Tensor, node: Node, logit_scale: float) -> Tensor:
        if logit_scale != 1:
            logits = layers.Rescaling(logit_scale, name="logit_scale", dtype="float32")(logits)
        return self.activation(node.activation, logits, {"name": OUTPUT_LAYER, "dtype": "float32"})

    def batch_norm(self, node: Node, norm: BatchNorm, x: Tensor) -> Tensor:
        return self.batch_norm_layer(momentum=norm.momentum, **_norm_options(norm), **self.named(node))(x)

    def transposed(self, node: Node, conv: Transposed, x: Tensor) -> Tensor:
        options = {"use_bias": conv.has_bias, "kernel_initializer": self.initializer(conv.init), **self.named(node)}
        padding = "same" if conv.padding == "same" else "valid"
        x = layers.Conv2DTranspose(conv.filters, conv.kernel, conv.stride, padding, **options)(x)
        cuts = cuts_after_valid(conv)
        return layers.Cropping2D(cuts, **self.named(node, "crop"))(x) if cuts else x

    def convolution(self, node: Node, conv: Conv | Depthwise, x: Tensor) -> Tensor:
        axes = windows(conv, x.shape[1:])
        padding = keras_padding(axes) if conv.pad_mode == "zero" else None
        if padding is None:
            x = self.padded(node, x, axes, conv.pad_mode)
        options = {
            "kernel_size": conv.kernel,
            "strides": conv.stride,
            "padding": padding or "valid",
            "dilation_rate": conv.dilation,
            "use_bias": conv.has_bias,
            **self.named(node),
        }
        start = self.initializer(conv.init)
        if isinstance(conv, Conv):
            layer = self.conv_layer(conv.filters, groups=conv.groups, kernel_initializer=start, **options)
        elif conv.stride[0] == conv.stride[1]:
            layer = self.depthwise_layer(depth_multiplier=conv.multiplier, depthwise_initializer=start, **options)
        else:  # TensorFlow's depthwise kernel takes square strides only
            depth = x.shape[-1]
            layer = layers.Conv2D(depth * conv.multiplier, groups=depth, kernel_initializer=start, **options)
        x = layer(x)
        if conv.init == "identity":
            start_as_identity(layer)
        if conv.frozen and conv.bias_epochs:
            layer.kernel.trainable = False
        elif conv.frozen:
            layer.trainable = False
        return x

    def pooling(self, node: Node, pool: Pool, x: Tensor) -> Tensor:
        axes = windows(pool, x.shape[1:])
        padding = "same" if pool.padding == "same" else "valid"
        if padding == "valid" and any(any(axis.pads) for axis in axes):
            # Padding must never win a maximum: repeat the edge, or use zeros where nothing is below them.
            zeros_are_safe = pool.type == "avg" or node.inputs[0].activation in ("relu", "relu6")
            x = self.padded(node, x, axes, "zero" if zeros_are_safe else "edge")
        layer = self.max_pool_layer if pool.type == "max" else layers.AveragePooling2D
        x = layer(pool.size, pool.stride, padding, **self.named(node))(x)
        factors = overhang_factors(axes) if pool.type == "avg" else None
        return layers.Rescaling(factors, **self.named(node, "edges"))(x) if factors else x

    def padded(self, node: Node, x: Tensor, axes: tuple[Window, ...], mode: str) -> Tensor:
        pads = [axis.pads for axis in axes]
        if mode == "zero":
            return layers.ZeroPadding2D(pads, **self.named(node, "pad"))(x)
        if mode == "reflect":
            return ops.pad(x, [(0, 0), *pads, (0, 0)], mode="reflect")
        for axis, (before, after) in enumerate(pads, start=1):  # TensorFlow has no edge mode
            if before or after:
                size = x.shape[axis]
                x = ops.take(x, [0] * before + list(range(size)) + [size - 1] * after, axis=axis)
        return x


def _norm_options(norm: BatchNorm | LayerNorm | GroupNorm) -> dict[str, Any]:
    return {"epsilon": norm.epsilon, "scale": norm.scale, "center": norm.center}
