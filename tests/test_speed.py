"""What makes training and predicting quick gives the plain way's results. The times are in benchmarks/."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import TINY, plan_of, python, weights_of, write
from PIL import Image

import builder
import zoo
from builder.data import load_dataset
from builder.models import Run
from builder.support.hardware import processor_flags
from builder.trained import keras_predictor, quick_predictor
from builder.training import devices
from builder.training.growth import Growth
from builder.training.schedules import Length
from builder.workflow import resume, train

GROWING = TINY.replace("head: {", "head: {pool: avg, ").replace("epochs: 2", "epochs: 4, grow: [0.5, 0.75, 1, 1]")


def interrupt_after(epoch):
    def on_epoch(row):
        if row["epoch"] == epoch:
            raise KeyboardInterrupt

    return on_epoch


def assert_same_weights(one, other):
    for first, second in zip(weights_of(one), weights_of(other), strict=True):
        np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("model", "has_bfloat16", "expected"),
    [("small", True, "mixed_bfloat16"), ("small", False, "float32"), ("digits", True, "float32")],
)
def test_bfloat16_is_chosen_where_it_pays(monkeypatch, model, has_bfloat16, expected):
    monkeypatch.setattr(devices, "multiplies_in_bfloat16", lambda: has_bfloat16)
    assert devices.choose_device(zoo.plan(model)).precision == expected
    assert devices.choose_device(zoo.plan(model, ["train.precision=float32"])).precision == "float32"


@pytest.mark.parametrize("begins_with_bfloat16", [True, False])
def test_a_run_resumes_in_the_precision_that_it_began_in(monkeypatch, begins_with_bfloat16):
    if "avx512f" not in processor_flags():
        pytest.skip("oneDNN has no bfloat16 kernels for this processor")
    monkeypatch.setattr(devices, "LEAST_MACS_FOR_BFLOAT16", 0)
    monkeypatch.setattr(devices, "multiplies_in_bfloat16", lambda: begins_with_bfloat16)
    whole = train(plan_of(GROWING))
    with pytest.raises(KeyboardInterrupt):
        train(plan_of(GROWING), on_epoch=interrupt_after(1))
    monkeypatch.setattr(devices, "multiplies_in_bfloat16", lambda: not begins_with_bfloat16)
    resumed = resume("runs/model/2")
    assert resumed.record.device.precision == ("mixed_bfloat16" if begins_with_bfloat16 else "float32")
    assert_same_weights(whole, resumed)
    assert {weight.dtype for weight in weights_of(resumed)} == {np.dtype("float32")}


@pytest.mark.quick
@pytest.mark.parametrize(
    ("model", "settings", "images", "sides"),
    [
        ("small", ["train.grow=[0.5, 0.75, 1]"], 100, [16, 24, 32]),
        ("small", ["train.grow=[0.1, 1]"], 100, [8, 32]),  # three pools need eight pixels
        ("small", ["train.grow={sizes: [0.5, 1], min_images: 101}"], 100, [32]),
        ("linear", ["train.grow=[0.5, 1]"], 100, [32]),  # its weights depend on the size
    ],
)
def test_images_grow_through_the_sizes_that_the_network_can_take(model, settings, images, sides):
    growth = Growth(zoo.plan(model, settings), Length(6, 10, 10), images)
    assert growth.sizes == [(side, side) for side in sides]
    assert growth.plan_at(59).input.output == (32, 32, 3)


@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_a_growing_run_says_so_and_is_patient_until_it_is_grown(backend):
    frozen = "--set", "train.learning_rate=1e-12", "--set", "layers.0.conv.norm=null", "--set", "train.patience=1"
    result = python("-m", "builder", "train", write(GROWING), "--json", *frozen, KERAS_BACKEND=backend)
    assert "images of 4×4, then 6×6, then 8×8" in result.err
    assert Run.open(result.json["run"]).record.epochs_trained == 3


def test_the_quick_predictor_gives_the_stock_models_outputs():
    run = zoo.run("resnet20")
    stock, quick = keras_predictor(run), quick_predictor(run)
    images = np.random.default_rng(0).integers(256, size=(quick.batch_size, 32, 32, 3), dtype=np.uint8)
    for batch in (images, images[:3]):
        np.testing.assert_allclose(quick.call(batch), stock.call(batch), atol=2e-5)


WITHOUT = """
import sys
sys.modules.update(dict.fromkeys(sys.argv[1].split(",")))
sys.argv[1:] = sys.argv[2:]
from builder.cli import main
main()
"""


@pytest.mark.parametrize("missing_runtime", ["onnxruntime", "ai_edge_litert"])
def test_the_first_prediction_needs_no_keras_with_either_extra(missing_runtime):
    picture = Image.effect_mandelbrot((64, 48), (-2, -1, 1, 1), 50).convert("RGB")
    picture.save("photo.png")
    (found,) = python(
        "-c", WITHOUT, f"keras,tensorflow,{missing_runtime}", "predict", "small", "photo.png", "--json"
    ).json
    run = zoo.run("small")
    (expected,) = keras_predictor(run).call(run.decoder.from_image(picture).pixels[None])
    assert found["label"] == run.classes[expected.argmax()]
    assert found["probability"] == pytest.approx(expected.max(), abs=1e-4)


def test_an_export_that_has_changed_is_not_used_for_its_run(digits_run):
    run = Run.open(shutil.copytree(digits_run.folder, "runs/digits/1"))
    other = builder.train(plan_of(TINY))
    shutil.copy(other.export("onnx"), run.export("onnx"))
    images = load_dataset(run.config).test.images(slice(5))
    found = [prediction.probability for prediction in builder.predict(run.folder, images)]
    np.testing.assert_allclose(found, keras_predictor(run).call(images).max(axis=1), atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["predict", "digits", "bad/x/a.png"], "not a JPEG"),
        (["evaluate", "digits", "--data", "nowhere/"], "nowhere"),
        (["train", "digits", "--data", "bad"], "a.png"),
        (["export", "digits", "--format", "onx"], "did you mean 'onnx'"),
    ],
)
def test_bad_input_is_refused_before_keras_is_imported(arguments, message):
    write("junk", Path("bad/x/a.png"))
    result = python("-c", WITHOUT, "keras,tensorflow", *arguments)
    assert (result.status, message in result.err) == (2, True), result.err


def test_after_a_first_use_a_run_is_used_without_keras():
    run = builder.train(plan_of(TINY, "decision.familiar=0.9"), progress=False)
    test = load_dataset(run.config).test
    Image.fromarray(test.images(slice(1))[0, ..., 0]).save("digit.png")
    commands = [("predict", "digit.png"), ("evaluate",), ("similar", "digit.png"), ("audit",)]
    for command, *arguments in commands:
        first = python("-m", "builder", command, run.folder, *arguments, "--json").json
        assert python("-c", WITHOUT, "keras,tensorflow", command, run.folder, *arguments, "--json").json == first
    stock = keras_predictor(run).answer(test.images())
    assert python("-m", "builder", "evaluate", run.folder, "--json").json["confusion"] == run.record.test.confusion
    predictions = run.predict(test.images())
    np.testing.assert_allclose([each.probability for each in predictions], stock["outputs"].max(axis=1), atol=1e-5)
    is_unfamiliar = stock["distance"][:, 0] > run.rule.most_distance
    assert [each.verdict != "sure" for each in predictions] == is_unfamiliar.tolist()


def test_keras_answers_where_no_light_copy_can_be_made_or_kept(monkeypatch, tmp_path):
    run = builder.train(plan_of(TINY, "train.seed=71"), progress=False)
    images = load_dataset(run.config).test.images(slice(5))
    expected = keras_predictor(run).call(images).max(axis=1)
    with monkeypatch.context() as changed:
        (tmp_path / "a file").touch()
        changed.setenv("CNN_BUILDER_CACHE", str(tmp_path / "a file" / "cache"))
        found = builder.open(run.folder).predict(images)
    np.testing.assert_allclose([each.probability for each in found], expected, atol=1e-6)

    other = builder.train(plan_of(TINY, "train.seed=72"), progress=False)
    wrong_file = other.export("litert", features=True).path
    monkeypatch.setattr("builder.export.litert.write", lambda served, path: shutil.copy(wrong_file, path))
    found = builder.open(run.folder).predict(images)
    np.testing.assert_allclose([each.probability for each in found], expected, atol=1e-6)
