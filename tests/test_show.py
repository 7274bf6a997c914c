import itertools
from pathlib import Path

import numpy as np
import pytest
from conftest import layers_plan, python
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

import zoo
from builder import show
from builder.data import load_dataset
from builder.model.inside import grad_cam
from builder.model.network import build_model
from builder.report.figures import rendered
from builder.report.figures.charts import confusion_figure
from builder.report.figures.layout import pieces
from builder.trained import trained_model
from builder.training.devices import backend


def texts(figure):
    return [text.get_text() for axes in figure.axes for text in (axes.title, *axes.texts) if text.get_text()]


def assert_nothing_overlaps_or_is_cut_off(figure, artists):
    renderer = FigureCanvasAgg(figure).get_renderer()
    figure.draw(renderer)
    boxes = [(artist, artist.get_window_extent(renderer).padded(-0.5)) for artist in artists]
    for artist, box in boxes:
        assert figure.bbox.contains(box.x0, box.y0) and figure.bbox.contains(box.x1, box.y1), artist
    for (one, box), (other, other_box) in itertools.combinations(boxes, 2):
        assert not box.overlaps(other_box), (one, other)


@pytest.mark.parametrize("name", [*zoo.names(), "examples/inception"])
def test_every_architecture_is_drawn_whole_and_clear(name):
    plan = zoo.plan(name)
    assert sum(piece.params for piece in pieces(plan)) == plan.params
    figure = show.architecture(plan)
    fronts = [patch for patch in figure.axes[0].patches if patch.zorder == 3][::3]
    assert_nothing_overlaps_or_is_cut_off(figure, [*figure.axes[0].texts, *fronts])


def test_volumes_are_to_scale_and_branches_side_by_side():
    figure = show.architecture(layers_plan((32, 32, 16), "pool: 2", "conv: 64"))
    fronts = [np.ptp(patch.xy, axis=0) for patch in figure.axes[0].patches if patch.zorder == 3][::3]
    np.testing.assert_allclose(fronts / fronts[0], [[1, 1], [1, 0.5], [4, 0.5]])
    _, module = pieces(zoo.plan("examples/inception"))
    assert [volume.lane for volume in module.volumes] == [0, 1, 1, 2, 2, 3, 3, 0]


def test_architecture_needs_no_keras():
    result = python("-X", "importtime", "-m", "builder", "show", "architecture", "small", "-o", "a.svg")
    assert "16×16×32" in Path("a.svg").read_text(encoding="utf-8")
    assert "keras" not in {line.split("|")[-1].strip() for line in result.err.splitlines()}


def test_a_hundred_classes_fit_and_their_names_stay_text():
    names = ["$\\oops{$ <b>", *(f"a class called {number}" for number in range(99))]
    figure = confusion_figure("model", names, np.eye(100, dtype=int))
    assert "$\\oops{$ &lt;b&gt;" in rendered(figure, "svg").decode()
    assert_nothing_overlaps_or_is_cut_off(figure, figure.axes[0].get_xticklabels() + figure.axes[0].get_yticklabels())


@pytest.mark.parametrize("what", ["data", "channels", "filters", "activations", "saliency", "mistakes"])
def test_each_picture_is_written_and_replaces_nothing(digits_run, cli, what):
    Path(f"digits-{what}.png").write_text("earlier")
    assert cli("show", what, digits_run.folder, "--json").json == {"path": f"digits-{what}-2.png"}
    assert np.std(Image.open(f"digits-{what}-2.png")) > 10


def test_channels_has_the_normalised_values(digits_run):
    Image.new("L", (8, 8), 51).save("grey.png")
    plan = zoo.plan("digits", ["data.normalize={mean: 0.5, std: 0.25}"])
    assert texts(show.channels(plan, "grey.png")).count("−1.20") == 64


def test_mistakes_are_the_models_most_confident_ones(digits_run):
    test = load_dataset(digits_run.config).test
    outputs = trained_model(digits_run)(test.images()).numpy()
    wrong = sorted(np.flatnonzero(outputs.argmax(1) != test.targets), key=lambda index: -outputs[index].max())
    expected = [
        f"true: {test.targets[i]}\npredicted: {outputs[i].argmax()}\n{outputs[i].max():.1%} sure" for i in wrong
    ]
    assert texts(show.mistakes(digits_run)) == expected


def test_grad_cam_is_the_class_activation_map_under_an_average_pool():
    plan = layers_plan((6, 6, 1), "conv: 4", more="head: {pool: avg, outputs: 2}")
    model, image = build_model(plan), np.random.default_rng(0).normal(size=(6, 6, 1)).astype("float32")
    model.get_layer("dense1").kernel.assign([[0, 1], [0, 2], [5, -0.5], [0, 1]])
    expected = (model.get_layer("conv1")(image[None]).numpy()[0].clip(0) @ [1, 2, -0.5, 1]).clip(0)
    heat = grad_cam(model, plan.layers[0], image, np.float32([0, 1]), backend().gradients)
    np.testing.assert_allclose(heat, expected / expected.max(), atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["activations", "--layer", "conv22"], "did you mean 'conv2'?"),
        (["saliency", "400"], "there are 359 test images"),
        (["saliency", "nothing.png"], "nothing.png: No such file"),
        (["filters", "--layer", "conv2"], "takes no --layer"),
        (["filters", "-o", "model.yaml"], "ends in .png or .svg"),
    ],
)
def test_bad_requests(digits_run, cli, arguments, message):
    result = cli("show", arguments[0], digits_run.folder, *arguments[1:])
    assert (result.status, message in result.err) == (2, True)
