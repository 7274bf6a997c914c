"""The trained models that ship in the package."""

import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
from conftest import write
from PIL import Image
from sklearn.datasets import load_digits

import zoo
from builder import show
from builder.data import Split, load_dataset
from builder.errors import InputError
from builder.export import export
from builder.trained import keras_predictor, trained_model
from zoo.manual import PAGES, with_current_tables
from zoo.retrain import differences, ship

FLOORS = {
    "classroom": 0.70,
    "digits": 0.97,
    "fast": 0.89,
    "medium": 0.87,
    "resnet20": 0.86,
    "slim": 0.80,
    "small": 0.82,
}


@pytest.fixture(autouse=True)
def _the_package_stays_as_it_is():
    def stamps():
        return {path: path.stat().st_mtime_ns for path in zoo.WEIGHTS.rglob("*")}

    before = stamps()
    yield
    assert stamps() == before


@pytest.fixture
def seven():
    Image.fromarray((load_digits().images[7] * 15).astype("uint8")).resize((64, 64)).save("seven.jpg")
    return "seven.jpg"


def test_seven_models_ship_within_13_mb():
    assert list(zoo.weights()) == list(FLOORS)
    assert sum(path.stat().st_size for path in zoo.WEIGHTS.rglob("*")) < 13_000_000


@pytest.mark.parametrize("name", FLOORS)
def test_weights_match_their_config_and_reach_their_floor(name):
    run = zoo.run(name)
    assert not differences(run, name), f"the config has changed; run `python -m zoo.retrain {name}`"
    results = run.test_results()
    assert run.record.test.overall["accuracy"] == np.mean(results["predicted"] == results["target"]) >= FLOORS[name]


def test_a_changed_config_no_longer_matches(monkeypatch):
    monkeypatch.setattr("builder.catalogue.CONFIGS", shutil.copytree(zoo.CONFIGS, Path("configs").absolute()))
    write(
        Path("configs/fast.yaml").read_text().replace("label_smoothing: 0.2", "label_smoothing: 0.1"),
        "configs/fast.yaml",
    )
    assert [differences(zoo.run(name), name) for name in ("fast", "medium", "small")] == [["train"], ["train"], []]


@pytest.mark.parametrize("name", FLOORS)
def test_records_are_those_of_the_shipped_weights(name, request, monkeypatch):
    if name != "digits":
        monkeypatch.setenv("TFDS_DATA_DIR", str(request.getfixturevalue("cifar_jpeg") / "tfds"))
    run = zoo.run(name)
    dataset = load_dataset(run.config)
    assert dataset.fingerprint == run.record.data.fingerprint
    chances = keras_predictor(run).outputs(Split(dataset.test.collection, dataset.test.rows[:500]))
    # Tighter than the rounding to float16, so the scores of the unrounded weights would not pass.
    np.testing.assert_allclose(chances.max(1), run.test_results()["confidence"][:500], atol=1e-4)


@pytest.mark.parametrize("page", PAGES)
def test_the_manuals_tables_are_current(page):
    text = (zoo.CONFIGS.parent / page).read_text(encoding="utf-8")
    assert "| `resnet20` |" in text
    assert with_current_tables(text.replace("| `resnet20` |", "| typed |")) == text, "run `python -m zoo.retrain`"


def test_list_keeps_our_figures_apart_from_published_ones(cli):
    models = {model["name"]: model for model in cli("list", "--json").json}
    assert {name for name, model in models.items() if model["accuracy"] or model["trained"]} == set(FLOORS)
    assert models["resnet20"]["trained"]["data"] == "JPEG copy of CIFAR-10"
    assert (models["resnet56"]["published"]["accuracy"], models["small"]["published"]) == ("93.03%", None)
    lines = {line.split()[0]: line.split() for line in cli("list").out.splitlines() if line}
    assert lines["resnet20"][-2:] == [f"{zoo.run('resnet20').record.test.overall['accuracy']:.2%}", "91.25%"]
    assert (lines["resnet20"][3], lines["efficientnet-b0"][3:]) == ("ship", ["download", "21.4", "MB"])
    assert (models["resnet18"]["download"]["repository"], models["small"]["download"]) == (
        "timm/resnet18.a1_in1k",
        None,
    )
    assert lines["resnet56"] == ["resnet56", "857,082", "125,485,696", "93.03%"]


