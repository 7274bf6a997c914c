"""What a GPU's size, age and kernels ask of training, as far as a CPU can show it."""

import os
import pickle
import subprocess
import sys
from contextlib import nullcontext
from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf
from conftest import TINY, plan_of, python, write

import builder
from builder.data import dataset_for, load_dataset
from builder.errors import InputError
from builder.model.network import Assembler
from builder.plan import make_plan
from builder.trained import keras_predictor
from builder.training import on_tensorflow
from builder.training.devices import choose_device, running_on
from builder.training.schedules import Length, run_length
from builder.training.trainer import Trainer


def as_gpu(config, xla=True):
    return choose_device(make_plan(config)).model_copy(update={"kind": "gpu", "xla": xla})


def noise(count, side):
    return np.random.default_rng(0).integers(256, size=(count, side, side, 1), dtype="uint8")


def gpu_trainer(plan, dataset, xla=True):
    length = run_length(plan.config.train, len(dataset.train))
    return Trainer(plan, dataset, dataset.train.measure(), length, as_gpu(plan.config, xla))


def test_without_xla_no_bytes_are_gathered_as_a_gpu_has_no_kernel_for_that():
    plan = plan_of(TINY)
    trainer = gpu_trainer(plan, load_dataset(plan.config), xla=False)
    steps = tf.function(partial(trainer.engine._steps, trainer.engine.model), autograph=False)
    graph = steps.get_concrete_function(trainer.engine.first_state(), *next(trainer.feed.epoch(0))).graph.as_graph_def()
    nodes = [node for body in graph.library.function for node in body.node_def if node.op == "GatherV2"]
    gathered = {tf.as_dtype(node.attr["Tparams"].type).name for node in nodes}
    assert "uint8" not in gathered
    assert "float16" in gathered


@pytest.mark.parametrize(("card_bytes", "is_resident"), [(10**10, True), (10**6, False)])
def test_the_cards_size_decides_on_resident_data_and_the_validation_batch(monkeypatch, card_bytes, is_resident):
    monkeypatch.setattr(on_tensorflow, "gpu_memory_sizes", lambda: [card_bytes], raising=False)
    plan = plan_of(TINY, "head.outputs=10")
    dataset = dataset_for(plan.config, (noise(30_000, 8), np.arange(30_000) % 10))
    trainer = gpu_trainer(plan, dataset)
    assert (trainer.feed.resident is not None) == is_resident
    assert 10 < trainer.validation_batch_size < card_bytes / plan.activation_bytes


def test_the_more_work_a_step_is_the_fewer_are_in_a_call():
    light = plan_of(TINY, "train.batch_size=1")
    assert 10 < gpu_trainer(light, load_dataset(light.config)).feed.steps_per_call <= 100

    # The second convolution alone has 64 × 64 × 9 × 512 × 512 MACs: 10 G for an image, and 39 G for a step.
    heavy = plan_of("input: [64, 64, 1]\nlayers: [conv: {filters: 512, repeat: 2}]\nhead: {pool: avg, outputs: 2}")
    dataset = dataset_for(heavy.config, (noise(100, 64), np.arange(100) % 2))
    trainer = Trainer(heavy, dataset, dataset.train.measure(), Length(1, 4, 900), as_gpu(heavy.config))
    assert trainer.feed.steps_per_call <= 50


@pytest.mark.parametrize(
    "message",
    [
        "Failed copying input tensor from CPU:0 to GPU:0 in order to run _EagerConst: Dst tensor is not initialized.",
        "Failed to load in-memory CUBIN: CUDA_ERROR_OUT_OF_MEMORY: out of memory",
        "CUDNN_STATUS_ALLOC_FAILED",
    ],
)
def test_an_internal_error_that_means_a_full_card_is_explained(message):
    config = plan_of(TINY).config
    with pytest.raises(InputError, match="the GPU ran out of memory"), running_on(as_gpu(config), config):
        raise tf.errors.InternalError(None, None, message)
    with pytest.raises(tf.errors.InternalError), running_on(as_gpu(config), config):
        raise tf.errors.InternalError(None, None, "an illegal instruction was encountered")


@pytest.fixture
def _nvidia_driver(monkeypatch):
    program = write("#!/bin/sh\n", "bin/nvidia-smi")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent.resolve()}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.usefixtures("_nvidia_driver")
def test_a_card_that_cannot_be_used_is_mentioned_unless_the_user_chose_the_cpu(monkeypatch, caplog):
    choose_device(plan_of(TINY))  # the tests hide all cards
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    choose_device(plan_of(TINY, "train.device=cpu"))
    assert "NVIDIA" not in caplog.text
    choose_device(plan_of(TINY))
    assert "can use no GPU, so the CPU trains" in caplog.text


UNSUPPORTED_CARD = """
import os, tensorflow
from builder.startup import start_keras

def warn_as_its_native_code_does(kind):
    if int(os.environ["TF_CPP_MIN_LOG_LEVEL"]) <= 1:
        os.write(2, b"W0000 other.cc:1] some chatter\\n")
        os.write(2, b"W0000 gpu.cc:1] TensorFlow was not built with CUDA kernel binaries compatible with 12.0\\n")

os.environ.pop("TF_CPP_MIN_LOG_LEVEL", None)
tensorflow.config.list_physical_devices = warn_as_its_native_code_does
start_keras(verbose=False)
"""


