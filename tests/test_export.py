import csv
import io
import shutil
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from conftest import TINY, layers_plan, plan_of, python, write
from PIL import Image

from builder.data import Collection, Split, dataset_for, load_dataset
from builder.export import export, onnx
from builder.export.card import Card
from builder.export.formats import FORMATS, implementation, open_export
from builder.export.serving import Served
from builder.model.network import build_model
from builder.models import Run
from builder.spec.layers import KINDS
from builder.spec.recipe import Normalize
from builder.workflow import train


@pytest.fixture
def run(digits_run):
    copy = Run.open(shutil.copytree(digits_run.folder, "runs/digits/1"))
    copy.record.exports.clear()
    copy.save()
    return copy


@pytest.mark.parametrize("format", FORMATS)
def test_each_format_is_verified_recorded_and_usable_without_its_run(run, cli, format):
    result = cli("export", run.folder, "--format", format, "--json").json
    assert result["max_difference"] < (0.2 if format == "litert-int8" else 1e-5)
    assert result["agreement"] > 0.98
    assert Run.open(run.folder).record.exports[format].latency_ms > 0
    assert cli("export", run.folder, "--format", format, "--json").json["path"] == result["path"]

    alone = shutil.move(result["path"], Path(result["path"]).name)
    shutil.rmtree("runs")
    accuracy = cli("evaluate", alone, "--json").json["accuracy"]
    assert accuracy == pytest.approx(run.record.test.overall["accuracy"], abs=0.01 * (format == "litert-int8"))
    test = load_dataset(run.config).test
    Image.fromarray(test.images()[0, ..., 0]).save("digit.png")
    (prediction,) = cli("predict", alone, "digit.png", "--top", 3, "--json").json
    assert (prediction["label"], len(prediction["top"])) == (str(test.targets[0]), 3)


EVERY_LAYER = [
    "conv: {filters: 4, kernel: [3, 2], pad_mode: reflect, norm: batch, activation: relu6}",
    "conv: {filters: 4, dilation: 2, pad_mode: replicate, norm: layer, activation: gelu}",
    "conv: {filters: 8, groups: 2, norm: {type: group, groups: 2}, activation: silu}",
    "depthwise: {multiplier: 2, activation: leaky_relu}",
    "depthwise: {stride: [2, 1], activation: prelu}",
    "residual: {shortcut: pad, layers: [conv: {filters: 20, stride: 2, padding: 1, activation: tanh}]}",
    "residual: {shortcut: project, activation: relu, layers: [conv: 8]}",
    "concat: [[], [activation: sigmoid], [activation: softmax], [activation: sigmoid, activation: step]]",
    "sequence: [pool: {size: 3, stride: 1, padding: 1}, pool: {type: avg, size: 3, stride: 1, padding: same}]",
    "dropout: {rate: 0.5, spatial: true}",
    "conv_transpose: {filters: 8, stride: 2, padding: 1, output_padding: 1, activation: elu, name: early}",
    "separable: {filters: 8, padding: [[0, 2], [2, 0]], activation: hard_swish}",
    "squeeze_excite: {activation: selu, gate: hard_sigmoid}",
    "gate: [conv: {filters: 1, activation: sigmoid}]",
    "residual: {stochastic_depth: 0.1, layers: [dense: {units: 8, activation: mish}, layer_scale: 0.5]}",
    "sequence: [shuffle: 2, add: early, multiply: early, rescale: {scale: 0.5, offset: 0.1}, norm: fixed]",
    "sequence: [upsample: 2, pool: {size: 3, ceil: true}, upsample: {interpolation: bilinear}, slice: [1, 7]]",
    "sequence: [pad: 1, crop: [[1, 0], [0, 1]], pool: {type: avg, size: 2, ceil: true}]",
    "activation: {type: leaky_relu, slope: 0.1}",
    "concat: [[global_pool: max], [global_pool: avg]]",
    "norm: {scale: false}",
    "flatten: {}",
]


@pytest.mark.parametrize("format", FORMATS)
def test_every_kind_of_layer_goes_through_every_format(format):
    assert all(f"{kind}:" in " ".join(EVERY_LAYER) for kind in KINDS)
    plan = layers_plan((12, 12, 3), *EVERY_LAYER, more="head: {dense: [8], dropout: 0.5, outputs: 3, logit_scale: 2}")
    keras.utils.set_random_seed(0)
    model = build_model(plan, Normalize(mean=(0.4, 0.5, 0.6), std=(0.2, 0.3, 0.4)))
    card = Card(task="multiclass", classes=tuple("abc"), input=(12, 12, 3), resize="crop", weights="", public_data=None)
    images, rows = np.random.default_rng(0).integers(256, size=(50, 12, 12, 3), dtype=np.uint8), np.arange(50)
    options = {"calibration": Split(Collection(images, rows, rows, (), {}), rows)} if format == "litert-int8" else {}
    both = keras.Model(model.input, [model.output, model.output])
    implementation(format).write(Served(both, card), Path(FORMATS[format].file), **options)
    exported, _ = open_export(Path(FORMATS[format].file))
    for batch in (images[:1], images[:7]):
        np.testing.assert_allclose(exported.call(batch), model(batch), atol=0.05 if options else 1e-5)