def test_shipping_rounds_the_kernels_and_scores_them_anew(digits_run):
    shipped = ship(digits_run, Path("weights/digits"))
    assert shipped.model_file.stat().st_size < 0.6 * digits_run.model_file.stat().st_size
    stock = keras.saving.load_model(shipped.model_file)
    for ours, theirs in zip(stock.get_weights(), trained_model(digits_run).get_weights(), strict=True):
        np.testing.assert_array_equal(ours, theirs.astype("float16") if theirs.ndim > 1 else theirs)
    assert (shipped.test_results()["confidence"] != digits_run.test_results()["confidence"]).any()


def test_a_name_predicts_evaluates_and_shows(cli, seven):
    assert cli("predict", "Digits", seven, "--json").json[0]["label"] == "7"
    assert zoo.load("digits", trained=True)(load_digits().images[7:8, ..., None] * 15).numpy().argmax() == 7
    assert cli("evaluate", "digits", "--json").json["accuracy"] == zoo.run("digits").record.test.overall["accuracy"]
    for what in ("saliency", "channels"):  # CIFAR-10 is not here, and is not needed
        assert Path(cli("show", what, "small", seven, "--json").json["path"]).exists()


def test_mistakes_on_other_images_are_looked_for_in_all_of_them():
    for number, image in enumerate(load_digits().images[:20]):  # 0 to 9, twice
        Path(f"photos/{3 + number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray((image * 15).astype("uint8")).save(f"photos/{3 + number % 2}/{number}.png")
    run = zoo.run("digits")
    run.config = run.config_with("photos")
    assert show.mistakes(run).get_suptitle() == "The most confident of 20 errors on 20 test images"


def test_a_name_exports_into_one_copy_of_its_run(cli, seven):
    assert (cli("export", "small", "--format", "onx").status, Path("runs").exists()) == (2, False)
    saved = cli("export", "small", "--json").json["path"]
    onnx = cli("export", "small", "--format", "onnx", "--json").json["path"]
    assert (saved, onnx) == ("saved_models/small-zoo/1", "runs/small-zoo/1/exports/model.onnx")
    exported, named = (cli("predict", model, seven, "--json").json[0] for model in (onnx, "small"))
    assert exported["probability"] == pytest.approx(named["probability"], abs=1e-4)
    with pytest.raises(InputError, match="part of the package"):
        export(zoo.run("small"))


def test_a_name_is_compared_beside_a_run_of_the_same_config(cli, digits_run):
    result = cli("compare", "digits", digits_run.folder, "small", "medium", "--json", "--html", "report.html").json
    assert [model["name"] for model in result["models"]] == ["digits (zoo)", "digits/1", "small", "medium"]
    assert result["models"][2]["data"].startswith("JPEG copy of CIFAR-10")
    assert (result["tests"][1]["first"], result["tests"][1]["could_be_chance"]) == ("medium", False)
    assert "test" not in cli("compare", "small", "--set", "head.pool=max", "--json").json["models"][0]


def test_a_name_is_fine_tuned(cli):
    folder = cli("train", "digits", "--from", "digits", "--set", "train={epochs: 1, freeze_body: true}", "--json").json[
        "run"
    ]
    kernels = [trained_model(zoo.run(model)).get_layer("conv2").kernel.numpy() for model in (folder, "digits")]
    np.testing.assert_array_equal(*kernels)


def test_a_name_without_weights_says_so_and_a_run_wins_over_a_name(cli, digits_run):
    assert "resnet56: ships no weights; train it" in cli("predict", "resnet56", "a.jpg").err
    assert "did you mean 'small'?" in cli("evaluate", "smal").err
    assert "did you mean 'small'?" in cli("train", "small", "--from", "smal").err
    shutil.copytree(digits_run.folder, "runs/digits/4")
    assert "Your own latest run is runs/digits/4" in cli("evaluate", "digits").err
    Path("small").mkdir()
    assert zoo.run("small").is_shipped
    shutil.copytree(digits_run.folder, "medium")
    assert zoo.run("medium").config.name == "digits"
