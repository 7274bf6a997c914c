"""Faster forms of stock layers, for JAX on a GPU. They are never saved."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import keras

from builder.model.network import Assembler, Tensor, update_moving_statistics

OVER_MAPS = (0, 1, 2)


@partial(jax.custom_vjp, nondiff_argnums=(3,))
def _normalised(x: Tensor, scale: Tensor, offset: Tensor, epsilon: float) -> Any:
    """With the batch's mean and variance, which pass no gradient."""
    return _normalise(x, scale, offset, epsilon)[0]


def _normalise(x: Tensor, scale: Tensor, offset: Tensor, epsilon: float) -> Any:
    wide = x.astype(jnp.float32)
    mean = wide.mean(OVER_MAPS)
    variance = jnp.maximum(jnp.square(wide).mean(OVER_MAPS) - mean * mean, 0)  # in the same pass as the mean
    factor = jax.lax.rsqrt(variance + epsilon)
    outputs = ((wide - mean) * (factor * scale) + offset).astype(x.dtype)
    return (outputs, mean, variance), (x, mean, factor, scale)


def _norm_gradients(_: float, kept: Any, upstreams: Any) -> Any:
    x, mean, factor, scale = kept
    upstream, standardised = upstreams[0].astype(jnp.float32), (x.astype(jnp.float32) - mean) * factor
    of_offset, of_scale = upstream.sum(OVER_MAPS), (upstream * standardised).sum(OVER_MAPS)
    count = math.prod(x.shape[:-1])
    of_x = (upstream - of_offset / count - standardised * (of_scale / count)) * (factor * scale)
    return of_x.astype(x.dtype), of_scale, of_offset


_normalised.defvjp(_normalise, _norm_gradients)


class OnePassBatchNorm(keras.layers.BatchNormalization):
    def call(self, inputs: Any, training: bool | None = None) -> Any:
        if not (training and self.trainable and inputs.ndim == 4):
            return super().call(inputs, training=training)
        scale = self.gamma.value if self.scale else jnp.ones(inputs.shape[-1])
        offset = self.beta.value if self.center else jnp.zeros(inputs.shape[-1])
        outputs, mean, variance = _normalised(inputs, scale, offset, self.epsilon)
        update_moving_statistics(self, mean, variance)
        return outputs


@jax.custom_gradient
def _max_of_four(x: Tensor) -> Any:
    """It keeps only which corner won, where XLA's own gradient would search the whole map again."""
    count, height, width, channels = x.shape
    rows, columns = height // 2, width // 2
    tiles = x[:, : 2 * rows, : 2 * columns].reshape(count, rows, 2, columns, 2, channels)
    a, b, c, d = (tiles[:, :, row, :, column] for row in range(2) for column in range(2))
    largest = jnp.maximum(jnp.maximum(a, b), jnp.maximum(c, d))
    winner = jnp.where(a == largest, 0, jnp.where(b == largest, 1, jnp.where(c == largest, 2, 3))).astype(jnp.int8)
    largest, winner = jax.lax.optimization_barrier((largest, winner))  # or XLA would work them out again

    def gradient(upstream: Tensor) -> Tensor:
        corners = jnp.arange(4, dtype=jnp.int8).reshape(2, 1, 2, 1)
        spread = jnp.where(winner[:, :, None, :, None] == corners, upstream[:, :, None, :, None], 0)
        spread = spread.reshape(count, 2 * rows, 2 * columns, channels)
        return jnp.pad(spread, ((0, 0), (0, height % 2), (0, width % 2), (0, 0)))

    return largest, gradient


class IndexedMaxPool(keras.layers.MaxPooling2D):
    def call(self, inputs: Any) -> Any:
        is_plain = (self.pool_size, self.strides, self.padding) == ((2, 2), (2, 2), "valid")
        return _max_of_four(inputs) if is_plain else super().call(inputs)


def _normal_cdf(x: Tensor) -> Tensor:
    return 0.5 + 0.5 * jax.lax.erf(x * 0.5**0.5)


@jax.custom_gradient
def _gelu(x: Tensor) -> Any:
    """By erf, which takes a GPU fewer steps than the erfc of JAX's own."""

    def gradient(upstream: Tensor) -> Tensor:
        wide = x.astype(jnp.float32)
        slope = _normal_cdf(wide) + wide * jnp.exp(-0.5 * wide * wide) / math.sqrt(2 * math.pi)
        return (upstream.astype(jnp.float32) * slope).astype(x.dtype)

    wide = x.astype(jnp.float32)
    return (wide * _normal_cdf(wide)).astype(x.dtype), gradient


class GpuAssembler(Assembler):
    batch_norm_layer = OnePassBatchNorm
    max_pool_layer = IndexedMaxPool

    def activation(self, name: str, x: Tensor, named: dict[str, str]) -> Tensor:
        return keras.layers.Activation(_gelu, **named)(x) if name == "gelu" else super().activation(name, x, named)
