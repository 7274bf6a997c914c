"""Weights from elsewhere get the pixels that they were trained on, and any head can be fitted on them."""

import re
import shlex
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers
from PIL import Image
from sklearn.datasets import load_digits
from test_imagenet import picture, weights_file

import builder
from builder.data import dataset_for
from builder.model.network import build_model
from builder.spec.pretrained import REPOSITORIES
from builder.training.job import prepare_job
from builder.training.weight_sources import HubWeights

DIGITS = load_digits()
LABELS = DIGITS.target[:900]
# Each colour shows the digit in another way, so that their order matters.
PICTURES = (np.stack([DIGITS.images, DIGITS.images[:, ::-1], 16 - DIGITS.images], -1)[:900] * 15).astype("uint8")
SCALINGS = {
    "0..1": lambda x: x / 255,
    "0..255": lambda x: x * 1.0,
    "-1..1": lambda x: x / 127.5 - 1,
    "caffe": lambda x: keras.applications.vgg16.preprocess_input(x.astype("float32")),
    "torch": lambda x: keras.applications.densenet.preprocess_input(x.astype("float32")),
    "opencv": lambda x: x[..., ::-1] / 255,
}
FROZEN = {"train.freeze_body": True, "train.fit_head": True}


def trained(inputs, *, norm=True, first=(), name=None):
    keras.utils.set_random_seed(0)
    body = [layers.Conv2D(8, 3, name="conv"), *[layers.BatchNormalization()] * norm, layers.ReLU(), layers.Flatten()]
    model = keras.Sequential([keras.Input((8, 8, 3)), *first, *body, layers.Dense(10, "softmax")], name=name)
    model.compile(keras.optimizers.Adam(0.005), "sparse_categorical_crossentropy", steps_per_execution=30)
    model.fit(inputs[:480], LABELS[:480], batch_size=16, epochs=8, verbose=0)
    model.save("model.keras")
    return model


def chosen(pictures=PICTURES[480:], labels=LABELS[480:], **settings):
    """The pixels that the weights of model.keras get, as a function."""
    plan = builder.load("model.keras", {"train.start_from": "model.keras", "head.outputs": None} | settings)
    normalize = prepare_job(plan, lambda config: dataset_for(config, (pictures, labels)), None).config.data.normalize
    return lambda x: ((x / 255 - normalize.mean) / normalize.std)[..., :: -1 if normalize.bgr else 1]


