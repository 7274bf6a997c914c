"""A network's size and speed as an export, before any training. Neither depends on what the weights have learned."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import keras
import numpy as np

from builder.data.dataset import Collection, Split
from builder.errors import InputError
from builder.export.card import Card
from builder.export.formats import FORMATS, implementation
from builder.export.serving import Served
from builder.model.network import build_model
from builder.plan import Plan
from builder.spec.recipe import Normalize
from builder.startup import without_logging_setup

PROFILED_CALLS = 30


def write_untrained(plan: Plan, format: str, folder: Path, classes: Sequence[str] = ()) -> Path:
    if keras.backend.backend() != "tensorflow":
        raise InputError("exporting an untrained model needs KERAS_BACKEND=tensorflow")
    config, random = plan.config, np.random.default_rng(0)
    means = tuple(random.uniform(0.4, 0.5, config.input[2]))
    with keras.device("cpu:0"):
        model = build_model(plan, Normalize(mean=means, std=means), seed=0)
        for weight in model.weights:  # a converter would drop biases of zeros, and store equal weights once
            weight.assign(weight.numpy() + random.uniform(0.001, 0.01, weight.shape).astype(weight.dtype))
        count = max(plan.last.output[-1], 2 if config.task_kind.has_fixed_outputs else 1)
        card = Card(
            task=config.task,
            classes=tuple(classes) or tuple(map(str, range(count))),
            input=config.input,
            resize=config.data.resize,
            weights="0" * 64,
            public_data=config.data if config.data.is_public else None,
            has_answer_columns=format != "savedmodel",
        )
        options = {}
        if format == "litert-int8":
            rows = np.arange(2)
            images = random.integers(256, size=(len(rows), *config.input), dtype=np.uint8)
            options["calibration"] = Split(Collection(images, rows.astype(np.uint64), rows, (), {}), rows)
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / FORMATS[format].file
        served = Served(keras.Model(model.input, [model.output] * 2), card)
        with without_logging_setup():
            implementation(format).write(served, path, **options)
    return path


def milliseconds_by_layer(plan: Plan, onnx_file: Path) -> dict[str, float]:
    """From ONNX Runtime's profiler. It fuses a convolution with its norm and activation, and that counts as one."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(onnx_file.with_suffix(""))
    session = onnxruntime.InferenceSession(onnx_file, options, providers=["CPUExecutionProvider"])
    for _ in range(PROFILED_CALLS):
        session.run(None, {"image": np.zeros((1, *plan.config.input), np.uint8)})
    microseconds = defaultdict(list)
    for event in json.loads(Path(session.end_profiling()).read_bytes()):
        if event["name"].endswith("_kernel_time"):
            microseconds[event["name"], event["args"]["op_name"]].append(event["dur"])
    totals: defaultdict[str, float] = defaultdict(float)
    for (name, operation), durations in microseconds.items():
        totals[_layer_of(plan, name, "Conv" in operation)] += median(durations) / 1000
    return dict(totals)


def _layer_of(plan: Plan, operation_name: str, is_convolution: bool) -> str:
    """TensorFlow names an operation after its layer. One that belongs to none, such as a change of layout, gets ""."""
    nodes = {node.name: node for node in plan.layers}
    for part in operation_name.split("/"):
        while part and part not in nodes:
            part = re.sub(r"_?[^_]*$", "", part, count=1)
        if part:
            node = nodes[part]
            while is_convolution and not node.account.macs and node.inputs:  # fused, under the name of its last part
                node = max(node.inputs, key=lambda source: plan.layers.index(source) if source.inputs else -1)
            return node.name if node.inputs else ""
    return ""
