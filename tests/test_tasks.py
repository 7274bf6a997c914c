"""Each head learns something real from files, and is judged through its exported model."""

import csv
import io
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from conftest import TINY, plan_of
from PIL import Image
from sklearn.datasets import load_digits

import zoo
from builder.data import dataset_for
from builder.errors import InputError
from builder.inference import evaluate
from builder.models import Run
from builder.tasks import task_named
from builder.trained import trained_model
from builder.training.schedules import run_length
from builder.workflow import train

DIGITS = load_digits()
PIXELS, LABELS = (DIGITS.images * 15).astype(np.uint8), DIGITS.target
SEEN, UNSEEN = slice(1400), slice(1400, None)
NORMED = "conv: {{filters: {}, norm: batch}}"
QUICK = f"layers=[{NORMED.format(16)}, {NORMED.format(32)}, pool, {NORMED.format(64)}]"


def train_and_serve(cli, task, images, labels, unseen, *settings):
    Path("pictures").mkdir()
    with Path("labels.csv").open("w", newline="") as file:
        for number, (image, label) in enumerate(zip(images, labels, strict=True)):
            Image.fromarray(image).save(f"pictures/{number}.png")
            csv.writer(file).writerow([f"pictures/{number}.png", label])
    settings = QUICK, f"input=[{images.shape[1]}, {images.shape[2]}, 1]", "train.epochs.min_steps=300", *settings
    options = [part for setting in settings for part in ("--set", setting)]
    result = cli("train", f"examples/{task}", "--data", "labels.csv", "--json", *options).json
    model = tf.saved_model.load(result["saved_model"])
    served = model.signatures["serving_default"](image=unseen[..., None])
    return result, {name: value.numpy() for name, value in served.items()}


def test_binary(cli):
    names = np.where(LABELS < 3, "low", "other")
    settings = "data.positive=low", "data.augment={flip: none, shift: 0}"
    result, served = train_and_serve(cli, "binary", PIXELS[SEEN], names[SEEN], PIXELS[UNSEEN], *settings)
    assert np.mean(served["label"].astype(str) == names[UNSEEN]) > 0.93  # always "other" gets 0.71
    assert (served["probabilities"][:, 0] > 0.5).tolist() == (served["label"] == b"low").tolist()
    assert {"accuracy", "balanced_accuracy", "precision", "recall", "auc"} <= result["test"].keys()
    assert cli("predict", result["run"], "pictures/0.png", "--json").json[0]["label"] == "low"


def test_multilabel(cli):
    def tiled(part):
        pairs = np.random.default_rng(0).choice(np.arange(len(LABELS))[part], (1200, 2))
        return np.concatenate([PIXELS[pairs[:, 0]], PIXELS[pairs[:, 1]]], axis=2), LABELS[pairs]

    (images, tags), (unseen, unseen_tags) = tiled(SEEN), tiled(UNSEEN)
    cells = [f"{left};{right}" for left, right in tags]
    result, served = train_and_serve(cli, "multilabel", images, cells, unseen, "data.augment.shift=0")
    truth, found = np.eye(10, dtype=bool)[unseen_tags].any(1), served["probabilities"] > 0.5
    assert 2 * (truth & found).sum() / (truth.sum() + found.sum()) > 0.85  # every tag always gets an F1 of 0.32
    assert result["test"]["per_class"]["3"]["average_precision"] > 0.9
    assert set(cli("predict", result["run"], "pictures/0.png", "--json").json[0]["tags"]) == set(map(str, tags[0]))


def test_regression(cli):
    angles = np.random.default_rng(0).uniform(-60, 60, len(PIXELS))
    enlarged = [Image.fromarray(image).resize((14, 14)) for image in PIXELS]
    images = np.stack(
        [image.rotate(angle, Image.Resampling.BILINEAR) for image, angle in zip(enlarged, angles, strict=True)]
    )
    result, served = train_and_serve(cli, "regression", images[SEEN], 1000 + angles[SEEN], images[UNSEEN])
    assert np.abs(served["values"][:, 0] - 1000 - angles[UNSEEN]).mean() < 12  # the constant guess is 30 off
    assert result["test"]["r2"] > 0.8
    header, row = csv.reader(io.StringIO(cli("predict", result["run"], "pictures/0.png", "--csv").out))
    assert (len(header), float(row[1])) == (2, pytest.approx(1000 + angles[0], abs=30))


def regression(*settings):
    return plan_of(TINY, "head.task=regression", "data.augment={flip: none, shift: 0, cutout: 0}", *settings)


@pytest.mark.parametrize(("activation", "effect", "factor"), [("tanh", "negate", 1), ("relu", "complement", 0.5)])
def test_a_flip_changes_the_target_as_the_config_says(activation, effect, factor):
    """Trained only on dots in the left half, the model meets the right half through flips alone."""

    def dots(columns):
        images = np.random.default_rng(0).integers(3, size=(len(columns), 8, 8), dtype=np.uint8)
        images[np.arange(len(columns)), :, columns] = 255
        return images, (columns - 3.5) / 4 * factor + (1 - factor)

    flips = f"data.augment={{flip: random, flip_targets: {effect}}}"
    plan = regression(
        flips,
        f"head.output_activation={activation}",
        "layers=[]",
        "head.dropout=0",
        "train={epochs: 12, batch_size: 16, optimizer: sgd, learning_rate: 0.003}",
    )
    images, targets = dots(np.arange(400) % 4)
    run = train(plan, dataset=dataset_for(plan.config, (images, targets), validation=dots(np.arange(16) % 8)))
    images, targets = dots(np.arange(4, 8))
    np.testing.assert_allclose(trained_model(run)(images[..., None])[:, 0], targets, atol=0.15)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("head.output_activation=tanh", "is 5 for an image, and tanh gives only -1 to 1"),
        ("data.augment.flip=random", "as it does a steering angle"),
        ("train.label_smoothing=0.1", "is not for regression"),
    ],
)
def test_regression_settings_that_are_refused(setting, message):
    plan = regression(setting)
    with pytest.raises(InputError, match=message):
        train(plan, dataset=dataset_for(plan.config, (PIXELS[:50], np.linspace(0, 5, 50))))


