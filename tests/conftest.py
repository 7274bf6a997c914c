import json
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ["CUDA_VISIBLE_DEVICES"] = ""
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"  # as the commands set it, so that both give the same weights
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads spin, and would starve the other workers
os.environ.pop("COLUMNS", None)

import pytest
from PIL import Image
from sklearn.datasets import load_digits

import zoo
from builder.cli import main

TINY = """
input: [8, 8, 1]
layers:
  - conv: {filters: 8, norm: batch}
  - pool
head: {dropout: 0.1}
data: {source: digits, augment: {flip: random, shift: 1, cutout: 2}}
train: {epochs: 2, batch_size: 64}
"""


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["CNN_BUILDER_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["TFDS_DATA_DIR"] = str(tmp_path_factory.mktemp("no-tfds"))


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command line in this process, which saves importing Keras each time."""

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["cnn-builder", *map(str, arguments)])
        handler = signal.getsignal(signal.SIGTERM)
        with pytest.raises(SystemExit) as stop:
            main()
        signal.signal(signal.SIGTERM, handler)
        return Result(stop.value.code, *capsys.readouterr())

    return run


def python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, env=os.environ | environment
    )
    return Result(done.returncode, done.stdout, done.stderr)


def write(text, name="model.yaml"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def write_digit_folder(folder, count):
    digits = load_digits()
    for number, (image, label) in enumerate(zip(digits.images[:count], digits.target, strict=False)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray((image * 15).astype("uint8")).save(folder / f"{label}/{number}.png")


def plan_of(text, *settings):
    return zoo.plan(write(text), settings)


def layers_plan(shape, *layers, more=""):
    rules = "allow: [any_filters]"
    return plan_of(f"input: {list(shape)}\n{rules}\nlayers: [{', '.join(f'{{{layer}}}' for layer in layers)}]\n{more}")


def weights_of(run):
    from builder.trained import trained_model

    return trained_model(run).get_weights()


@pytest.fixture(scope="session")
def digits_run(tmp_path_factory):
    from builder.workflow import train

    return train(zoo.plan("digits"), tmp_path_factory.mktemp("digits"))


@pytest.fixture(scope="session")
def cifar():
    return _folder_named_by("CIFAR10")


@pytest.fixture(scope="session")
def cifar_jpeg():
    return _folder_named_by("CIFAR10_JPEG")


def _folder_named_by(variable):
    if variable not in os.environ:
        pytest.skip(f"{variable} does not name a folder with CIFAR-10 in tfds/")
    return Path(os.environ[variable])
