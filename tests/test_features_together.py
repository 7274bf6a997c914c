"""Settings and stored runs, where they meet familiar spellings and the layouts of data."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import plan_of, write
from PIL import Image

import builder

SMALL = "input: [8, 8, 3]\nlayers: [{conv: 4}]\nhead: {pool: avg}\ntrain: {epochs: 1, batch_size: 16}\n"


@pytest.mark.parametrize(
    ("layer", "setting", "output"),
    [
        ("{MaxPooling2D: 4}", "MaxPooling2D.strides=2", (7, 7, 3)),
        ("{Conv2D: 8}", "Conv2D.kernel_size=5", (12, 12, 8)),
        ("{Conv2D: {filters: 8, kernel_size: 3}}", "conv.kernel=5", (12, 12, 8)),
        ("{conv: {filters: 8, stride: 1}}", "conv.strides=2", (8, 8, 8)),
        ("{conv: 8}", "conv.out_channels=4", (16, 16, 4)),
        ("AvgPool2d", "pool.kernel_size=4", (4, 4, 3)),
    ],
)
def test_a_setting_changes_one_option_under_any_spelling(layer, setting, output):
    assert plan_of(f"input: [16, 16, 3]\nlayers: [{layer}]", f"layers.0.{setting}").last.output == output


@pytest.mark.parametrize("setting", ["conv.filters=8", "AvgPool2d.kernel_size=4"])
def test_a_setting_does_not_replace_a_layer_by_another_kind(setting):
    with pytest.raises(builder.InputError, match="that layer is a MaxPooling2D"):
        plan_of("input: [16, 16, 3]\nlayers: [MaxPooling2D]", f"layers.0.{setting}")


def test_a_blocks_parameters_are_not_spellings_of_each_other():
    config = """
        input: [16, 16, 3]
        blocks: {dense: [{conv: {filters: $filters}}, {conv: {filters: $out_channels}}]}
        layers: [{dense: {filters: 4, out_channels: 8}}]
    """
    plan = plan_of(config, "layers.0.dense.out_channels=2")
    assert [node.output[2] for node in plan.layers] == [4, 2]


def test_pytorchs_four_sides_are_left_right_top_bottom():
    assert plan_of("input: [16, 16, 3]\nlayers: [{ZeroPad2d: [1, 2, 0, 1]}]").last.output == (17, 19, 3)


def test_a_hook_that_is_no_function_is_refused_before_training():
    with pytest.raises(TypeError, match="on_epoch should be a function"):
        builder.train("digits", on_epoch=[print])
    assert not Path("runs").exists()


def pictures(names, seed):
    random = np.random.default_rng(seed)
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (8, 8, 3), np.uint8)).save(name)


def test_a_runs_way_of_reading_holds_only_where_it_fits(cli):
    pictures([f"own/images/{number}.png" for number in range(40)], seed=0)
    rows = [f"{number}.png,{'ab'[number % 2]},{'xyz'[number % 3]},farm{number // 4}\n" for number in range(40)]
    write("file,kind,label,farm\n" + "".join(rows), "own/labels.csv")
    reading = {"data.columns": ["kind"], "data.group": "farm", "data.layout": "label-file"}
    run = builder.train(SMALL, "own", set=reading, progress=False)
    own_scores = cli("evaluate", run.folder, "--json").json

    Path("own").rename("moved")
    assert cli("evaluate", run.folder, "--data", "moved", "--json").json == own_scores

    pictures([f"other/{name}/{number}.png" for name in "ab" for number in range(3)], seed=1)
    for source in ("other", shutil.make_archive("other", "zip", "other")):
        assert np.sum(cli("evaluate", run.folder, "--data", source, "--json").json["confusion"]) == 6
    refused = cli("evaluate", run.folder, "--data", "other", "--set", "data.group=farm")
    assert refused.status == 2
    assert "'farm' is no column" in refused.err

    write("file,kind\n" + "".join(f"a/{number}.png,b\nb/{number}.png,a\n" for number in range(2)), "other/labels.csv")
    chosen = cli("evaluate", run.folder, "--data", "other", "--set", "data.layout=class-folders", "--json")
    assert np.sum(chosen.json["confusion"]) == 6


def test_a_runs_keras_file_is_not_tested_on_what_the_run_learned_from(cli):
    pictures([f"own/{name}/{number}.png" for name in "ab" for number in range(30)], seed=0)
    parent = builder.train(SMALL, "own", progress=False)
    resplit = {"data.seed": 1}
    from_run = builder.train(SMALL, "own", set=resplit, start_from=parent, progress=False)
    from_file = builder.train(SMALL, "own", set=resplit, start_from=parent.model_file, progress=False)
    test = from_file.record.data.splits["test"]
    assert test == from_run.record.data.splits["test"]
    assert test.images < parent.record.data.splits["test"].images
    assert np.sum(cli("evaluate", from_file.folder, "--json").json["confusion"]) == test.images

    rows = [f"own/{name}/{number}.png,{name},one\n" for name in "ab" for number in range(30)]
    refused = cli("evaluate", parent.folder, "--data", write("file,label,patient\n" + "".join(rows[1:]), "one.csv"))
    assert "or on others of their group by the column patient" in refused.err


def test_a_wrong_start_is_reported_under_its_own_option(cli):
    assert cli("train", "digits", "--from", "resnet19").err.startswith("--from: ")


def test_a_regression_export_is_scored_on_its_own_columns_of_a_wider_table():
    pictures([f"own/{number}.png" for number in range(30)], seed=0)
    write("file,weight,age\n" + "".join(f"{number}.png,1000.5,{number}.5\n" for number in range(30)), "own/labels.csv")
    run = builder.train(SMALL, "own", set={"head.task": "regression", "data.columns": ["age"]}, progress=False)
    export = run.export("savedmodel").path
    pictures([f"new/{number}.png" for number in range(30)], seed=1)
    shutil.copy("own/labels.csv", "new")
    predicted = [run.predict(f"new/{number}.png")[0]["values"]["age"] for number in range(30)]
    expected = np.abs(np.array(predicted) - np.arange(0.5, 30)).mean()
    assert builder.evaluate(export, "new").overall["mae"] == pytest.approx(expected, rel=1e-4)
