"""`import builder`, as a program or a notebook uses it."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from conftest import TINY, python, write, write_digit_folder
from PIL import Image
from sklearn.datasets import load_digits

import builder
from builder.spec import Config

DIGITS = load_digits()
PIXELS = np.round(DIGITS.images * 255 / 16).astype(np.uint8)
NAMES = ["zero", "one", "two"]
AS_DICT = {"input": (8, 8, 1), "layers": [{"conv": {"filters": np.int64(8), "norm": "batch"}}, "pool"], "head": {}}
AS_DICT_PARAMS = 3 * 3 * 8 + 4 * 8 + (4 * 4 * 8 + 1) * 10
ROOT = Path(__file__).parents[1]


def test_the_program_of_the_design():
    write_digit_folder(Path("photos"), 100)
    images, epochs = sorted(Path("photos/3").iterdir()), []
    net = builder.load("small")
    assert (net.params, net.macs) == (289_642, 17_401_088)
    run = builder.train(net, data="photos/", set={"train.epochs": 3}, on_epoch=epochs.append)
    assert [epoch["epoch"] for epoch in epochs] == [1, 2, 3]
    assert run.evaluate().overall["accuracy"] == run.record.test.overall["accuracy"]
    assert run.predict(images)[0].label in "0123456789"
    assert Path(run.export("onnx")).is_file()
    comparison = builder.compare("resnet20", builder.open(run.folder))
    assert [entry.name for entry in comparison.entries] == ["resnet20", "small"]
    assert [finding.kind for finding in run.findings] == ["few_images", "augmentation"]  # digits have no mirror


@pytest.mark.quick
@pytest.mark.parametrize("source", ["dict", "text", "path", "config", "plan"])
def test_every_form_of_a_config_is_validated_alike(source):
    def given(filters):
        values = AS_DICT | {"layers": [{"conv": {"filters": filters, "norm": "batch"}}, "pool"]}
        text = json.dumps(values, indent=1)
        layers = [{"kind": "conv", "filters": filters, "norm": "batch"}, {"kind": "pool"}]
        forms = {"dict": values, "text": text, "path": write(text), "config": Config(**AS_DICT | {"layers": layers})}
        return (
            builder.load(builder.load(AS_DICT), {"layers.0.conv.filters": filters})
            if source == "plan"
            else forms[source]
        )

    assert builder.load(given(8)).params == AS_DICT_PARAMS
    with pytest.raises(builder.InputError, match="filters: 12 is not a power of two"):
        builder.load(given(12))


@pytest.mark.quick
def test_a_loaded_network_keeps_its_blocks_and_a_dict_can_extend():
    assert builder.load({"extends": "small", "head": {"outputs": 11}}).params == 289_642 + 129
    net = builder.load("input: [8, 8, 1]\nblocks: {b: {defaults: {n: 2}, layers: [conv: $n]}}\nlayers: [b]")
    assert builder.load(net, {"blocks.b.defaults.n": 4}).params == 4 * (9 + 1)


def test_importing_and_loading_need_no_heavy_library():
    program = "import sys, builder; print(*sys.modules); print(builder.load('resnet50')); print(*sys.modules)"
    first, *_, last = (set(line.split()) for line in python("-c", program).out.splitlines())
    assert not first & {"pydantic", "numpy", "yaml"}
    assert "pydantic" in last
    assert not last & {"keras", "tensorflow", "numpy"}


def test_a_program_sees_no_start_up_lines_and_keeps_its_process():
    program = f"""
import logging, os, random, sys, warnings
import numpy as np
from PIL import Image
import builder

def state():
    return (
        Image.MAX_IMAGE_PIXELS, list(warnings.filters), dict(os.environ), sys.getrecursionlimit(), random.getstate(),
        np.random.get_state()[1].tolist(), logging.getLogger("tensorflow").level, len(os.listdir("/dev/fd")) < 30,
        list(logging.root.handlers),
    )

before = state()
run = builder.train({TINY!r}, progress=False)
for count in range(1, 40):
    run.predict(np.zeros((count, 8, 8, 1), "uint8"))
