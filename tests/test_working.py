"""All that is printed for a student can be worked out from its own words."""

import html
import math
import re
from fractions import Fraction

import numpy as np
import pytest
from conftest import layers_plan
from hypothesis import HealthCheck, given, seed, settings
from test_random_networks import plans

import builder
import zoo
from builder.classroom.cone import cone
from builder.classroom.figures import curve_canvas, sliding_canvas
from builder.classroom.marking import marked, working
from builder.classroom.questions import MOST_LAYERS, quiz
from builder.classroom.sheet import sheet_html
from builder.classroom.sliding import Sliding, worked_out
from builder.model.network import build_model
from builder.report.figures.architecture import architecture_canvas

random_networks = settings(max_examples=150, deadline=None, database=None, suppress_health_check=list(HealthCheck))


def value_of(arithmetic):
    for ours, pythons in {"·": "*", "−": "-", "⌊": "floor(", "⌈": "ceil(", "⌋": ")", "⌉": ")"}.items():
        arithmetic = arithmetic.replace(ours, pythons)
    bare = re.sub(r" (learned|moving statistics|statistics|count)|, at most|,", "", arithmetic)
    return eval(re.sub(r"\d+", r"F(\g<0>)", bare), {"F": Fraction, "floor": math.floor, "ceil": math.ceil})


def require_true_sums(plan):
    for node in plan.layers:
        for line in node.account.working.values():
            for equation in line.split(" by ") if "=" in line else []:
                left, right = equation.split(" = ")
                assert value_of(left) == value_of(right), f"{node.name}: {line}"


@seed(1)
@random_networks
@given(plans())
def test_every_sum_is_true_and_every_question_can_be_answered(plan):
    require_true_sums(plan)
    require_answerable(plan)


ONES = "conv: {filters: 1, init: ones, %s}"
GROWING = [
    [ONES % "", "upsample: 2", ONES % ""],
    ["pool: avg", "upsample: 2", ONES % "kernel: 2"],
    ["pool: {type: avg, size: 3}", "upsample: 3", ONES % "kernel: 5", ONES % "stride: 2"],
    ["pool: avg", "upsample: {size: 2, interpolation: bilinear}", ONES % ""],
    ["pool: {type: avg, size: 3}", "upsample: {size: 3, interpolation: bilinear}", ONES % "kernel: 2"],
    ["pool: avg", "conv_transpose: {filters: 1, init: ones, kernel: 3, stride: 2}", ONES % ""],
    [ONES % "stride: 3", "conv_transpose: {filters: 1, init: ones, kernel: 5, stride: 3, padding: 1}", "crop: 1"],
    [ONES % "name: a", "pool: avg", ONES % "", "upsample: 2", "add: a", ONES % "", ONES % ""],
]


