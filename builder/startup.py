"""Starting Keras and its backend with the right settings, and quietly. For a process that is ours."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from builder.errors import InputError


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


def prepare_libraries(verbose: bool) -> None:
    """What has to be set before a backend is imported."""
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if not verbose:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        _silence_python_logs()


def start_keras(verbose: bool) -> None:
    prepare_libraries(verbose)
    try:
        with native_logs(verbose):
            keras = import_module("keras")
    except (ImportError, ValueError) as error:
        raise InputError(f"Keras cannot start with the {os.environ['KERAS_BACKEND']} backend: {error}") from None
    keras.config.set_image_data_format("channels_last")  # whatever the user's keras.json says
    if not verbose:
        _silence_python_logs()  # again, as importing sets some of them


def _silence_python_logs() -> None:
    import logging

    for name in ("tensorflow", "absl", "tf2onnx", "jax", "huggingface_hub"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    warnings.simplefilter("ignore")
