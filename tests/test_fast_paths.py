"""Each fast path gives the outputs, gradients and statistics of the plain one."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from conftest import TINY, layers_plan, plan_of, python, weights_of, write

from builder.data import load_dataset
from builder.errors import Interrupted
from builder.model import fourier
from builder.model.cpu_layers import CpuAssembler
from builder.model.network import build_model
from builder.runs.predictor import Predictor
from builder.support.hardware import processor_flags
from builder.trained import trained_model
from builder.training.engine import Batch
from builder.training.on_tensorflow import gradients, gradients_by_halves
from builder.workflow import resume, train


def both_passes(model, images):
    """A training pass with all its gradients and statistics, and then a prediction, each in a graph as ours are."""

    @tf.function
    def passes(images):
        def loss_of(_):
            outputs = tf.cast(model(images, training=True), "float32")
            return tf.reduce_sum(outputs * np.random.default_rng(1).normal(size=outputs.shape).astype("f4")), outputs

        found, outputs = gradients(loss_of, [images, *(weight.value for weight in model.trainable_weights)])
        return [outputs, *found]

    results = [*passes(tf.constant(images)), *model.non_trainable_weights, tf.function(model)(images, training=False)]
    return [np.asarray(result.numpy(), np.float32) for result in results]


@pytest.mark.parametrize("precision", ["float32", "mixed_bfloat16"])
@pytest.mark.parametrize(
    ("shape", "layer"),
    [
        ((3, 2, 4), "norm: batch"),
        ((3, 2, 4), "norm: {scale: false, momentum: 0.4, epsilon: 1e-12}"),
        ((3, 2, 16), "norm: layer"),
        ((3, 2, 16), "norm: {type: layer, scale: false, center: false}"),
        ((5, 5, 3), "activation: relu"),
        ((5, 5, 3), "activation: gelu"),
        ((5, 5, 3), "activation: silu"),
        ((5, 5, 3), "activation: hard_swish"),
        ((5, 5, 8), "layer_scale: 0.5"),
        ((5, 4, 8), "conv: {filters: 16, kernel: 1, activation: gelu}"),
        ((5, 4, 8), "conv: {filters: 16, kernel: 1, norm: batch, activation: none}"),
        ((6, 7, 8), "depthwise: {activation: none}"),
        ((6, 7, 8), "depthwise: {kernel: [5, 3], activation: none}"),
        ((6, 7, 8), "depthwise: {kernel: 4, activation: none}"),
        ((6, 7, 8), "depthwise: {kernel: 5, stride: 2, activation: none}"),
        ((7, 7, 8), "depthwise: {kernel: 5, stride: 2, padding: 2, activation: none}"),
        ((8, 8, 64), "conv: {filters: 128, activation: none}"),
        ((7, 4, 64), "conv: {filters: 64, kernel: [5, 2], activation: none}"),
        ((2, 3, 64), "conv: {filters: 64, kernel: [5, 4], activation: none}"),
    ],
)
def test_cpu_layers_match_stock_ones(shape, layer, precision):
    if precision != "float32" and "avx512f" not in processor_flags():
        pytest.skip("oneDNN has no bfloat16 kernels for this processor, and we never choose them on it")
    plan = layers_plan(shape, layer)
    if shape[2] == 64:
        assert fourier.is_worthwhile(200, shape[:2], plan.last.operation.kernel, shape[2], plan.last.output[2])
    stock, fast = build_model(plan), CpuAssembler(precision).model(plan, None)
    random = np.random.default_rng(0)
    stock.set_weights([weight + random.uniform(0, 0.01, weight.shape) for weight in stock.get_weights()])
    fast.set_weights(stock.get_weights())
    images = (random.integers(-48, 80, (200, *shape)) / 16 + 1 / 32).astype("float32")  # exact in bfloat16, never ±3
    tolerance = 2e-5 if precision == "float32" else 2e-2
    for expected, found in zip(both_passes(stock, images), both_passes(fast, images), strict=True):
        np.testing.assert_allclose(found, expected, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("layer", ["conv: 8", "conv: {filters: 8, kernel: 1}", "depthwise: {}", "dense: 8"])
def test_a_bias_gradient_counts_every_pixel_in_bfloat16(layer):
    if "avx512f" not in processor_flags():
        pytest.skip("oneDNN has no bfloat16 kernels for this processor")
    model = CpuAssembler("mixed_bfloat16").model(layers_plan((32, 32, 8), layer), None)
    bias = model.trainable_weights[-1]
    bias.assign(np.ones(8))

    @tf.function
    def bias_gradient(images):
        return gradients(lambda _: (tf.reduce_sum(model(images, training=True)), ()), [bias.value])[0]

    np.testing.assert_array_equal(bias_gradient(tf.zeros((16, 32, 32, 8))), [[16 * 32 * 32] * 8])


@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_the_gpu_path_matches_the_plain_one_on_a_cpu(backend):
    result = python(Path(__file__).with_name("gpu_path_on_cpu.py"), write(TINY), KERAS_BACKEND=backend).json
    assert result["steps_per_call"] == {"plain": 1, "resident": 20, "without XLA": 20, "streamed": 5, "unrolled": 4}
    assert max(result["difference"].values()) < 1e-3
    for precision in ("mixed_bfloat16", "mixed_float16"):
        assert result["loss"][precision] == pytest.approx(result["loss"]["plain"], rel=0.02)
    assert result["overflow"] == {"weights_changed": False, "scale_ratio": 2.0**-20}


def test_a_saved_run_loads_in_stock_keras():
    text = TINY.replace("  - pool", "  - conv: {filters: 64, activation: gelu, pad_mode: edge, init: identity}")
    run = train(plan_of(text, "train.epochs=1"))
    script = """
