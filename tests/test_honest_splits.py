"""Copies and groups stay on one side, look-alikes do not count as copies, and test scores have intervals."""

import csv
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import python, write
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from scipy import ndimage, stats
from sklearn.datasets import load_digits

import builder
from builder.data import dataset_for
from builder.tasks import task_named

COPIES = {
    "saved again": lambda image: image,
    "resized": lambda image: image.resize((50, 40)),
    "cropped": lambda image: image.crop((3, 4, 77, 61)),
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.25),
    "mirrored": ImageOps.mirror,
    "all at once": lambda image: ImageEnhance.Brightness(ImageOps.mirror(image.crop((4, 2, 78, 62)))).enhance(0.8),
}
MEMORISER = "input: [16, 16, 3]\nlayers: []\nhead: {dense: [128]}\ntrain: {epochs: 15, batch_size: 32, optimizer: adam}"


def scene(seed):
    """Clouds with detail at several scales, as a photograph has."""
    noise = np.random.default_rng(seed).normal(size=(3, 64, 80, 3))
    clouds = sum(
        ndimage.gaussian_filter(layer, (size, size, 1)) * size for layer, size in zip(noise, (1.5, 4, 9), strict=True)
    )
    return Image.fromarray((120 + 40 * clouds / clouds.std()).clip(0, 255).astype(np.uint8))


def save(image, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path, quality=70)


def scenes_with_copies(count):
    """Labels that say nothing of the pictures."""
    for number in range(count):
        for form, copy in enumerate(COPIES.values()):
            save(copy(scene(number)), f"photos/{'ab'[number % 2]}/{number}-{form}.jpg")


def splits_by_file(reading):
    files = reading.dataset.train.collection.files
    return {Path(files[row]).stem: name for name, split in reading.dataset.splits.items() for row in split.rows}


@pytest.mark.quick
def test_every_kind_of_copy_is_found_and_kept_on_one_side():
    scenes_with_copies(40)
    reading = builder.read_data("photos")
    found = {frozenset(Path(file).stem for file in files) for files in reading.data()["copies"]}
    assert found == {frozenset(f"{number}-{form}" for form in range(len(COPIES))) for number in range(40)}
    splits = splits_by_file(reading)
    assert all(len({splits[stem] for stem in group}) == 1 for group in found)
    assert "Found copies of 40 pictures" in reading._repr_html_()
    assert len(reading.dataset.test) == 0.2 * len(splits)


def test_with_copies_and_random_labels_the_test_score_is_chance():
    scenes_with_copies(150)
    run = builder.train(MEMORISER, "photos", progress=False)
    assert run.history()[-1]["train_accuracy"] > 0.95
    low, high = run.record.test.intervals["accuracy"]
    assert low < 0.5 < high
    assert high - low > 0.3  # of 30 different pictures, and not of 180


@pytest.mark.quick
def test_a_near_copy_in_the_users_test_folder_is_left_out_of_training():
    for number in range(20):
        save(scene(number), f"photos/train/{'ab'[number % 2]}/{number}.jpg")
    save(COPIES["all at once"](scene(0)), "photos/test/a/x.jpg")
    save(COPIES["resized"](scene(1)), "photos/test/a/y.jpg")
    reading = builder.read_data("photos")
    assert {"0", "1"}.isdisjoint(splits_by_file(reading))
    assert {finding.kind: finding.count for finding in reading.dataset.findings if finding.kind != "few_images"} == {
        "copies": 2,
        "disputed_labels": 1,
        "leak": 2,
    }


def machine_parts():
    """One part under a fixed camera, each with a scratch of its own."""
    random = np.random.default_rng(0)
    for _ in range(100):
        image = scene(0)
        ImageDraw.Draw(image).line(random.integers(10, 54, size=4).tolist(), "black")
        yield np.asarray(image)


@pytest.mark.quick
@pytest.mark.parametrize("kind", ["digits", "machine parts"])
def test_look_alikes_are_not_copies(kind):
    images = load_digits().images / 16 if kind == "digits" else np.stack(list(machine_parts()))
    dataset = dataset_for(builder.load("digits").config, (images, np.arange(len(images)) % 2))
    assert np.bincount(dataset.train.collection.groups).max() <= 3
    assert len(dataset.test) == pytest.approx(0.2 * len(images), abs=3)


def test_cifars_groups_never_join_two_classes(cifar):
    collection = builder.read_data(cifar / "images/test").dataset.train.collection
    groups = len(np.unique(collection.groups))
    assert len(np.unique([collection.groups, collection.targets], axis=1).T) == groups > 9_800


