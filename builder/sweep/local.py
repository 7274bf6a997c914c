"""Workers on this machine. Each is a process of its own, so a crash costs no more than its trial's last epoch."""

import itertools
import os
import pickle
import queue
import re
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psutil

from builder.support.files import scratch_folder
from builder.sweep.pool import News, Pool
from builder.sweep.trials import Trial
from builder.sweep.worker import bring_home, order_for

MOST_MEMORY_SHARE = 0.25  # TensorFlow never gives memory back, so a worker that holds more is replaced


def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them. Asking a framework would take seconds, and some of each GPU's memory."""
    names = os.environ.get("CUDA_VISIBLE_DEVICES")
    if names is None and shutil.which("nvidia-smi"):
        asked = subprocess.run(
            ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True
        )
        names = "" if asked.returncode else asked.stdout
    return list(itertools.takewhile(lambda name: name != "-1", (names or "").replace(",", " ").split()))


class _Worker:
    def __init__(
        self, slots: list[str], environment: dict[str, str], log: Path, inbox: "queue.Queue[tuple[_Worker, Any]]"
    ) -> None:
        self.slots = slots
        self.trial: Trial | None = None
        with log.open("ab") as file:
            # It ends when its standard input closes, so it cannot outlive this process. Ctrl-C is for us alone.
            self.process = subprocess.Popen(
                [sys.executable, "-m", "builder.cli.trial"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=file,
                env=environment,
                start_new_session=True,
            )
        threading.Thread(target=self._listen, args=(inbox,), daemon=True).start()

    def _listen(self, inbox: "queue.Queue[tuple[_Worker, Any]]") -> None:
        assert self.process.stdout
        with self.process.stdout as results, suppress(EOFError, pickle.UnpicklingError):
            while True:
                inbox.put((self, pickle.load(results)))
        inbox.put((self, None))

    def send(self, message: object) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):  # its end is in the inbox
            self.process.stdin.write(pickle.dumps(message))
            self.process.stdin.flush()

    def is_worn_out(self) -> bool:
        try:
            held = psutil.Process(self.process.pid).memory_info().rss
        except psutil.NoSuchProcess:
            return True
        return self.process.poll() is not None or held > MOST_MEMORY_SHARE * psutil.virtual_memory().total

    def end(self) -> int:
        assert self.process.stdin
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        return self.process.wait()


class LocalPool(Pool):
    """One trial runs on each GPU; a CPU is kept busy by one alone."""

    def __init__(self, out: Path, folder: Path) -> None:
        self.out, self.folder, self.gpus = out, folder, visible_gpus()
        self.slots = list(self.gpus) or ["cpu"]
        self.workers: list[_Worker] = []
        self.inbox: queue.Queue[tuple[_Worker, Any]] = queue.Queue()
        self.to_close = ExitStack()
        self.scratch = self.to_close.enter_context(scratch_folder(folder)).absolute()

    def has_room(self) -> bool:
        return bool(self._free_slots())

    def start(self, trial: Trial) -> bool:
        train, total = trial.config.train, len(self.slots)
        needed = total if train.device == "cpu" or train.devices == "all" else min(train.devices, total)
        slots, log = self._free_slots()[:needed], trial.log_file(self.folder)
        if len(slots) < needed:
            return False
        worker = self._worker_for(slots, log)
        worker.trial = trial
        worker.send((order_for(trial), log.absolute()))
        return True

    def wait(self) -> tuple[Trial, News]:
        worker, result = self.inbox.get()
        while worker.trial is None:  # the end of one that we have dismissed
            worker, result = self.inbox.get()
        trial = worker.trial
        if result is None:
            worker.trial = None
            return trial, self._crashed(trial, self._dismiss(worker))
        bring_home(trial, result, self.out)
        if not result.is_final and not trial.error:
            return trial, News.EPOCH
        worker.trial = None
        if trial.error:
            self._dismiss(worker)  # who knows what state its GPU is in
            trial.error = re.sub(r"\s*\n\s*", " ", trial.error)
        return trial, News.ENDED

    def answer(self, trial: Trial, goes_on: bool) -> None:
        next(worker for worker in self.workers if worker.trial is trial).send(goes_on)

    def close(self) -> None:
        for worker in list(self.workers):
            self._dismiss(worker)
        self.to_close.close()

    def _free_slots(self) -> list[str]:
        taken = {slot for worker in self.workers if worker.trial for slot in worker.slots}
        return [slot for slot in self.slots if slot not in taken]

    def _worker_for(self, slots: list[str], log: Path) -> _Worker:
        for worker in list(self.workers):
            if worker.slots == slots and not worker.is_worn_out():
                return worker
            if set(worker.slots) & set(slots):
                self._dismiss(worker)
        environment = os.environ | {"TMPDIR": str(self.scratch)}  # so that a killed worker leaves nothing behind
        if self.gpus:
            environment["CUDA_VISIBLE_DEVICES"] = ",".join(slots)
        self.workers.append(_Worker(slots, environment, log, self.inbox))
        return self.workers[-1]

    def _dismiss(self, worker: _Worker) -> int:
        self.workers.remove(worker)
        return worker.end()

    def _crashed(self, trial: Trial, status: int) -> News:
        if status >= 0:
            trial.error = f"its process ended with status {status}; see {trial.log_file(self.folder)}"
            return News.ENDED
        hint = ", as when memory runs out" if -status == signal.SIGKILL else ""
        trial.error = f"its process was ended by {signal.Signals(-status).name}{hint}"
        return News.WORKER_LOST if trial.run else News.ENDED