def test_arrays_train_and_are_never_replaced_by_the_configs_source():
    plan = plan_of(TINY)
    dataset = dataset_for(plan.config, (DIGITS.images / 16, LABELS % 3), names=["a", "b", "c"])
    assert dataset.train.images().max() == 255
    run = train(plan, dataset=dataset)
    assert run.record.data.classes == ("a", "b", "c")
    assert evaluate(run, dataset) == run.record.test
    with pytest.raises(InputError, match="trained on arrays"):
        evaluate(Run.open(run.folder))
    with pytest.raises(InputError, match="give raw ones"):
        dataset_for(plan.config, (DIGITS.images - 8, LABELS))


def test_evaluation_maps_classes_by_name_and_leaves_out_seen_images(digits_run, cli):
    pixels = np.round(DIGITS.images * 255 / 16).astype(np.uint8)
    for index in np.flatnonzero(np.isin(LABELS, (3, 7))):
        Path(f"some/{LABELS[index]}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[index]).save(f"some/{LABELS[index]}/{index}.png")
    scores = cli("evaluate", digits_run.folder, "--data", "some", "--json").json
    for digit in (3, 7):
        assert scores["confusion"][digit] == digits_run.record.test.confusion[digit]
    Path("some/7/bad.png").touch()
    skipping = "--data", "some", "--set", "data.skip_unreadable=true", "--json"
    assert cli("evaluate", digits_run.saved_model, *skipping).json["per_class"]["7"]["images"] == 36  # of 179
    Path("some/7/bad.png").unlink()
    Path("some/7").rename("some/seven")
    assert "seven, which the model does not know" in cli("evaluate", digits_run.folder, "--data", "some").err


def test_losses_match_keras():
    logits = np.random.default_rng(0).normal(0, 2, (6, 3)).astype("float32")
    classes, tags = np.array([0, 0, 0, 1, 1, 2]), np.eye(3, dtype=np.uint8)[[0, 0, 0, 1, 1, 2]]

    def ours(targets, *settings):
        config = plan_of(TINY, *settings).config
        return task_named(config.task).objective(config, targets, keras.ops).losses(tf.constant(logits), targets)

    smoothed = keras.losses.categorical_crossentropy(tags, logits, from_logits=True, label_smoothing=0.2)
    balanced = smoothed * [2 / 3, 2 / 3, 2 / 3, 1, 1, 2]
    np.testing.assert_allclose(ours(classes, "train={label_smoothing: 0.2, class_weights: balanced}"), balanced, 1e-5)
    binary = keras.losses.binary_crossentropy(tags, logits, from_logits=True, label_smoothing=0.2)
    np.testing.assert_allclose(ours(tags, "head.task=multilabel", "train.label_smoothing=0.2"), binary, 1e-5)
    values, standard = np.tile(np.float32([[7], [13]]), (3, 3)), np.tile(np.float32([[-1], [1]]), (3, 3))
    for name, reference in (("mse", keras.losses.mean_squared_error), ("huber", keras.losses.huber)):
        np.testing.assert_allclose(
            ours(values, f"head={{task: regression, loss: {name}}}"), reference(standard, logits), 1e-5
        )


def test_scores_on_cases_small_enough_to_count():
    binary = task_named("binary").score(np.array([[0.1], [0.6], [0.2], [0.9], [0.4]]), np.array([0, 0, 0, 1, 1]), "ny")
    expected = {"accuracy": 3 / 5, "balanced_accuracy": 7 / 12, "precision": 1 / 2, "recall": 1 / 2, "auc": 5 / 6}
    assert binary.overall == pytest.approx(expected)
    values = task_named("regression").score(np.array([[1.0], [6.0]]), np.array([[0.0], [4.0]]), "x")
    assert values.overall == pytest.approx({"rmse": 2.5**0.5, "mae": 1.5, "r2": 1 - 5 / 8})
    tags = task_named("multilabel").score(np.array([[0.9, 0.1], [0.8, 0.1]]), np.array([[0, 0], [1, 0]]), "ab")
    assert tags.overall == pytest.approx({"f1": 2 / 3, "average_precision": 1 / 2})


@pytest.mark.parametrize(
    ("images", "settings", "expected"),
    [
        (45_000, [], (4, 250, 180)),
        (17_500, [], (4, 100, 175)),
        (300, [], (78, 32, 9)),
        (300, ["train.epochs=5"], (5, 250, 1)),
        (300, ["train.batch_size=100"], (234, 100, 3)),
    ],
)
def test_little_data_gets_a_least_number_of_steps_unless_the_user_says(images, settings, expected):
    assert run_length(zoo.plan("small", settings).config.train, images) == expected