@pytest.mark.usefixtures("_nvidia_driver")
def test_a_quiet_start_keeps_the_warning_about_an_unsupported_card():
    result = python("-c", UNSUPPORTED_CARD)
    assert "not built with CUDA kernel binaries compatible with 12.0" in result.err
    assert "chatter" not in result.err


def test_in_float16_a_mean_over_a_large_map_passes_its_gradient():
    plan = plan_of("input: [256, 256, 1]\nlayers: [conv: {filters: 2, kernel: 1, activation: tanh}, global_pool: avg]")
    image, gradients = noise(1, 256).astype("float32") / 255, {}
    for precision in ("float32", "mixed_float16"):
        keras.utils.set_random_seed(0)
        model = Assembler(precision).model(plan, None)
        with tf.GradientTape() as tape:
            loss = 1024 * tf.cast(model(image)[0, 0], "float32")
        gradients[precision] = tape.gradient(loss, model.get_layer("conv1").kernel).numpy()
    np.testing.assert_allclose(gradients["mixed_float16"], gradients["float32"], rtol=0.1)
    assert gradients["float32"].any()


@pytest.mark.parametrize(
    ("version", "capability", "is_refused"), [("9.11.0.98", 7, True), ("9.10.2.21", 6, False), ("9.20.0", 7.5, False)]
)
def test_a_cudnn_without_kernels_for_the_card_is_named(monkeypatch, version, capability, is_refused):
    write(f"Name: nvidia-cudnn-cu12\nVersion: {version}", f"site/nvidia_cudnn_cu12-{version}.dist-info/METADATA")
    monkeypatch.syspath_prepend("site")
    monkeypatch.setattr(on_tensorflow, "find_gpu", lambda: ("Tesla", capability))
    with pytest.raises(InputError, match=r'pip install "nvidia-cudnn-cu12<9\.11"') if is_refused else nullcontext():
        assert choose_device(plan_of(TINY)).kind == "gpu"


def test_features_and_teachers_stay_on_the_cpu_when_asked(monkeypatch):
    monkeypatch.setattr(on_tensorflow, "find_gpu", lambda: pytest.fail("it looked for a GPU"))
    settings = {"train.device": "cpu", "train.teacher": "zoo:digits", "train.epochs": 1, "decision.familiar": 0.9}
    assert len(builder.train("digits", set=settings).similar(np.zeros((8, 8), "uint8"))) == 5


def test_beside_a_card_scores_use_neither_xla_nor_tf32(digits_run, monkeypatch):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind=None: ["a card"])
    monkeypatch.setattr(keras.Model, "_resolve_auto_jit_compile", lambda _: True)
    calls, predict = [], keras.Model.predict_on_batch

    def spy(model, images):
        calls.append((model.jit_compile, tf.config.experimental.tensor_float_32_execution_enabled()))
        return predict(model, images)

    monkeypatch.setattr(keras.Model, "predict_on_batch", spy)
    keras_predictor(digits_run).call(noise(2, 8))
    assert calls == [(False, False)]
    assert tf.config.experimental.tensor_float_32_execution_enabled()


HIDDEN_DEVICES = """
import tensorflow as tf
from tensorflow.python.client import device_lib
from builder.training import on_tensorflow

(processor,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(processor, [tf.config.LogicalDeviceConfiguration()] * 3)
listed, real = [], device_lib.list_local_devices
device_lib.list_local_devices = lambda *config: listed.extend(real(*config)) or []
on_tensorflow.gpu_memory_sizes()
print(len(listed))
"""


def test_the_cards_are_listed_as_the_process_has_configured_them():
    """Logical CPUs stand in for a choice of visible cards."""
    assert python("-c", HIDDEN_DEVICES).json == 3


TWICE_ON_TWO_DEVICES = """
import sys, keras, tensorflow as tf
(processor,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(processor, [tf.config.LogicalDeviceConfiguration()] * 2)
import builder.workflow, zoo

for filters in (4, 8):
    settings = {"train.devices": 2, "train.epochs": 1, "layers.0.conv.filters": filters}
    builder.workflow.train(zoo.plan(sys.argv[1], settings), tests=False)
"""


def test_a_process_can_train_on_several_devices_twice():
    result = python("-c", TWICE_ON_TWO_DEVICES, write(TINY))
    assert result.status == 0, result.err[-500:]


def test_a_sweeps_worker_waits_on_a_pipe_of_its_own_and_not_on_standard_input():
    """On Windows, that wait would block the import of SciPy."""
    program = """
import os, stat
from builder.sweep.process import _Pipes

_Pipes().send({"is_pipe": stat.S_ISFIFO(os.fstat(0).st_mode)})
"""
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        assert pickle.load(worker.stdout) == {"is_pipe": False}
