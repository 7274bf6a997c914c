"""Starting Keras and its backend with the right settings, and quietly.

A command owns its process, and is quiet throughout. A library call is quiet only around a library's first use.
"""

import logging
import os
import random
import re
import shutil
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TextIO

from builder.errors import InputError
from builder.support.files import reporting_disk_errors
from builder.support.process import Borrowed, one_at_a_time

NOISY_LOGGERS = ("tensorflow", "absl", "tf2onnx", "jax", "huggingface_hub")
CARD_WARNING = re.compile("TensorFlow was not built with CUDA kernel binaries.*")

_used: set[str] = set()  # the libraries whose first use is over
_command: list[Callable[[], None]] = []  # while a command runs, what hides native output for the rest of it
_is_our_call = ContextVar("is_our_call", default=False)


@contextmanager
def library_call() -> Iterator[None]:
    """Around each call of the Python interface. Any number of threads may be inside at once."""
    token = _is_our_call.set(True)
    try:
        with reporting_disk_errors(), _RECURSION_LIMIT, _IMAGE_FORMAT:
            yield
    finally:
        _is_our_call.reset(token)


@contextmanager
def quiet_command(verbose: bool) -> Iterator[None]:
    """Around all that a process of our own does."""
    with _our_settings(verbose), ExitStack() as hidden:
        _command.append(cache(lambda: hidden.enter_context(native_logs(verbose))))
        try:
            yield
        finally:
            _command.pop()


def _image_format() -> str | None:
    config = getattr(sys.modules.get("keras"), "config", None)  # another thread may be halfway through its import
    return config.image_data_format() if hasattr(config, "image_data_format") else None  # type: ignore[union-attr]


def _set_image_format(name: str | None) -> None:
    if name and _image_format():
        sys.modules["keras"].config.set_image_data_format(name)


# Keras takes these two only from the process. They change for a deep network, and for a channels_first keras.json.
_RECURSION_LIMIT = Borrowed(sys.getrecursionlimit, sys.setrecursionlimit)
_IMAGE_FORMAT = Borrowed[str | None](_image_format, _set_image_format, "channels_last")


def import_keras(verbose: bool = False) -> None:
    try:
        with first_use("keras", verbose):
            keras = import_module("keras")
    except (ImportError, ValueError) as error:
        backend = os.environ.get("KERAS_BACKEND", "tensorflow")
        raise InputError(f"Keras cannot start with the {backend} backend: {error}") from None
    keras.config.set_image_data_format("channels_last")  # whatever the user's keras.json says


def start_keras(verbose: bool) -> None:
    """For a program that wants its whole process to stay quiet from here on."""
    _prepare_libraries(verbose)
    import_keras(verbose)
    if not verbose:
        _silence_python_logs()  # again, as importing sets some of them


@contextmanager
def first_use(library: str, verbose: bool = False) -> Iterator[None]:
    """Around importing a library. The first time, it hides the start-up lines, and takes back what the import sets."""
    for hide_native_output in _command:
        hide_native_output()
    if library in _used:
        yield
        return
    with one_at_a_time(), tempfile.TemporaryDirectory() as folder:
        log, had_tensorflow = Path(folder, "start.log"), "tensorflow" in sys.modules
        with _our_settings(verbose), native_logs(verbose, log), _same_random_numbers():
            yield
            if library in ("keras", "tensorflow") and sys.modules.get("tensorflow"):
                _look_for_cards(may_configure=not had_tensorflow)
                _make_a_cpu_device()
        _used.add(library)
        for name in () if verbose else NOISY_LOGGERS:
            logging.getLogger(name).addFilter(_is_the_callers)
        # The one warning that is kept explains why a new card seems to hang for half an hour.
        for warning in sorted(set(CARD_WARNING.findall("" if verbose else log.read_text(errors="replace")))):
            print(warning, file=sys.stderr)


def _is_the_callers(_: logging.LogRecord) -> bool:
    """Lets through all that a library logs of the caller's own work, in this thread or in another."""
    return not _is_our_call.get()


def _look_for_cards(may_configure: bool) -> None:
    """TensorFlow speaks up when it first looks. Left alone, it would then take all of each card's memory."""
    config = sys.modules["tensorflow"].config
    for card in config.list_physical_devices("GPU") or ():
        if may_configure:
            with suppress(RuntimeError):  # it has begun to use them
                config.experimental.set_memory_growth(card, True)


def _make_a_cpu_device() -> None:
    """TensorFlow reads TF_OVERRIDE_GLOBAL_THREADPOOL when it makes its first, and that is set only meanwhile."""
    v1 = sys.modules["tensorflow"].compat.v1
    v1.Session(graph=v1.Graph(), config=v1.ConfigProto(device_count={"GPU": 0})).close()


@contextmanager
def _same_random_numbers() -> Iterator[None]:
    """Some libraries draw a number when they are imported, which would change what a seeded program draws next."""
    import numpy as np  # here, as commands that only calculate import this file too

    python_state, numpy_state = random.getstate(), np.random.get_state()
    is_alone = threading.active_count() == 1  # another thread's numbers must not come again
    yield
    if is_alone:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def without_logging_setup() -> Iterator[None]:
    """TensorFlow calls logging.basicConfig where nobody has yet, and the caller's own call would then do nothing."""
    handler = logging.NullHandler()
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)


@contextmanager
def _our_settings(verbose: bool) -> Iterator[None]:
    """They hold for the whole process inside this block."""
    environment = dict(os.environ)
    levels = {name: logging.getLogger(name).level for name in NOISY_LOGGERS}
    try:
        with warnings.catch_warnings():
            _prepare_libraries(verbose)
            yield
    finally:
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        for name, level in levels.items():
            logging.getLogger(name).setLevel(level)


@contextmanager
def native_logs(verbose: bool, log: Path = Path(os.devnull)) -> Iterator[None]:
    """Hides what C++ libraries write to standard error, which no setting of theirs wholly stops."""
    if verbose:
        yield
        return
    ours, saved = sys.stderr, os.dup(2)
    try:
        with log.open("wb") as file:
            os.dup2(file.fileno(), 2)
        if ours is sys.__stderr__:  # what Python writes, such as our progress, still gets through
            sys.stderr = _way_past()
            os.dup2(saved, sys.stderr.fileno())
        yield
    finally:
        sys.stderr.flush()
        sys.stderr = ours
        os.dup2(saved, 2)
        os.close(saved)


@cache
def _way_past() -> TextIO:
    """Never closed, as a library's log handler may hold on to it."""
    return os.fdopen(os.dup(2), "w", buffering=1, encoding="utf-8", errors="replace")


def _prepare_libraries(verbose: bool) -> None:
    """What has to be set before a backend is imported."""
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.setdefault("TF_OVERRIDE_GLOBAL_THREADPOOL", "true")  # lets a training choose its own threads
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if not verbose:
        # Level 1 keeps warnings, among them the one about a card that is not supported.
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "1" if shutil.which("nvidia-smi") else "3")
        _silence_python_logs()


def _silence_python_logs() -> None:
    for name in NOISY_LOGGERS:
        logging.getLogger(name).setLevel(logging.CRITICAL)
    warnings.simplefilter("ignore")
