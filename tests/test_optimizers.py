import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
from conftest import plan_of, weights_of
from keras import ops

from builder.model.network import build_model
from builder.models import Run
from builder.spec.recipe import Smooth, Step, Train
from builder.trained import trained_model
from builder.training.optimizers import Role, StepInfo, rule_for
from builder.training.schedules import rate_factors, run_length
from builder.workflow import resume, train

RANDOM = np.random.default_rng(0)
START = RANDOM.normal(size=(3, 3, 4, 8)).astype("float32")
GRADIENTS = RANDOM.normal(size=(5, *START.shape)).astype("float32")


def after_steps(role, gradients=GRADIENTS, start=START, **recipe):
    rule = rule_for(role, Train(**recipe))
    weight = ops.convert_to_tensor(start)
    slots = [ops.zeros_like(weight)] * rule.slots
    for step, gradient in enumerate(gradients, start=1):
        course = StepInfo(1.0, float(step), ops.norm(start.ravel()))
        weight, slots = rule(weight, ops.convert_to_tensor(gradient), slots, course)
    return weight.numpy()


@pytest.mark.parametrize(
    ("optimizer", "decay", "reference", "l2"),
    [
        ({"type": "sgd", "momentum": 0}, 0, lambda: keras.optimizers.SGD(0.01), 0),
        ({"type": "sgd"}, 0.1, lambda: keras.optimizers.SGD(0.01, 0.9), 0.1),
        ({"type": "sgd", "nesterov": True}, 0, lambda: keras.optimizers.SGD(0.01, 0.9, nesterov=True), 0),
        ({"type": "rmsprop", "momentum": 0.5}, 0.1, lambda: keras.optimizers.RMSprop(0.01, momentum=0.5), 0.1),
        ({"type": "adam"}, 0.1, lambda: keras.optimizers.Adam(0.01, epsilon=1e-9), 0.1),
        ({"type": "adamw"}, 0.5, lambda: keras.optimizers.AdamW(0.01, weight_decay=0.5, epsilon=1e-9), 0),
    ],
)
def test_rules_match_keras(optimizer, decay, reference, l2):
    variable, theirs = keras.Variable(START), reference()
    for gradient in GRADIENTS:
        theirs.apply([gradient + l2 * variable.value], [variable])
    ours = after_steps(Role.HIDDEN_KERNEL, optimizer=optimizer, learning_rate=0.01, weight_decay=decay)
    np.testing.assert_allclose(ours, variable.numpy(), atol=1e-5)


def test_biases_and_norms_do_not_decay():
    after = after_steps(Role.VECTOR, 0 * GRADIENTS, optimizer="adamw", weight_decay=0.5)
    np.testing.assert_array_equal(after, START)


def test_muon_orthogonalises_a_conv_kernels_step():
    left, values, right = np.linalg.svd(GRADIENTS[0].reshape(36, 8), full_matrices=False)
    values /= np.linalg.norm(values)
    for _ in range(3):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    expected = START - 0.1 * np.linalg.norm(START) / np.sqrt(8) * ((left * values) @ right).reshape(START.shape)
    after = after_steps(Role.HIDDEN_KERNEL, GRADIENTS[:1], optimizer="muon", learning_rate=0.1)
    np.testing.assert_allclose(after, expected, atol=1e-5)


@pytest.mark.parametrize(("scale", "bound"), [(0, np.sqrt(8)), (0.02, np.sqrt(8)), (1, np.linalg.norm(START))])
def test_muon_lets_a_kernel_grow_to_unit_filters_or_to_its_first_norm(scale, bound):
    pushes = [GRADIENTS[0]] * 80
    after = after_steps(Role.HIDDEN_KERNEL, pushes, scale * START, optimizer="muon", learning_rate=0.1)
    assert bound < np.linalg.norm(after) < 1.13 * bound  # the last step comes on top


def kernels(model):
    return [model.get_layer(name).kernel.numpy() for name in ("conv1", "conv2", "dense1")]


TWO_CONVS = """
input: [8, 8, 1]
layers:
  - conv: {filters: 8, norm: batch}
  - conv: {filters: 16}
head: {dense: [16]}
data: {source: digits}
train: {epochs: 1, batch_size: 256, optimizer: muon}
"""


@pytest.mark.parametrize("init", ["zeros", "identity", "unit_normal"])
def test_muon_starts_from_the_weights_that_init_gives(init):
    plan = plan_of(TWO_CONVS, f"layers.1.conv.init={init}", "train.learning_rate=1e-9", "head.outputs=10")
    keras.utils.set_random_seed(plan.config.train.seed)
    given = kernels(build_model(plan))
    for before, after in zip(given, kernels(trained_model(train(plan))), strict=True):
        np.testing.assert_allclose(after, before, atol=1e-6)


def test_muon_starts_from_the_parents_weights():
    parent = train(plan_of(TWO_CONVS, "train.optimizer=adam"))
    child = train(plan_of(TWO_CONVS, f"train.start_from={parent.folder}", "train.learning_rate=1e-9"))
    for before, after in zip(kernels(trained_model(parent))[:2], kernels(trained_model(child))[:2], strict=True):
        np.testing.assert_allclose(after, before, atol=1e-6)


def test_a_muon_run_of_the_first_release_resumes_to_the_weights_that_it_would_have_had():
    shutil.copytree(Path(__file__).parent / "fixtures/run-format-1", "stored")
    resumed, whole = resume("stored/interrupted"), Run.open("stored/finished")
    for ours, theirs in zip(weights_of(resumed), weights_of(whole), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (Smooth(type="constant"), [1, 1, 1, 1]),
        (Smooth(type="linear"), [1, 0.75, 0.5, 0.25]),
        (Smooth(type="cosine"), [1, 0.853553, 0.5, 0.146447]),
        (Smooth(type="linear", warmup=0.5), [0.5, 1, 1, 0.5]),
        (Step(), [1, 1, 0.1, 0.01]),
        (Step(at=0.75, factor=0.2, warmup=0.5), [0.5, 1, 1, 0.2]),
    ],
)
def test_schedules(schedule, expected):
    np.testing.assert_allclose(rate_factors(schedule, np.arange(4), 4), expected, atol=1e-6)


def test_a_batch_is_never_larger_than_the_data():
    assert run_length(Train(epochs=3, batch_size=250), 100) == (3, 100, 1)
