"""Keras models as configs. Expected values are Keras's own."""

import json
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import yaml
from conftest import write
from keras import layers, ops
from test_import_catalogues import randomise

import builder
from builder.errors import InputError
from builder.importing import imported
from builder.importing.weights import copy_all, load_starting_weights
from builder.model.network import build_model
from builder.models import Run
from builder.training.weight_sources import normalization

KERAS_2 = Path(__file__).parent / "keras2"


def outputs_of(result, images):
    ours = build_model(builder.load(result.text))
    copy_all(result, ours)
    return np.array(ours(images))


def same_as_keras(model, file=None):
    """The config's values, once its counts and its outputs are seen to be those of the model."""
    randomise(model)
    if file:
        model.save(file)
    result = imported(file or model)
    assert builder.load(result.text).wrong_expectations == ()
    assert result.plan.params == model.count_params()
    images = np.random.default_rng(0).normal(size=(2, *model.input_shape[1:])).astype("float32")
    actual = outputs_of(result, images.reshape(2, *result.plan.config.input))
    np.testing.assert_allclose(actual, model(images), atol=1e-5)
    return yaml.safe_load(result.text)


def sequential(shape, *stack):
    return keras.Sequential([keras.Input(shape), *stack])


def test_a_plain_model_reads_as_one_would_write_it():
    model = sequential(
        (12, 12, 1),
        layers.ZeroPadding2D(2),
        layers.Conv2D(8, 5, use_bias=False),
        layers.BatchNormalization(epsilon=1e-5),
        layers.ReLU(),
        layers.MaxPooling2D(),
        layers.Conv2D(6, 3, strides=2, activation="relu"),
        layers.Flatten(),
        layers.Dense(16, activation="relu"),
        layers.Dropout(0.5),
        layers.Dense(3, activation="softmax"),
    )
    assert same_as_keras(model, "model.keras") == {
        "input": [12, 12, 1],
        "allow": ["any_filters", "uneven_stride"],
        "layers": [
            {"conv": {"filters": 8, "kernel": 5, "padding": 2, "norm": "batch"}},
            "pool",
            {"conv": {"filters": 6, "stride": 2, "padding": "valid"}},
        ],
        "head": {"dense": [16], "dropout": 0.5, "dropout_on": "hidden", "outputs": 3},
        "expect": {"output": 3, "params": 200 + 32 + 438 + 400 + 51, "trainable_params": 200 + 16 + 438 + 400 + 51},
    }


@pytest.mark.parametrize("file", ["model.keras", "model.h5"])
def test_branches_nest_where_they_can_and_are_named_where_they_cannot(file):
    image = keras.Input((8, 8, 3))
    early = x = layers.Conv2D(4, 3, padding="same")(layers.Normalization(mean=[1, 2, 3], variance=[4, 1, 2])(image))
    for _ in range(3):
        x = layers.Add()([x, layers.Dropout(0.1, noise_shape=(None, 1, 1, 1))(layers.Dense(4, activation="gelu")(x))])
    x = x * layers.Conv2D(1, 1, activation="sigmoid")(x)
    x = layers.Concatenate()([x, layers.MaxPooling2D(3, 1)(layers.ZeroPadding2D(1)(x))])
    x = layers.Add()([layers.Conv2D(4, 1, 2)(x), layers.SeparableConv2D(4, 3, 2, "same")(x)])
    x = layers.PReLU(shared_axes=[1, 2])(layers.Conv2DTranspose(4, 2, 2)(x))
    skip = layers.LeakyReLU(0.1)(layers.GroupNormalization(2)(x))
    x = layers.Concatenate()([layers.Average()([early, skip]), skip, early])
    x = layers.Dense(1, activation="sigmoid")(layers.GlobalMaxPooling2D()(layers.SpatialDropout2D(0.1)(x)))
    values = same_as_keras(keras.Model(image, x), file)
    kinds = [next(iter(entry)) for entry in values["layers"]]
    assert kinds[:7] == ["rescale", "conv", "residual_block", "gate", "concat", "residual", "conv_transpose"]
    assert values["layers"][2] == {"residual_block": {"repeat": 3}}
    assert values["layers"][5]["residual"]["shortcut"] == "project"
    assert values["layers"][-1] == {"dropout": {"rate": 0.1, "spatial": True}}
    assert values["head"] == {"pool": "max", "task": "binary"}


