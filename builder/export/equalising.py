"""Evens out the ranges of a map's channels before it is quantised, without changing what the network computes.

An int8 map has one step size for all its channels, so a single large channel leaves the others only a few steps.
Dividing that channel where it is made, and multiplying its weights where it is read, gives them back.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import keras
import numpy as np

from builder.data.dataset import Array, Split, filled_up
from builder.model.network import EAGER_BATCH, result_of
from builder.plan import Node, Plan
from builder.spec.layers import Activation, BatchNorm, Conv, Depthwise

IMAGES = 64
PASSING = ("add", "pool", "global_pool", "dropout", "stochastic_depth", "pad", "crop", "upsample", "activation")
PROPORTIONAL = ("none", "relu", "leaky_relu")  # f(x / s) is f(x) / s
LEAST_DIVISOR = 0.25  # a channel that the images hardly used may be livelier on others


class Stream(NamedTuple):
    """Maps that carry the same channels."""

    makers: list[Node]
    maps: list[Node]
    readers: list[Node]


def equalise(plan: Plan, model: keras.Model, images: Split) -> None:
    """Changes the model's weights. Its outputs and its features stay the same, but for rounding."""
    streams = [stream for stream in _streams(plan) if _can_scale(stream) and plan.features not in stream.maps]
    ranges = _ranges(model, [node for stream in streams for node in stream.maps], images.sample(IMAGES))
    for stream in streams:
        divisors = _divisors(model, stream, np.max([ranges[node] for node in stream.maps], axis=0))
        for maker in stream.makers:
            for weight in model.get_layer(maker.name).weights:
                if weight.name in ("gamma", "beta", "kernel", "bias"):
                    channels_last = weight.numpy().reshape(-1, len(divisors))
                    weight.assign((channels_last / divisors).reshape(weight.shape))
        for reader in stream.readers:
            kernel = model.get_layer(reader.name).kernel
            kernel.assign(kernel.numpy() * divisors[:, None])


def _streams(plan: Plan) -> Iterator[Stream]:
    members: dict[Node, list[Node]] = {plan.input: [plan.input]}
    readers: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in plan.layers:
        joined = [node]
        for source in node.inputs:
            if node.type not in PASSING:
                readers[source].append(node)
            elif source not in joined:
                joined += members[source]
        members.update(dict.fromkeys(joined, joined))
    for maps in {id(joined): joined for joined in members.values()}.values():
        makers = [node for node in maps if node.type not in PASSING]
        yield Stream(makers, maps, [reader for node in maps for reader in readers[node]])


def _can_scale(stream: Stream) -> bool:
    def is_maker(node: Node) -> bool:
        is_norm = isinstance(node.operation, BatchNorm) and node.operation.scale
        return is_norm or isinstance(node.operation, Conv | Depthwise) or node.type == "dense"

    def is_reader(node: Node) -> bool:
        if isinstance(node.operation, Depthwise):
            return node.operation.stride[0] == node.operation.stride[1]  # any other is built as a grouped layer
        return (isinstance(node.operation, Conv) and node.operation.groups == 1) or node.type == "dense"

    def is_proportional(node: Node) -> bool:
        own = node.operation.type if isinstance(node.operation, Activation) else "none"
        return own in PROPORTIONAL and node.activation in PROPORTIONAL

    is_read = bool(stream.readers) and all(map(is_reader, stream.readers))
    return is_read and all(map(is_maker, stream.makers)) and all(map(is_proportional, stream.maps))


def _ranges(model: keras.Model, nodes: list[Node], images: Split) -> dict[Node, Array]:
    """Each channel's largest size."""
    if not nodes:
        return {}
    layers = {layer.name: layer for layer in model.layers}
    maps = [result_of(layers, node) for node in nodes]
    sizes = [keras.ops.max(keras.ops.abs(each), axis=tuple(range(len(each.shape) - 1))) for each in maps]
    probe = keras.Model(model.input, sizes)
    found = [
        keras.tree.flatten(probe(filled_up(batch, EAGER_BATCH).astype(np.float32))) for batch in images.batches(16)
    ]
    return {node: np.max([batch[index] for batch in found], axis=0) for index, node in enumerate(nodes)}


def _divisors(model: keras.Model, stream: Stream, ranges: Array) -> Array:
    """A depthwise reader has a step for each channel, and takes all of a range. Any other shares it with the map."""
    kernels = [model.get_layer(reader.name).kernel.numpy() for reader in stream.readers if reader.type != "depthwise"]
    weights = list(map(_weight_shares, kernels))
    divisors = np.sqrt(ranges / np.max(weights, axis=0).clip(1e-3)) if weights else ranges
    usual = np.median(divisors[divisors > 0]) if divisors.any() else 1
    return np.asarray(np.maximum(divisors / usual, LEAST_DIVISOR), np.float32)


def _weight_shares(kernel: Array) -> Array:
    """For each input channel, how near its weights come to the largest of any output."""
    sizes = np.abs(kernel).reshape(-1, *kernel.shape[-2:]).max(axis=0)
    return np.asarray((sizes / sizes.max(axis=0).clip(1e-12)).max(axis=1))
