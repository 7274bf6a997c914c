"""The zoo's ImageNet models, held to the numbers that benchmarks/timm_reference.py took from timm."""

import json
import os
from pathlib import Path

import keras
import numpy as np
import pytest
from conftest import plan_of, write, write_digit_folder
from PIL import Image
from safetensors.numpy import load_file
from sklearn.datasets import load_sample_image

import builder
import zoo
from builder.errors import InputError
from builder.model.pretrained import download
from builder.spec.pretrained import PINS, REPOSITORIES

TIMM = json.loads(Path(__file__).with_name("timm_reference.json").read_bytes())
FIRST_LAYERS = """
extends: mobilenet-v3-small
input: [32, 32, 3]
layers:
  - conv: {filters: 16, stride: 2, padding: 1, norm: batch, activation: hard_swish}
  - inverted: {kernel: 3, hidden: 16, filters: 16, activation: relu, expands: 0, stride: 2}
  - inverted: {kernel: 3, hidden: 72, filters: 24, activation: relu, excites: 0, stride: 2}
"""


def weights_file(name):
    if "TEST_HUB" not in os.environ:
        pytest.skip("set TEST_HUB=1 to download timm's weights")
    try:
        return download(REPOSITORIES[name])
    except InputError as error:
        if "could not be fetched" not in str(error):  # a wrong checksum is a failure
            raise
        pytest.skip(str(error))


