"""No score counts an image that the run has learned from, and each says what it is of."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import write, write_digit_folder
from PIL import Image
from sklearn.datasets import load_digits, load_sample_images

import zoo
from builder.data import Collection, dataset_for, read_source
from builder.data.splits import split_collection
from builder.models import Run
from builder.report.comparison import compare
from builder.tasks.scores import Scores
from builder.workflow import train

BRIEF = """
input: [8, 8, 1]
layers: [conv: 4]
head: {}
train: {epochs: 1, batch_size: 16}
"""
DIGITS = load_digits()


def photographs(folder, count, seed=0):
    """Different parts of two real photographs."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    china, flower = load_sample_images().images
    tiles = [china[top : top + 32, left : left + 32] for top in range(220, 390, 32) for left in range(0, 600, 32)]
    tiles += [flower[top : top + 32, left : left + 32] for top in range(90, 340, 32) for left in range(190, 420, 32)]
    for number, tile in enumerate(tiles[seed : seed + count]):
        Image.fromarray(tile).save(f"{folder}/{number}.jpg", quality=90)


def trained(cli, *options):
    return cli("train", write(BRIEF), "--data", "photos", "--json", *options).json


def scored_images(result):
    return sum(row["images"] for row in result.json["per_class"].values())


def test_pictures_that_test_has_too_are_left_out_of_training_and_recorded(cli):
    photographs("photos/train/a", 30)
    photographs("photos/train/b", 30, seed=30)
    photographs("photos/test/a", 10)
    photographs("photos/test/b", 10, seed=30)
    result = trained(cli)
    assert [split["images"] for split in result["data"]["splits"].values()] == [32, 8, 20]
    findings = json.loads(Path(result["run"], "run.json").read_text())["findings"]
    assert [finding["count"] for finding in findings if finding["kind"] == "leak"] == [20]
    report = Path(result["report"]).read_text()
    assert "Left 20 images out of train" in report
    assert str(Path.cwd()) not in report


def test_a_test_folder_that_is_the_training_folder_is_refused(cli):
    for part in ("train", "test"):
        photographs(f"photos/{part}/a", 10)
        photographs(f"photos/{part}/b", 10, seed=10)
    result = cli("train", write(BRIEF), "--data", "photos")
    assert (result.status, "has a copy of every training image of: a, b" in result.err) == (2, True)


@pytest.mark.parametrize("given", ["test", "validation"])
def test_a_public_set_is_used_as_published(given):
    """Its last 20 images repeat its first. Without a test split, its validation split is the test."""
    rows = np.arange(120)
    collection = Collection(rows, rows % 100, rows % 2, ("a", "b"), {"train": rows[:100], given: rows[100:]})
    dataset = split_collection(collection, zoo.plan("small").config.data)
    assert [len(split) for split in dataset.splits.values()] == [90, 10, 20]
    assert dataset.test.rows.tolist() == list(range(100, 120))


@pytest.mark.parametrize("moved", [False, True], ids=["in place", "elsewhere"])
def test_pictures_that_were_saved_again_still_count_as_seen(cli, moved):
    photographs("photos/a", 50)
    photographs("photos/b", 50, seed=50)
    run = trained(cli)["run"]
    folder = shutil.move("photos", "elsewhere") if moved else "photos"
    for file in Path(folder).glob("*/*.jpg"):
        Image.open(file).save(file)
    assert scored_images(cli("evaluate", run, "--data", folder, "--json")) == 20


def test_an_emptied_list_of_seen_images_is_damage(cli):
    photographs("photos/a", 20)
    photographs("photos/b", 20, seed=20)
    run = trained(cli)["run"]
    photographs("photos/a/new", 5, seed=40)
    assert scored_images(cli("evaluate", run, "--json")) == 8 + 5
    Path(run, "seen.bin").write_bytes(b"")
    result = cli("evaluate", run)
    assert (result.status, "seen.bin: has changed" in result.err) == (2, True)


def test_seen_images_in_another_sources_test_folder_are_left_out(cli):
    photographs("photos/a", 20)
    photographs("photos/b", 20, seed=20)
    run = trained(cli)["run"]
    shutil.copytree("photos", "other/test")
    assert scored_images(cli("evaluate", run, "--data", "other", "--json")) == 8


