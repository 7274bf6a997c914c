"""One rule says what is a copy, and no path scores an image that the model has learned from."""

import os
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from test_honest_splits import COPIES, save, scene, splits_by_file

import builder

BRIEF = "input: [8, 8, 1]\nlayers: []\nhead: {}\ntrain: {epochs: 1, batch_size: 16}"


def write_frames(folder, scenes, frames, seed=0, visits=()):
    random = np.random.default_rng(seed)
    for number in scenes:
        pixels = np.asarray(scene(number))
        for frame in range(frames):
            noisy = pixels * random.uniform(0.9, 1.1) + random.normal(0, 3, pixels.shape)
            if frame in visits:
                top, left = random.integers(8, 48, 2)
                noisy[top : top + 8, left : left + 5] = 0
            image = Image.fromarray(noisy.clip(0, 255).astype(np.uint8))
            save(image, f"{folder}/{'ab'[number % 2]}/{number}-{seed}-{frame}.jpg")


def write_parts(folder, numbers):
    """A few kinds of part under a fixed camera, each part with a scratch of its own."""
    for number in numbers:
        image = scene(number % 40)
        ImageDraw.Draw(image).line(np.random.default_rng(number).integers(10, 54, size=4).tolist(), "black")
        save(image, f"{folder}/{'ab'[number % 2]}/{number}.jpg")


def scored(scores):
    return np.sum(scores.confusion)


@pytest.mark.quick
@pytest.mark.parametrize(("scenes", "frames"), [(20, 31), (6, 150)])
def test_the_frames_of_a_long_still_scene_are_in_one_split(scenes, frames):
    write_frames("videos", range(scenes), frames)
    splits = splits_by_file(builder.read_data("videos"))
    assert len({(stem.split("-")[0], split) for stem, split in splits.items()}) == scenes
    assert set(splits.values()) == {"train", "validation", "test"}


@pytest.mark.quick
@pytest.mark.parametrize("visits", [(7, 19), range(0, 60, 5)])
def test_a_scene_stays_one_when_something_passes_through_it(visits):
    write_frames("videos", range(10), 60, visits=visits)
    splits = splits_by_file(builder.read_data("videos"))
    quiet = {(stem.split("-")[0], split) for stem, split in splits.items() if int(stem.split("-")[2]) not in visits}
    assert len(quiet) == 10


@pytest.mark.parametrize(("side", "method"), [(16, Image.BILINEAR), (24, Image.BILINEAR), (24, Image.NEAREST)])
def test_tiny_copies_of_seen_pictures_are_not_scored(side, method):
    for number in range(100):
        save(scene(number).resize((side, side), method), f"tiny/{'ab'[number % 2]}/{number}.png")
        save(scene(number), f"large/{'ab'[number % 2]}/{number}.jpg")
    run = builder.train(BRIEF, "large")
    assert scored(run.evaluate("tiny")) == scored(run.evaluate())


@pytest.mark.quick
def test_a_class_that_is_one_scene_is_refused_with_both_readings():
    write_frames("videos", range(2), 40)
    with pytest.raises(builder.InputError, match=r"frames of a still scene.*fixed camera"):
        builder.read_data("videos")
    assert len(builder.read_data("videos", set={"data.copies": "exact"}).dataset.test) == 16


@pytest.mark.quick
def test_things_under_a_fixed_camera_that_differ_only_in_shading_are_no_scene():
    random = np.random.default_rng(0)
    for number in range(160):
        light = Image.fromarray(random.uniform(0.92, 1.08, (3, 3)).astype(np.float32)).resize((80, 64))
        pixels = np.asarray(scene(number % 4)) * np.asarray(light)[..., None] + random.normal(0, 2, (64, 80, 3))
        save(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), f"cells/{'ab'[number % 2]}/{number}.jpg")
    assert np.bincount(builder.read_data("cells").dataset.train.collection.groups).max() < 5


