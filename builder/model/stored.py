"""A trained model on disk."""

import io
import json
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import keras

from builder.errors import InputError
from builder.model.network import build_model
from builder.plan import Plan
from builder.spec.recipe import Normalize
from builder.support.files import replacing
from builder.support.weight_files import require_self_contained

# Those that Keras 3.13 lacks, each with its value where it is not in use.
NEWER_OPTIONS = {
    "input_axes": None,
    "output_axes": None,
    "renorm": False,
    "renorm_clipping": None,
    "renorm_momentum": 0.99,
}


def copy_weights(source: keras.Model, target: keras.Model, layer_names: Iterable[str]) -> None:
    sources, targets = ({layer.name: layer for layer in model.layers} for model in (source, target))
    for name in layer_names:
        copy_layer(sources[name], targets[name])


def copy_layer(source: keras.Layer, target: keras.Layer) -> None:
    # By name: the order of a layer's weights depends on which of them are frozen.
    values = {weight.name: weight for weight in source.weights}
    for weight in target.weights:
        weight.assign(values[weight.name].numpy())
    if isinstance(target, keras.layers.Normalization):
        target.finalize_state()  # it computes with copies of its weights


def save_model(trained: keras.Model, plan: Plan, normalize: Normalize, path: Path) -> keras.Model:
    """Saves and returns a float32 rebuild from stock layers, whatever the training used."""
    model = build_model(plan, normalize, seed=plan.config.train.seed)
    copy_weights(trained, model, [node.name for node in plan.layers])
    with replacing(path) as draft:
        model.save(draft)
        make_portable(draft)
    return model


def make_portable(path: Path) -> None:
    """Takes options that are not in use out of the model's description, where an older Keras would refuse them."""

    def without_newer_options(values: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in values.items() if (key, value) not in NEWER_OPTIONS.items()}

    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as old, zipfile.ZipFile(path, "w") as new:
        for member in old.infolist():
            content = old.read(member)
            if member.filename == "config.json":
                content = json.dumps(json.loads(content, object_hook=without_newer_options)).encode()
            new.writestr(member, content)


def load_model(plan: Plan, normalize: Normalize, path: Path) -> keras.Model:
    """Takes only the weights from the file. Its own description of the model could name code to run."""
    model = build_model(plan, normalize, seed=plan.config.train.seed)
    try:
        require_self_contained(path)
        model.load_weights(path)
    except (ValueError, KeyError, OSError, zipfile.BadZipFile) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path}: is missing or damaged, or is not from this run's config: {cause}") from None
    return model
