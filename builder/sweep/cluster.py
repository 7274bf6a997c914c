"""Workers on a Ray cluster, which places them and assigns their GPUs."""

import logging
import os
import socket
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ray

from builder.data.refitting import self_contained
from builder.errors import InputError
from builder.support.progress import Progress
from builder.support.wording import argument
from builder.sweep.pool import News, Pool
from builder.sweep.trials import Trial
from builder.sweep.worker import RemoteWorker, bring_home, order_for, other_runs

CONNECT_SECONDS = 10
TRIALS_FOR_A_WORKER = 25  # TensorFlow never gives memory back


def require_reachable(address: str) -> None:
    """Ray itself would try for minutes, or take some words as a wish for a new cluster."""
    if address == "auto":
        return
    try:
        place = urlsplit(address if "://" in address else f"ray://{address}")
        if place.scheme != "ray" or not place.hostname or not place.port:
            raise ValueError
        socket.create_connection((place.hostname, place.port), CONNECT_SECONDS).close()
    except ValueError:
        raise InputError(f"{argument('ray')}: '{address}' should be auto, HOST:6379 or ray://HOST:10001") from None
    except OSError as error:
        raise InputError(
            f"{argument('ray')}: nothing answers at {address} ({error}); has `ray start --head` run there?"
        ) from None


@dataclass
class _Worker:
    actor: Any
    resources: dict[str, Any]
    trials_begun: int = 0


class RayPool(Pool):
    """Each epoch's checkpoint comes home, so that a lost machine costs no more than the epoch that it was in."""

    def __init__(self, out: Path, folder: Path, address: str, progress: Progress) -> None:
        self.out, self.folder = out, folder
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise InputError(f"{argument('ray')}: cannot join {address}: {error}") from None
        self.idle: list[_Worker] = []
        self.busy: dict[Trial, _Worker] = {}
        self.calls: dict[Any, Trial] = {}
        self.sent: dict[object, Any] = {}
        try:
            self.machines = _first_machines(progress)
        except BaseException:
            self.close()
            raise

    def has_room(self) -> bool:
        return not self.busy or self._fits(min((worker.resources for worker in self.busy.values()), key=_amount))

    def start(self, trial: Trial) -> bool:
        resources = _resources(trial, self.machines)
        if self.busy and not self._fits(resources):
            return False
        worker = next((worker for worker in self.idle if worker.resources == resources), None)
        if worker:
            self.idle.remove(worker)
        else:
            worker = _Worker(ray.remote(RemoteWorker).options(**resources).remote(), resources)
        worker.trials_begun += 1
        self.busy[trial] = worker
        self.calls[worker.actor.begin.remote(order_for(trial), *self._sent_for(trial))] = trial
        return True

    def wait(self) -> tuple[Trial, News]:
        while self.idle:  # another may be waiting for its place
            ray.kill(self.idle.pop().actor)
        (call,), _ = ray.wait(list(self.calls))
        trial = self.calls.pop(call)
        try:
            result = ray.get(call)
            bring_home(trial, result, self.out)
        except (ray.exceptions.RayError, InputError) as error:
            ray.kill(self.busy.pop(trial).actor)
            trial.log_file(self.folder).write_text(str(error), encoding="utf-8")
            trial.error = str(getattr(error, "cause", error)).strip().partition("\n")[0] or type(error).__name__
            return trial, News.ENDED if isinstance(
                error, ray.exceptions.RayTaskError | InputError
            ) else News.WORKER_LOST
        if not result.is_final:
            return trial, News.EPOCH
        worker = self.busy.pop(trial)
        if worker.trials_begun < TRIALS_FOR_A_WORKER:
            self.idle.append(worker)
        else:
            ray.kill(worker.actor)
        return trial, News.ENDED

    def answer(self, trial: Trial, goes_on: bool) -> None:
        self.calls[self.busy[trial].actor.answer.remote(goes_on)] = trial

    def close(self) -> None:
        ray.shutdown()  # which ends the trials that are still running

    def _fits(self, resources: dict[str, Any]) -> bool:
        kind = "GPU" if "num_gpus" in resources else "CPU"
        places = sum(machine.get(kind, 0) // _amount(resources) for machine in _working_machines())
        taken = sum(
            _amount(worker.resources) for worker in self.busy.values() if worker.resources.keys() == resources.keys()
        )
        return bool(taken / _amount(resources) + 1 <= places)

    def _sent_for(self, trial: Trial) -> tuple[Any, Any]:
        """Its data and the runs that it needs, in Ray's store, where a machine's workers share them."""
        config, augment = trial.config, trial.config.data.augment
        key = (
            id(trial.dataset.train.collection),
            augment.crop,
            augment.aliasing > 0,
            config.train.start_from,
            config.train.teacher,
        )
        if key not in self.sent:
            decoders = [run.decoder for run in trial.origins]
            self.sent[key] = ray.put(self_contained(trial.dataset, config, decoders)), ray.put(other_runs(config))
        return self.sent[key]  # type: ignore[no-any-return]


def _amount(resources: dict[str, Any]) -> float:
    return float(sum(resources.values()))


def _working_machines() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]


def _first_machines(progress: Progress) -> list[dict[str, float]]:
    """What a trial asks for depends on the machines, so this waits for the first."""
    if not _working_machines():
        progress.note("Waiting for a worker to join the cluster")
    while not (machines := _working_machines()):
        time.sleep(1)
    cores, gpus = (sum(machine.get(kind, 0) for machine in machines) for kind in ("CPU", "GPU"))
    progress.note(f"Cluster: workers {len(machines):,}, CPUs {cores:,.0f}, GPUs {gpus:,.0f}")
    return machines


def _resources(trial: Trial, machines: list[dict[str, float]]) -> dict[str, Any]:
    """Refuses what no machine has, for which Ray would wait for ever."""
    config, train = trial.config, trial.config.train
    gpus = 0 if train.device == "cpu" else int(max(machine.get("GPU", 0) for machine in machines))
    if train.device == "gpu" and not gpus:
        raise config.error("train.device", "no machine of the cluster has a GPU; use auto")
    if train.devices != "all" and train.devices > max(gpus, 1):
        raise config.error("train.devices", f"no machine of the cluster has {train.devices} GPUs to use; use all")
    if gpus:
        return {"num_gpus": gpus if train.devices == "all" else train.devices}
    # One training keeps all of a machine's cores busy.
    return {"num_cpus": min(machine["CPU"] for machine in machines)}
