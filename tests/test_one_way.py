"""One job, one weight source, one manifest, and a config that means what it says."""

import itertools
import re
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
from conftest import TINY, plan_of, write, write_digit_folder
from PIL import Image
from sklearn.datasets import load_digits, load_sample_image
from test_imagenet import weights_file

import builder
import zoo
from builder.api.designing import start_config
from builder.catalogue import known_names
from builder.data.sources import layouts

FIXTURES = Path(__file__).parent / "fixtures"
DIGITS = load_digits()


@pytest.mark.quick
@pytest.mark.parametrize("name", zoo.names())
def test_a_copy_has_its_originals_recipe(name):
    copy = start_config("mine", name)
    starts = {None, name if name in known_names().runs else "digits"}
    for task, start in itertools.product(("multiclass", "binary", "multilabel", "regression"), starts):
        settings = {"head.task": task, "head.outputs": None}
        ours, theirs = (zoo.plan(model, settings, start_from=start).config for model in (copy, name))
        assert (ours.head, ours.data, ours.train) == (theirs.head, theirs.data, theirs.train)
        if task == "regression":
            assert (ours.data.resize, ours.data.augment.model_dump(exclude_defaults=True)) == ("stretch", {})


@pytest.mark.quick
def test_any_key_outside_when_wins_and_a_misspelt_case_is_named():
    copy = start_config("mine", "resnet18")
    train = zoo.plan(copy, start_from="resnet18").config.train
    assert (train.optimizer.type, train.learning_rate, train.epochs.at_least) == ("adamw", 0.0003, 3)
    write(copy.read_text() + "train: {learning_rate: 0.1}", copy.name)
    assert zoo.plan(copy, start_from="resnet18").config.train.learning_rate == 0.1
    with pytest.raises(builder.InputError, match=r"model\.yaml:\d+: when\.finetuning: .*'fine_tuning'"):
        plan_of(TINY + "when: {finetuning: {train: {epochs: 1}}}")


@pytest.mark.parametrize("state", ["finished", "interrupted"])
@pytest.mark.parametrize("fixture", ["run-format-1", "run-format-2", "folder-run-format-1", "folder-run-format-2"])
def test_stored_runs_open_resume_evaluate_and_export(fixture, state):
    stored = Path(shutil.copytree(FIXTURES / fixture, "runs/stored"))
    data = stored / "photos" if "folder" in fixture else None
    then = builder.open(stored / "finished").record
    run = builder.open(stored / state).resume(data)
    assert run.record.data.splits == then.data.splits
    scores = run.evaluate(data)
    assert np.sum(scores.confusion) + len(scores.left_out) == then.data.splits["test"].images
    assert (scores.plain or scores).overall["accuracy"] == pytest.approx(then.test.overall["accuracy"], abs=0.02)
    assert run.export("onnx", data=data).max_difference < 1e-4


@pytest.mark.quick
def test_a_stored_config_with_rules_still_runs_and_the_key_is_gone():
    stored = FIXTURES / "run-format-2/finished/config.yaml"
    assert "rules: 2" in stored.read_text()
    assert builder.load(stored).params
    with pytest.raises(builder.InputError, match=r"data\.rules: unknown key"):
        builder.load(stored, {"data.rules": 1})


@pytest.mark.parametrize("source", ["photos", "photos.zip", "labels.csv"])
def test_a_run_reads_its_data_by_its_manifest_wherever_that_has_moved(monkeypatch, source):
    write_digit_folder(Path("here/photos"), 100)
    write("not a picture", "here/photos/3/notes.doc")
    shutil.make_archive("here/photos", "zip", "here/photos")
    files = sorted(Path("here").glob("photos/*/*.png"))
    write("\n".join(f"{file.relative_to('here')},{file.parent.name}" for file in files), "here/labels.csv")
    run = builder.train(TINY, f"here/{source}")
    manifest = run.manifest()
    assert {name: np.sum(manifest["split"] == name) for name in run.record.data.splits} == {
        name: split.images for name, split in run.record.data.splits.items()
    }
    assert not any(str(Path.cwd()) in str(values) for values in manifest.values())
    shutil.move("here", "there")
    monkeypatch.setattr(layouts, "LAYOUTS", ())  # as if a later release read these layouts in another way
    monkeypatch.setattr(layouts.label_folder, "read_one", None)
    assert builder.open(run.folder).evaluate(f"there/{source}") == run.record.test


def test_a_changed_label_file_is_not_passed_over_for_the_manifest():
    write_digit_folder(Path("photos"), 100)
    labels = write("\n".join(f"{file},{file.parent.name}" for file in Path("photos").glob("*/*")), "labels.csv")
    run = builder.train(TINY, labels)
    labels.write_text(labels.read_text().replace(",3\n", ",4\n", 1))
    with pytest.raises(builder.InputError, match="its data has changed"):
        run.audit()