@pytest.mark.parametrize(
    "text",
    [
        "layers: [conv: {filters: 8, pad_mode: edge}, shuffle: 2, slice: [2, 6], conv: {filters: 4, activation: step}]",
        "layers: [conv: {filters: 4, pad_mode: reflect, activation: none}, pool: {size: 3, padding: 1}, layer_scale]",
        "layers: [residual: {shortcut: pad, layers: [conv: {filters: 8, stride: 2}]}, upsample, crop, squeeze_excite]",
        "layers: [conv: {filters: 4, activation: relu}, norm: {activation: tanh}]\nhead: {logit_scale: 0.5}",
        "layers: [conv: {filters: 4, activation: relu}]\nhead: {pool: avg, output_layer: false}",
    ],
)
def test_what_we_build_imports_as_it_was(text):
    plan = builder.load(f"input: [8, 8, 3]\n{text}")
    again = builder.load(same_as_keras(build_model(plan), "model.keras"))
    assert [(node.type, node.output) for node in again.layers] == [(node.type, node.output) for node in plan.layers]


def test_a_classifier_of_convolutions_becomes_a_head_that_can_be_replaced():
    pooled = layers.GlobalAveragePooling2D(keepdims=True), layers.Conv2D(8, 1, activation="hard_swish")
    model = sequential((4, 4, 3), *pooled, layers.Dropout(0.2), layers.Conv2D(3, 1), layers.Flatten(), layers.Softmax())
    values = same_as_keras(model)
    assert (values["layers"], values["head"]["dense"], values["head"]["outputs"]) == ([], [8], 3)


def test_a_grey_picture_needs_no_axis_for_channels():
    model = sequential((6, 6), layers.Flatten(), layers.Dense(3, activation="softmax"))
    assert same_as_keras(model)["input"] == [6, 6, 1]


@pytest.mark.parametrize(
    ("name", "expected"),
    [  # as tf_keras 2.22, which saved these files, gives them with training=False
        ("functional", [[0.2288026, 0.4978910, 0.2733064], [0.2299017, 0.4971182, 0.2729803]]),
        ("sequential", [[0.9554679, 0.0292597, 0.0152724], [0.9938625, 0.0046560, 0.0014814]]),
    ],
)
def test_a_file_of_keras_2_gives_the_outputs_that_it_gave_there(name, expected):
    images = np.linspace(0, 255, 2 * 8 * 8 * 3, dtype="float32").reshape(2, 8, 8, 3)
    np.testing.assert_allclose(outputs_of(imported(KERAS_2 / f"{name}.h5"), images), expected, atol=1e-5)


def test_preprocessing_and_augmentation_move_to_the_data_or_are_named():
    augment = keras.Sequential([layers.RandomFlip("horizontal"), layers.RandomRotation(0.1, name="turn")])
    stack = layers.Resizing(8, 8), augment, layers.Rescaling(1 / 255), layers.Flatten(), layers.Dense(3)
    result = imported(sequential((None, None, 3), *stack))
    config, notes = result.plan.config, " ".join(result.notes)
    assert (config.input, config.data.augment.flip, config.task) == ((8, 8, 3), "random", "multiclass")
    assert config.data.normalize.std == pytest.approx((1 / 255,))
    assert "turn (RandomRotation)" in notes
    assert "adds a softmax" in notes


def test_the_loss_tells_numbers_from_logits():
    model = sequential((4, 4, 1), layers.Flatten(), layers.Dense(2))
    model.compile("adam", "mse")
    assert same_as_keras(model, "model.keras")["head"]["task"] == "regression"


def test_every_layer_that_cannot_be_written_is_named():
    image, shared = keras.Input((4, 4, 3)), layers.Dense(3, name="shared")
    x = layers.ReLU(2, name="capped")(layers.Permute((2, 1, 3), name="turned")(shared(shared(image))))
    with pytest.raises(InputError, match=r"(?s)shared .*twice.*turned \(Permute\).*capped \(ReLU\).*\(Cos\)"):
        builder.load(keras.Model(image, ops.cos(x)))


