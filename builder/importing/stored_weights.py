"""Reads a file's weights into the model that its description gave. A ValueError says that they do not fit."""

import io
import re
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np
from keras.src.legacy.saving.legacy_h5_format import load_weights_from_hdf5_group
from keras.src.utils.naming import to_snake_case

from builder.importing.saved import as_text
from builder.support.weight_files import WEIGHTS_MEMBER, require_self_contained

LAYER_LISTS = ("layers", "_layer_checkpoint_dependencies")  # the second until Keras 2.14

Tree = dict[str, Any]  # groups by their names, and arrays


def has_weights(path: Path) -> bool:
    with h5py.File(path) as file:
        return _is_listed_by_name(file) or any(name.startswith(LAYER_LISTS) for name in file)


def load_weights(model: keras.Model, path: Path) -> None:
    require_self_contained(path)
    with h5py.File(path if h5py.is_hdf5(path) else _weights_member(path)) as file:
        group = file.get("model_weights", file)
        if not _is_listed_by_name(group):
            return _load_by_class(model, _tree(file))
        load_weights_from_hdf5_group(group, model)
        if as_text(group.attrs.get("backend", "")) == "theano":
            _turn_kernels(model)


def _weights_member(path: Path) -> io.BytesIO:
    with zipfile.ZipFile(path) as archive:
        return io.BytesIO(archive.read(WEIGHTS_MEMBER))


def _is_listed_by_name(group: h5py.Group) -> bool:
    return any(name.startswith("layer_names") for name in group.attrs)


def _turn_kernels(model: keras.Model) -> None:
    """Theano's convolution turned each kernel by 180 degrees, and TensorFlow's does not."""
    for layer in model.layers:
        if isinstance(layer, keras.Model):
            _turn_kernels(layer)
        elif isinstance(layer, keras.layers.Conv2D | keras.layers.Conv2DTranspose):
            layer.kernel.assign(layer.kernel.numpy()[::-1, ::-1])


def _tree(file: h5py.File) -> Tree:
    """On Windows, Keras joined some of the names with backslashes."""
    root: Tree = {}

    def add(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            *groups, last = re.split(r"[/\\]", name)
            branch = root
            for group in groups:
                branch = branch.setdefault(group, {})
            branch[last] = item

    file.visititems(add)
    return root


def _load_by_class(model: keras.Model, tree: Tree) -> None:
    """A layer is stored under its class and a number. The numbers rise, but not by one in every version."""
    stored: Tree = next((tree[name] for name in LAYER_LISTS if name in tree), {})
    groups = defaultdict(list)
    for name in sorted(stored, key=lambda name: (len(name), name)):
        groups[re.sub(r"_\d+$", "", name)].append(stored[name])
    for layer in model.layers:
        if not layer.weights:
            continue
        waiting = groups[to_snake_case(type(layer).__name__)]
        if not waiting:
            raise ValueError(f"it has no weights for {layer.name}")
        if isinstance(layer, keras.Model):
            _load_by_class(layer, waiting.pop(0))
        else:
            _assign(layer, waiting.pop(0)["vars"])
    if any(groups.values()):
        raise ValueError("it has weights for more layers than it describes")


def _assign(layer: keras.Layer, values: Tree) -> None:
    stored = [values[str(number)] for number in range(len(values))]
    if [value.shape for value in stored] != [tuple(weight.shape) for weight in layer.weights]:
        raise ValueError(f"its weights for {layer.name} have other shapes than that layer")
    for weight, value in zip(layer.weights, stored, strict=True):
        weight.assign(np.asarray(value))
    if isinstance(layer, keras.layers.Normalization):
        layer.finalize_state()  # it computes with copies of its weights
