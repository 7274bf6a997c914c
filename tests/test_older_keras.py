"""Files that older versions of Keras wrote, and models in two halves. Expected values are those versions' own."""

import io
import json
import shutil
import zipfile
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
from keras import layers
from test_import import KERAS_2, outputs_of, sequential

from builder.importing import imported

IMAGES = np.linspace(0, 1, 2 * 8 * 8 * 3, dtype="float32").reshape(2, 8, 8, 3)
HALVES = [[0.290991, 0.554527, 0.154482], [0.300245, 0.552129, 0.147627]]
OUTPUTS = {
    "halves-2.0.8.json": HALVES,
    "halves-2.0.8.weights.h5": HALVES,
    "nested-2.2.4.h5": [[0.012414, 0.002198, 0.985388], [0.006441, 0.000739, 0.99282]],
    "partly-frozen-tf-1.14.h5": [[0.025165, 0.97412, 0.000715], [0.013757, 0.985978, 0.000265]],
    "transfer-2.14.keras": [[0.767875, 0.171634, 0.060491], [0.76798, 0.171556, 0.060464]],
    "branches-2.15.keras": [[0.318492, 0.643078, 0.03843], [0.28384, 0.684358, 0.031802]],
}


def require_outputs(file, expected):
    np.testing.assert_allclose(outputs_of(imported(file), IMAGES), expected, atol=3e-6)


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_file_gives_the_outputs_that_it_gave_there(name):
    require_outputs(KERAS_2 / name, OUTPUTS[name])


@pytest.mark.parametrize("name", ["transfer-2.14.keras", "branches-2.15.keras"])
def test_an_archive_from_windows_has_backslashes_in_its_weights(name):
    weights = io.BytesIO()
    with zipfile.ZipFile(KERAS_2 / name) as old, zipfile.ZipFile(name, "w") as new:
        with h5py.File(io.BytesIO(old.read("model.weights.h5"))) as theirs, h5py.File(weights, "w") as ours:

            def copy(path, item):
                if isinstance(item, h5py.Dataset):
                    ours[path.replace("/", "\\").replace("\\vars\\", "/vars/")] = item[()]

            theirs.visititems(copy)
        new.writestr("model.weights.h5", weights.getvalue())
        for member in ("config.json", "metadata.json"):
            new.writestr(member, old.read(member))
    require_outputs(name, OUTPUTS[name])


def test_theanos_kernels_are_turned():
    shutil.copy(KERAS_2 / "halves-2.0.8.json", "model.json")
    with h5py.File(shutil.copy(KERAS_2 / "halves-2.0.8.weights.h5", "model.h5"), "r+") as file:
        file.attrs["backend"] = "theano"
        for layer in file.values():
            for name in layer.attrs["weight_names"]:
                if layer[name].ndim == 4:
                    layer[name][...] = layer[name][()][::-1, ::-1]
    require_outputs("model.json", HALVES)


def classifier(activation="relu", filters=4):
    stack = layers.Rescaling(1 / 255), layers.Conv2D(filters, 3, activation=activation), layers.Flatten()
    return sequential((8, 8, 3), *stack, layers.Dense(3, "softmax"))


def test_weights_are_chosen_by_fit_then_by_name_and_never_by_chance(cli):
    first, second = classifier(), classifier()
    Path("net.json").write_text(first.to_json())
    classifier(filters=2).save_weights("other.weights.h5")
    assert cli("import", "net.json").status == 0
    assert "no .h5 file beside it fits" in cli("train", "net.yaml", "--from", "net.json", "--data", "digits").err
    first.save_weights("first.weights.h5")
    require_outputs("net.json", first(IMAGES))
    second.save_weights("second.weights.h5")
    assert "first.weights.h5, second.weights.h5; name one" in cli("export", "net.json").err
    require_outputs("second.weights.h5", second(IMAGES))
    first.save_weights("net.weights.h5")
    require_outputs("net.json", first(IMAGES))
    Path("tanh.json").write_text(classifier("tanh").to_json())
    assert "net.json, tanh.json; name the right one second.json" in cli("summary", "second.weights.h5").err
    Path("net.json").rename("second.json")
    require_outputs("second.weights.h5", second(IMAGES))


def test_code_in_the_text_is_refused_from_either_half(cli):
    model = sequential((4, 4, 1), layers.Lambda(lambda x: x, name="mine"), layers.Dense(2))
    Path("model.json").write_text(model.to_json())
    model.save_weights("model.weights.h5")
    for half in ("model.json", "model.weights.h5"):
        assert "mine (Lambda)" in cli("summary", half).err


def test_a_config_may_still_be_json(cli):
    Path("model.json").write_text(json.dumps({"input": [8, 8, 1], "layers": [{"conv": 4}]}))
    assert cli("summary", "model.json", "--json").json["params"] == 3 * 3 * 4 + 4


def test_only_a_damaged_file_is_called_damaged(cli):
    with h5py.File("table.h5", "w") as file:
        file["values"] = [1, 2]
    with zipfile.ZipFile("download.keras", "w") as archive:
        archive.write(KERAS_2 / "functional.h5", "keras_model.h5")
    Path("web.json").write_text(json.dumps({"modelTopology": {"class_name": "Sequential"}}))
    with h5py.File(shutil.copy(KERAS_2 / "nested-2.2.4.h5", "first.h5"), "r+") as file:
        file.attrs["keras_version"] = "1.2.2"
    Path("odd.json").write_text(classifier().to_json().replace('"filters"', '"future": 1, "filters"'))
    causes = {
        "table.h5": "holds no Keras model",
        "download.keras": "unpack it",
        "web.json": "TensorFlow.js",
        "first.h5": "is from Keras 1.2.2",
        "odd.json": "future",
    }
    for file, cause in causes.items():
        result = cli("summary", file)
        assert (result.status, cause in result.err, "damaged" in result.err) == (2, True, False), result.err
    for name in ("nested-2.2.4.h5", "branches-2.15.keras", "halves-2.0.8.json"):
        Path(name).write_bytes((KERAS_2 / name).read_bytes()[:-200])
        assert f"{name}: is damaged" in cli("summary", name).err


@pytest.mark.parametrize(
    ("loss", "outputs", "activation", "task"),
    [
        ("hinge", 1, None, "binary"),
        ("squared_hinge", 1, "tanh", "binary"),
        (keras.losses.CategoricalHinge(), 3, None, "multiclass"),
        (keras.losses.squared_hinge, 3, None, "multiclass"),
        ("huber", 1, "tanh", "regression"),
    ],
)
def test_a_hinge_loss_means_classes(loss, outputs, activation, task):
    model = sequential((8, 8, 3), layers.Flatten(), layers.Dense(outputs, activation))
    model.compile("adam", loss)
    model.save("model.keras")
    assert imported("model.keras").plan.config.task == imported(model).plan.config.task == task
