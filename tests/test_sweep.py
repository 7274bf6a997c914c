"""Sweeps that train: here, and on a real Ray cluster."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from conftest import TINY, plan_of, weights_of, write, write_digit_folder
from PIL import Image

import zoo
from builder.data import load_dataset
from builder.models import Run
from builder.support.progress import SILENT
from builder.sweep.cluster import _resources
from builder.sweep.running import preparer_for
from builder.sweep.trials import Trial, prepare_trials
from builder.sweep.worker import bring_home, order_for, other_runs, work
from builder.workflow import train

NAMESPACE = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]


def assert_same_weights(first, second):
    for ours, theirs in zip(weights_of(Run.open(first)), weights_of(Run.open(second)), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def trials_of(text):
    return prepare_trials(zoo.study(write(text, "study.yaml")), preparer_for(Path(), None, SILENT))


def test_a_sweep_outlasts_a_failure_and_an_interruption_and_repeats_nothing(cli):
    write(TINY)
    grid = "grid: {train.learning_rate: [1e30, 0.05]}"
    write(f"models: model.yaml\nset: {{train: {{optimizer: sgd, epochs: 40}}}}\n{grid}\nseeds: [7]", "study.yaml")
    folder = Path("runs/model,learning_rate=0.05/1")
    with subprocess.Popen([sys.executable, "-m", "builder", "sweep", "study.yaml"], stderr=subprocess.PIPE) as process:
        while process.poll() is None and not (folder / "checkpoint.npz").exists():
            time.sleep(0.01)
        (trial,) = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGTERM)
        assert b"the same command goes on" in process.stderr.read()
    assert (process.returncode, trial.is_running()) == (130, False)
    failed, stopped = json.loads(Path("sweeps/study/sweep.json").read_text())["trials"]
    assert (failed["status"], "stopped being finite" in failed["error"]) == ("failed", True)
    assert (stopped["status"], stopped["run"]) == ("waiting", str(folder))

    result = cli("sweep", "study.yaml")
    assert "Trials of study: 1 to resume, 1 diverged before" in result.err
    assert (result.status, "1 of 2 trials failed" in result.err) == (1, True)
    assert f"{Run.open(folder).record.test.overall['accuracy']:.2%}" in result.out
    report = Path("sweeps/study/report.html").read_text()
    assert "model,learning_rate=0.05" in report and "learning_rate=1e30, seed 7 failed" in report
    settings = ["train.optimizer=sgd", "train.epochs=40", "train.learning_rate=0.05", "train.seed=7"]
    assert_same_weights(folder, train(plan_of(TINY, *settings), "alone").folder)

    stamp = (folder / "run.json").stat().st_mtime_ns
    write(Path("study.yaml").read_text().replace("1e30, ", ""), "study.yaml")
    assert [trial["run"] for trial in cli("sweep", "study.yaml", "--json").json["trials"]] == [str(folder)]
    assert (folder / "run.json").stat().st_mtime_ns == stamp


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_killed_sweep_takes_its_trial_with_it_and_the_next_goes_on(cli):
    write(TINY)
    write("models: model.yaml\nset: {train.epochs: 40}", "study.yaml")
    folder = Path("runs/model/1")
    with subprocess.Popen([sys.executable, "-m", "builder", "sweep", "study.yaml"]) as process:
        while process.poll() is None and not (folder / "checkpoint.npz").exists():
            time.sleep(0.01)
        (trial,) = psutil.Process(process.pid).children()
        process.kill()
    while not has_ended(trial):
        time.sleep(0.01)
    assert Run.open(folder).record.status == "training"

    (resumed,) = cli("sweep", "study.yaml", "--json").json["trials"]
    assert (resumed["status"], resumed["run"]) == ("finished", str(folder))


@pytest.mark.parametrize(
    ("crash", "reason"),
    [
        ("import os; os._exit(3)", "its process ended with status 3; see sweeps/study/logs/model,seed=0.log"),
        ("raise RuntimeError('the cause\\n  and a detail')", "RuntimeError: the cause and a detail"),
    ],
)
def test_a_failure_is_never_told_by_a_line_of_the_log(cli, monkeypatch, crash, reason):
    write(TINY)
    write("models: model.yaml", "study.yaml")
    log = write("Epoch 7 of an earlier attempt\n", "sweeps/study/logs/model,seed=0.log")
    # Only the trial's process finds this broken Keras.
    write(crash, "broken/keras.py")
    monkeypatch.setenv("PYTHONPATH", str(Path("broken").absolute()), prepend=os.pathsep)
    assert cli("sweep", "study.yaml").status == 1
    (trial,) = json.loads(Path("sweeps/study/sweep.json").read_text())["trials"]
    assert trial["error"] == reason
    assert log.read_text().startswith("Epoch 7")


def test_a_run_counts_only_for_its_own_config_and_images():
    write_digit_folder(Path("photos"), 100)
    train(plan_of(TINY, "data.source=photos", "train.epochs=1"))
    study = "models: model.yaml\nseeds: 2\nset: {data.source: photos, train.epochs: %d}"
    assert [trial.status for trial in trials_of(study % 1)] == ["finished", "waiting"]
    assert [trial.run for trial in trials_of(study % 2)] == [None, None]
    shutil.copytree("photos", "moved")
    assert trials_of(study.replace("photos", "moved") % 1)[0].status == "finished"
    damaged = shutil.copytree("runs/model/1", "runs/model/2")
    Path(damaged, "test.npz").unlink()
    assert trials_of(study % 1)[0].run.folder == Path("runs/model/1")
    write_digit_folder(Path("photos"), 110)
    assert [trial.run for trial in trials_of(study % 1)] == [None, None]


def test_a_new_key_in_the_grid_retrains_nothing_that_is_the_same():
    write(TINY)
    run = train(plan_of(TINY, "name=model,epochs=1", "train.epochs=1"))
    same, other = trials_of("models: model.yaml\ngrid: {train.epochs: [1], head.dropout: [0.1, 0.2]}")
    assert (same.run.folder, same.renamed_run().config.name) == (run.folder, "model,epochs=1,dropout=0.1")
    assert other.run is None


def test_one_worker_trains_every_trial_and_weak_ones_are_pruned(cli, monkeypatch):
    write(TINY)
    grid = "grid: {train.learning_rate: [0.1, 0.09, 0.08, 0.00001]}"
    write(f"models: model.yaml\nset: {{train.epochs: 4}}\n{grid}\nprune: true", "study.yaml")
    started, real = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *given, **options: started.append(given) or real(*given, **options))
    for _ in range(2):
        trials = cli("sweep", "study.yaml", "--json").json["trials"]
        assert [trial["status"] for trial in trials] == ["finished"] * 3 + ["pruned"]
        assert len(Run.open(trials[-1]["run"]).history()) == 1
    assert len(started) == 1
    assert "Stopped early as weak" in Path("sweeps/study/report.html").read_text()


def test_a_trial_whose_worker_is_killed_goes_on_from_its_last_epoch():
    write(TINY)
    write("models: model.yaml\nset: {train.epochs: 40}", "study.yaml")
    with subprocess.Popen([sys.executable, "-m", "builder", "sweep", "study.yaml"]) as process:
        while process.poll() is None and not Path("runs/model/1/history.csv").exists():
            time.sleep(0.01)
        before = Run.open("runs/model/1").history()
        psutil.Process(process.pid).children()[0].kill()
    after = Run.open("runs/model/1").history()
    assert (process.returncode, after[: len(before)], len(after)) == (0, before, 40)


def test_the_budget_counts_the_outputs_that_the_data_needs():
    for number in range(60):
        Path(f"photos/{number % 20}").mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), number).save(f"photos/{number % 20}/{number}.png")
    write(TINY)
    # 104 in the body, and 129 for each output: 1,394 with ten classes and 2,684 with these twenty.
    assert not trials_of("models: model.yaml\nset: {data.source: photos}\nbudget: {params: 2000}")
    assert trials_of("models: model.yaml\nset: {data.source: photos}\nbudget: {params: 2684}")
    for number in range(2, 20):
        shutil.rmtree(f"photos/{number}")
    assert trials_of("models: model.yaml\nset: {data.source: photos}\nbudget: {params: 362}")


def test_a_missing_parent_stops_the_sweep_before_it_starts(cli):
    result = cli("sweep", write("models: digits\nset: {train.start_from: ./runs/none/1}", "study.yaml"))
    assert (result.status, "not a run" in result.err, Path("sweeps").exists()) == (2, True, False)


def test_each_gpu_gets_one_trial_at_a_time_and_a_killed_trial_fails_alone(cli, monkeypatch):
    write(TINY)
    write("models: model.yaml\ngrid: {train.devices: [1, all], train.epochs: [1, 2]}", "study.yaml")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5")
    started, real = [], subprocess.Popen

    def start(command, env, **options):
        others = [gpus for gpus, process in started if process.returncode is None]
        started.append((env["CUDA_VISIBLE_DEVICES"], process := real(command, env=env, **options)))
        assert not set(",".join(others).split(",")) & set(started[-1][0].split(","))
        process.kill()
        return process

    monkeypatch.setattr(subprocess, "Popen", start)
    result = cli("sweep", "study.yaml")
    assert [sorted(gpus.split(",")) for gpus, _ in started] == [["2"], ["5"], ["2", "5"], ["2", "5"]]
    assert (result.status, result.err.count("failed: its process was ended by SIGKILL")) == (1, 4)


def test_a_worker_resumes_and_fine_tunes_with_only_what_it_is_sent(digits_run):
    shutil.copytree(digits_run.folder, "parent")
    (trial,) = trials_of("models: digits\nset: {train: {epochs: 1, start_from: parent}}")
    order, parent = order_for(trial), other_runs(trial.config)
    shutil.move("parent", "hidden")
    bring_home(trial, work(order, trial.dataset, parent), Path())
    assert trial.status == "finished"
    assert trial.run.history()[0]["validation_accuracy"] > 0.9
    assert Run.open("runs/digits/1").config.train.start_from == str(Path("parent").absolute())

    stored = Run.open(shutil.copytree(Path(__file__).parent / "fixtures/run-format-1/interrupted", "runs/stored/1"))
    trial = Trial(stored.config, load_dataset(stored.config), stored)
    before = trial.run.history()
    bring_home(trial, work(order_for(trial), trial.dataset, {}), Path())
    assert (trial.status, trial.run.folder) == ("finished", Path("runs/stored/1"))
    assert trial.run.history()[: len(before)] == before != trial.run.history()


def test_what_ray_is_asked_for_suits_the_cluster():
    write(TINY)
    one, every, two, plain = trials_of(
        "models: model.yaml\ngrid: {train: [{}, {devices: all}, {devices: 2}, {device: cpu}]}"
    )
    cluster = [{"CPU": 8}, {"CPU": 32, "GPU": 4}]
    assert [_resources(trial, cluster) for trial in (one, every, two, plain)] == [
        {"num_gpus": 1},
        {"num_gpus": 4},
        {"num_gpus": 2},
        {"num_cpus": 8},
    ]
    with pytest.raises(Exception, match="no machine of the cluster has 2 GPUs"):
        _resources(two, cluster[:1])


def test_a_cluster_that_is_not_there_is_named_at_once(cli):
    write("models: digits", "study.yaml")
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # and never listens
        result = cli("sweep", "study.yaml", "--ray", f"127.0.0.1:{ours.getsockname()[1]}")
    assert (result.status, "nothing answers at 127.0.0.1" in result.err) == (2, True)
    assert "should be auto, HOST:6379" in cli("sweep", "study.yaml", "--ray", "local").err


def test_ray_gives_the_local_weights_and_searches_though_workers_die_mid_trial(cli):
    if not (shutil.which("unshare") and shutil.which("ip")):
        pytest.skip("unshare and ip are needed to keep Ray off the network")
    if (refusal := subprocess.run([*NAMESPACE, "ip", "link", "set", "lo", "up"], capture_output=True)).returncode:
        pytest.skip(f"no network namespace to keep Ray in: {refusal.stderr.decode().strip()}")
    write_digit_folder(Path("driver/photos"), 300)
    for file in Path("driver/photos").glob("*/*"):  # larger than the input, so that training needs a second fit
        Image.open(file).resize((14, 14)).save(file)
    write(TINY, "driver/model.yaml")
    settings = "models: model.yaml\nset: {data.source: photos, train.epochs: 12}"
    write(f"{settings}\nseeds: 2\nsearch: {{trials: 3, finalists: 1}}\nbudget: {{params: 2k}}", "driver/search.yaml")
    write(settings, "driver/study.yaml")
    script = Path(__file__).with_name("ray_cluster.py")
    done = subprocess.run([*NAMESPACE, sys.executable, script], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    remote = json.loads(done.stdout)

    searched, before = remote["search"], remote["history_when_killed"]
    assert {trial["status"] for trial in searched["trials"]} <= {"finished", "validated"}
    assert Run.open(Path("driver", searched["best"]["run"])).is_finished
    assert Path("driver", remote["killed_run"], "history.csv").read_text().startswith(before)  # with its very seconds

    (ours,), (theirs,) = (
        cli("sweep", "driver/study.yaml", "--out", "local", "--json").json["trials"],
        remote["sweep"]["trials"],
    )
    assert_same_weights(ours["run"], Path("driver", theirs["run"]))
    assert (Run.open(Path("driver", theirs["run"])).saved_model / "saved_model.pb").exists()
