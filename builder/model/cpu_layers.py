"""Faster forms of stock layers, for TensorFlow on a CPU. They are never saved."""

import math
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from builder.model import cpu_kernels, fourier
from builder.model.network import Assembler, Tensor, update_moving_statistics
from builder.plan import Node


class FusedBatchNorm(keras.layers.BatchNormalization):
    """One oneDNN kernel each way, where Keras's layer makes a dozen passes over the feature map."""

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        if len(inputs.shape) != 4 or not inputs.shape.is_fully_defined():
            return super().call(inputs, training=training)
        scale = self.gamma.value if self.scale else tf.ones(inputs.shape[-1])
        offset = self.beta.value if self.center else tf.zeros(inputs.shape[-1])
        fused = partial(tf.raw_ops.FusedBatchNormV3, x=inputs, scale=scale, offset=offset, epsilon=self.epsilon)
        if not training:  # in this form, TensorFlow folds it into the convolution before it and the ReLU after it
            return fused(mean=self.moving_mean.value, variance=self.moving_variance.value, is_training=False)[0]
        if not self.trainable:
            return super().call(inputs, training=training)
        outputs, mean, variance, *_ = fused(mean=[], variance=[])
        count = math.prod(inputs.shape[:-1])
        variance *= (count - 1) / count  # the kernel applies Bessel's correction, and Keras does not
        update_moving_statistics(self, mean, variance)
        return outputs


class FourierConv2D(keras.layers.Conv2D):
    """Takes the way through the Fourier transform where that is the shorter one."""

    def convolution_op(self, inputs: Any, kernel: Any) -> Any:
        batch, height, width, depth = inputs.shape
        is_plain = (self.padding, self.strides, self.dilation_rate, self.groups) == ("same", (1, 1), (1, 1), 1)
        if not (
            is_plain and batch and fourier.is_worthwhile(batch, (height, width), self.kernel_size, depth, self.filters)
        ):
            return super().convolution_op(inputs, kernel)
        transforms = fourier.transforms((height, width), self.kernel_size)
        of_image, of_kernel, back = (tf.constant(matrix, inputs.dtype) for matrix in transforms)
        terms, pixels = of_image.shape
        by_pixel = tf.reshape(tf.transpose(inputs, (1, 2, 0, 3)), (pixels, -1))
        images = tf.matmul(of_image, by_pixel)
        filters = tf.matmul(of_kernel, tf.reshape(kernel, (-1, depth * self.filters)))
        products = tf.reshape(images, (terms, batch, depth)) @ tf.reshape(filters, (terms, depth, self.filters))
        outputs = tf.matmul(back, tf.reshape(products, (terms, -1)))
        return tf.transpose(tf.reshape(outputs, (height, width, batch, self.filters)), (2, 0, 1, 3))


class PointwiseConv2D(keras.layers.Conv2D):
    """A 1×1 convolution as the matrix product that it is, which spares oneDNN from rearranging the kernel."""

    has_gelu = False

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        depth = inputs.shape[-1]
        rows = tf.matmul(tf.reshape(inputs, (-1, depth)), tf.reshape(self.kernel.value, (depth, self.filters)))
        if self.use_bias:
            rows = tf.nn.bias_add(rows, self.bias.value)
        if self.has_gelu and training:
            rows = cpu_kernels.ACTIVATIONS["gelu"](rows)
        elif self.has_gelu:  # written just so, and with no gradient to keep, oneDNN makes it part of the product
            rows = (0.5 * rows) * (1.0 + tf.math.erf(rows * 0.5**0.5))
        return tf.reshape(rows, (-1, *inputs.shape[1:3], self.filters))


class FusedLayerNorm(keras.layers.LayerNormalization):
    def call(self, inputs: Any) -> Any:
        scale = self.gamma.value if self.scale else 1.0
        offset = self.beta.value if self.center else 0.0
        return cpu_kernels.layer_norm(inputs, scale, offset, self.epsilon)


class FastDepthwise(keras.layers.DepthwiseConv2D):
    def call(self, inputs: Any) -> Any:
        if self.dilation_rate != (1, 1) or self.depth_multiplier != 1 or not inputs.shape.is_fully_defined():
            return super().call(inputs)
        kernel = tf.cast(self.kernel.value, inputs.dtype)
        if self.kernel_size == self.strides == (1, 1):  # a layer scale
            outputs = cpu_kernels.scaled(inputs, tf.reshape(kernel, [-1]))
        else:
            outputs = cpu_kernels.depthwise(inputs, kernel, self.strides[0], self.padding.upper())
        return tf.nn.bias_add(outputs, tf.cast(self.bias.value, inputs.dtype)) if self.use_bias else outputs


class FastRelu(keras.layers.ReLU):
    def call(self, inputs: Any, training: bool | None = None) -> Any:
        # In prediction, TensorFlow folds its own into the layer before.
        return cpu_kernels.bfloat16_relu(inputs) if training and inputs.dtype == tf.bfloat16 else tf.nn.relu(inputs)


class CpuAssembler(Assembler):
    batch_norm_layer = FusedBatchNorm
    layer_norm_layer = FusedLayerNorm
    depthwise_layer = FastDepthwise

    def conv_layer(self, filters: int | None, **options: Any) -> keras.Layer:
        is_pointwise = (options["kernel_size"], options["strides"], options["groups"]) == ((1, 1), (1, 1), 1)
        return (PointwiseConv2D if is_pointwise else FourierConv2D)(filters, **options)

    def layer(self, node: Node, inputs: list[Tensor], activation: str) -> Tensor:
        x = super().layer(node, inputs, "none")
        made = x._keras_history.operation
        if isinstance(made, PointwiseConv2D) and activation == "gelu":
            made.has_gelu = True
            return x
        return x if activation == "none" else self.activation(activation, x, self.named(node, activation))

    def activation(self, name: str, x: Tensor, named: dict[str, str]) -> Tensor:
        if name == "relu":
            return FastRelu(**named)(x)
        if name in cpu_kernels.ACTIVATIONS:
            return keras.layers.Activation(cpu_kernels.ACTIVATIONS[name], **named)(x)
        return super().activation(name, x, named)
