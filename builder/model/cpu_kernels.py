"""Operations that TensorFlow does slowly on a CPU, each with its gradient.

XLA is slow at convolutions on a CPU, but it turns a chain of passes over memory into one. So it gets only those.
"""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

Tensor = Any
in_one_pass = tf.function(jit_compile=True, autograph=False)


def _in_float32(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """One pass that reads and writes the tensors' own type, and rounds only at the end."""

    def widened(*tensors: Tensor) -> Tensor:
        return tf.cast(function(*(tf.cast(tensor, tf.float32) for tensor in tensors)), tensors[0].dtype)

    return in_one_pass(widened)  # type: ignore[no-any-return]


def _activation(value: Callable[[Tensor], Tensor], slope: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    forwards = _in_float32(value)
    backwards = _in_float32(lambda x, upstream: upstream * slope(x))

    @tf.custom_gradient
    def activation(x: Tensor) -> Any:
        return forwards(x), lambda upstream: backwards(x, upstream)

    return activation  # type: ignore[no-any-return]


def _normal_cdf(x: Tensor) -> Tensor:
    return 0.5 + 0.5 * tf.math.erf(x * 0.5**0.5)


def _normal_density(x: Tensor) -> Tensor:
    return tf.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)


def _hard_sigmoid(x: Tensor) -> Tensor:
    return tf.clip_by_value(x / 6 + 0.5, 0, 1)


def _hard_sigmoid_slope(x: Tensor) -> Tensor:
    return tf.where(tf.abs(x) < 3, 1 / 6, 0.0)


ACTIVATIONS = {
    "gelu": _activation(lambda x: x * _normal_cdf(x), lambda x: _normal_cdf(x) + x * _normal_density(x)),
    "hard_swish": _activation(lambda x: x * _hard_sigmoid(x), lambda x: _hard_sigmoid(x) + x * _hard_sigmoid_slope(x)),
    "silu": _activation(lambda x: x * tf.sigmoid(x), lambda x: tf.sigmoid(x) * (1 + x * (1 - tf.sigmoid(x)))),
}


def _flat(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For tensors of one shape. XLA may not vectorise a loop whose last axis is short."""
    return lambda *tensors: tf.reshape(function(*(tf.reshape(each, [-1]) for each in tensors)), tf.shape(tensors[0]))


def _bits(x: Tensor) -> Tensor:
    """As whole numbers, which have the same sign, and need no widening and rounding."""
    return tf.bitcast(x, tf.int16)


_rectified = _flat(in_one_pass(lambda x: tf.bitcast(tf.maximum(_bits(x), 0), x.dtype)))
_where_positive = _flat(in_one_pass(lambda x, upstream: tf.where(_bits(x) > 0, upstream, tf.zeros_like(upstream))))


@tf.custom_gradient
def bfloat16_relu(x: Tensor) -> Any:
    rectified = _rectified(x)
    return rectified, lambda upstream: _where_positive(rectified, upstream)


scaled = _in_float32(lambda x, factors: x * factors)


@in_one_pass
def layer_norm(x: Tensor, scale: Tensor, offset: Tensor, epsilon: float) -> Tensor:
    wide = tf.cast(x, tf.float32)
    centred = wide - tf.reduce_mean(wide, -1, keepdims=True)
    variance = tf.reduce_mean(centred * centred, -1, keepdims=True)
    return tf.cast(centred * tf.math.rsqrt(variance + epsilon) * scale + offset, x.dtype)


def depthwise(inputs: Tensor, kernel: Tensor, stride: int, padding: str) -> Tensor:
    """oneDNN's own gradients are fifty times slower than its forward pass in bfloat16, and for wide kernels."""
    strides = [1, stride, stride, 1]
    size = kernel.shape[0]
    is_mirrored = stride == 1 and padding == "SAME" and size % 2 == 1 and kernel.shape[1] % 2 == 1

    def input_gradient(kernel: Tensor, upstream: Tensor) -> Tensor:
        if is_mirrored:  # the same convolution again, with the kernel turned round
            return tf.nn.depthwise_conv2d(upstream, tf.reverse(kernel, (0, 1)), strides, padding)
        kernel, upstream = tf.cast(kernel, tf.float32), tf.cast(upstream, tf.float32)
        return tf.nn.depthwise_conv2d_backprop_input(inputs.shape, kernel, upstream, strides, padding)

    def kernel_gradient(x: Tensor, upstream: Tensor) -> Tensor:
        x, upstream = tf.cast(x, tf.float32), tf.cast(upstream, tf.float32)
        # Padding that is given in numbers gets TensorFlow's own kernel, and not oneDNN's.
        pads = padding if size <= 3 else _pads_in_numbers(x.shape[1:3], kernel.shape[:2], stride, padding)
        return tf.nn.depthwise_conv2d_backprop_filter(x, kernel.shape, upstream, strides, pads)

    @tf.custom_gradient
    def convolve(x: Tensor, kernel: Tensor) -> Any:
        def gradients(upstream: Tensor) -> tuple[Tensor, Tensor]:
            return tf.cast(input_gradient(kernel, upstream), x.dtype), tf.cast(kernel_gradient(x, upstream), x.dtype)

        return tf.nn.depthwise_conv2d(x, kernel, strides, padding), gradients

    return convolve(inputs, kernel)


def _pads_in_numbers(sides: Any, window: Any, stride: int, padding: str) -> list[list[int]]:
    pads = []
    for side, size in zip(sides, window, strict=True):
        total = 0 if padding == "VALID" else max((math.ceil(side / stride) - 1) * stride + size - side, 0)
        pads.append([total // 2, total - total // 2])
    return [[0, 0], *pads, [0, 0]]