def write_folder():
    for number in range(480, 680):
        Path(f"data/{LABELS[number]}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(PICTURES[number]).save(f"data/{LABELS[number]}/{number}.png")


@pytest.mark.parametrize(("name", "norm"), [*((name, True) for name in SCALINGS), ("0..1", False), ("opencv", False)])
def test_the_scaling_of_the_training_is_found(name, norm):
    trained(SCALINGS[name](PICTURES), norm=norm)
    np.testing.assert_allclose(chosen()(PICTURES), SCALINGS[name](PICTURES), atol=1e-3)


@pytest.mark.parametrize("name", ["0..1", "0..255", "-1..1"])
def test_a_norm_shows_it_on_darker_pictures_of_other_classes(name):
    trained(SCALINGS[name](PICTURES))
    found = chosen(PICTURES[480:] // 4, LABELS[480:] % 3)
    np.testing.assert_allclose(found(PICTURES), SCALINGS[name](PICTURES), atol=1e-3)


@pytest.mark.parametrize("is_adapted", [True, False])
@pytest.mark.parametrize("name", ["0..1", "0..255"])
def test_a_normalization_of_dim_pictures_keeps_its_range(name, is_adapted):
    dim = PICTURES // 20
    inputs = SCALINGS[name](dim)
    norm = layers.Normalization() if is_adapted else layers.Normalization(mean=inputs.mean(), variance=inputs.var())
    if is_adapted:
        norm.adapt(inputs)
    model = trained(inputs, norm=False, first=[norm])
    np.testing.assert_allclose(chosen(dim[480:])(dim), inputs, atol=1e-3)
    np.testing.assert_allclose(builder.keras_model("model.keras")(dim[:9]), model(inputs[:9]), atol=1e-4)


def test_the_choice_is_stored_and_the_run_takes_red_first():
    theirs = trained(SCALINGS["caffe"](PICTURES))
    run = builder.train("model.keras", (PICTURES[480:], LABELS[480:]), start_from="model.keras", set=FROZEN)
    run = builder.open(run.folder)
    assert run.config.data.normalize.bgr
    assert "blue first" in next(found.message for found in run.record.findings if found.kind == "weights")
    ours = run.keras_model()
    actual = keras.Model(ours.input, ours.get_layer("conv1").output)(PICTURES[:9])
    np.testing.assert_allclose(actual, theirs.get_layer("conv")(SCALINGS["caffe"](PICTURES[:9])), atol=1e-3)


@pytest.mark.parametrize("name", ["0..255", "caffe"])
def test_scalings_that_all_fit_are_named_and_the_users_word_stays(name):
    trained(SCALINGS[name](PICTURES), norm=False)
    others = LABELS[480:] % 2
    with pytest.raises(builder.InputError, match=r"(?s)for 0\.\.255 add .*data\.normalize.*blue first add .*bgr: true"):
        chosen(labels=others)
    np.testing.assert_allclose(chosen(labels=others, **{"data.normalize": "none"})(PICTURES), PICTURES / 255)


@pytest.mark.parametrize("sign", ["name", "layer"])
def test_a_misleading_sign_gives_no_score_and_the_advice_gives_keras_own(cli, sign):
    inputs = SCALINGS["0..1"](PICTURES)
    model = trained(inputs, name="resnet50") if sign == "name" else trained(inputs, first=[layers.Rescaling(0.1)])
    write_folder()
    refusal = cli("evaluate", "model.keras", "--data", "data")
    advice = shlex.split(re.search(r"for 0\.\.1 add (.*),", refusal.err)[1])
    accuracy = np.mean(np.argmax(model(inputs[480:680]), axis=1) == LABELS[480:680])
    assert cli("evaluate", "model.keras", "--data", "data", *advice, "--json").json["accuracy"] == accuracy


def test_bgr_is_never_ignored(cli):
    assert "there are none" in cli("train", "digits", "--set", "data.normalize={mean: 0, std: 1, bgr: true}").err
    keras.Sequential([keras.Input((8, 8, 3)), layers.Flatten(), layers.Dense(10, "softmax")]).save("model.keras")
    settings = ["--data", "digits", "--set", "data.normalize={mean: 0, std: 1, bgr: true}"]
    assert "one convolution of three colours" in cli("train", "model.keras", "--from", "model.keras", *settings).err


@pytest.mark.parametrize(
    ("task", "labels", "score", "least"),
    [
        ("multiclass", LABELS, "accuracy", 0.9),
        ("binary", LABELS > 4, "accuracy", 0.8),
        ("regression", PICTURES[..., 0].mean((1, 2)), "r2", 0.8),
    ],
)
def test_a_head_without_a_bias_is_fitted(task, labels, score, least):
    keras.utils.set_random_seed(0)
    stack = [keras.Input((8, 8, 3)), layers.Conv2D(8, 3, activation="relu"), layers.Flatten()]
    keras.Sequential([*stack, layers.Dense(4, "softmax", use_bias=False)]).save("model.keras")
    settings = FROZEN | {"head.task": task, "head.outputs": None}
    run = builder.train("model.keras", (PICTURES, labels), start_from="model.keras", set=settings)
    assert not run.config.head.bias
    assert run.record.test.overall[score] > least


@pytest.mark.parametrize(("name", "tolerance"), [("convnext-atto", 1e-4), ("mobilenet-v3-small", 0.05)])
def test_one_channel_gives_what_three_equal_ones_give(name, tolerance):
    weights_file(name)
    weights, logits = HubWeights(REPOSITORIES[name]), []
    for channels in (3, 1):
        plan = builder.load(name, {"input": [224, 224, channels], "head.outputs": 1000})
        model = build_model(plan, weights.normalization(plan.config, None))
        weights.load_whole(model, plan)
        grey = np.tile(picture(224, 224)[..., :1], (2, 1, 1, channels)).astype("float32")
        logits.append(np.array(keras.Model(model.input, model.get_layer("output").input)(grey)))
    assert np.abs(logits[0] - logits[1]).mean() < tolerance * logits[0].std()


def test_imagenet_weights_are_tuned_on_one_channel(cli):
    weights_file("resnet18")
    settings = ["--set", "input=[32, 32, 1]", "--set", "train={freeze_body: true, fit_head: true}"]
    assert cli("train", "resnet18-pretrained", "--data", "digits", "--json", *settings).json["test"]["accuracy"] > 0.85
