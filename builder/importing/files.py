"""Loads a saved Keras model, once its description is seen to name only layers that we know."""

import json
import re
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import keras

from builder.errors import InputError
from builder.importing.layers import LAYERS, TRAINING_ONLY
from builder.importing.legacy import CLASSES, modernise, write_copy
from builder.importing.operations import OPERATIONS
from builder.importing.walking import UNKNOWN
from builder.spec.config import LONGEST_NAME
from builder.support.weight_files import require_self_contained

MODELS = ("Sequential", "Functional", "Model")
KNOWN = {*MODELS, "InputLayer", *LAYERS, *TRAINING_ONLY, *OPERATIONS, *CLASSES}


class Source(NamedTuple):
    model: keras.Model
    label: str  # for messages
    name: str  # for the config
    loss: str = ""
    is_keras_2: bool = False


def refusal(label: str, problems: list[str]) -> InputError:
    listed = "".join(f"\n  {problem}" for problem in dict.fromkeys(problems))
    return InputError(f"{label}: cannot be written as a config, because of:{listed}")


def source_of(model: keras.Model) -> Source:
    loss = getattr(model, "loss", None) or ""
    return Source(model, f"Keras model {model.name}", _config_name(model.name), _loss_text(loss))


def read_source(path: Path) -> Source:
    try:
        require_self_contained(path)
        return _read_hdf5(path) if h5py.is_hdf5(path) else _read_archive(path)
    except InputError:
        raise
    except Exception as error:  # a damaged file can fail anywhere in Keras, with any kind of error
        cause = str(error).strip().rpartition("Exception encountered: ")[2].partition("\n")[0][:300]
        raise InputError(f"{path}: is damaged, or is not a model that Keras can load safely: {cause}") from None


def _read_archive(path: Path) -> Source:
    with zipfile.ZipFile(path) as archive:
        description = json.loads(archive.read("config.json"))
        version = json.loads(archive.read("metadata.json")).get("keras_version", "")
    _require_known(path, description)
    with tempfile.TemporaryDirectory() as folder:
        file = path.absolute()
        if file.suffix != ".keras":  # Keras goes by the name
            file = Path(folder, "model.keras")
            file.write_bytes(path.read_bytes())
        model = keras.saving.load_model(file, compile=False, safe_mode=True)
    loss = (description.get("compile_config") or {}).get("loss") or ""
    return Source(model, str(path), _config_name(path.stem), _loss_text(loss), version.startswith("2."))


def _read_hdf5(path: Path) -> Source:
    with h5py.File(path) as file:
        if "model_config" not in file.attrs:
            raise InputError(f"{path}: has only weights, and no layers; save the whole model with model.save(...)")
        description = json.loads(file.attrs["model_config"])
        loss = json.loads(file.attrs.get("training_config", "{}")).get("loss") or ""
        version = file.attrs.get("keras_version", "")
    is_keras_2 = (version.decode() if isinstance(version, bytes) else version).startswith("2.")
    modernise(description, is_keras_2)
    _require_known(path, description)
    with tempfile.TemporaryDirectory() as folder:
        copy = write_copy(path, description, Path(folder))
        model = keras.saving.load_model(copy, custom_objects=CLASSES, compile=False, safe_mode=True)
    return Source(model, str(path), _config_name(path.stem), _loss_text(loss), is_keras_2)


def _require_known(path: Path, description: Any) -> None:
    if problems := list(_unknown_layers(description)):
        raise refusal(str(path), problems)


def _unknown_layers(layer: Any) -> Iterator[str]:
    kind, config = layer["class_name"], layer["config"]
    place = f"{config.get('name', layer.get('name'))} ({kind})"
    is_stock = (layer.get("module", "keras") or "").partition(".")[0] == "keras"
    if kind == "Lambda":
        yield f"{place}: is Python code, which is never run from a file; use a stock layer, such as Rescaling"
    elif kind not in KNOWN or not is_stock:
        yield f"{place}: {UNKNOWN}"
    elif isinstance(activation := config.get("activation"), dict) and activation.get("class_name") not in LAYERS:
        yield f"{place}: has an activation that is Python code, which is never run from a file"
    for inner in config.get("layers", ()):
        yield from _unknown_layers(inner)


def _loss_text(loss: Any) -> str:
    """Its name, whether it is a name, a function, an object or the description of one."""
    if isinstance(loss, dict) and "class_name" in loss:
        loss = loss["config"] if isinstance(loss["config"], str) else loss["class_name"]
    return str(loss).lower().replace("bce", "binary_crossentropy")


def _config_name(name: str) -> str:
    return re.sub(r"[^\w. -]+", "_", name)[:LONGEST_NAME].strip(". ") or "model"
