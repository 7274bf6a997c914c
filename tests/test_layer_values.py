"""What the built layers compute, against a few lines of NumPy."""

import math

import numpy as np
import pytest
import tensorflow as tf
from conftest import layers_plan
from numpy.lib.stride_tricks import sliding_window_view

from builder.model.network import build_model

IMAGE = np.random.default_rng(0).normal(size=(9, 8, 4)).astype("float32")


def built(*layers, shape=IMAGE.shape):
    return build_model(layers_plan(shape, *layers))


def output(model, image=IMAGE):
    return model(image[None]).numpy()[0]


def patches(pads, window, stride, **padding):
    padded = np.pad(IMAGE, [*pads, (0, 0)], **padding)
    return sliding_window_view(padded, window, axis=(0, 1))[:: stride[0], :: stride[1]]


@pytest.mark.parametrize(("mode", "numpy_mode"), [("zero", "constant"), ("replicate", "edge"), ("reflect", "reflect")])
@pytest.mark.parametrize(
    ("stride", "dilation", "groups"), [((1, 1), 1, 1), ((2, 1), 1, 2), ((1, 1), 2, 1), ((2, 2), 1, 1)]
)
def test_convolution(mode, numpy_mode, stride, dilation, groups):
    options = f"stride: {list(stride)}, dilation: {dilation}, groups: {groups}, pad_mode: {mode}"
    model = built(f"conv: {{filters: 6, kernel: [3, 2], padding: 2, activation: none, {options}}}")
    windows = patches([(2, 2)] * 2, (2 * dilation + 1, dilation + 1), stride, mode=numpy_mode)
    parts = zip(
        np.split(windows[..., ::dilation, ::dilation], groups, 2),
        np.split(model.get_weights()[0], groups, 3),
        strict=True,
    )
    expected = np.concatenate([np.einsum("yxcij,ijcf->yxf", *part) for part in parts], axis=2)
    np.testing.assert_allclose(output(model), expected, atol=1e-5)


def test_depthwise():
    model = built("depthwise: {multiplier: 2, activation: none}")
    expected = np.einsum("yxcij,ijcm->yxcm", patches([(1, 1)] * 2, (3, 3), (1, 1)), model.get_weights()[0])
    np.testing.assert_allclose(output(model), expected.reshape(9, 8, 8), atol=1e-5)


@pytest.mark.parametrize(("padding", "expected"), [("same", [9, 6, 6, 4]), (1, [4, 6, 6, 9])])
def test_same_pads_after_and_a_number_pads_both_sides(padding, expected):
    model = built(f"conv: {{filters: 1, stride: 2, padding: {padding}, init: ones}}", shape=(4, 4, 1))
    assert output(model, np.ones((4, 4, 1))).flatten().tolist() == expected


@pytest.mark.parametrize(
    ("options", "pads", "fill", "reduce"),
    [
        ("type: max, padding: 1", [(1, 1), (1, 1)], -np.inf, np.max),
        ("type: max, padding: same", [(1, 1), (0, 1)], -np.inf, np.max),
        ("type: avg, padding: 1", [(1, 1), (1, 1)], 0, np.mean),
        ("type: avg, padding: same", [(1, 1), (0, 1)], np.nan, np.nanmean),
    ],
)
def test_pooling(options, pads, fill, reduce):
    expected = reduce(patches(pads, (3, 3), (2, 2), constant_values=fill), axis=(3, 4))
    np.testing.assert_allclose(output(built(f"pool: {{size: 3, stride: 2, {options}}}")), expected, atol=1e-6)


@pytest.mark.parametrize(
    "layer", ["depthwise: {dilation: 2", "depthwise: {stride: [2, 1]", "conv: {filters: 4, groups: 2"]
)
def test_gradients_of_the_rarer_convolutions(layer):
    """The layer is linear, so each gradient times its own variable gives the output back."""
    model, image = built(layer + ", activation: none, bias: false, pad_mode: edge}"), tf.constant(IMAGE[None])
    with tf.GradientTape() as tape:
        tape.watch(image)
        result = model(image)
        total = tf.reduce_sum(result * np.random.default_rng(1).normal(size=result.shape).astype("float32"))
    variables = [image, model.weights[0]]
    for gradient, variable in zip(tape.gradient(total, variables), variables, strict=True):
        assert np.sum(tf.convert_to_tensor(gradient) * variable) == pytest.approx(float(total), abs=1e-3)


