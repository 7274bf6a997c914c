"""A run is never lost."""

import json
import resource
import shutil
import signal
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from conftest import TINY, plan_of, python, weights_of, write
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from builder.data.cache import cached
from builder.data.images import Decoder, Picture
from builder.errors import InputError, Interrupted
from builder.models import Run
from builder.support.progress import Progress
from builder.workflow import resume, train

TESTS = Path(__file__).parent
FOLDER = Path("runs/model/1")


class AfterEpoch(Progress):
    def __init__(self, epoch, action):
        self.line, self.action = f"Epoch {epoch}/", action

    def note(self, text):
        if text.startswith(self.line):
            self.action()


def ctrl_c():
    raise KeyboardInterrupt  # not the signal, which a background job ignores


def interrupted(plan, epoch):
    with pytest.raises(Interrupted, match="resume runs/model/"):
        train(plan, progress=AfterEpoch(epoch, ctrl_c))


def history(run):
    return [line.rpartition(",")[0] for line in (run.folder / "history.csv").read_text().splitlines()]


@pytest.mark.parametrize("schedule", ["cosine", "{type: step, at: 0.5, factor: 3000}"], ids=["better", "worse"])
def test_two_and_two_epochs_equal_four_bit_for_bit(schedule):
    plan = plan_of(TINY, "train.epochs=4", f"train.schedule={schedule}")
    interrupted(plan, 2)
    whole = train(plan)
    resumed = resume(shutil.move(FOLDER, "moved"))
    assert (resumed.record.best_epoch > 2) == (schedule == "cosine")
    assert history(resumed) == history(whole)
    for ours, theirs in zip(weights_of(resumed), weights_of(whole), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    with np.load(resumed.checkpoint_file) as ours, np.load(whole.checkpoint_file) as theirs:
        assert all(np.array_equal(ours[name], theirs[name]) for name in ours if name != "facts")
    assert resumed.saved_model == Path("saved_models/model/3")


def test_sigterm_leaves_a_resumable_run_that_no_second_process_can_take_meanwhile(cli):
    command = [sys.executable, "-m", "builder", "train", write(TINY), "--set", "train.epochs=25"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Epoch"))
        process.send_signal(signal.SIGSTOP)
        second = cli("resume", FOLDER)
        process.send_signal(signal.SIGTERM)
        process.send_signal(signal.SIGCONT)
        assert "python -m builder resume runs/model/1" in process.stderr.read()
    assert process.returncode == 130
    assert (second.status, "another process is working on this run" in second.err) == (2, True)
    assert "has not finished" in cli("evaluate", FOLDER).err
    assert cli("resume", FOLDER, "--json").json["epochs_trained"] == 25


def test_an_interrupt_is_never_raised_inside_tensorflow(cli, monkeypatch):
    real_zeros, survived = tf.zeros, []

    def zeros(*arguments, **options):
        if (FOLDER / "checkpoint.npz").exists() and not survived:
            signal.raise_signal(signal.SIGTERM)
            survived.append(True)
        return real_zeros(*arguments, **options)

    monkeypatch.setattr(tf, "zeros", zeros)
    result = cli("train", write(TINY))
    assert (survived, result.status, "resume runs/model/1" in result.err) == ([True], 130, True)
    assert len(Run.open(FOLDER).history()) == 1


def test_sigkill_at_any_moment():
    assert sum(python(TESTS / "kill_and_resume.py", 3).json.values()) == 3


def test_changed_data_is_refused_and_moved_data_is_not(cli):
    for number in range(20):
        Path(f"photos/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), number).save(f"photos/{number % 2}/{number}.png")
    interrupted(plan_of(TINY, "data.source=photos"), 1)
    shutil.copytree("photos", "elsewhere")
    Image.new("L", (8, 8), 200).save("photos/0/0.png")
    result = cli("resume", FOLDER)
    assert result.status == 2
    assert "its data has changed since it began: the" in result.err
    assert cli("resume", FOLDER, "--data", "elsewhere").status == 0

    shutil.rmtree("photos")
    result = cli("export", shutil.copytree(FOLDER, "other-machine/copy"), "--out", "other-machine", "--json")
    assert result.json["path"] == "other-machine/saved_models/model/1"
    assert "Verifying on sample photographs" in result.err


def test_a_full_disk_leaves_the_last_good_checkpoint():
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    fill_the_disk = AfterEpoch(1, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, usual[1])))
    try:
        with pytest.raises(InputError, match="cannot be written: File too large"):
            train(plan_of(TINY), progress=fill_the_disk)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert len(history(Run.open(FOLDER))) == 1 + 1
    assert len(history(resume(FOLDER))) == 1 + 2


def test_what_cannot_be_written_is_found_before_training(cli, monkeypatch):
    write("a file", "saved_models")
    result = cli("train", "digits")
    assert (result.status, "saved_models" in result.err, "Epoch" in result.err) == (2, True, False)
    monkeypatch.setattr(shutil, "disk_usage", lambda _, usage=shutil.disk_usage: usage(".")._replace(free=1000))
    assert "the disk has 1.0 kB free" in cli("train", "digits", "--out", "out").err


def test_simultaneous_starts_share_no_number_and_decode_once(digits_run, tmp_path):
    decodes = []

    def decode(append):
        decodes.append(append(Picture(np.full((2, 2, 1), 7, np.uint8), 0)))
        return {}

    def begin(_):
        assert cached(str(tmp_path), Decoder((2, 2, 1), "crop"), lambda: "", decode).images.sum() == 28
        return int(Run.create(Path(), digits_run.config, digits_run.record, digits_run.seen()).folder.name)

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(begin, range(16))) == list(range(1, 17))
    assert len(decodes) == 1


