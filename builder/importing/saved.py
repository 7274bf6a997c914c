"""The forms in which Keras saves a model, and what each says of its layers."""

import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import h5py

from builder.errors import InputError
from builder.importing import is_model_text
from builder.support.weight_files import require_self_contained

LONGEST_CAUSE = 300
WEIGHTS_SUFFIXES, TEXT_SUFFIXES = (".h5", ".hdf5"), (".json",)  # of the two halves of a model


class Description(NamedTuple):
    path: Path
    form: Literal["archive", "hdf5", "text"]
    text: str | bytes  # JSON
    version: str  # of the Keras that wrote it
    loss: Any

    @property
    def is_loaded_by_keras(self) -> bool:
        """Keras 3 reads its own archives whole. Of any other file, we hand it the layers and then the weights."""
        return self.form == "archive" and not self.version.startswith("2.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except Exception as error:  # zipfile, h5py and the code that walks a description raise any kind
        raise InputError(f"{path}: is damaged: {cause_of(error)}") from None


def cause_of(error: Exception) -> str:
    return str(error).strip().rpartition("Exception encountered: ")[2].partition("\n")[0][:LONGEST_CAUSE]


def read_description(path: Path) -> Description | None:
    """None for an HDF5 file that describes no layers."""
    with reading(path):
        if h5py.is_hdf5(path):
            description = _of_hdf5(path)
        elif zipfile.is_zipfile(path):
            description = _of_archive(path)
        else:
            description = _of_text(path)
    if description and description.version.startswith(("0.", "1.")):
        raise InputError(f"{path}: is from Keras {description.version}; load it in Keras 2, and save it again")
    return description


def _of_hdf5(path: Path) -> Description | None:
    require_self_contained(path)
    with h5py.File(path) as file:
        if "model_config" not in file.attrs:
            return None
        loss = json.loads(file.attrs.get("training_config", "{}")).get("loss")
        return Description(path, "hdf5", file.attrs["model_config"], as_text(file.attrs.get("keras_version", "")), loss)


def _of_archive(path: Path) -> Description:
    with zipfile.ZipFile(path) as archive:
        if "config.json" not in archive.namelist():
            raise InputError(f"{path}: is a zip file, but no Keras model; if it holds one, unpack it")
        require_self_contained(path)
        if archive.testzip():
            raise zipfile.BadZipFile("a checksum is wrong")
        text = archive.read("config.json")
        version = json.loads(archive.read("metadata.json")).get("keras_version", "")
    return Description(path, "archive", text, version, _compiled_loss(json.loads(text)))


def _of_text(path: Path) -> Description:
    if not is_model_text(path):
        raise InputError(f"{path}: is damaged or no Keras model: it is not a whole zip, HDF5 or to_json() file")
    text = path.read_bytes()
    values = json.loads(text)
    if "modelTopology" in values:
        raise InputError(f"{path}: is a model of TensorFlow.js; export or convert it to a Keras .h5 file")
    if not isinstance(values, dict) or "class_name" not in values:
        raise InputError(f"{path}: is JSON, but not the text of a model's to_json()")
    return Description(path, "text", text, values.get("keras_version", "3"), _compiled_loss(values))


def _compiled_loss(values: Any) -> Any:
    return (values.get("compile_config") or {}).get("loss")


def as_text(attribute: str | bytes) -> str:
    return attribute.decode() if isinstance(attribute, bytes) else attribute


def beside(path: Path, suffixes: tuple[str, ...]) -> tuple[list[Path], list[Path]]:
    """Files that could be the other half of a model: first those of the same name, and then the rest."""
    files = [file for file in sorted(path.parent.iterdir()) if file.suffix.lower() in suffixes and file.is_file()]
    files = [file for file in files if suffixes != TEXT_SUFFIXES or is_model_text(file)]
    namesakes = [file for file in files if _bare_name(file) == _bare_name(path)]
    return namesakes, [file for file in files if file not in namesakes]


def _bare_name(path: Path) -> str:
    return re.sub(r"[._-]weights$", "", path.stem.lower())