def standardised(values, axis):
    return (values - values.mean(axis, keepdims=True)) / np.sqrt(values.var(axis, keepdims=True) + 1e-5)


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        ("activation: relu", IMAGE.clip(0)),
        ("sequence: [concat: [[], []], activation: none]", np.tile(IMAGE, 2)),
        ("sequence: [residual: {layers: [activation: none], repeat: 2}, activation: relu6]", (4 * IMAGE).clip(0, 6)),
        ("activation: leaky_relu", np.maximum(IMAGE, 0.2 * IMAGE)),
        ("activation: prelu", np.maximum(IMAGE, 0.25 * IMAGE)),
        ("activation: gelu", IMAGE * (1 + np.vectorize(math.erf)(IMAGE / 2**0.5)) / 2),
        ("activation: silu", IMAGE / (1 + np.exp(-IMAGE))),
        ("activation: sigmoid", 1 / (1 + np.exp(-IMAGE))),
        ("activation: tanh", np.tanh(IMAGE)),
        ("activation: softmax", np.exp(IMAGE) / np.exp(IMAGE).sum(2, keepdims=True)),
        ("activation: step", IMAGE > 0),
        ("global_pool: avg", IMAGE.mean((0, 1))),
        ("global_pool: max", IMAGE.max((0, 1))),
        ("norm: layer", standardised(IMAGE, 2)),
        ("norm: {type: group, groups: 2}", standardised(IMAGE.reshape(72, 2, 2), (0, 2)).reshape(IMAGE.shape)),
        ("conv: {filters: 4, init: identity, activation: none}", IMAGE),
        ("conv: {filters: 4, groups: 2, init: identity, activation: none}", IMAGE),
        ("depthwise: {init: identity, activation: none}", IMAGE),
        (
            "residual: {shortcut: pad, layers: [conv: {filters: 6, stride: 2, init: zeros}]}",
            np.pad(IMAGE[::2, ::2], [(0, 0), (0, 0), (0, 2)]),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_layers(layer, expected):
    np.testing.assert_allclose(output(built(layer)), expected, atol=2e-5)


def test_spatial_dropout_drops_whole_channels():
    kept = built("dropout: {rate: 0.5, spatial: true}")(np.ones((20, *IMAGE.shape)), training=True).numpy()
    assert set(kept.mean((1, 2)).flat) == {0, 2}


def ones(options=""):
    return f"conv: {{filters: 1, init: ones, {options}}}"


@pytest.mark.parametrize(
    "layers",
    [
        [ones("repeat: 3")],
        [ones("kernel: [5, 3], stride: 2"), "pool", ones("dilation: 2")],
        [ones("kernel: 4, padding: valid"), "pool: {type: avg, size: 3, stride: 2}", ones("kernel: 2")],
        [f"residual: {{shortcut: pad, layers: [{ones('stride: 2, padding: 1')}, {ones()}]}}", ones()],
        # The branches are not centred alike, so together they see more than either.
        [f"concat: [[{ones('stride: 2')}], [{ones('stride: 2, padding: 1')}]]", ones()],
    ],
)
def test_the_receptive_field_spans_the_pixels_that_reach_an_output(layers):
    size = 48
    plan = layers_plan((size, size, 1), *layers)
    model = build_model(plan)
    spans = []
    for lit_lines in (np.eye(size)[:, :, None].repeat(size, 2), np.eye(size)[:, None].repeat(size, 1)):
        maps = model(lit_lines[..., None]).numpy()
        reaching = np.flatnonzero(maps[:, maps.shape[1] // 2, maps.shape[2] // 2, 0])
        spans.append(reaching[-1] - reaching[0] + 1)
    assert plan.receptive_field == tuple(spans)
