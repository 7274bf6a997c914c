"""The same step from the same state gives the same bits, whichever thread is first."""

import numpy as np
import pytest
import tensorflow as tf
from conftest import plan_of
from tensorflow.python.eager import context

from builder.data import dataset_for
from builder.training.devices import choose_device
from builder.training.schedules import run_length
from builder.training.trainer import Trainer

# TensorFlow reorders sums only in a step that needs hundreds of megabytes, hence the large maps.
LARGE = """
input: [64, 64, 1]
layers:
  - conv: {filters: 32, norm: batch}
  - residual:
      layers:
        - residual:
            layers:
              - conv: {filters: 32, kernel: 1, norm: batch}
head: {pool: avg, outputs: 2}
train: {batch_size: 128}
"""


@pytest.fixture
def step():
    plan = plan_of(LARGE)
    images = np.random.default_rng(0).integers(256, size=(200, 64, 64, 1), dtype="uint8")
    dataset = dataset_for(plan.config, (images, np.arange(200) % 2))
    length = run_length(plan.config.train, len(dataset.train))
    trainer = Trainer(plan, dataset, dataset.train.measure(), length, choose_device(plan))
    state, call = trainer.engine.first_state(), next(trainer.feed.epoch(0))
    return lambda: trainer.engine.run_steps(state, *call)


def test_a_step_repeats_bit_for_bit_and_has_no_sum_whose_order_is_open(step):
    context.enable_run_metadata()
    try:
        results = [step()]
        functions = context.export_run_metadata().function_graphs
    finally:
        context.disable_run_metadata()
    # A race may not show in a few steps, so look at the graph that really ran, too.
    nodes = [node for function in functions for graph in function.partition_graphs for node in graph.node]
    assert any("Conv2D" in node.op for node in nodes)
    assert [node.name for node in nodes if node.op == "AssignAdd" or ("AddN" in node.op and node.attr["N"].i > 2)] == []
    results += [step() for _ in range(4)]
    assert len({b"".join(tensor.numpy().tobytes() for tensor in tf.nest.flatten(state)) for state in results}) == 1