def test_a_fine_tuned_run_is_not_tested_on_what_its_parent_learned(cli):
    photographs("photos/a", 50)
    photographs("photos/b", 50, seed=50)
    parent = Run.open(trained(cli)["run"])
    child = trained(cli, "--from", parent.folder, "--set", "data.seed=1")
    (finding,) = (found for found in child["findings"] if found["kind"] == "seen")
    assert child["data"]["splits"]["test"]["images"] == 20 - finding["count"] < 10
    assert cli("evaluate", child["run"], "--json").json == child["test"]


def test_a_binary_models_precision_and_recall_name_their_class(cli):
    photographs("photos/defect", 20)
    photographs("photos/good", 40, seed=20)
    result = cli("train", write(BRIEF), "--data", "photos", "--set", "head.task=binary")
    scores = cli("evaluate", "runs/model/1", "--json").json
    assert scores["positive"] == "good"
    for name, row in scores["per_class"].items():
        assert f"{name}: precision {row['precision']:.2%}, recall {row['recall']:.2%}" in result.out
    assert not cli("evaluate", "runs/model/1").out.partition("\n\n")[0].count("precision")


def test_balanced_runs_are_ranked_as_their_epochs_were_chosen():
    runs = []
    for name, recalls in (("plain", (1, 0)), ("even", (0.8, 0.8))):
        plan = zoo.plan(write(BRIEF), [f"name={name}", "train.class_weights=balanced"])
        run = train(plan, dataset=dataset_for(plan.config, (DIGITS.images[:200] / 16, DIGITS.target[:200] == 0)))
        for row, recall in zip(run.record.validation.per_class.values(), recalls, strict=True):
            row["recall"] = recall
        run.record.validation.overall["accuracy"] = 0.9 * recalls[0] + 0.1 * recalls[1]
        runs.append(run)
    plain, even = compare(runs).data()["models"]
    assert (plain["rank"], even["rank"], even["score"]) == (2, 1, "balanced_accuracy")


@pytest.mark.parametrize(("columns", "score", "best"), [(1, "rmse", min), (2, "r2", max)])
def test_regression_has_one_meaning_of_best(columns, score, best):
    plan = zoo.plan(write(BRIEF), ["head={task: regression, loss: huber}", "train.epochs=4"])
    targets = np.stack([DIGITS.target * 1000.0, DIGITS.images.mean((1, 2))], axis=1)[:300, :columns]
    run = train(plan, dataset=dataset_for(plan.config, (DIGITS.images[:300] / 16, targets)))
    (model,) = compare([run]).data()["models"]
    assert model["score"] == score
    assert model["validation"]["mean"] == pytest.approx(best(row[f"validation_{score}"] for row in run.history()), 1e-3)


def test_latencies_are_compared_only_when_timed_together(digits_run, cli):
    assert "One image" not in cli("compare", digits_run.folder).out
    assert "latency_ms" not in cli("compare", digits_run.folder, "--json").out
    (model,) = cli("compare", digits_run.folder, "--latency", "--json").json["models"]
    assert 0 < model["exports"]["savedmodel"]["latency_ms"] != digits_run.record.exports["savedmodel"].latency_ms


def test_private_images_are_in_a_report_only_on_request(cli):
    write_digit_folder(Path("photos"), 200)
    for name, seed in (("a", 0), ("b", 1)):
        trained(cli, "--set", f"name={name}", "--set", f"train.seed={seed}")
    for options, has_images in (([], False), (["--with-images"], True)):
        assert cli("compare", "runs", "--html", "report.html", *options).status == 0
        assert ("data:image/png" in Path("report.html").read_text()) == has_images


def test_a_thousand_classes_make_a_small_record():
    confusion = np.eye(1000, dtype=int) * 40 + np.eye(1000, k=1, dtype=int) * 10
    text = Scores(overall={"accuracy": 0.8}, confusion=confusion.tolist()).model_dump_json(indent=1)
    assert len(text) < 100_000
    assert Scores.model_validate_json(text).confusion == confusion.tolist()


def test_links_never_give_a_picture_a_second_label(cli):
    photographs("photos/cat", 6)
    photographs("photos/dog", 7, seed=6)
    photographs("outside", 2, seed=20)
    links = {"cat/up": "..", "all": ".", "cat/dogs": "../dog", "kitty": "cat", "dog/self": "self", "me": "me"}
    for link, target in (links | {"cat/more": "../../outside"}).items():
        Path("photos", link).symlink_to(target)

    collection = read_source(zoo.plan("digits", data="photos").config)
    assert (collection.classes, np.bincount(collection.targets).tolist()) == (("cat", "dog"), [8, 7])
    assert "Passed over 6 links" in "\n".join(map(str, collection.findings))
    assert cli("predict", "digits", "photos").status == 0
