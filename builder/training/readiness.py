"""Everything that can be known to stop a training, found before it starts."""

import shutil
from pathlib import Path

import psutil

from builder import limits
from builder.data.dataset import Dataset
from builder.errors import CheckError, InputError
from builder.plan import Plan, make_plan
from builder.plan.size import bytes_text, refuse_oversized
from builder.record import Device
from builder.spec import Config, ConfigError
from builder.spec.layers import Activation
from builder.spec.recipe import Normalize
from builder.training.schedules import Length

# The weights, two optimizer slots and the best weights; the draft of the next checkpoint; model.keras and export.
COPIES_ON_DISK = 4 + 4 + 2
COPIES_IN_MEMORY = 8
SMALL_FILES_BYTES = 2_000_000


def require_trainable(plan: Plan) -> None:
    """What the config alone shows."""
    config = plan.config
    if config.head is None:
        raise config.error("head", "training needs a head; add `head: {pool: avg}`")
    refuse_oversized(plan)
    problems = []
    for node in plan.layers:
        if node.activation == "step" or (isinstance(node.operation, Activation) and node.operation.type == "step"):
            problems.append(node.origin.problem("activation", "step has no gradient to train through; use sigmoid"))
    side, augment = min(config.input[:2]), config.data.augment
    for key, pixels in (("shift", augment.shift), ("cutout", augment.cutout)):
        if pixels >= side:
            message = f"{pixels} pixels is the whole {side}-pixel image; use less"
            problems.append(config.origin.problem(f"data.augment.{key}", message))
    stated, channels = config.data.normalize, config.input[2]
    if stated and not {len(stated.mean), len(stated.std)} <= {1, channels}:
        message = f"mean and std each take one number, or one for each of the {channels} channels"
        problems.append(config.origin.problem("data.normalize", message))
    if problems:
        raise ConfigError(*problems)
    if plan.wrong_expectations and config.head.outputs:
        raise CheckError("\n".join(plan.wrong_expectations))


def plan_for_data(config: Config, dataset: Dataset) -> Plan:
    """The plan with as many outputs as the data needs."""
    assert config.head
    needed = len(dataset.classes)
    if config.head.outputs not in (None, needed):
        message = f"is {config.head.outputs}, but {config.data.source} needs {needed}; set it to null or remove it"
        raise config.error("head.outputs", message)
    return make_plan(config.model_copy(update={"head": config.head.model_copy(update={"outputs": needed})}))


def normalization(config: Config, dataset: Dataset) -> Normalize:
    stated, channels = config.data.normalize, config.input[2]
    if stated is None:
        return dataset.train.measure()
    return Normalize(mean=stated.mean * (channels // len(stated.mean)), std=stated.std * (channels // len(stated.std)))


def require_room(plan: Plan, length: Length, device: Device, out: Path) -> None:
    if length.steps > limits.TRAINING_STEPS:
        message = f"this makes {length.steps:,} steps, past the limit of {limits.TRAINING_STEPS:,}"
        raise plan.config.error("train.epochs", message)
    needed = length.batch_size * plan.activation_bytes + COPIES_IN_MEMORY * plan.weight_bytes
    if device.kind == "cpu" and needed > (memory := psutil.virtual_memory().total):
        message = (
            f"training on {length.batch_size:,} images at once needs over {bytes_text(needed)}, and this machine "
            f"has {bytes_text(memory)}; use a smaller batch or a smaller model"
        )
        raise plan.config.error("train.batch_size", message)
    out.mkdir(parents=True, exist_ok=True)
    needed = COPIES_ON_DISK * plan.weight_bytes + SMALL_FILES_BYTES
    if needed > (free := shutil.disk_usage(out).free):
        raise InputError(f"{out}: the run needs {bytes_text(needed)}, and the disk has {bytes_text(free)} free")