def test_a_sweep_trains_its_teacher_once(cli):
    write(TINY, "teacher.yaml")
    write(TINY)
    write("models: model.yaml\nseeds: 2\nset: {train.teacher: teacher.yaml}", "study.yaml")
    for _ in range(2):
        trials = cli("sweep", "study.yaml", "--json").json["trials"]
    assert [trial["run"] for trial in trials] == ["runs/model/1", "runs/model/2"]
    assert [folder.name for folder in Path("runs/teacher").iterdir()] == ["1"]
    assert builder.open("runs/model/2").config.train.teacher == str(Path("runs/teacher/1").resolve())


def test_an_imagenet_model_is_scored_and_exported_as_it_is(cli):
    weights_file("mobilenet-v3-small")
    for folder, picture in (("monastery", "china.jpg"), ("n01440764", "flower.jpg")):  # the second is no tench
        Path("photos", folder).mkdir(parents=True)
        Image.fromarray(load_sample_image(picture)).save(f"photos/{folder}/1.png")
    scores = cli("evaluate", "mobilenet-v3-small", "--data", "photos", "--json").json
    assert (scores["accuracy"], scores["per_class"]["tench"]["images"]) == (0.5, 1)
    assert len(cli("evaluate", "mobilenet-v3-small", "--data", "photos").out.splitlines()) < 30
    (expected,) = builder.predict("mobilenet-v3-small", "photos/monastery")
    for format in ("savedmodel", "litert"):
        path = cli("export", "mobilenet-v3-small", "--format", format, "--json").json["path"]
        (found,) = builder.predict(path, "photos/monastery")
        assert (found.label, found.probability) == ("monastery", pytest.approx(expected.probability, abs=1e-4))


def test_a_keras_file_is_scored_and_exported_as_it_is(cli):
    is_used = DIGITS.target < 3
    images, targets = (DIGITS.images[is_used, ..., None] * 15).astype("uint8"), DIGITS.target[is_used]
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((8, 8, 1)), keras.layers.Flatten(), keras.layers.Dense(3, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(images / 255, targets, epochs=10, verbose=0)
    model.save("mine.keras")
    theirs = model.predict(images / 255, verbose=0)
    for folder, names in (("sorted", "abc"), ("shuffled", "cab")):
        for number, (image, target) in enumerate(zip(images, targets, strict=True)):
            Path(folder, names[target]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image[..., 0]).save(f"{folder}/{names[target]}/{number}.png")

    refusal = cli("evaluate", "mine.keras", "--data", "sorted")
    unit = re.search(r"for 0\.\.1 add (--set) (\S+),", refusal.err).groups()
    scores = cli("evaluate", "mine.keras", "--data", "sorted", *unit, "--json").json
    assert scores["accuracy"] == pytest.approx(np.mean(theirs.argmax(axis=1) == targets))
    assert "its answers fit c, a, b" in cli("evaluate", "mine.keras", "--data", "shuffled", *unit).err
    named = builder.evaluate("mine.keras", "shuffled", names=list("cab"), set={"data.normalize": "none"})
    assert named.overall["accuracy"] == scores["accuracy"]
    path = cli("export", "mine.keras", "--format", "onnx", *unit, "--json").json["path"]
    found = [prediction.probability for prediction in builder.predict(path, images)]
    np.testing.assert_allclose(found, theirs.max(axis=1), atol=1e-4)

    for number, (image, target) in enumerate(zip(images, targets, strict=True)):
        Path("deep", "abc"[target]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.round(image[..., 0] / 255 * 4095).astype("uint16")).save(
            f"deep/{'abc'[target]}/{number}.png"
        )
    assert "which value is white" in cli("evaluate", "mine.keras", "--data", "deep", *unit).err
    deep = cli("evaluate", "mine.keras", "--data", "deep", *unit, "--set", "data.pixel_range=[0, 4095]", "--json")
    assert deep.json["accuracy"] == scores["accuracy"]
    Path("sorted/c").rename("c")
    assert "tells 3 classes apart, and the data has 2" in cli("evaluate", "mine.keras", "--data", "sorted", *unit).err


@pytest.mark.parametrize(
    ("when", "problem"),
    [
        ({"fine_tuning": {"train": {"optimzer": "sgd"}}}, "when.fine_tuning.train.optimzer: unknown key.*'optimizer'"),
        ({"fine_tuning": {"data": {"augment": {"flp": True}}}}, "augment.flp: unknown key.*'flip'"),
        ({"from_scratch": {"head": {"task": "regression"}}}, "head.task: decides which cases hold"),
    ],
)
def test_a_case_is_checked_whether_it_holds_or_not(when, problem):
    with pytest.raises(builder.InputError, match=problem):
        builder.load({"input": [8, 8, 1], "layers": ["pool"], "head": {}, "when": when})


def test_tab_completion_offers_the_whole_interface():
    assert {"load", "train", "open", "Run"} <= set(dir(builder))


def test_a_runs_model_file_stands_for_its_run(digits_run):
    assert builder.evaluate(digits_run.model_file) == digits_run.record.test
