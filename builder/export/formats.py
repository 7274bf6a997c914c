"""The formats by name, and opening an export of any of them."""

from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from builder.errors import InputError, require_extra, suggest
from builder.export import runtimes
from builder.export.card import Card
from builder.runs.predictor import Predictor
from builder.support.wording import argument
from builder.tasks import task_named

BATCH_PIXELS = 250 * 32 * 32


class Format(NamedTuple):
    module: str  # of this package, and the extra that it may need
    file: str
    runtime: str  # the library that runs it
    converters: tuple[str, ...] = ()  # the libraries that write it


FORMATS = {
    "savedmodel": Format("savedmodel", "saved_model", "tensorflow"),
    "litert": Format("litert", "model.tflite", "ai_edge_litert"),
    "litert-int8": Format("litert", "model-int8.tflite", "ai_edge_litert"),
    "onnx": Format("onnx", "model.onnx", "onnxruntime", ("tf2onnx",)),
}
FORMAT_OF_ENDING = {".tflite": "litert", ".onnx": "onnx"}


def require_writable(format: str) -> None:
    if format not in FORMATS:
        raise InputError(f"{argument('format')}: '{format}' is not known; {suggest(format, FORMATS)}")
    known = FORMATS[format]
    require_extra(known.module, *known.converters, known.runtime)


def implementation(format: str) -> ModuleType:
    """The module that writes it."""
    require_writable(format)
    return import_module(f"builder.export.{FORMATS[format].module}")


def file_name(format: str, card: Card) -> str:
    name = FORMATS[format].file
    return name.replace("model", "model-features") if card.has_features else name


def is_export(path: Path) -> bool:
    return (path / "saved_model.pb").is_file() or (path.suffix.lower() in FORMAT_OF_ENDING and not path.is_dir())


def open_export(path: Path) -> tuple[Predictor, Card]:
    """Loads it in its own runtime."""
    format = "savedmodel" if path.is_dir() else FORMAT_OF_ENDING[path.suffix.lower()]
    require_extra(FORMATS[format].module, FORMATS[format].runtime)
    if format == "savedmodel":
        load = implementation(format).load
    else:
        load = runtimes.load_onnx if format == "onnx" else runtimes.load_litert
    try:
        call, card = load(path)
    except Exception as error:  # each runtime has errors of its own
        raise InputError(f"{path}: is missing, damaged, or not one of our exports: {str(error)[:300]}") from None
    batch_size = max(1, BATCH_PIXELS // (card.input[0] * card.input[1]))
    return Predictor(call, task_named(card.task), card.classes, card.decoder, batch_size, card.rule), card
