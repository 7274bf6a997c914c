"""The numbers that the page teaches with, held against Keras, and the same pictures as files."""

import itertools
from pathlib import Path

import keras
import numpy as np
import pytest
from conftest import layers_plan
from PIL import Image

import builder
from builder.classroom.activations import CURVES
from builder.classroom.cone import cone
from builder.classroom.marking import marked, random_network
from builder.classroom.sliding import Sliding, worked_out
from builder.model.network import build_model
from builder.report.figures.architecture import architecture_canvas


@pytest.mark.parametrize("kind", ["convolution", "max", "avg"])
def test_the_grids_numbers_are_keras_numbers(kind):
    tried = 0
    for size, kernel, stride, padding, dilation in itertools.product((4, 7), (1, 2, 3), (1, 3), (0, 1), (1, 2)):
        sliding = Sliding(type=kind, size=size, kernel=kernel, stride=stride, padding=padding, dilation=dilation)
        if sliding.obstacle:
            continue
        worked, tried = worked_out(sliding), tried + 1
        image = np.array([[worked.image[row, column] for column in range(size)] for row in range(size)], "float32")
        padded = np.stack([np.pad(image, padding)[..., None]] * 2)
        if kind == "convolution":
            weights = np.array(worked.kernel, "float32")[..., None, None]
            expected = keras.ops.conv(padded, weights, dilation_rate=dilation)[0, ::stride, ::stride]
        else:
            expected = (keras.ops.max_pool if kind == "max" else keras.ops.average_pool)(padded, kernel, stride)[0]
        np.testing.assert_allclose([step.result for step in worked.steps], np.ravel(expected), atol=1e-5)
    assert tried >= 20


@pytest.mark.quick
def test_a_misfit_never_sees_the_last_row_and_column():
    unseen = worked_out(Sliding(size=7, kernel=3, stride=3)).unseen
    assert unseen == {(row, column) for row in range(7) for column in range(7) if 6 in (row, column)}


@pytest.mark.parametrize("name", CURVES)
def test_each_curve_is_the_activation_that_keras_runs(name):
    inputs = np.linspace(-7, 7, 29, dtype="float32")
    expected = build_model(layers_plan((29, 1, 1), f"activation: {name}"))(inputs.reshape(1, 29, 1, 1))
    np.testing.assert_allclose([CURVES[name].at(float(x)) for x in inputs], np.ravel(expected), atol=1e-5)


@pytest.mark.quick
def test_lenets_cone_is_the_textbooks():
    planes = cone(builder.load("lenet5").layer("pool2"))
    assert [(plane.node.name, plane.seen[0]) for plane in planes] == [
        ("image", 16),
        ("conv1", 12),
        ("pool1", 6),
        ("conv2", 2),
        ("pool2", 1),
    ]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("quantity", "answer", "message"),
    [
        ("params", "1,216", "Right"),
        ("params", "1200", "left out the bias"),
        ("params", "416", "left out the input's depth"),
        ("params", "76", "That is one filter"),
        ("params", "many", "Write it as numbers"),
        ("shape", "(16, 16, 16)", "Right"),
        ("shape", "16 × 16 × 3", "The depth is the number of filters"),
        ("shape", "14x14x16", "left out the padding"),
        ("shape", "32x32x16", "left out the stride"),
        ("shape", "15x15x16", "+ 1"),
    ],
)
def test_a_wrong_answer_is_met_with_its_slip(quantity, answer, message):
    verdict = marked(
        layers_plan((32, 32, 3), "conv: {filters: 16, kernel: 5, stride: 2, padding: 2}").last, quantity, answer
    )
    assert message in verdict.message
    assert ("=" in verdict.working) == (message not in ("Right", "Write it as numbers"))


def test_a_sheet_follows_its_seed_and_has_keras_answers_only_in_its_key(cli):
    for seed in range(200):
        builder.load(random_network(seed))
    sheet = Path(cli("practice", "--seed", 3, "--json").json["path"]).read_text()
    assert sheet == builder.practice(seed=3) != builder.practice(seed=4)
    questions, key = sheet.split('id="key"')
    for layer in build_model(builder.load(random_network(3))).layers:
        if layer.weights:
            assert f"<b>{layer.count_params():,}</b>" in key
            assert f"{layer.count_params():,}<" not in questions


def test_grids_and_cones_as_files(cli):
    assert cli("show", "convolution", "--set", "size=4", "-o", "steps.gif").status == 0
    assert Image.open("steps.gif").n_frames == (4 - 3 + 1) ** 2
    assert cli("show", "pooling", "--set", "size=5", "-o", "pool.svg").status == 0
    assert "9 of the 25 pixels are never seen" in Path("pool.svg").read_text()
    assert cli("show", "field", "resnet50", "-o", "field.svg").status == 0
    assert "sees 427×427 pixels" in Path("field.svg").read_text()  # 7 + 4 + 3·8 + 8 + 3·16 + 16 + 5·32 + 32 + 2·64
    for arguments, message in (
        (["convolution", "--set", "strides=2"], "did you mean 'stride'"),
        (["convolution", "--set", "size=3", "--set", "kernel=5"], "spans 5 pixels"),
        (["convolution", "small"], "takes no MODEL"),
        (["field"], "needs a MODEL"),
    ):
        result = cli("show", *arguments)
        assert (result.status, message in result.err) == (2, True)


@pytest.mark.quick
def test_deep_networks_fold_into_stages(cli):
    lines = [line.split() for line in cli("summary", "resnet50").out.splitlines() if line.startswith("stage")]
    assert [int(line[2]) for line in lines[1:]] == [3, 4, 6, 3]
    assert "conv53" in cli("summary", "resnet50", "--all").out
    lines = [line.split() for line in cli("summary", "efficientnet-b0").out.splitlines() if line.startswith("stage")]
    assert [int(line[2]) for line in lines] == [1, 2, 2, 3 + 3, 4 + 1]
    words = " ".join(each.text for each in architecture_canvas(builder.load("densenet100")).words)
    assert "16 blocks of 36 to 216 channels" in words
