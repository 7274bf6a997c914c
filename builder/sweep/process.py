"""A worker on this machine. It reads orders and answers from the sweep, and writes news, a line of JSON each."""

import gc
import json
import os
import queue
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from builder.errors import BuilderError
from builder.plan import load_plan
from builder.report.display import Display
from builder.startup import import_keras, quiet_command
from builder.sweep.worker import PausedError

STDIN, STDOUT, STDERR = 0, 1, 2


class _Pipes:
    def __init__(self) -> None:
        self._out = os.fdopen(os.dup(STDOUT), "w", buffering=1, encoding="utf-8")
        # On Windows, a read that waits on standard input blocks a library that looks at it, as SciPy does on import.
        self._in = os.fdopen(os.dup(STDIN), "rb", buffering=0)
        with Path(os.devnull).open("rb") as nothing:
            os.dup2(nothing.fileno(), STDIN)
        self._lines: queue.Queue[bytes] = queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, **message: object) -> None:
        print(json.dumps(message), file=self._out)

    def receive(self) -> Any:
        return json.loads(self._lines.get())

    def _listen(self) -> None:
        """The system closes the pipe when the sweep ends, even by SIGKILL."""
        for line in self._in:
            self._lines.put(line)
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.kill()
        # At once, so that the run is free for the next sweep. Its last checkpoint is whole at any moment.
        os._exit(1)


def serve() -> None:
    pipes = _Pipes()
    while True:
        order = pipes.receive()
        with Path(order["log"]).open("ab") as log:
            os.dup2(log.fileno(), STDOUT)
            os.dup2(log.fileno(), STDERR)
        error = None
        try:
            with suppress(PausedError), quiet_command(verbose=False):
                _train(order, pipes)
        except (BuilderError, OSError) as failure:
            error = str(failure)
            print(error, file=sys.stderr)
        except Exception as failure:  # a fault of ours costs only this trial
            traceback.print_exc()
            error = f"{type(failure).__name__}: {failure}"
        gc.collect()
        pipes.send(error=error)


def _train(order: dict[str, Any], pipes: _Pipes) -> None:
    def on_epoch(row: dict[str, float]) -> None:
        pipes.send(row=row)
        if not pipes.receive():
            raise PausedError

    import_keras()
    from builder import workflow

    if order["run"]:
        workflow.resume(order["run"], Display(), data=order["data"], on_epoch=on_epoch, tests=order["tests"])
    else:
        workflow.train(load_plan(order["config"]), order["out"], Display(), on_epoch=on_epoch, tests=order["tests"])