import sys; sys.modules["builder"] = None
import keras, numpy
print(keras.saving.load_model(sys.argv[1])(numpy.full((1, 8, 8, 1), 99.0)).numpy().tolist())
"""
    expected = trained_model(run)(np.full((1, 8, 8, 1), 99.0))
    np.testing.assert_allclose(python("-c", script, run.model_file).json, expected, atol=1e-6)


WHITENED = TINY.replace(
    "layers:", "layers:\n  - conv: {filters: 8, kernel: 2, init: whiten, frozen: true, bias_epochs: 1}"
).replace("train: {", "train: {schedule: constant, ")


def test_whitening_decorrelates_and_stays_frozen_but_for_the_first_epochs_bias():
    run = train(plan_of(WHITENED, "train.epochs=3"))
    assert run.record.best_epoch > 1
    conv = trained_model(run).get_layer("conv1")
    kernel = conv.kernel.numpy().reshape(4, 8)
    normalize = run.record.data.normalize
    images = (load_dataset(run.config).train.images()[..., 0] / 255 - normalize.mean) / normalize.std
    responses = np.lib.stride_tricks.sliding_window_view(images, (2, 2), (1, 2)).reshape(-1, 4) @ kernel[:, :4]
    np.testing.assert_allclose(responses.T @ responses / len(responses), np.eye(4), atol=0.01)
    np.testing.assert_array_equal(kernel[:, 4:], -kernel[:, :4])

    after_one_epoch = trained_model(train(plan_of(WHITENED, "train.epochs=1"))).get_layer("conv1").bias.numpy()
    assert after_one_epoch.all()
    np.testing.assert_array_equal(conv.bias.numpy(), after_one_epoch)


def test_the_logit_scale_multiplies_the_logits():
    plain, scaled = (build_model(layers_plan((2, 2, 1), more=f"head: {{logit_scale: {scale}}}")) for scale in (1, 0.5))
    scaled.set_weights(plain.get_weights())
    root = np.sqrt(plain(np.ones((1, 2, 2, 1))))
    np.testing.assert_allclose(scaled(np.ones((1, 2, 2, 1))), root / root.sum(), atol=1e-6)


def test_test_time_augmentation_weighs_six_views_and_is_reported_apart(digits_run):
    test = load_dataset(digits_run.config).test
    pixel = Predictor(lambda images: {"outputs": images[:, 3, 2].astype(float)}, "regression", (), None, 100)
    x = test.images().astype(float)
    expected = (x[:, 3, 2] + x[:, 3, 5]) / 4 + (x[:, 2, 1] + x[:, 2, 4] + x[:, 4, 3] + x[:, 4, 6]) / 8
    np.testing.assert_allclose(pixel.with_augmentation().outputs(test), expected)

    assert digits_run.record.test_augmented is None
    plain, both = (train(plan_of(TINY, f"train.test_time_augmentation={on}")).record for on in (False, True))
    assert plain.test == both.test != both.test_augmented


@pytest.mark.parametrize("optimizer", ["muon", "sgd", "adamw", "rmsprop"])
def test_stacked_updates_give_the_weights_of_single_ones(monkeypatch, optimizer):
    text = TINY.replace("  - pool", "  - conv: {filters: 8, norm: batch, repeat: 3}")
    plan = plan_of(text, f"train.optimizer={optimizer}", "train.epochs=1", "train.batch_size=400")
    stacked = trained_model(train(plan)).get_weights()
    monkeypatch.setattr("builder.training.updates.MOST_STACKED_VALUES", 0)
    for single, found in zip(trained_model(train(plan)).get_weights(), stacked, strict=True):
        np.testing.assert_allclose(found, single, rtol=1e-3, atol=1e-4)


@pytest.fixture
def halved(monkeypatch):
    """Trains as two cores train a large network."""

    def run(plan, **options):
        with monkeypatch.context() as changed:
            changed.setattr("builder.training.devices.core_count", lambda: 2)
            changed.setattr("builder.training.devices.LEAST_MACS_TO_HALVE", 0)
            result = train(plan, **options)
        assert result.record.device.halves_batches
        return result

    return run


def test_halves_give_the_weights_of_whole_batches_where_no_norm_joins_the_images(halved):
    settings = "layers.0.conv.norm=layer", "head.dropout=0", "train.batch_size=301", "train.optimizer=sgd"
    plan = plan_of(TINY, *settings)
    for found, expected in zip(weights_of(halved(plan)), weights_of(train(plan)), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_each_half_has_the_gradients_and_statistics_of_a_batch_of_its_own():
    model = build_model(layers_plan((4, 4, 2), "conv: {filters: 4, norm: batch}"), seed=0)
    images = (
        np.random.default_rng(0).normal(size=(10, 4, 4, 2)).astype("f4")
        + np.arange(10, dtype="f4")[:, None, None, None]
    )
    weights, others = (
        [tf.constant(each.numpy()) for each in group]
        for group in (model.trainable_variables, model.non_trainable_variables)
    )

    def loss_of(weights, others, batch):
        outputs, others = model.stateless_call(weights, others, batch.pixels, training=True)
        loss = tf.reduce_mean(outputs**3)
        return loss, (loss, others)

    found, (_, statistics) = gradients_by_halves(loss_of, weights, others, Batch(tf.constant(images), None))
    expected = []
    for half in (images[:5], images[5:]):
        twin = build_model(layers_plan((4, 4, 2), "conv: {filters: 4, norm: batch}"), seed=0)
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(twin(half, training=True) ** 3)
        expected.append([*tape.gradient(loss, twin.trainable_variables), *twin.non_trainable_variables])
    for ours, first, second in zip([*found, *statistics], *expected, strict=True):
        np.testing.assert_allclose(ours, (first.numpy() + second.numpy()) / 2, atol=1e-5)


def test_halves_repeat_bit_for_bit_and_a_resumed_run_keeps_them(halved):
    plan = plan_of(TINY, "train.batch_size=200", "train.epochs=3")

    def interrupt(row):
        raise KeyboardInterrupt

    whole = halved(plan)
    with pytest.raises(Interrupted):
        halved(plan, out="parts", on_epoch=interrupt)
    resumed = resume("parts/runs/model/1")
    assert resumed.record.device.halves_batches
    for found, expected in zip(weights_of(resumed), weights_of(whole), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_gpu_layers_match_stock_ones():
    result = python(Path(__file__).with_name("gpu_layers_on_cpu.py"), KERAS_BACKEND="jax")
    assert result.status == 0, result.err
