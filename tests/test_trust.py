"""Calibration, decision rules, unfamiliar pictures, wrong labels and look-alikes."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from conftest import TINY, plan_of, write_digit_folder
from PIL import Image
from scipy import special
from sklearn.datasets import load_digits

import builder
import zoo
from builder.data import load_dataset
from builder.tasks import task_named
from builder.tasks.rules import NEVER
from builder.tasks.thresholds import confidence_for, floor_for

DIGITS = load_digits()


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_calibration_finds_the_factor_that_the_labels_were_drawn_with(task):
    random = np.random.default_rng(0)
    logits = random.normal(0, 1, (20_000, 4))
    if task == "multiclass":
        outputs = special.softmax(2.5 * logits, axis=1)
        targets = (random.random((len(logits), 1)) > outputs.cumsum(axis=1)).sum(axis=1)
    else:
        outputs = special.expit(2.5 * logits)
        targets = (random.random(logits.shape) < outputs).astype(np.uint8)
    objective = task_named(task).objective(zoo.plan("digits").config, targets, None)
    assert objective.calibration(logits, targets) == pytest.approx(2.5, rel=0.03)
    assert task_named(task).calibration_error(outputs, targets) < 0.01


def test_a_run_is_calibrated_by_default_without_changing_a_label():
    plain, calibrated = (
        builder.train("digits", set={"train.calibrate": on, "train.epochs": 4}) for on in (False, True)
    )
    results = calibrated.test_results()
    np.testing.assert_array_equal(results["predicted"], plain.test_results()["predicted"])
    assert abs(results["confidence"].mean() - (1 - results["error"].mean())) < 0.015
    assert calibrated.record.test.calibration_error < 0.03 < 0.08 < plain.record.test.calibration_error


@pytest.mark.quick
def test_thresholds_keep_their_promise_on_new_draws():
    random, accuracies, recalls = np.random.default_rng(0), [], []
    for _ in range(300):
        confidence = random.uniform(0.5, 1, 400)
        threshold = confidence_for(0.9, confidence, random.random(400) < confidence)
        accuracies.append((min(threshold, 1) + 1) / 2)  # of uniform confidences that are true
        recalls.append(1 - floor_for(0.95, random.random(59)))
    assert np.mean(accuracies) == pytest.approx(0.9, abs=0.01)
    assert np.mean(recalls) == pytest.approx(0.95, abs=0.005)
    assert confidence_for(0.97, np.ones(20), np.ones(20, bool)) == NEVER


def noisy_digits(copies):
    """Enough of them that a goal of 95% can be told from one of 92%."""
    images = np.tile(DIGITS.images / 16, (copies, 1, 1))
    return (images + np.random.default_rng(0).normal(0, 0.35, images.shape)).clip(0, 1), np.tile(DIGITS.target, copies)


def test_a_rule_is_stored_used_and_in_every_export(cli):
    settings = {"decision.accuracy": "95%", "decision.familiar": 0.95, "data.validation": 0.4, "train.epochs": 3}
    run = builder.train("digits", noisy_digits(6), set=settings)
    figures = run.record.rule_on_test
    assert figures["accuracy"] > run.record.test.plain.overall["accuracy"] + 0.05
    assert figures["accuracy"] == pytest.approx(0.95, abs=0.02)
    assert figures["familiar"] == pytest.approx(0.95, abs=0.02)

    test = run.given_data.test
    labels = np.array([prediction.label for prediction in builder.open(run.folder).predict(test.images())])
    is_answered = np.isin(labels, run.classes)
    assert set(labels[~is_answered]) == {"unsure", "none of my classes"}
    assert np.mean(labels[is_answered] == test.targets[is_answered].astype(str)) == pytest.approx(figures["accuracy"])

    served = tf.saved_model.load(str(run.saved_model)).signatures["serving_default"](image=test.images())
    assert np.mean(served["label"].numpy().astype(str) == labels) > 0.99
    for format, least in (("onnx", 0.99), ("litert", 0.99), ("litert-int8", 0.95)):
        found = [prediction.label for prediction in builder.predict(run.export(format).path, test.images())]
        assert np.mean(found == labels) > least


def test_stripes_are_none_of_the_digits():
    run = builder.train("digits", noisy_digits(1), set={"decision.familiar": 0.95})
    stripes = np.stack([np.indices((8, 8))[axis] % 2 * 255 for axis in (0, 1)]).astype(np.uint8)
    assert {prediction.label for prediction in run.predict(stripes)} == {"none of my classes"}


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_a_recall_rule_finds_what_is_sought(task):
    is_eight = DIGITS.target == 8
    labels = {"binary": is_eight * 1, "multiclass": DIGITS.target, "multilabel": np.stack([~is_eight, is_eight], 1) * 1}
    sought = "8" if task == "multiclass" else "1"
    data = noisy_digits(20)[0], np.concatenate([labels[task]] * 20)
    settings = {"head.task": task, "train.epochs": 1, "data.validation": 0.7, "data.test": 0.4}
    plain = builder.train("digits", data, set=settings)
    run = plain.decide(recall=0.95, find=sought)
    assert run.folder != plain.folder and run.weights_checksum == plain.weights_checksum

    test = plain.given_data.test
    is_wanted = test.targets[:, 1] > 0 if task == "multilabel" else test.targets == int(sought)

    def recall(model):
        found = model.predict(test.images(np.flatnonzero(is_wanted)))
        return np.mean([sought in (each.tags if task == "multilabel" else [each.label]) for each in found])

    assert recall(plain) < 0.8
    assert recall(run) == pytest.approx(run.record.rule_on_test["recall"]) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "say what to decide by"),
        (["--accuracy", "97"], "decision.accuracy"),
        (["--recall", "0.9"], "should name the classes to be found"),
        (["--recall", "0.9", "--find", "ten"], "the data has no 'ten'"),
        (["--recall", "0.9", "--accuracy", "0.9"], "choose one"),
    ],
)
def test_a_goal_that_makes_no_sense_is_refused(cli, options, message):
    result = cli("decide", "digits", *options)
    assert (result.status, message in result.err, Path("runs").exists()) == (2, True, False), result.err


def test_a_goal_that_the_data_cannot_show_is_never_sure(cli):
    result = cli("decide", "digits", "--accuracy", "99.9%", "--json").json
    assert (result["run"], result["rule_on_test"]) == ("runs/digits-zoo/1", {"accepted": 0})
    assert "every answer is unsure" in result["findings"][-1]["message"]


def test_audit_finds_planted_labels_and_similar_finds_the_picture(cli):
    write_digit_folder(Path("photos"), 600)
    planted = set()
    for file in sorted(Path("photos").glob("[0-4]/*.png"))[::12]:
        planted.add(file.rename(f"photos/{int(file.parent.name) + 5}/{file.name}").resolve())
    run = builder.train(plan_of(TINY), "photos", set={"data.augment": {"flip": "none", "shift": 0, "cutout": 0}})
    dataset = load_dataset(run.config)
    known = {Path(dataset.known.collection.files[row]) for row in dataset.known.rows}

    rows = list(csv.DictReader(io.StringIO(cli("audit", run.folder, "--csv", "-o", "audit.png").out)))
    assert list(rows[0]) == ["file", "label", "suggested", "score"]
    found = [row for row in rows[: len(planted & known)] if Path(row["file"]) in planted]
    assert len(found) > 0.75 * len(planted & known)
    assert np.mean([int(row["label"]) - int(row["suggested"]) == 5 for row in found]) > 0.8
    assert Image.open("audit.png").width > 500

    picture = min(known)
    nearest = cli("similar", run.folder, picture, "--top", 3, "--json").json
    assert (Path(nearest[0]["file"]), nearest[0]["similarity"]) == (picture, pytest.approx(1, abs=1e-4))
    features = run.features([picture, nearest[1]["file"]])
    cosine = features[0] @ features[1] / np.prod(np.linalg.norm(features, axis=1))
    assert nearest[1]["similarity"] == pytest.approx(cosine, abs=1e-4)
