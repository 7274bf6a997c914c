"""Trains on one and on several logical CPU devices, under the backend that the environment names."""

import json
import sys
from functools import partial

import keras
import numpy as np
from keras import ops
from sklearn.datasets import load_digits

if keras.backend.backend() == "jax":
    import jax

    jax.config.update("jax_num_cpu_devices", 2)
    sys.modules["tensorflow"] = None  # which also spares the exports
else:
    import tensorflow as tf

    (processor,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(processor, [tf.config.LogicalDeviceConfiguration()] * 3)
    keras.distribution.list_devices = lambda kind: ["cpu:1", "cpu:2"]  # as with GPUs, the host is not one of them

import zoo
from builder.data import dataset_for
from builder.models import Run
from builder.trained import trained_model
from builder.training.schedules import run_length
from builder.training.trainer import Trainer
from builder.workflow import train

BATCH = 33  # which two devices cannot share evenly
images, labels = load_digits().images / 16, load_digits().target


def plan_with(*settings):
    # With SGD, as Adam magnifies rounding near zero.
    return zoo.plan(sys.argv[1], ["train.optimizer=sgd", f"train.batch_size={BATCH}", *settings])


def part(start, batches):
    return images[start : start + BATCH * batches + 1], labels[start : start + BATCH * batches + 1]


def flat(tensors):
    return np.concatenate([ops.convert_to_numpy(tensor).ravel() for tensor in tensors])


plans = [plan_with("head.dropout=0", f"train.devices={devices}") for devices in (1, "all")]
dataset = dataset_for(plans[0].config, part(0, 10), validation=part(400, 8), test=part(800, 2))
alone, shared = (Run.open(train(plan, dataset=dataset).folder) for plan in plans)
weights = [flat(trained_model(run).get_weights()) for run in (alone, shared)]
chances = trained_model(shared).predict_on_batch(dataset.validation.images().astype("float32"))
truth = dataset.validation.targets

# The loop that GPUs run, with dropout and loss scaling.
plan = plan_with("train.devices=2")
device = shared.record.device.model_copy(update={"precision": "mixed_float16"})
trainer = Trainer(plan, dataset, dataset.train.measure(), run_length(plan.config.train, len(dataset.train)), device)
trainer.feed.steps_per_call = 10
(call,) = trainer.feed.epoch(0)
state = trainer.engine.first_state()
if keras.backend.backend() == "jax":
    in_use = 1 + ("all-reduce" in trainer.engine.run_steps.lower(state, *call).compile().as_text())
    on_host = []
else:
    graph = (
        tf.function(partial(trainer.engine._steps, trainer.engine.model), autograph=False)
        .get_concrete_function(state, *call)
        .graph.as_graph_def()
    )
    in_use = len({node.device for body in graph.library.function for node in body.node_def if node.op == "Conv2D"})
    on_host = [node.op for body in graph.library.function for node in body.node_def if node.device.endswith("CPU:0")]
looped = trainer.engine.run_steps(state, *call)

result = {
    "count": shared.record.device.count,
    "in_use": in_use,
    "on_host": on_host,
    "finite": bool(np.isfinite(weights[1]).all() and np.isfinite(flat(looped.weights)).all()),
    "difference": float(np.abs(weights[0] - weights[1]).max()),
    "losses": [run.history()[0]["loss"] for run in (alone, shared)],
    "looped_loss": float(looped.loss_sum) / 10,
    "logged": shared.history()[shared.record.best_epoch - 1],
    "reloaded": {
        "accuracy": float(np.mean(chances.argmax(1) == truth)),
        "loss": float(-np.log(chances[np.arange(len(truth)), truth]).mean()),
    },
}
print(json.dumps(result))