@pytest.mark.parametrize("middle", [slice(1, 10), slice(10, -3)], ids=["first half", "second half"])
def test_every_kind_of_layer_but_step_trains(middle):
    """In two networks, as one with all of them is too deep to learn this quickly."""
    chosen = [EVERY_LAYER[0], *EVERY_LAYER[middle], *EVERY_LAYER[-3:]]
    layers = ["depthwise: {dilation: 2}", *(layer.replace("activation: step", "norm") for layer in chosen)]
    recipe = "head: {dense: [8]}\ndata: {source: digits}\ntrain: {epochs: 12, batch_size: 64, learning_rate: 0.03}"
    assert train(layers_plan((12, 12, 3), *layers, more=recipe)).record.test.overall["accuracy"] > 0.6


def test_what_a_format_cannot_express_is_refused_by_name(cli, monkeypatch):
    monkeypatch.setattr(onnx, "_rewrite_erfc", lambda graph: None)
    run = train(plan_of(TINY, "layers.0.conv.activation=gelu", "train.epochs=1"))
    result = cli("export", run.folder, "--format", "onnx")
    assert (result.status, "ONNX cannot express Erfc" in result.err, "norm1_gelu" in result.err) == (1, True, True)


def test_a_server_finds_the_variables_and_nothing_random_is_left(digits_run):
    images = load_dataset(digits_run.config).test.images()
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        graph = tf.compat.v1.saved_model.load(session, ["serve"], str(digits_run.saved_model))
        serve = graph.signature_def["serving_default"]
        outputs = session.run(serve.outputs["probabilities"].name, {serve.inputs["image"].name: images})
    assert np.mean(outputs.argmax(1) == load_dataset(digits_run.config).test.targets) >= 0.97
    assert not [
        node.op for function in graph.graph_def.library.function for node in function.node_def if "Random" in node.op
    ]


def test_mixed_precision_under_jax_exports_plain_float32(cli):
    settings = "--set", "train.precision=mixed_bfloat16"
    result = python("-m", "builder", "train", write(TINY), "--json", *settings, KERAS_BACKEND="jax").json
    graph = (Path(result["saved_model"]) / "saved_model.pb").read_bytes()
    assert b"Conv2D" in graph
    assert b"XlaCallModule" not in graph
    for format in ("litert", "onnx"):
        assert cli("export", result["run"], "--format", format, "--json").json["max_difference"] < 1e-5


def test_converters_are_quiet(run):
    result = python("-m", "builder", "export", run.folder, "--format", "litert-int8", "--json")
    assert (result.json["points_lost"] < 2, result.err) == (True, "")


def test_a_wrong_float_export_is_not_published(run, cli, monkeypatch):
    right = Served.numbers
    monkeypatch.setattr(Served, "numbers", lambda served, image: right(served, tf.cast(image, "float32") + 1))
    result = cli("export", run.folder)
    assert (result.status, "differs from the trained model" in result.err) == (1, True)
    assert not list(Path().glob("saved_models/*/*"))
    assert Run.open(run.folder).record.exports == {}


def test_an_int8_export_that_loses_too_much_is_not_published(run, cli, monkeypatch):
    right = Served.numbers
    monkeypatch.setattr(Served, "numbers", lambda served, image: right(served, 255 - image))
    result = cli("export", run.folder, "--format", "litert-int8")
    assert (result.status, "over the limit of 2" in result.err) == (1, True)
    assert not (run.folder / "exports").exists()


def test_another_models_saved_model_is_never_replaced(run):
    theirs = write("theirs", "saved_models/digits/1/saved_model.pb")
    assert export(run).path == "../../../saved_models/digits/2"
    assert theirs.read_text() == "theirs"


def test_a_missing_extra_gives_the_install_command(run, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "tf2onnx", None)
    result = cli("export", run.folder, "--format", "onnx")
    assert (result.status, 'pip install ".[onnx]"' in result.err) == (2, True)


def test_predict_keeps_names_as_text_and_goes_on_past_a_bad_file(cli):
    plan = plan_of(TINY)
    images = np.random.default_rng(0).integers(256, size=(30, 8, 8), dtype=np.uint8)
    run = train(plan, dataset=dataset_for(plan.config, (images, ["=1+1", "@a"] * 15)))
    Image.fromarray(images[0]).save("=cmd.png")
    result = cli("predict", run.folder, write("junk", "bad.png"), "=cmd.png", "--csv", "--top", 5)
    header, row = csv.reader(io.StringIO(result.out))
    assert header == ["file", "label", "probability", "label 2", "probability 2"]
    assert (row[0], {row[1], row[3]}) == ("'=cmd.png", {"'=1+1", "'@a"})
    assert float(row[2]) + float(row[4]) == pytest.approx(1)
    message = "bad.png: not a JPEG, PNG, WebP, BMP, TIFF, GIF, AVIF, PPM or HEIC image\n"
    assert (result.status, result.err) == (2, message)