@pytest.mark.parametrize("layers", GROWING)
def test_after_upsampling_the_field_is_the_widest_that_keras_shows(layers):
    size = 48
    plan = layers_plan((size, size, 1), *layers)
    lit_rows = np.eye(size)[:, :, None].repeat(size, 2)
    maps = build_model(plan)(lit_rows[..., None]).numpy()
    reaching = [np.flatnonzero(maps[:, row, maps.shape[2] // 2, 0] > 1e-6) for row in range(maps.shape[1])]
    widest = max(rows[-1] - rows[0] + 1 for rows in reaching)
    assert plan.receptive_field[0] == cone(plan.last)[0].seen[0] == widest
    require_true_sums(plan)


@pytest.mark.quick
def test_a_3_by_3_kernel_sees_3_by_3_after_upsampling():
    planes = cone(layers_plan((8, 8, 1), "conv: 1", "upsample: 2", "conv: 1").last)
    assert {plane.node.name: plane.seen[0] for plane in planes} == {"image": 4, "conv1": 2, "upsample1": 3, "conv2": 1}


def numbers(text):
    return [int(number) for number in re.findall(r"\d+", text.replace(",", ""))]


def by_axis(words, name, default="1"):
    found = re.search(rf"(?:, |factor ){name} ([^,]+)", words)
    return ((found[1] if found else default).split(" by ") * 2)[:2]


def slid(words, sides, kernel):
    """By the rules at the top of the sheet."""
    options = by_axis(words, "stride"), by_axis(words, "padding"), by_axis(words, "dilation")
    for size, side, *axis, extra in zip(sides, kernel, *options, by_axis(words, "output padding", "0"), strict=True):
        stride, padding, span = int(axis[0]), (numbers(axis[1]) * 2)[:2], int(axis[2]) * (side - 1) + 1
        if words.startswith("transposed"):
            yield (size - 1) * stride + side - sum(padding) + int(extra) if padding else size * stride
        elif not padding:
            yield math.ceil(size / stride)
        else:
            steps = (size - span + sum(padding)) / stride
            rounds_up = "rounding up" in words and math.ceil(steps) * stride < size + padding[0]
            yield (math.ceil(steps) if rounds_up else math.floor(steps)) + 1


def solved(words, inputs):
    """A student with the sheet alone: the output's shape, and the parameters."""
    (*sides, depth), bias, given = inputs[0], "with bias" in words, numbers(words)
    kind = re.search(
        "filters|depthwise|global|pool|dense|fixed|norm|learned|upsample|[a-z]+$|^(pad|crop|slice|short|concat|mul)",
        words,
    )[0]
    match kind:
        case "filters":
            groups = int(re.search(r"(\d+) groups|$", words)[1] or 1)
            return (*slid(words, sides, given[1:3]), given[0]), (given[1] * given[2] * depth // groups + bias) * given[
                0
            ]
        case "depthwise":
            filters = given[0] * depth
            return (*slid(words, sides, given[1:3]), filters), (given[1] * given[2] + bias) * filters
        case "pool":
            return (*slid(words, sides, given[:2]), depth), 0
        case "short":
            return (*slid(words, sides, (1, 1)), depth + given[-1]), 0
        case "global":
            return (1, 1, depth) if "as a map" in words else (depth,), 0
        case "dense":
            return (*sides, given[0]), (depth + bias) * given[0]
        case "fixed":
            return inputs[0], 2 * depth + 1
        case "norm":
            return inputs[0], (2 + 2 * ("batch" in words) - words.count(", no ")) * depth
        case "learned":
            return inputs[0], depth
        case "upsample":
            return (sides[0] * given[0], sides[1] * given[-1], depth), 0
        case "pad" | "crop":
            sign = 1 if kind == "pad" else -1
            return (sides[0] + sign * sum(given[:2]), sides[1] + sign * sum(given[2:]), depth), 0
        case "slice":
            return (*sides, given[1] - given[0]), 0
        case "concat":
            return (*sides, sum(shape[-1] for shape in inputs)), 0
        case "mul":
            return np.broadcast_shapes(*inputs), 0
        case "flatten":
            return (math.prod(inputs[0]),), 0
    raise AssertionError(f"nobody could answer '{words}'")


def require_answerable(plan):
    """Seeds are tried until every layer that can be asked has been."""
    left = {node.name for node in plan.layers if node.account.params or node.output != node.inputs[0].output}
    for number in range(100_000):
        if not left:
            return
        if left.isdisjoint(question.node.name for question in quiz(plan, number).questions):
            continue
        sheet = html.unescape(sheet_html(plan, number)).partition('id="key"')[0]
        shape = None
        for name, words, inputs in re.findall(r"<b>(.*?)</b>: (.*?)(?:<small>Its input is (.*?)</small>)?</td>", sheet):
            shape, params = solved(
                words, [tuple(numbers(each)) for each in inputs.split(" and ")] if inputs else [shape]
            )
            node = plan.layer(name)
            assert marked(node, "shape", str(shape)).is_right, (words, working(node, "shape"))
            assert marked(node, "params", str(params)).is_right, (words, working(node, "params"))
            left.discard(name)
    raise AssertionError(f"no seed asks {left}")


@pytest.mark.parametrize("name", zoo.catalogue())
def test_every_question_of_the_zoo_is_answered_from_the_sheet_alone(name):
    plan = zoo.plan(name)
    require_answerable(plan)
    require_true_sums(plan)


@pytest.mark.quick
def test_shapes_are_taken_as_numpy_and_keras_print_them_and_hints_give_nothing_away():
    lenet = builder.load("lenet5")
    conv, dense = lenet.layer("conv1"), lenet.layers[-2]
    for node, answer in [(dense, "(84,)"), (dense, "(None, 84)"), (conv, "(None, 28, 28, 6)"), (conv, "[28 28 6]")]:
        assert marked(node, "shape", answer).is_right, answer
    assert not marked(conv, "shape", "(None, 28, 28)").is_right
    assert not any(numbers(marked(conv, quantity, "?").message) for quantity in ("shape", "params"))
    assert f"layers 1 to {MOST_LAYERS} of the 17" in builder.practice("small")


def words_of(canvas):
    return [words.text for words in canvas.words]


@pytest.mark.quick
def test_the_pictures_say_what_a_teacher_would():
    misfit = " ".join(words_of(sliding_canvas(worked_out(Sliding(size=7, kernel=3, stride=3)), 0)))
    assert "does not fit" in misfit and "stride 1 or stride 2 or stride 4 or padding 1" in misfit
    assert "A kernel of 2 would fit" in Sliding(size=4, kernel=3, dilation=2).obstacle
    assert {"−8", "6", "8", "8 → 6"} <= set(words_of(curve_canvas("relu6", 8)))
    pool = words_of(architecture_canvas(layers_plan((8, 8, 16), "pool: 2", "norm: batch")))
    assert "64 in BN" in pool and "64 params" not in pool
