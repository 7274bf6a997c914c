"""Standard output is for results; everything else goes to standard error."""

import json
import os
import shutil
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from builder.errors import InputError, Interrupted
from builder.report.text import printable

INTERRUPTED_STATUS = 130


def width() -> int | None:
    """None where output goes to a file or a pipe, which have room for everything."""
    return shutil.get_terminal_size((0, 0)).columns or None


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2))


def complain(message: str) -> None:
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


@contextmanager
def interruptible() -> Iterator[None]:
    try:
        yield
    except Interrupted as interruption:
        complain(str(interruption))
        sys.exit(INTERRUPTED_STATUS)


@contextmanager
def native_logs(verbose: bool) -> Iterator[None]:
    """Hides what C++ libraries write to standard error, which no setting of theirs wholly stops."""
    if verbose:
        yield
        return
    ours, saved = sys.stderr, os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), 2)
        if ours is sys.__stderr__:  # what Python writes, such as our progress, still gets through
            # Never closed: a library's log handler may hold on to it.
            sys.stderr = os.fdopen(os.dup(saved), "w", buffering=1, encoding="utf-8", errors="replace")
        yield
    finally:
        sys.stderr.flush()
        sys.stderr = ours
        os.dup2(saved, 2)
        os.close(saved)


def start_keras(verbose: bool) -> None:
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if not verbose:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
        with native_logs(verbose):
            keras = import_module("keras")
    except (ImportError, ValueError) as error:
        raise InputError(f"Keras cannot start with the {os.environ['KERAS_BACKEND']} backend: {error}") from None
    keras.config.set_image_data_format("channels_last")  # whatever the user's keras.json says
    if not verbose:
        import logging

        for name in ("tensorflow", "absl", "tf2onnx", "jax", "huggingface_hub"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        warnings.simplefilter("ignore")
