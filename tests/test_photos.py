"""The recipes for photographs: augmentation, the fitted head, layer rates, teachers and parents."""

import os
import re
import shlex
import tarfile
from pathlib import Path

import keras
import numpy as np
import pytest
from conftest import TINY, plan_of, python, write, write_digit_folder
from PIL import Image
from scipy import ndimage
from sklearn.datasets import load_digits, load_sample_images
from test_speed import assert_same_weights, interrupt_after

import builder
import zoo
from builder.data import augment, load_dataset
from builder.data.images import Decoder
from builder.data.refitting import training_copies
from builder.spec.recipe import Augment
from builder.trained import keras_predictor, trained_model
from builder.training.schedules import layer_rates, run_length

ROOT = Path(__file__).parents[1]
DIGITS = load_digits()
IMAGES = DIGITS.images[:500] / 16
PHOTO = load_sample_images().images[0][100:164, 200:248]
LABELS = {
    "multiclass": DIGITS.target[:500],
    "binary": DIGITS.target[:500] % 2,
    "multilabel": np.stack([DIGITS.target[:500] % 2, DIGITS.target[:500] > 4], axis=1).astype(int),
    "regression": 100.0 + 10 * DIGITS.target[:500],
}
GOOD = {
    "multiclass": ("accuracy", 0.93),
    "binary": ("accuracy", 0.9),
    "multilabel": ("f1", 0.85),
    "regression": ("r2", 0.5),
}
BODY = {"head.dense": [], "head.dropout": 0, "head.pool": "flatten", "train.label_smoothing": 0}


def changed(options, count=64, images=PHOTO, size=PHOTO.shape[:2], **columns):
    draws = augment.draw_epoch(count, size, options, 0, 0)
    for name, share in columns.items():
        draws[:, getattr(augment, name)] = share * augment.ONE
    return np.asarray(augment.augmented(np.stack([images] * count), draws, options, (0, 0, 0), size)), draws


def test_a_turn_is_scipys():
    turned, _ = changed(Augment(rotate=40), 2, ANGLE=0.75)
    expected = ndimage.rotate(PHOTO.astype(float), 20, reshape=False, order=1, mode="mirror")
    np.testing.assert_allclose(turned[0], expected, atol=0.05)


def test_a_crop_is_pillows():
    cropped, _ = changed(Augment(crop=0.25), 2, size=(32, 24), AREA=0, ASPECT=0.5, TOP=0, LEFT=1)
    np.testing.assert_allclose(cropped[0], PHOTO[:32, 24:], atol=0.01)


def test_flips_and_colours():
    flipped, _ = changed(Augment(flip_vertical=True))
    upside_down = [np.array_equal(image, PHOTO[::-1]) for image in flipped]
    assert 20 < sum(upside_down) < 44
    assert all(is_turned or np.array_equal(image, PHOTO) for image, is_turned in zip(flipped, upside_down, strict=True))
    np.testing.assert_allclose(changed(Augment(brightness=0.3), 2, BRIGHTNESS=0)[0][0], 0.7 * PHOTO, atol=0.01)
    assert changed(Augment(contrast=0.5), 2, CONTRAST=0)[0].std() == pytest.approx(PHOTO.std() / 2, rel=1e-3)
    faded = changed(Augment(colour=0.5), 2, SATURATION=0, TINT=0.5)[0][0]
    np.testing.assert_allclose(np.ptp(faded, axis=-1), np.ptp(PHOTO, axis=-1) / 2, atol=0.01)


def test_a_mixed_images_label_follows_its_pixels():
    options = Augment(mixup=0.3, cutmix=0.3)
    images = np.arange(200, dtype="float32")[:, None, None, None] % 2 * np.ones((1, 12, 10, 1), "float32")
    mixed, own = map(np.asarray, augment.mixed(images, augment.draw_epoch(200, (12, 10), options, 0, 0), options))
    np.testing.assert_allclose(1 - np.abs(mixed - images).mean((1, 2, 3)), own, atol=1e-5)
    is_patched = np.ptp(mixed, axis=(1, 2, 3)) == 1
    assert [round(share.mean(), 1) for share in (own == 1, is_patched)] == [0.4, 0.3]


IN_A_BACKEND = """
import json, keras, numpy as np
from builder.data.augment import augmented, draw_epoch, mixed
from builder.spec.recipe import Augment
from builder.training.devices import backend

options = Augment(flip="random", flip_vertical=True, crop=0.5, rotate=20, shift=1, cutout=2)
options = options.model_copy(update=dict.fromkeys(("brightness", "contrast", "colour", "mixup", "cutmix"), 0.3))
images = np.random.default_rng(0).integers(256, size=(8, 12, 9, 3), dtype=np.uint8)

def step(images, draws):
    return mixed(augmented(images, draws, options, (0.5,) * 3, (8, 6)), draws, options)[0]

compiled = backend().compiled(step, type("Device", (), {"xla": True, "count": 1}))
print(json.dumps(keras.ops.convert_to_numpy(compiled(images, draw_epoch(8, (8, 6), options, 0, 0))).tolist()))
"""