def picture(height, width):
    row, column, channel = np.indices((height, width, 3))
    return ((row * row // 37 + column * (channel + 2) + row * column // 53) % 256).astype(np.uint8)


def samples(values):
    return values.flatten()[:: values.size // 40 + 1]


@pytest.mark.parametrize("name", REPOSITORIES)
def test_weights_give_timms_logits(name):
    assert weights_file(name).stat().st_size == PINS[REPOSITORIES[name]].bytes
    whole = zoo.load(name, trained=True)
    model = keras.Model(whole.input, whole.get_layer("output").input)
    logits = model(np.stack([picture(224, 224)] * 2).astype("float32")).numpy()[0]
    np.testing.assert_allclose(samples(logits), TIMM[REPOSITORIES[name]]["logits"], atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", REPOSITORIES)
def test_a_picture_is_cut_down_as_timm_does_it(name):
    pixels = builder.open(name).decoder.from_array(picture(333, 501)).pixels
    np.testing.assert_allclose(samples(pixels), TIMM[REPOSITORIES[name]]["pixels"], atol=1)


def test_any_picture_is_cropped_alike_from_a_file_and_from_an_array():
    decoder = builder.open("resnet18").decoder
    for pixels in (picture(224, 224), picture(1, 30_000), picture(300, 200)[..., 0]):
        Image.fromarray(pixels).save("picture.png")
        assert decoder.from_array(pixels).pixels.shape == (224, 224, 3)
        np.testing.assert_array_equal(decoder.from_file("picture.png").pixels, decoder.from_array(pixels).pixels)


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("efficientnet_b1", "depth: 1.1\ninput: [240, 240, 3]"),
        ("efficientnet_b2", "depth: 1.2\nwidth: 1.1\ninput: [260, 260, 3]"),
    ],
)
def test_efficientnet_scales(name, lines):
    assert zoo.summary(write(f"extends: efficientnet-b0\n{lines}"))["trainable_params"] == TIMM[name]


def test_a_name_labels_a_photograph(cli):
    weights_file("mobilenet-v3-small")
    Image.fromarray(load_sample_image("china.jpg")).save("china.png")
    (result,) = cli("predict", "mobilenet-v3-small", "china.png", "--top", "5", "--json").json
    assert (result["label"], len(result["top"])) == ("monastery", 5)  # as timm labels it
    assert Path(cli("show", "saliency", "mobilenet-v3-small", "china.png", "--json").json["path"]).exists()


def test_every_class_has_a_name_of_its_own():
    classes = builder.open("resnet50").classes
    assert (len(set(classes)), classes[0], classes[134], classes[-1]) == (
        1000,
        "tench",
        "crane (n02012849)",
        "toilet tissue",
    )


def test_what_cannot_be_done_with_a_name_says_so(cli):
    for arguments, cause in [
        (["audit", "resnet18"], "no training images"),
        (["predict", "convnext-tiny", "photo.jpg"], "no names for their 21,841 classes"),
    ]:
        result = cli(*arguments)
        assert (result.status, cause in result.err, "Fine-tune it" in result.err) == (2, True, True)
    for arguments in (["evaluate", "resnet18"], ["export", "resnet18", "--format", "litert-int8"]):
        result = cli(*arguments)
        assert (result.status, "name some with --data" in result.err) == (2, True)
    assert not list(Path().iterdir())
    compared = builder.compare("resnet18", builder.open("mobilenet-v2")).data()["models"]
    assert [model["params"] for model in compared] == [11_699_112, 3_538_984]


@pytest.mark.parametrize("name", REPOSITORIES)
def test_a_model_that_starts_from_its_weights_takes_the_fine_tuning_recipe(name):
    by_name, by_repository = (zoo.plan(name, start_from=start) for start in (name, REPOSITORIES[name]))
    wanted = zoo.plan("resnet18-pretrained").config.with_train(start_from=REPOSITORIES[name])
    assert by_name.config.train == by_repository.config.train == wanted.train
    assert (by_name.config.head.outputs, by_name.config.head.logit_scale) == (None, 30)
    assert not by_name.wrong_expectations
    assert zoo.plan(name).config.train.optimizer.type == "sgd"


def test_the_fine_tuning_recipe_replaces_nothing_that_the_user_gave():
    text = "extends: efficientnet-b0\nhead: {dense: 64}\ntrain: {start_from: efficientnet-b0, epochs: 90}"
    config = plan_of(text, "train.optimizer=muon", "train.schedule.warmup=0.3").config
    train = config.train
    assert (train.epochs, train.optimizer.type, train.learning_rate, train.schedule.warmup) == (90, "muon", None, 0.3)
    assert (train.batch_size, config.head.init) == (32, "glorot_uniform")
    with pytest.raises(InputError, match="fit only the layers of efficientnet-b0"):
        plan_of(text, "depth=1.1")


def test_a_copy_can_be_cut_short(cli):
    assert cli("new", "short", "--from", "efficientnet-b0").status == 0
    lines = Path("short.yaml").read_text().splitlines()
    write("\n".join(line for line in lines if "filters: 1280" not in line), "short.yaml")
    assert cli("summary", "short.yaml").status == 0
    assert zoo.plan("short.yaml", start_from="efficientnet-b0").config.train.optimizer.type == "adamw"


def test_a_body_that_is_cut_short_is_fine_tuned(cli):
    theirs = load_file(weights_file("mobilenet-v3-small"))["blocks.1.0.conv_pwl.weight"]
    write_digit_folder(Path("digits"), 300)
    settings = ["--set", "train={epochs: 1, freeze_body: true}", "--data", "digits", "--json"]
    model = write(FIRST_LAYERS, "mobilenet-v3-small.yaml")
    run = builder.open(cli("train", model, "--from", "mobilenet-v3-small", *settings).json["run"])
    np.testing.assert_array_equal(run.keras_model().get_layer("conv4").kernel.numpy()[0, 0], theirs[..., 0, 0].T)
    assert (len(run.classes), run.config.train.start_from) == (10, "timm/mobilenetv3_small_100.lamb_in1k")
    assert "could mean two models" in cli("predict", "mobilenet-v3-small", "digits").err


def test_fine_tuning_from_imagenet_weights(cli):
    weights_file("resnet18")
    settings = (
        "input=[32, 32, 3]",
        "train={epochs: 1, freeze_body: true, learning_rate: 0.001}",
        "data.augment={flip: none, shift: 0}",
    )
    options = [part for setting in settings for part in ("--set", setting)]
    assert cli("train", "resnet18-pretrained", "--data", "digits", "--json", *options).json["test"]["accuracy"] > 0.6
    result = cli("train", "small", "--data", "digits", "--from", "timm/resnet18.a1_in1k")
    assert "fit only the layers of resnet18" in result.err