def test_early_stopping_and_tensorboard():
    run = train(plan_of(TINY, "train={epochs: 50, patience: 2, tensorboard: true}"))
    assert run.record.epochs_trained == run.record.best_epoch + 2 < 50
    events = EventAccumulator(str(run.folder / "tensorboard"), {"tensors": 0}).Reload().Tensors("validation_accuracy")
    assert len(events) == run.record.epochs_trained
    best = make_ndarray(events[run.record.best_epoch - 1].tensor_proto)
    assert best == pytest.approx(run.record.validation.overall["accuracy"])


@pytest.mark.parametrize("stored", sorted(TESTS.glob("fixtures/run-format-*")), ids=lambda path: path.name)
def test_runs_of_every_released_format_open(stored, cli):
    for name in ("finished", "interrupted"):
        shutil.copytree(stored / name, name)
    accuracy = json.loads((stored / "finished/run.json").read_text())["test"]["overall"]["accuracy"]
    assert cli("evaluate", "finished", "--json").json["accuracy"] == accuracy
    assert cli("export", "finished").status == 0
    assert cli("resume", "interrupted", "--json").json["test"]["accuracy"] == pytest.approx(accuracy, abs=0.02)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("run.json", '{"format": 99}', "run.json: has run format 99, and this version reads up to 2"),
        ("run.json", '{"form', "run.json: is damaged"),
        ("model.keras", "junk", "model.keras: is missing or damaged"),
    ],
)
def test_a_newer_or_damaged_run_is_refused_by_name(digits_run, cli, file, content, message):
    shutil.copytree(digits_run.folder, "run")
    write(content, f"run/{file}")
    result = cli("evaluate", "run")
    assert (result.status, message in result.err) == (2, True)


def test_a_runs_own_description_of_its_model_is_never_run(digits_run, cli):
    shutil.copytree(digits_run.folder, "run")
    with zipfile.ZipFile(digits_run.model_file) as real, zipfile.ZipFile("run/model.keras", "w") as altered:
        altered.writestr("model.weights.h5", real.read("model.weights.h5"))
        altered.writestr("config.json", '{"module": "no_such_module", "class_name": "Lambda", "config": {}}')
    assert cli("evaluate", "run", "--json").json["accuracy"] == digits_run.record.test.overall["accuracy"]
