"""Exports as an app uses them: with files, with pictures of the wrong size, and through MediaPipe."""

import io
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from conftest import layers_plan, python
from PIL import Image
from sklearn.datasets import load_digits, load_sample_images

import builder
from builder.data import Collection, Dataset, Split
from builder.data.images import Decoder
from builder.errors import CheckError, InputError
from builder.export.card import Card
from builder.export.encoded import fitted_files
from builder.export.equalising import equalise
from builder.export.formats import FORMATS, open_export
from builder.export.int8_check import verify_int8
from builder.model.network import build_model
from builder.runs.predictor import Predictor
from builder.spec.recipe import Normalize
from builder.tasks import task_named

DIGITS = load_digits()
POOLED = {
    "input": [12, 8, 3],
    "layers": [{"conv": {"filters": 16, "norm": "batch"}}, {"conv": 32}],
    "head": {"pool": "avg"},
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return builder.train(POOLED, (DIGITS.images / 16, DIGITS.target), out=tmp_path_factory.mktemp("pooled"))


@pytest.mark.parametrize("format", FORMATS)
def test_every_export_refuses_a_picture_of_another_size(run, format):
    exported, _ = open_export(Path(run.export(format).path))
    assert exported.call(np.zeros((3, 12, 8, 3), np.uint8)).shape == (3, 10)
    for shape in ((1, 24, 16, 3), (1, 8, 12, 3), (1, 12, 9, 3)):
        with pytest.raises(Exception, match=r"(?i)dim|shape|prepare"):
            exported.call(np.zeros(shape, np.uint8))


def test_int8_has_no_float_from_the_pixels_to_the_outputs(run):
    export = run.export("litert-int8")
    interpreter = Interpreter(export.path)
    assert {tensor["dtype"] for tensor in interpreter.get_tensor_details()} <= {np.uint8, np.int8, np.int32}
    assert (interpreter.get_input_details()[0]["quantization"], export.float_operations) == ((1, 0), [])


def test_equalising_evens_out_channels_and_changes_no_output():
    layers = [
        "conv: {filters: 8, norm: batch}",
        "residual: [depthwise: {multiplier: 2, norm: batch}, conv: {filters: 8, kernel: 1, activation: none}]",
        "pool: avg",
        "depthwise: {activation: gelu}",
        "concat: [[conv: 4], [conv: {filters: 4, groups: 2}]]",
        "conv: 8",
    ]
    plan = layers_plan((8, 8, 1), *layers, more="head: {pool: avg, dense: [16], dropout: 0.1}")
    keras.utils.set_random_seed(0)
    model = build_model(plan, Normalize(mean=(0.3,), std=(0.4,)))
    model.get_layer("norm1").gamma.assign([100, 1, 1, 1, 1, 1, 1, 1])
    images, rows = (DIGITS.images[:40, ..., None] * 15).astype(np.uint8), np.arange(40)
    stream = keras.Model(model.input, [model.output, model.get_layer("add1").output])

    def outputs_and_spread():
        outputs, maps = stream(images.astype("float32"))
        ranges = np.abs(maps).max((0, 1, 2))
        return outputs, ranges.max() / np.median(ranges)

    before, spread_before = outputs_and_spread()
    equalise(plan, model, Split(Collection(images, rows, rows, (), {}), rows))
    after, spread_after = outputs_and_spread()
    np.testing.assert_allclose(after, before, atol=1e-5)
    assert spread_after < 0.6 * spread_before


MEDIAPIPE = """
import json, sys
sys.modules["tensorflow"] = None  # MediaPipe would import it, only for its docs
import mediapipe as mp, numpy as np
from mediapipe.tasks.python import vision

image = mp.Image(mp.ImageFormat.SRGB, np.load("image.npy"))
found = []
for path in sys.argv[1:]:
    with vision.ImageClassifier.create_from_model_path(path) as classifier:
        best = classifier.classify(image).classifications[0].categories[0]
    found.append([best.category_name, best.score])
print(json.dumps(found))
"""


def test_mediapipe_runs_the_files_and_knows_the_classes(run):
    names = ["even", "odd"]
    settings = {"head.task": "binary", "decision.familiar": 0.9}
    binary = builder.train(POOLED, (DIGITS.images / 16, DIGITS.target % 2), names=names, set=settings)
    image = run.decoder.from_array((DIGITS.images[3] * 15).astype(np.uint8)).pixels
    np.save("image.npy", image)
    paths = [model.export(format).path for model in (run, binary) for format in ("litert", "litert-int8")]
    found = python("-c", MEDIAPIPE, *paths).json
    expected = [model.predict(image)[0].top[0] for model in (run, run, binary, binary)]
    assert [label for label, _ in found] == ["3", "3", "odd", "odd"]
    assert [score for _, score in found] == pytest.approx([each["probability"] for each in expected], abs=0.08)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("resize", ["stretch", "crop", "pad"])
def test_files_are_fitted_in_the_graph_as_in_training(resize, channels):
    photo, files = Image.fromarray(load_sample_images().images[1][100:250, 200:430]), []
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[274], exif.endian = orientation, "<>"[orientation % 2]
        photo.save(file := io.BytesIO(), "JPEG", exif=exif)
        files.append(file.getvalue())
    clear = photo.copy()
    clear.putalpha(Image.linear_gradient("L").resize(photo.size))
    for picture in (clear, photo.convert("L"), photo.convert("P")):
        picture.save(file := io.BytesIO(), "PNG")
        files.append(file.getvalue())
    shape = 24, 32, channels
    card = Card(task="binary", classes=("a", "b"), input=shape, resize=resize, weights="", public_data=None)
    found = tf.function(lambda files: fitted_files(files, card), autograph=False)(tf.constant(files))
    expected = [Decoder(shape, resize).from_image(Image.open(io.BytesIO(file))).pixels for file in files]
    np.testing.assert_allclose(found.numpy().astype(int), expected, atol=2)


def test_a_saved_model_takes_a_file(run):
    Image.fromarray((DIGITS.images[3] * 15).astype(np.uint8)).resize((50, 70)).save("three.png")
    served = tf.saved_model.load(str(run.saved_model)).signatures["encoded"](file=[Path("three.png").read_bytes()])
    (expected,) = run.predict("three.png")
    assert served["label"].numpy()[0].decode() == expected.label
    assert served["probabilities"].numpy().max() == pytest.approx(expected.probability, abs=0.03)


@pytest.mark.parametrize("format", ["savedmodel", "litert", "onnx"])
def test_features_are_an_optional_output(run, format):
    images, model = run.given_data.test.images(slice(4)), run.keras_model()
    dense = model.get_layer("dense1")
    features = run.features(images)
    np.testing.assert_allclose(tf.nn.softmax(dense(features)), model(images), atol=1e-5)
    with pytest.raises(InputError, match="gives no features"):
        builder.features(run.export(format).path, images)
    np.testing.assert_allclose(builder.features(run.export(format, features=True).path, images), features, atol=1e-4)


def int8_check(validation, ours_wrong, theirs_wrong, sureness):
    """Both models read an image's number from its first pixels, where it outlasts a darker copy."""
    rows = np.arange(validation + 2_000)
    images = (255 * (rows[:, None] >> np.arange(12) & 1)).astype(np.uint8).reshape(-1, 1, 12, 1)
    collection = Collection(images, rows, rows % 2, ("a", "b"), {})
    held_out = Split(collection, rows[:validation])

    def model(errors):
        def answer(batch):
            numbers = (batch.reshape(-1, 12) > 127) @ (1 << np.arange(12))
            is_second = (numbers + np.isin(numbers, errors)) % 2
            return {"outputs": np.array([[sureness, 1 - sureness], [1 - sureness, sureness]])[is_second]}

        return Predictor(answer, task_named("multiclass"), ("a", "b"), Decoder((1, 12, 1), "stretch"), 100)

    Path("model").touch()
    dataset = Dataset("", Split(collection, rows[validation:]), held_out, held_out)
    return verify_int8(model(ours_wrong), model(theirs_wrong), dataset, Path("model"), 2)


def test_the_int8_check_allows_for_its_own_noise():
    assert int8_check(181, range(2), range(172, 181), 0.6).points_lost == pytest.approx(3.87, abs=0.05)
    with pytest.raises(CheckError, match=r"loses 3\.87 points"):
        int8_check(1_810, range(20), range(1_720, 1_810), 0.6)


def test_few_validation_images_hide_no_loss():
    with pytest.raises(CheckError, match="so sure that it would lose"):
        int8_check(30, [], range(3), 0.99)
    with pytest.raises(CheckError, match=r"agrees with its run on only 7\d"):
        int8_check(30, range(3), [3, 4, 5, *range(30, 2_030, 4)], 0.51)