@pytest.mark.quick
def test_a_patient_with_two_diagnoses_is_on_one_side():
    lines = ["file,patient_id,label"]
    for number in range(90):
        save(scene(number), f"scans/{number}.jpg")
        lines.append(f"scans/{number}.jpg,p{number // 3},{'ill' if number % 9 == 0 else 'well'}")
    reading = builder.read_data(write("\n".join(lines), "scans.csv"))
    splits = splits_by_file(reading)
    assert all(len({splits[str(number + scan)] for scan in range(3)}) == 1 for number in range(0, 90, 3))
    assert all(all(counts.values()) for counts in reading.counts().values())


@pytest.mark.quick
@pytest.mark.parametrize(
    ("model", "settings", "held_out"),
    [("medium", {}, 200), ("small", {}, 200), ("small", {"data.validation": 0.05}, 70)],
)
def test_little_data_gets_a_validation_set_to_choose_by_unless_the_user_says(model, settings, held_out):
    images = np.random.default_rng(0).integers(256, size=(1750, 4, 4), dtype=np.uint8)
    dataset = dataset_for(builder.load(model, settings).config, (images, np.arange(1750) % 2))
    assert len(dataset.validation) == held_out


@pytest.mark.quick
def test_intervals_are_those_of_the_textbook():
    rows = np.arange(400)
    task, outputs = task_named("multiclass"), np.eye(2)[(rows < 60).astype(int)]
    intervals = task.intervals(task.score(outputs, rows * 0, "ab"), None, rows)
    assert intervals["accuracy"] == pytest.approx(stats.binomtest(340, 400).proportion_ci(method="wilson"))

    task, errors = task_named("regression"), np.random.default_rng(0).exponential(size=(20, 1))

    def score_of(rows):
        return task.score(errors[rows], errors[rows] * 0, "x")

    intervals = task.intervals(score_of(rows[:20]), score_of, rows[:20])
    assert intervals["mae"] == pytest.approx(stats.t.interval(0.95, 19, errors.mean(), stats.sem(errors[:, 0])))


@pytest.mark.quick
def test_the_data_commands_csv_is_a_label_file_of_the_same_splits(cli):
    for number in range(30):
        save(scene(number), f"photos/{['=1+1', 'b c'][number % 2]}/{number}.jpg")
    listed = cli("data", "photos", "--csv").out
    header, *rows = csv.reader(io.StringIO(listed))
    assert (header, len(rows), {row[1] for row in rows}) == (["file", "label", "split"], 30, {"'=1+1", "b c"})
    before, after = (cli("data", source, "--json").json for source in ("photos", write(listed, "elsewhere/a.csv")))
    assert all(before[key] == after[key] for key in ("classes", "splits", "normalize"))
    assert "30 of 64×80" in cli("data", "photos").out


def test_the_data_command_needs_no_keras_and_agrees_with_the_run():
    scenes_with_copies(10)
    result = python("-X", "importtime", "-m", "builder", "data", "photos", "--json")
    assert not {line.split("|")[-1].strip() for line in result.err.splitlines()} & {"keras", "tensorflow"}
    recorded = builder.train("input: [32, 32, 3]\nlayers: []\nhead: {}", "photos", set={"train.epochs": 1}).record
    assert all(
        result.json[key] == recorded.data.model_dump(mode="json")[key] for key in ("classes", "splits", "normalize")
    )


@pytest.mark.parametrize("state", ["finished", "interrupted"])
def test_a_first_release_run_on_a_folder_keeps_its_split(cli, state):
    """Its folder has near-copies, and pictures in two splits, which today's rules would split otherwise."""
    stored = Path(shutil.copytree(Path(__file__).parent / "fixtures/folder-run-format-1", "stored"))
    finished = builder.open(stored / "finished").record
    assert builder.read_data(stored / "photos").data()["splits"] != finished.data.model_dump()["splits"]
    resumed = cli("resume", stored / state, "--data", stored / "photos", "--json").json
    assert resumed["data"]["splits"] == finished.data.model_dump()["splits"]
    assert resumed["test"]["confusion"] == finished.test.confusion == [[3, 0], [0, 3]]
    result = cli("evaluate", stored / state, "--data", stored / "photos", "--json")
    assert result.json["confusion"] == [[3, 0], [0, 2]]  # one of its test images is in val/ too
    assert "Left out 1 " in result.err


def test_a_shipped_model_reads_other_data_by_todays_rules(cli):
    for number in range(6):
        save(scene(number), f"photos/{['cat', 'dog'][number % 2]}.{number}.jpg")
    scores = cli("evaluate", "small", "--data", "photos", "--json").json
    assert [scores["per_class"][name]["images"] for name in ("cat", "dog", "ship")] == [3, 3, 0]
