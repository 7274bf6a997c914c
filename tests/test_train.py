import csv
import json
from pathlib import Path

import numpy as np
import pytest
from conftest import TINY, plan_of, python, weights_of, write
from PIL import Image

import zoo
from builder.data import load_dataset
from builder.models import Run
from builder.training import devices, on_tensorflow
from builder.workflow import train

SERVE_ALONE = """
import sys
sys.modules["builder"] = sys.modules["zoo"] = None
import numpy as np, tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
test = np.load("test.npz")
batches = np.array_split(test["images"], 20)
labels = np.concatenate([model.signatures["serving_default"](image=batch)["label"] for batch in batches])
print(np.mean([label.decode() for label in labels] == test["labels"]))
"""

WITHOUT_TENSORFLOW = "import sys; sys.modules['tensorflow'] = None; from builder.cli import main; main()"


def accuracy_served_alone(run):
    test = load_dataset(run.config).test
    np.savez("test.npz", images=test.images(), labels=np.array(run.record.data.classes)[test.targets])
    result = python("-c", SERVE_ALONE, run.saved_model)
    assert result.status == 0, result.err
    return float(result.out)


def test_digits_reaches_97_percent_and_its_saved_model_gives_that_alone(digits_run):
    accuracy = digits_run.record.test.overall["accuracy"]
    assert accuracy >= 0.97
    assert accuracy_served_alone(digits_run) == accuracy


def test_a_short_training_on_real_photographs(cifar, cli, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(cifar / "tfds"))
    result = cli("train", "small", "--set", "train.epochs=1", "--json").json
    assert result["test"]["accuracy"] > 0.6
    assert accuracy_served_alone(Run.open(result["run"])) == pytest.approx(result["test"]["accuracy"], abs=2e-4)


def test_the_command_prints_one_json_document_and_no_framework_noise():
    result = python("-m", "builder", "train", write(TINY), "--json", "--out", "out")
    assert (result.json["run"], result.json["saved_model"]) == ("out/runs/model/1", "out/saved_models/model/1")
    assert result.json["train_seconds"] > 0
    starts = [line.split()[0] for line in result.err.splitlines()]
    assert starts == ["Model", "Data", "Device", "Recipe", "Epoch", "Epoch"]
    assert "float32, tensorflow, no XLA" in result.err
    files = {path.name for path in Path("out/runs/model/1").iterdir()}
    assert files >= {"config.yaml", "run.json", "history.csv", "model.keras"}


def test_the_same_seed_gives_the_same_weights_and_nothing_is_overwritten():
    first = train(plan_of(TINY))
    again = train(zoo.plan(first.folder / "config.yaml"))
    other = train(plan_of(TINY, "train.seed=1"))
    assert [run.folder.name for run in (first, again, other)] == ["1", "2", "3"]
    for ours, theirs in zip(weights_of(first), weights_of(again), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert not np.allclose(weights_of(first)[0], weights_of(other)[0])


def test_a_worse_epoch_never_replaces_the_best():
    # The rate jumps for the last epoch, which ruins the weights.
    run = train(plan_of(TINY, "train.epochs=3", "train.schedule={type: step, at: 0.67, factor: 3000}"))
    with (run.folder / "history.csv").open() as file:
        accuracies = [float(row["validation_accuracy"]) for row in csv.DictReader(file)]
    assert accuracies[2] < max(accuracies[:2])
    assert run.record.validation.overall["accuracy"] == pytest.approx(max(accuracies))


def test_a_loss_that_stops_being_finite_ends_the_run(cli):
    settings = ["--set", "train.optimizer=sgd", "--set", "train.learning_rate=1e30"]
    result = cli("train", write(TINY), *settings)
    assert result.status == 1
    assert "stopped being finite in epoch 1" in result.err
    assert "learning rate that is too high" in result.err
    assert not list(Path("saved_models").iterdir())
    assert "this run failed" in cli("evaluate", "runs/model/1").err


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("train.device=gpu", "train.device: tensorflow finds no GPU"),
        ("head.outputs=7", "head.outputs: is 7, but digits needs 10"),
        ("head=null", "training needs a head"),
        ("data.augment.shift=8", "is the whole 8-pixel image"),
        ("data.normalize={mean: [0, 0], std: 1}", "one for each of the 1 channels"),
    ],
)
def test_what_cannot_work_is_refused_before_a_run_exists(cli, setting, message):
    result = cli("train", write(TINY), "--set", setting)
    assert result.status == 2
    assert message in result.err
    assert not Path("runs").exists()


@pytest.mark.parametrize(("capability", "precision"), [(9, "mixed_bfloat16"), (7, "mixed_float16")])
def test_a_gpu_gets_mixed_precision_and_xla(monkeypatch, capability, precision):
    monkeypatch.setattr(on_tensorflow, "find_gpu", lambda: ("a card", capability))
    device = devices.choose_device(plan_of(TINY))
    assert (device.kind, device.precision, device.xla) == ("gpu", precision, True)
    assert devices.choose_device(plan_of(TINY, "train.device=cpu")).kind == "cpu"


def test_under_jax_without_tensorflow_the_run_is_complete_but_for_its_export(cli):
    result = python("-c", WITHOUT_TENSORFLOW, "train", write(TINY), "--json", KERAS_BACKEND="jax")
    assert result.json["saved_model"] is None
    assert result.json["test"]["accuracy"] > 0.5
    assert "python -m builder export runs/model/1" in result.err

    assert cli("export", "runs/model/1", "--json").json["path"] == "saved_models/model/1"
    assert cli("evaluate", "runs/model/1", "--json").json["accuracy"] == result.json["test"]["accuracy"]


def test_evaluate_repeats_the_runs_scores(digits_run, cli):
    scores = cli("evaluate", digits_run.folder, "--json").json
    stored = json.loads((digits_run.folder / "run.json").read_text())["test"]
    assert scores["accuracy"] == stored["overall"]["accuracy"] == np.trace(scores["confusion"]) / 359
    assert sum(row["images"] for row in scores["per_class"].values()) == 359
    assert "true \\ predicted" in cli("evaluate", digits_run.folder).out


def test_predict_labels_files_of_any_size(digits_run, cli):
    test = load_dataset(digits_run.config).test.sample(5)
    Path("pictures").mkdir()
    for number, image in enumerate(test.images()):
        Image.fromarray(image[..., 0]).resize((64, 64), Image.Resampling.NEAREST).save(f"pictures/{number}.png")
    results = cli("predict", digits_run.folder, "pictures", "--json").json
    assert [result["label"] for result in results] == [str(target) for target in test.targets]


def test_a_name_may_have_spaces_and_any_letters(cli):
    result = cli("train", write(TINY, "_mein Modell (größer).yaml"), "--set", "train.epochs=1", "--json")
    assert Path(result.json["saved_model"]) == Path("saved_models/_mein Modell (größer)/1")
