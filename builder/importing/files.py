"""Builds a saved Keras model, once its description is seen to name only layers that we know."""

import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import keras
from keras.src.legacy.saving import saving_options, saving_utils
from keras.src.saving.serialization_lib import SafeModeScope

from builder.errors import InputError
from builder.importing.layers import LAYERS, TRAINING_ONLY
from builder.importing.legacy import CLASSES, as_in_an_h5_file, modernise
from builder.importing.operations import OPERATIONS
from builder.importing.saved import (
    TEXT_SUFFIXES,
    WEIGHTS_SUFFIXES,
    Description,
    beside,
    cause_of,
    read_description,
    reading,
)
from builder.importing.stored_weights import has_weights, load_weights
from builder.importing.walking import UNKNOWN, has_graph
from builder.spec.config import LONGEST_NAME
from builder.support.findings import some

MODELS = ("Sequential", "Functional", "Model")
KNOWN = {*MODELS, "InputLayer", *LAYERS, *TRAINING_ONLY, *OPERATIONS, *CLASSES}


class Source(NamedTuple):
    model: keras.Model
    label: str  # for messages
    name: str  # for the config
    loss: str = ""
    is_keras_2: bool = False
    notes: tuple[str, ...] = ()
    weights_file: Path | None = None
    why_no_weights: str = ""  # where only its layers are known


def refusal(label: str, problems: list[str]) -> InputError:
    listed = "".join(f"\n  {problem}" for problem in dict.fromkeys(problems))
    return InputError(f"{label}: cannot be written as a config, because of:{listed}")


def source_of(model: keras.Model) -> Source:
    loss = getattr(model, "loss", None)
    return Source(model, f"Keras model {model.name}", _config_name(model.name), _loss_text(loss))


def read_source(path: Path) -> Source:
    """A whole model, or either half of one that was saved as to_json() text and a file of weights."""
    description = read_description(path)
    if description is None:
        return _with_description_beside(path)
    source = _built(description)
    if description.form == "text":
        return _with_weights_beside(source, description)
    if has_graph(source.model) and not description.is_loaded_by_keras:
        with reading(path):
            load_weights(source.model, path)
    return source._replace(weights_file=path)


def _built(description: Description) -> Source:
    path, is_keras_2 = description.path, description.version.startswith("2.")
    with reading(path):
        values = json.loads(description.text, object_hook=as_in_an_h5_file if is_keras_2 else None)
        modernise(values, is_keras_2)
        _require_known(path, values)
    values.pop("compile_config", None)
    try:
        if description.is_loaded_by_keras:
            model = _loaded_by_keras(path)
        elif "module" in values:
            model = keras.saving.deserialize_keras_object(values, safe_mode=True)
        else:
            with saving_options.keras_option_scope(use_legacy_config=True), SafeModeScope(True):
                model = saving_utils.model_from_config(values, CLASSES)
    except Exception as error:  # Keras raises any kind
        versions = f"Keras {keras.__version__} cannot build this model of Keras {description.version}"
        raise InputError(f"{path}: {versions}: {cause_of(error)}") from None
    return Source(model, str(path), _config_name(path.stem), _loss_text(description.loss), is_keras_2)


def _loaded_by_keras(path: Path) -> keras.Model:
    with tempfile.TemporaryDirectory() as folder:
        file = path.absolute()
        if file.suffix != ".keras":  # Keras goes by the name
            file = Path(folder, "model.keras")
            file.write_bytes(path.read_bytes())
        return keras.saving.load_model(file, compile=False, safe_mode=True)


def _with_weights_beside(source: Source, description: Description) -> Source:
    """The layers are of use without weights, so it is no error yet if none can be chosen."""
    path = description.path
    for files in beside(path, WEIGHTS_SUFFIXES):
        fitting = [file for file in files if _takes_weights(source.model, file)]
        if len(fitting) > 1:
            names = some([file.name for file in fitting])
            return _without_weights(source, f"several files beside it fit its layers: {names}; name one in its place")
        if fitting:
            return _joined(source, path, fitting[0])
    return _without_weights(source, "no .h5 file beside it fits its layers; put the file of save_weights() there")


def _with_description_beside(path: Path) -> Source:
    if not has_weights(path):
        raise InputError(f"{path}: is an HDF5 file, but it holds no Keras model")
    refusals = []
    for files in beside(path, TEXT_SUFFIXES):
        fitting = {}
        for file in files:
            try:
                description = read_description(file)
                if description and _takes_weights((source := _built(description)).model, path):
                    fitting[file] = source
            except InputError as error:
                refusals.append(f"\n{error}")
        if len(fitting) > 1:
            names = some([file.name for file in fitting])
            raise InputError(
                f"{path}: has only weights, which fit the layers of {names}; "
                f"name the right one {path.name.partition('.')[0]}.json"
            )
        for file, source in fitting.items():
            return _joined(source._replace(label=str(path)), file, path)
    raise InputError(
        f"{path}: has only weights, and no to_json() text beside it has their layers; "
        f"put that there as a .json file, or save the whole model with model.save(...){''.join(refusals)}"
    )


def _takes_weights(model: keras.Model, file: Path) -> bool:
    with suppress(InputError), reading(file):
        load_weights(model, file)
        return True
    return False


def _joined(source: Source, text: Path, weights: Path) -> Source:
    with reading(weights):
        load_weights(source.model, weights)  # again, as a file that was tried later may have replaced some
    note = f"The layers are those of {text.name}, and the weights those of {weights.name}."
    return source._replace(notes=(note,), weights_file=weights)


def _without_weights(source: Source, reason: str) -> Source:
    why = f"is to_json() text, which has no weights, and {reason}"
    return source._replace(notes=(f"The file {why}.",), why_no_weights=f"{source.label}: {why}")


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
    return str(loss or "").lower().replace("bce", "binary_crossentropy")


def _config_name(name: str) -> str:
    return re.sub(r"[^\w. -]+", "_", name)[:LONGEST_NAME].strip(". ") or "model"