@pytest.mark.parametrize("gone", [[], ["source"], ["cache"], ["source", "cache"]], ids=str)
def test_new_frames_of_a_seen_scene_are_left_out_and_listed(cli, monkeypatch, gone):
    monkeypatch.setenv("CNN_BUILDER_CACHE", str(Path("cache").resolve()))
    write_frames("source/train", range(8), 40)
    write_frames("source/test", range(8, 10), 3)
    run = builder.train(BRIEF, "source")
    write_frames("new", [0, 1, 20, 21], 5, seed=1)
    for folder in gone:
        shutil.rmtree(folder)
    scores = cli("evaluate", run.folder, "--data", "new", "--json").json
    assert np.sum(scores["confusion"]) == 10
    assert sorted(Path(file).stem[:2] for file in scores["left_out"]) == ["0-"] * 5 + ["1-"] * 5


def copies_by_data(both, seen):
    """The new files that `data` puts in a group with a seen one."""
    groups = [{Path(file).name for file in files} for files in builder.read_data(both).data()["copies"]]
    return {name for group in groups if group & seen for name in group - seen}


def left_out_and_copies(old, new):
    run = builder.train(BRIEF, old)
    known = builder.read_data(old).dataset.known
    seen = {Path(known.collection.files[row]).name for row in known.rows}
    shutil.copytree(new, "both")
    shutil.copytree(
        old, "both", dirs_exist_ok=True, ignore=lambda _, names: [n for n in names if "." in n and n not in seen]
    )
    shutil.rmtree(old)
    return {Path(file).name for file in run.evaluate(new).left_out}, copies_by_data("both", seen)


def test_evaluate_leaves_out_the_copies_that_data_finds():
    write_parts("old", range(160))
    write_parts("new", range(160, 240))
    for number, copy in enumerate(COPIES.values()):
        save(scene(100 + number), f"old/a/original-{number}.jpg")
        save(copy(scene(100 + number)), f"new/a/copy-{number}.jpg")
    left_out, copies = left_out_and_copies("old", "new")
    assert left_out == copies
    assert len([name for name in copies if name.startswith("copy")]) >= 4


def test_on_real_tiles_too():
    tiles = Path(__file__).parents[2] / "shared/masks/tiles.tar"
    if "CIFAR10" not in os.environ or not tiles.exists():
        pytest.skip("needs the real photographs, which .ci/run has")
    with tarfile.open(tiles) as archive:
        members = [member for member in archive if "/images/" in member.name and member.isfile()]
        for number, member in enumerate(members):
            name = Path(member.name).name
            file = Path("new" if name.startswith("exp3") else "old", "ab"[number % 2], name)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(archive.extractfile(member).read())
    left_out, copies = left_out_and_copies("old", "new")
    assert left_out == copies
    assert len(copies) > 30


@pytest.mark.parametrize("format", ["savedmodel", "onnx"])
def test_an_export_is_scored_as_its_run_is_or_not_at_all(cli, format):
    for number in range(50):
        save(scene(number), f"photos/{'ab'[number % 2]}/{number}.jpg")
    run = builder.train(BRIEF, "photos")
    export = run.export(format).path
    assert cli("evaluate", export, "--data", "photos", "--json").json["confusion"] == run.record.test.confusion
    assert scored(run.record.test) == 10
    alone = shutil.move(export, Path(export).name)
    shutil.rmtree("runs")
    refused = cli("evaluate", alone, "--data", "photos")
    assert (refused.status, "only its run knows" in refused.err) == (2, True)


def test_a_run_whose_parent_knows_all_its_test_images_is_refused():
    for number in range(40):
        save(scene(number), f"photos/{'train' if number < 30 else 'test'}/{'ab'[number % 2]}/{number}.jpg")
    parent = builder.train(BRIEF, "photos")
    Path("photos/train").rename("photos/learned")
    Path("photos/test").rename("photos/train")
    Path("photos/learned").rename("photos/test")
    with pytest.raises(builder.InputError, match="has learned from all 30 test images"):
        builder.train(BRIEF, "photos", start_from=parent)


def test_a_run_on_a_public_set_knows_copies_of_its_images(cifar, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(cifar / "tfds"))
    run = builder.train("linear", set={"train.epochs": 1})
    for split in ("train", "test"):
        for file in sorted((cifar / f"images/{split}/cat").iterdir())[:20]:
            save(Image.open(file).resize((48, 48)), f"photos/cat/{split}-{file.stem}.jpg")
    left_out = [Path(file).name.split("-")[0] for file in run.evaluate("photos").left_out]
    assert left_out.count("train") >= 18
    assert left_out.count("test") <= 2
