"""Augmentation must keep the labels, and `predict` must say when it cannot know."""

import json
from pathlib import Path

import numpy as np
import pytest
from conftest import write
from PIL import Image, ImageDraw, ImageFont, ImageOps
from sklearn.datasets import load_digits

import builder
import zoo
from builder.data import dataset_for, load_dataset
from builder.data.keeps_labels import with_settled_augmentation

AUTO = """
input: [24, 24, 1]
layers: [{conv: {filters: 8, norm: batch}}, pool, {conv: {filters: 16, norm: batch}}, pool]
head: {pool: max}
data: {augment: {flip: auto, brightness: auto}}
train: {epochs: 12, batch_size: 32}
"""


def letters(alphabet, each, grounds=None):
    random, images = np.random.default_rng(0), []
    labels = np.arange(len(alphabet) * each) % len(alphabet)
    for label in labels:
        ground = random.normal(grounds[label] if grounds else 200, 8, (24, 24))
        image = Image.fromarray(ground.astype("uint8"))
        font = ImageFont.load_default(int(random.integers(16, 21)))
        ImageDraw.Draw(image).text(tuple(random.integers(9, 16, 2)), alphabet[label], 0, font, "mm")
        images.append(np.asarray(image))
    return np.stack(images), labels


def settled(data, *settings):
    config = zoo.plan(write(AUTO), settings).config
    config, dataset = with_settled_augmentation(config, dataset_for(config, data))
    return config.data.augment, " ".join(each.message for each in dataset.findings if each.kind == "augmentation")


@pytest.mark.parametrize(
    ("alphabet", "flip"), [("bd", "none"), ("<>^", "none"), ("AHMOTUVXYbd", "none"), ("AHOTX", "alternate")]
)
def test_a_mirror_is_used_only_where_it_keeps_the_labels(alphabet, flip):
    augment, said = settled(letters(alphabet, 40))
    assert (augment.flip, augment.brightness) == (flip, 0.35)
    assert ("will not mirror" in said) == (flip == "none")


def test_the_light_stays_as_it_is_where_it_is_the_label():
    augment, said = settled(letters("OO", 80, grounds=(140, 180)))
    assert (augment.flip, augment.brightness) == ("alternate", 0)
    assert "will not vary the light" in said


def test_the_light_stays_as_it_is_where_the_data_has_dim_pictures_enough(monkeypatch):
    monkeypatch.setattr("builder.data.lighting.ENOUGH_DIM_PICTURES", 20)
    images, labels = letters("OX", 100)
    assert settled((images, labels))[0].brightness == 0.35
    images[:60] //= 2
    augment, said = settled((images, labels))
    assert (augment.flip, augment.brightness, said) == ("alternate", 0, "")


def test_what_the_user_writes_stays():
    augment, said = settled(letters("bd", 40), "data.augment.flip=random", "data.augment.brightness=0.1")
    assert (augment.flip, augment.brightness, said) == ("random", 0.1, "")


def test_a_mirror_must_keep_tags_too():
    images, labels = letters("bdO", 40)
    rows = ["file,tags"]
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        Image.fromarray(image).save(f"{number}.png")
        rows.append(f"{number}.png,{('left;tall', 'right;tall', 'round')[label]}")
    labels_file = write("\n".join(rows), "labels.csv")
    config = zoo.plan(write(AUTO), ["head.task=multilabel", f"data.source={labels_file.resolve()}"]).config
    config, _ = with_settled_augmentation(config, load_dataset(config))
    assert config.data.augment.flip == "none"


def test_mirror_images_are_learned_and_the_run_keeps_the_choice():
    run = builder.train(write(AUTO), data=letters("<>", 100), progress=False)
    assert run.record.test.value("accuracy") >= 0.95
    stored = builder.open(run.folder)
    assert stored.config.data.augment.flip == "none"
    assert [finding.kind for finding in stored.findings].count("augmentation") == 1


def digit_files(change):
    digits = load_digits()
    Path("new").mkdir()
    for number in range(100):
        change(Image.fromarray((digits.images[number] * 255 / 16).astype("uint8"))).save(f"new/{number:02}.png")
    return [str(label) for label in digits.target[:100]]


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
@pytest.mark.parametrize("ink", [255, 240])
def test_a_light_drawing_on_a_transparent_ground_is_kept(cli, mode, ink):
    labels = digit_files(lambda strokes: Image.merge("LA", (Image.new("L", (8, 8), ink), strokes)).convert(mode))
    results = cli("predict", "digits", "new", "--json").json
    assert np.mean([result["label"] for result in results] == np.array(labels)) > 0.9
    assert not any("warning" in result for result in results)


@pytest.mark.parametrize(
    ("change", "word"),
    [
        (ImageOps.invert, "lighter"),
        (lambda image: image.point(lambda value: value // 8), "darker"),
        (lambda image: image.point(lambda value: 60 + value // 8), "flatter"),
    ],
)
def test_predict_says_when_pictures_are_unlike_the_training_pictures(cli, change, word):
    digit_files(change)
    warning = f"far {word} than the training pictures"
    assert {result["warning"] for result in cli("predict", "digits", "new", "--json").json} == {warning}
    assert cli("predict", "digits", "new").out.count(warning) == 100
    assert f"100 pictures: {warning}" in cli("predict", "digits", "new", "--csv").err


def test_a_new_run_and_its_export_warn_and_an_older_run_still_predicts(cli, digits_run):
    digit_files(ImageOps.invert)
    for model in (digits_run.folder, digits_run.saved_model):
        assert all("lighter" in result["warning"] for result in cli("predict", model, "new", "--json").json)
    older = digits_run.own_copy(Path("older"))
    record = json.loads((older.folder / "run.json").read_text())
    del record["data"]["lighting"]
    (older.folder / "run.json").write_text(json.dumps(record))
    assert not any("warning" in result for result in cli("predict", older.folder, "new", "--json").json)
