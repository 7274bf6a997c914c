"""A run knows its own files and its parent, names mean one model, and no work is lost to a path or a pipe."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import TINY, write, write_digit_folder

import zoo
from builder.data import read_source
from builder.models import Run

OLD_RUN = Path(__file__).parent / "fixtures/run-format-1/finished"


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new, 1))


def remove_a_class():
    record = json.loads(Path("run/run.json").read_text())
    record["data"]["classes"].pop()
    Path("run/run.json").write_text(json.dumps(record))


DAMAGE = {
    "config.yaml": lambda: edit("run/config.yaml", "activation: relu", "activation: tanh"),
    "model.keras": lambda: shutil.copy(zoo.weights()["digits"] / "model.keras", "run"),
    "run.json": remove_a_class,
}


@pytest.mark.parametrize("file", DAMAGE)
@pytest.mark.parametrize("is_old", [False, True], ids=["new", "format 1"])
def test_an_edited_or_swapped_file_is_named(digits_run, cli, file, is_old):
    shutil.copytree(OLD_RUN if is_old else digits_run.folder, "run")
    DAMAGE[file]()
    for command in ("evaluate", "compare", "export"):
        result = cli(command, "run")
        assert (result.status, file.split(".")[0] in result.err) == (2, True), result.err


def test_comments_and_line_endings_in_a_runs_config_are_no_damage(digits_run, cli):
    config = Path(shutil.copytree(digits_run.folder, "run"), "config.yaml")
    config.write_bytes(b"# mine\r\n" + config.read_bytes().replace(b"\n", b"\r\n"))
    assert cli("compare", "run").status == 0


@pytest.mark.parametrize("file", ["images", "facts.json"])
def test_a_damaged_cache_is_rebuilt(file, monkeypatch, tmp_path):
    monkeypatch.setenv("CNN_BUILDER_CACHE", str(tmp_path / "cache"))
    write_digit_folder(Path("photos"), 30)
    config = zoo.plan("digits", data="photos").config
    sound = read_source(config).images.copy()
    (damaged,) = Path("cache").rglob(file)
    damaged.write_bytes(bytes(damaged.stat().st_size) if file == "images" else b"{}")
    assert (read_source(config).images == sound).all()


@pytest.mark.parametrize(
    ("setting", "difference"),
    [
        ("layers.1.conv.stride=2", "conv2, whose stride is (2, 2) here and (1, 1) there"),
        ("layers.3.conv.activation=tanh", "norm3, whose activation is tanh here and relu there"),
        ("layers.3.conv.activation=none", "norm3, whose activation is none here and relu there"),
        ("layers.2.pool.type=avg", "pool1, whose type is avg here and max there"),
        ("layers.0.conv.dilation=2", "conv1, whose"),
    ],
)
def test_a_parent_that_computes_something_else_is_refused(cli, setting, difference):
    result = cli("train", "digits", "--from", "digits", "--set", setting)
    assert (result.status, difference in result.err) == (2, True), result.err


def test_timms_weights_are_refused_for_another_activation(cli):
    result = cli("train", "resnet18-pretrained", "--data", "digits", "--set", "layers.0.conv.activation=tanh")
    assert (result.status, "norm1, whose activation is tanh" in result.err) == (2, True)


def test_a_name_that_could_mean_two_models_is_refused_with_both_spellings(cli):
    write_digit_folder(Path("photos"), 60)
    Path("photos/0").rename("photos/zero")
    for _ in range(2):
        cli("train", "digits", "--data", "photos", "--set", "train.epochs=1")
    result = cli("predict", "digits", "photos/1")
    assert (result.status, "runs/digits/2" in result.err, "zoo:digits" in result.err) == (2, True, True)
    assert "zero" in cli("predict", "runs/digits", "photos/1", "--top", 10).out
    assert "zero" not in cli("predict", "zoo:digits", "photos/1", "--top", 10).out
    assert Run.open("runs/digits").folder == Path("runs/digits/2")


def test_a_sweep_trains_anew_when_its_parent_was_replaced(cli):
    def parent(seed):
        shutil.rmtree("parent", ignore_errors=True)
        shutil.move(cli("train", write(TINY), "--set", f"train.seed={seed}", "--json").json["run"], "parent")

    def trial():
        return cli("sweep", "study.yaml", "--json").json["trials"][0]["run"]

    write("models: [model.yaml]\nset: {train.start_from: parent}", "study.yaml")
    parent(1)
    first = trial()
    assert trial() == first
    parent(2)
    second = trial()
    assert second != first
    assert json.loads(Path(second, "run.json").read_text())["parent"]["path"] == "../../../parent"


def test_brackets_in_a_folder_or_a_name(cli):
    result = cli("train", write(TINY), "--out", "Project [2024]", "--set", "name=net[v2]", "--json").json
    assert cli("evaluate", result["saved_model"], "--json").json["accuracy"] == result["test"]["accuracy"]
    assert cli("export", result["run"], "--format", "litert").status == 0


def test_a_cache_that_the_disk_cannot_hold_is_refused_before_decoding(cli, monkeypatch):
    write_digit_folder(Path("photos"), 30)
    monkeypatch.setattr(shutil, "disk_usage", lambda _, usage=shutil.disk_usage: usage(".")._replace(free=10**6))
    result = cli("train", "resnet18", "--data", "photos", "--set", "head.outputs=10")
    assert f"{os.environ['CNN_BUILDER_CACHE']}: caching 30 images at 224×224×3 needs 4.5 MB" in result.err


def test_a_recipe_for_the_users_images_asks_for_them(cli):
    result = cli("train", "resnet18-pretrained")
    assert (result.status, "recipe for your own images" in result.err) == (2, True)


def test_training_goes_on_when_nobody_reads_its_output():
    command = [sys.executable, "-m", "builder", "train", write(TINY)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.readline()
        process.stdout.close()
    assert process.returncode == 0
    assert Run.open("runs/model/1").saved_model.exists()


def test_a_full_standard_output_is_named():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [sys.executable, "-m", "builder", "summary", "digits"], stdout=full, stderr=subprocess.PIPE
        )
    assert (done.returncode, done.stderr) == (2, b"standard output: No space left on device\n")


def test_export_takes_the_setting_that_it_advises(cli):
    write_digit_folder(Path("photos"), 60)
    run = cli("train", write(TINY), "--data", "photos", "--json").json["run"]
    Path("photos/1/bad.png").touch()
    assert "data.skip_unreadable=true" in cli("export", run).err
    assert cli("export", run, "--set", "data.skip_unreadable=true").status == 0
    assert cli("resume", run, "--set", "data.skip_unreadable=true").status == 0
    assert "takes only" in cli("resume", run, "--set", "train.epochs=9").err


@pytest.mark.parametrize("format", ["savedmodel", "onnx"])
def test_a_read_only_run_exports_elsewhere(digits_run, cli, monkeypatch, format):
    run = Path(shutil.copytree(digits_run.folder, "run"))
    (run / ".lock").unlink(missing_ok=True)
    before = {path: path.stat().st_mtime_ns for path in (run, *run.iterdir())}
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path) != run)  # root may write anywhere
    assert cli("export", run, "--format", format, "--out", "out", "--json").json["path"].startswith("out/")
    assert {path: path.stat().st_mtime_ns for path in (run, *run.iterdir())} == before