@pytest.mark.parametrize("file", ["model.keras", "model.h5"])
def test_code_in_a_file_is_named_and_never_run(file, cli):
    marking = layers.Lambda(lambda x: (open("ran", "w").close(), x)[1], name="mine")  # noqa: PTH123
    sequential((4, 4, 1), marking, layers.Permute((2, 1, 3))).save(file)
    Path("ran").unlink()
    result = cli("import", file, "-o", "out.yaml")
    assert (result.status, "mine (Lambda)" in result.err, "(Permute)" in result.err) == (2, True, True)
    assert not Path("ran").exists()
    assert not Path("out.yaml").exists()


def test_bad_files_are_refused(cli):
    Path("text.keras").write_text("not a model")
    with zipfile.ZipFile("odd.keras", "w") as archive:
        archive.writestr("config.json", "[]")
    sequential((4, 4, 1), layers.Dense(2)).save_weights("only.weights.h5")
    causes = {"text.keras": "damaged", "odd.keras": "damaged", "only.weights.h5": "only weights", "no.h5": "no such"}
    for file, cause in causes.items():
        result = cli("summary", file)
        assert (result.status, file in result.err, cause in result.err) == (2, True, True)


@pytest.fixture
def saved():
    stack = layers.Rescaling(1 / 255), layers.Conv2D(4, 3, name="conv"), layers.BatchNormalization(), layers.Flatten()
    model = sequential((8, 8, 1), *stack, layers.Dense(8, "relu", name="hidden"), layers.Dense(3, "softmax"))
    model.save("mine.keras")
    return model


def test_the_commands_take_a_file_and_overwrite_nothing(saved, cli):
    assert cli("import", "mine.keras", "--json").json["params"] == saved.count_params()
    written = Path("mine.yaml").read_text()
    assert cli("import", "mine.keras").status == 2
    assert Path("mine.yaml").read_text() == written
    assert cli("check", "mine.keras", "mine.yaml", "--json").json["ok"]
    assert cli("summary", "mine.keras", "--set", "head.outputs=5").status == 0
    assert json.loads(cli("compare", "mine.keras", "mine.yaml", "--json").out)
    assert cli("show", "architecture", "mine.keras", "-o", "mine.svg").status == 0


def test_fine_tuning_scales_once_and_resumes_without_the_file(saved, cli):
    def interrupt(_):
        raise KeyboardInterrupt

    cli("import", "mine.keras")
    settings = {"train.epochs": 2, "train.freeze_body": True}
    with pytest.raises(KeyboardInterrupt):
        builder.train("mine.yaml", "digits", start_from="mine.keras", set=settings, on_epoch=interrupt, progress=False)
    Path("mine.keras").unlink()
    tuned = builder.resume(Run.open("runs/mine/1"), progress=False).keras_model()
    pixels = np.random.default_rng(0).uniform(0, 255, (2, 8, 8, 1)).astype("float32")
    ours = keras.Model(tuned.input, tuned.get_layer("conv1").output)
    theirs = keras.Model(saved.inputs[0], saved.get_layer("conv").output)
    np.testing.assert_allclose(ours(pixels), theirs(pixels), atol=1e-5)
    assert tuned.output_shape == (None, 10)
    assert cli("summary", "runs/mine/1").status == 0


def test_hidden_layers_keep_their_weights_and_another_body_is_refused(saved):
    plan = builder.load("mine.keras", {"train.start_from": "mine.keras"})
    model = build_model(plan)
    load_starting_weights(model, plan, Path("mine.keras"))
    np.testing.assert_array_equal(model.get_layer("dense1").kernel, saved.get_layer("hidden").kernel)
    other = write("input: [8, 8, 1]\nlayers: [conv: 4]\nhead: {}")
    with pytest.raises(InputError, match="differ from these at conv1"):
        builder.train(other, "digits", start_from="mine.keras", progress=False)


def test_weights_that_take_blue_first_are_turned_to_take_red_first():
    stack = [keras.Input((4, 4, 3)), layers.Conv2D(4, 3), layers.Flatten()]
    theirs = keras.Sequential(stack, name="vgg16")
    theirs.save("vgg.keras")
    plan = builder.load("vgg.keras", {"train.start_from": "vgg.keras"})
    ours = build_model(plan, normalization(plan.config, None))
    load_starting_weights(ours, plan, Path("vgg.keras"))
    pixels = np.random.default_rng(0).uniform(0, 255, (2, 4, 4, 3)).astype("float32")
    np.testing.assert_allclose(
        ours(pixels), theirs(keras.applications.vgg16.preprocess_input(pixels.copy())), atol=1e-3
    )
