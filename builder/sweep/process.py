"""A worker on this machine. It reads orders and answers from the sweep, and writes results, each as a pickle."""

import gc
import os
import pickle
import queue
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from builder.errors import BuilderError
from builder.report.display import Display
from builder.startup import quiet_command
from builder.sweep.worker import Result, work

STDIN, STDOUT, STDERR = 0, 1, 2


class _Pipes:
    def __init__(self) -> None:
        self._out = os.fdopen(os.dup(STDOUT), "wb")
        os.dup2(STDERR, STDOUT)  # for what a library prints
        # On Windows, a read that waits on standard input blocks a library that looks at it, as SciPy does on import.
        self._in = os.fdopen(os.dup(STDIN), "rb")
        with Path(os.devnull).open("rb") as nothing:
            os.dup2(nothing.fileno(), STDIN)
        self._messages: queue.Queue[Any] = queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, result: Result) -> None:
        pickle.dump(result, self._out)
        self._out.flush()

    def receive(self) -> Any:
        return self._messages.get()

    def goes_on(self, result: Result) -> bool:
        self.send(result)
        return bool(self.receive())

    def _listen(self) -> None:
        """The system closes the pipe when the sweep ends, even by SIGKILL."""
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._messages.put(pickle.load(self._in))
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.kill()
        os._exit(1)  # the sweep has the last checkpoint


def serve() -> None:
    pipes = _Pipes()
    while True:
        order, log_file = pipes.receive()
        with log_file.open("ab") as log:
            os.dup2(log.fileno(), STDOUT)
            os.dup2(log.fileno(), STDERR)
        try:
            with quiet_command(verbose=False):
                result = work(order, None, {}, pipes.goes_on, Display())
        except Exception as failure:  # a fault of ours costs only this trial
            traceback.print_exc()
            is_known = isinstance(failure, BuilderError | OSError)
            result = Result({}, {}, str(failure) if is_known else f"{type(failure).__name__}: {failure}")
        gc.collect()
        pipes.send(result)
