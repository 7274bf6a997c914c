"""A trained model on disk."""

import zipfile
from pathlib import Path

import keras

from builder.errors import InputError
from builder.files import replacing
from builder.model.network import build_model
from builder.plan import Plan
from builder.spec.recipe import Normalize


def save_model(trained: keras.Model, plan: Plan, normalize: Normalize, path: Path) -> keras.Model:
    """Saves and returns a float32 rebuild from stock layers, whatever the training used."""
    model = build_model(plan, normalize)
    for layer in model.layers:
        if layer.weights:
            # By name: the order of a layer's weights depends on which of them are frozen.
            values = {weight.name: weight for weight in trained.get_layer(layer.name).weights}
            for weight in layer.weights:
                weight.assign(values[weight.name].numpy())
    with replacing(path) as draft:
        model.save(draft)
    return model


def load_model(plan: Plan, normalize: Normalize, path: Path) -> keras.Model:
    """Takes only the weights from the file. Its own description of the model could name code to run."""
    model = build_model(plan, normalize)
    try:
        model.load_weights(path)
    except (ValueError, KeyError, OSError, zipfile.BadZipFile) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path}: is missing or damaged, or is not from this run's config: {cause}") from None
    return model