def test_both_backends_compile_the_same_augmented_images():
    first, second = (python("-c", IN_A_BACKEND, KERAS_BACKEND=backend).json for backend in ("tensorflow", "jax"))
    np.testing.assert_allclose(first, second, atol=0.01)
    assert np.std(first) > 20


def test_without_antialiasing_a_picture_is_shrunk_as_tensorflow_does_by_default():
    photo = load_sample_images().images[0]
    expected = keras.ops.image.resize(photo.astype("float32"), (48, 40), antialias=False)
    found = Decoder((48, 40, 3), "stretch", antialias=False).from_array(photo).pixels
    np.testing.assert_allclose(found, expected, atol=1.01)


def write_stripes(folder, count):
    """Large pictures whose class is the side that is brighter, under fine stripes that only aliasing shows."""
    random = np.random.default_rng(0)
    for number in range(count):
        rows, columns = np.indices((100, 100))
        stripes = 90 * np.sin(columns * random.uniform(1.5, 3) + rows * random.uniform(1.5, 3))
        blobs = ndimage.zoom(random.uniform(-25, 25, (5, 5)), 20, order=1)
        pixels = 128 + stripes + blobs + (1 - 2 * (number % 2)) * 12 * np.sign(columns - 49.5)
        Path(folder, str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype("uint8")).save(f"{folder}/{number % 2}/{number}.png")


def test_training_draws_on_both_resizes_and_on_a_margin_for_cropping():
    write_stripes("stripes", 120)
    plan = zoo.plan(write(TINY), ["data.augment={flip: none, shift: 0, cutout: 0}"], data="stripes")
    train = load_dataset(plan.config).train
    smooth, rough = training_copies(train, plan.config)
    assert rough.images().std() > 2 * smooth.images().std()
    cropping = plan.config.with_augment(crop=0.64, aliasing=0)
    assert [copy.images().shape[1:] for copy in training_copies(train, cropping)] == [(10, 10, 1)]

    with_both, only_smooth = (builder.train(plan, set={"data.augment.aliasing": share}) for share in (0.5, 0))
    assert with_both.history()[-1]["loss"] > only_smooth.history()[-1]["loss"]
    assert list(with_both.record.exports["savedmodel"].resized) == ["with antialiasing", "without"]
    conditions = ["as they are", "30% darker", "blurred", "rotated 15°", "without antialiasing"]
    assert list(with_both.record.conditions.values) == conditions
    assert "Without antialiasing" in with_both.report_file.read_text()


@pytest.mark.parametrize("task", LABELS)
def test_a_fitted_head_and_a_teacher_serve_every_task(task):
    name, least = GOOD[task]
    settings = BODY | {"head.task": task, "train.fit_head": True, "train.freeze_body": True}
    teacher = builder.train("digits", (IMAGES, LABELS[task]), start_from="digits", set=settings)
    assert teacher.record.test.overall[name] > least
    assert (len(teacher.history()), len(teacher.out_of_fold())) == (1, 400)

    # The student's own labels say nothing, so all that it learns is the teacher's.
    random = np.random.default_rng(0)
    settings = BODY | {"head.task": task, "train.teacher": str(teacher.folder), "data.augment.mixup": 0.2}
    held_out = {"validation": (DIGITS.images[500:600] / 16, labels_of(task, slice(500, 600)))}
    held_out["test"] = DIGITS.images[600:800] / 16, labels_of(task, slice(600, 800))
    student = builder.train("digits", (IMAGES, random.permutation(LABELS[task])), set=settings, **held_out)
    assert student.record.test.overall[name] > {"regression": 0.2}.get(task, 0.7)


def labels_of(task, rows):
    digits = DIGITS.target[rows]
    tags = np.stack([digits % 2, digits > 4], axis=1).astype(int)
    return {"multiclass": digits, "binary": digits % 2, "multilabel": tags, "regression": 100.0 + 10 * digits}[task]


def test_a_head_that_has_seen_the_validation_images_is_not_scored_on_them():
    settings = BODY | {"train.fit_head": True, "train.freeze_body": True}
    noise = np.random.default_rng(0).integers(2, size=100)
    run = builder.train("digits", (IMAGES[:100], noise), start_from="digits", set=settings)
    validation = run.given_data.validation
    assert (
        np.mean(keras_predictor(run).outputs(validation).argmax(1) == validation.targets)
        > run.record.validation.main[1]
    )
    assert run.record.validation.main[1] < 0.8


