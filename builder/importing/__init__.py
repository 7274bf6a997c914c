"""Turns a Keras model, or a file of one, into a config. Keras is imported only once there is one to read.

saved ─▶ files ─▶ walking (layers, operations) ─▶ pixels ─▶ fusing ─▶ nesting ─▶ heads ─▶ entries ─▶ folding ─▶ writing
"""

import shlex
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

from builder.errors import InputError
from builder.spec.recipe import KERAS_SUFFIXES
from builder.startup import import_keras, library_call
from builder.support import limits
from builder.support.files import naming

if TYPE_CHECKING:
    from builder.importing.conversion import Imported

COMMENT_WIDTH = 110


def is_keras(model: object) -> bool:
    """Whether this is a Keras model, or the path of a saved one."""
    if isinstance(model, str | Path):
        path = Path(model)
        if "\n" in str(model):
            return False
        return (path.suffix.lower() in KERAS_SUFFIXES and not path.is_dir()) or is_model_text(path)
    keras = sys.modules.get("keras")
    return keras is not None and isinstance(model, keras.Model)


def is_model_text(path: Path) -> bool:
    """Whether a .json file is from to_json(). A config may be written as JSON too."""
    if path.suffix.lower() != ".json" or not path.is_file():
        return False
    with naming(path), path.open("rb") as file:
        return b'"class_name"' in file.read(limits.CONFIG_BYTES)


def require_file(path: Path) -> None:
    if (path / "saved_model.pb").is_file():
        raise InputError(f"{path}: is a SavedModel, whose layers Keras 3 cannot read; save the model as .keras or .h5")
    if not path.is_file():
        raise InputError(f"{path}: no such file; a Keras model is one .keras or .h5 file")


def imported(model: Any, *, verbose: bool = False) -> "Imported":
    """The config of a Keras model, or of the one in a file."""
    is_file = isinstance(model, str | Path)
    if is_file:
        require_file(Path(model))
    with library_call():
        import_keras(verbose)
        from builder.importing.conversion import convert
        from builder.importing.files import read_source, source_of

        return convert(read_source(Path(model)) if is_file else source_of(model))


def write_config(model: Any, out: str | Path, *, verbose: bool = False) -> "Imported":
    """Writes the config to a new file, with the notes as comments at its top."""
    path = Path(out)
    taken = InputError(f"{path}: already exists, and was left as it is; choose another name")
    if path.exists():
        raise taken
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{path}: a config's name ends in .yaml")
    result = imported(model, verbose=verbose)
    comments = [f"python -m builder summary {shlex.quote(path.name)}"]
    comments += [line for note in result.notes for line in textwrap.wrap(note, COMMENT_WIDTH, subsequent_indent="  ")]
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with naming(path), path.open("x", encoding="utf-8") as file:
            file.write("".join(map(_comment, comments)) + result.text)
    except FileExistsError:
        raise taken from None
    return result


def _comment(text: str) -> str:
    return f"# {''.join(letter if letter.isprintable() else ' ' for letter in text)}\n"