assert state() == before
"""
    assert python("-c", program) == (0, "", "")


def test_predict_fits_any_image_as_training_did(digits_run):
    large = Image.fromarray(PIXELS[3]).resize((50, 70)).convert("RGB")
    large.save("large.png")
    (expected,) = digits_run.predict("large.png", top=2)
    assert (expected.label, expected.path, len(expected.top)) == ("3", "large.png", 2)
    pixels = np.asarray(large)
    for image in (large, pixels, pixels / 255, pixels.astype(float), pixels[..., 0], tf.constant(pixels), pixels[None]):
        (found,) = digits_run.predict(image)
        assert found.probability == pytest.approx(expected.probability, abs=1e-6)
    assert [found.label for found in digits_run.predict([PIXELS[0], Path("large.png"), PIXELS[:2]])] == list("0301")
    with pytest.raises(builder.InputError, match=r"gone\.png: No such file"):
        digits_run.predict(["large.png", "gone.png"])


def test_tf_data_and_stopping_from_the_hook():
    chosen = DIGITS.target < 3
    labels = np.eye(3)[DIGITS.target[chosen]]
    data = tf.data.Dataset.from_tensor_slices((PIXELS[chosen, ..., None] / 255, labels)).shuffle(100).batch(32)
    data.class_names = NAMES
    run = builder.train(TINY, data, set={"train.epochs": 50}, on_epoch=lambda figures: figures["epoch"] == 6)
    assert (run.record.epochs_trained, run.classes) == (6, tuple(NAMES))
    assert run.history()[-1]["train_accuracy"] > 0.8
    assert run.evaluate() == builder.open(run.folder).evaluate(data) == run.record.test
    with pytest.raises(builder.InputError, match="never ends"):
        builder.train(TINY, data.repeat())


def test_a_hook_that_fails_leaves_a_run_that_resumes_by_the_names_of_its_weights():
    arrays = PIXELS[:300], DIGITS.target[:300]
    with pytest.raises(ZeroDivisionError):
        builder.train(TINY, arrays, on_epoch=lambda figures: 1 / 0)
    run = builder.open("runs/model")
    with np.load(run.checkpoint_file) as file:
        stored = dict(reversed(list(file.items())))
    assert stored["last/conv1/kernel"].shape == (3, 3, 1, 8)
    np.savez(run.checkpoint_file, **stored)
    assert run.resume(arrays).record.test == builder.train(TINY, arrays).record.test


@pytest.mark.quick
def test_errors_speak_of_arguments_and_not_of_flags():
    write("junk", "photos/a/1.png")
    calls = {
        "name them with `data`": lambda: builder.train("resnet18-pretrained"),
        'set={"data.skip_unreadable": True}': lambda: builder.train("digits", "photos"),
        "set: train.epoch: unknown key": lambda: builder.load("digits", {"train.epoch": 1}),
    }
    for message, call in calls.items():
        with pytest.raises(builder.InputError, match=re.escape(message)):
            call()
    with pytest.raises(TypeError, match="unexpected keyword argument 'epochs'"):
        builder.train("digits", epochs=3)


def test_everything_has_a_short_repr_and_shows_users_text_as_text(digits_run):
    net = builder.load("resnet50", {"description": "<script>$x$"})
    shown = [net, digits_run, digits_run.evaluate(), builder.compare(digits_run, "digits")]
    predictions = digits_run.predict(PIXELS[:100])
    for subject in (*shown, predictions, net.config, digits_run.record, digits_run.record.exports["savedmodel"]):
        assert len(repr(subject)) < 120
    for subject in shown:
        assert "<table>" in subject._repr_html_()
        assert "<img" in subject._repr_html_()
    assert predictions._repr_html_().count("<tr>") == 1 + 100
    assert "&lt;script&gt;<span>$</span>x" in net._repr_html_()


def test_runs_of_the_first_release_work_through_the_front_door():
    stored = Path(shutil.copytree(ROOT / "tests/fixtures/run-format-1", "stored"))
    accuracy = json.loads((stored / "finished/run.json").read_text())["test"]["overall"]["accuracy"]
    for run in (builder.open(stored / "finished"), builder.open(stored / "interrupted").resume()):
        assert run.evaluate().overall["accuracy"] == pytest.approx(accuracy, abs=0.02)
        assert Path(run.export(), "saved_model.pb").is_file()


def test_mypy_sees_the_types():
    write("import builder\nreveal_type(builder.train('small').predict('a.png')[0].label)", "program.py")
    options = "--config-file", ROOT / "pyproject.toml", "--cache-dir", ROOT / ".mypy_cache"
    assert re.search(
        r'Revealed type is "(builtins.)?str"', python("-m", "mypy", *options, "program.py", MYPYPATH=str(ROOT)).out
    )