def test_tuning_is_kept_only_if_it_pays_and_leaves_the_lower_layers_alone():
    data, settings = (IMAGES, LABELS["multiclass"]), BODY | {"train.fit_head": True, "train.epochs": 2}
    ruinous = {"train.optimizer": "sgd", "train.learning_rate": 3, "train.tuned_share": 0.6}
    run = builder.train("digits", data, start_from="digits", set=settings | ruinous)
    assert (run.record.best_epoch, run.record.epochs_trained) == (1, 3)
    with np.load(run.checkpoint_file) as last:
        start = trained_model(zoo.run("digits"))
        is_same = [
            np.array_equal(last[f"last/{name}/kernel"], start.get_layer(name).kernel) for name in ("conv1", "conv2")
        ]
    assert is_same == [True, False]

    with pytest.raises(KeyboardInterrupt):
        builder.train("digits", data, start_from="digits", set=settings | ruinous, on_epoch=interrupt_after(1))
    assert_same_weights(run, builder.resume("runs/digits/2", data))


@pytest.mark.quick
def test_rates_fall_layer_by_layer():
    plan = plan_of(TINY, "train.first_layer_rate=0.25")
    assert layer_rates(plan) == pytest.approx({"conv1": 0.25, "norm1": 0.5, "dense1": 1})


def test_a_teacher_that_is_a_config_is_trained_first_and_another_task_is_refused(cli):
    write_digit_folder(Path("photos"), 200)
    result = cli("train", write(TINY), "--data", "photos", "--set", "train.teacher=digits", "--json").json
    assert builder.open(result["run"]).config.train.teacher == str(Path("runs/digits/1").resolve())
    assert builder.open("runs/digits/1").record.data.splits == builder.open(result["run"]).record.data.splits
    refused = cli("train", write(TINY), "--set", "train.teacher=zoo:small")
    assert (refused.status, "train the teacher on this data" in refused.err) == (2, True)


@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_a_parent_with_the_same_classes_keeps_its_head_and_is_compared(task):
    settings = BODY | {"head.task": task, "train.calibrate": False}
    parent = builder.train("digits", (IMAGES, LABELS[task]), set=settings)
    new = DIGITS.images[500:900] / 16, labels_of(task, slice(500, 900))
    still = {"train.epochs": 1, "train.optimizer": "sgd", "train.learning_rate": 1e-12, "train.freeze_body": True}
    child = builder.train("digits", new, start_from=parent, set=settings | still)
    test = child.given_data.test
    np.testing.assert_allclose(keras_predictor(child).outputs(test), keras_predictor(parent).outputs(test), atol=1e-3)
    harmful = {"train.keep_head": False, "train.learning_rate": 1e-12, "train.seed": 5}
    anew = builder.train("digits", new, start_from=parent, set=settings | still | harmful)
    last_line = str(anew).splitlines()[-1]
    assert re.search("Parent +The new model is worse than its parent.*unlikely to be chance", last_line)


@pytest.mark.quick
@pytest.mark.parametrize("name", zoo.names())
def test_every_recipe_makes_enough_steps_of_little_data(name):
    train = zoo.plan(name).config.train
    assert train.freeze_body or run_length(train, 1_500).steps >= 100


@pytest.mark.quick
@pytest.mark.parametrize("name", ["photos", "photos-mobile"])
def test_a_recipe_leaves_a_regressions_pictures_as_they_are_unless_asked(name):
    config = zoo.plan(name, {"head.task": "regression", "data.augment.rotate": 5}).config
    assert (config.data.augment, config.train.label_smoothing) == (Augment(rotate=5), 0)


def test_the_page_goes_from_a_folder_to_an_app(cli):
    """At a small size, and with the smallest ConvNeXt in the large one's place."""
    photos = ROOT.parent / "shared/photos/flowers.tar"
    if not os.environ.get("TEST_HUB") or not photos.exists():
        pytest.skip("needs TEST_HUB=1 and the flower photos")
    with tarfile.open(photos) as archive:
        members = [member for member in archive if "/train/" in member.name and member.isfile()][::5]
        for member in members:
            file = Path("my_photos", *Path(member.name).parts[-2:])
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(archive.extractfile(member).read())
    Image.open(file).resize((64, 64)).save("photo.jpg")  # so that no two resizes can differ
    small = {"input": "[64, 64, 3]", "train.epochs": 1}
    smaller = {
        "photos": small
        | {"layers": str(zoo.plan("convnext-atto").written.document["layers"]), "train.start_from": "convnext-atto"},
        "photos-mobile": small | {"train.teacher": "runs/photos"},
    }
    page = (ROOT / "docs/photos.md").read_text(encoding="utf-8")
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines():
        words = shlex.split(line, comments=True)
        if words[:3] == ["python", "-m", "builder"]:
            settings = smaller[words[4]] if words[3] == "train" else {}
            result = cli(*words[3:], *(f"--set={key}={value}" for key, value in settings.items()))
            if "could not be fetched" in result.err:
                pytest.skip(result.err)
            assert result.status == 0, result.err
    assert builder.open("runs/photos/1").record.test.overall["accuracy"] > 0.45
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names := {})
    assert Path(names["path"]).stat().st_size < 3_000_000
    (expected,) = builder.predict(names["path"], np.asarray(names["picture"]))
    assert names["best"].category_name == expected.label
