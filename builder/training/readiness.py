"""Everything that can be known to stop a training, found before it starts."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from builder.data.dataset import Dataset
from builder.errors import CheckError, InputError, require_extra
from builder.plan import Plan, make_plan
from builder.plan.literal import require_as_meant
from builder.plan.size import refuse_oversized
from builder.runs.record import Device
from builder.spec import Config, ConfigError
from builder.spec.layers import Activation
from builder.spec.loading import Written
from builder.spec.places import Origin
from builder.spec.pretrained import IMAGENET
from builder.spec.recipe import Decision
from builder.support import limits
from builder.support.files import bytes_text, require_space
from builder.support.wording import argument
from builder.tasks import task_named
from builder.training.schedules import Length

# The weights, two optimizer slots and the best weights; the draft of the next checkpoint; model.keras and export.
COPIES_ON_DISK = 4 + 4 + 2
COPIES_IN_MEMORY = 8
SMALL_FILES_BYTES = 2_000_000


def require_trainable(plan: Plan) -> None:
    """What the config alone shows."""
    config = plan.config
    if config.head is None:
        raise config.error("head", f"training needs a head, which adds the output layer; {_head_advice(plan)}")
    refuse_oversized(plan)
    if config.train.tensorboard:
        require_extra("tensorboard", "tensorboard")
    problems = []
    for node in plan.layers:
        if node.activation == "step" or (isinstance(node.operation, Activation) and node.operation.type == "step"):
            problems.append(node.origin.problem("activation", "step has no gradient to train through; use sigmoid"))
    side, augment = min(config.input[:2]), config.data.augment
    for key, pixels in (("shift", augment.shift), ("cutout", augment.cutout)):
        if pixels >= side:
            message = f"{pixels} pixels is the whole {side}-pixel image; use less"
            problems.append(config.origin.problem(f"data.augment.{key}", message))
    head = config.head
    if config.train.fit_head and (head.dense or not head.output_layer):
        change = "remove the head's hidden layers" if head.dense else "set head.output_layer to true"
        message = f"fits one dense layer; {change}, or set this to false"
        problems.append(config.origin.problem("train.fit_head", message))
    stated, channels = config.data.normalize, config.input[2]
    is_grey_for_imagenet = (stated, channels) == (IMAGENET, 1)  # as the zoo's ImageNet models state it
    if stated and not is_grey_for_imagenet and not {len(stated.mean), len(stated.std)} <= {1, channels}:
        message = f"mean and std each take one number, or one for each of the {channels} channels"
        problems.append(config.origin.problem("data.normalize", message))
    if stated and stated.bgr and not config.train.start_from:
        problems.append(config.origin.problem("data.normalize", "bgr is for starting weights, and there are none"))
    problems += [config.origin.problem(key, message) for key, message in task_named(config.task).problems(config)]
    if problems:
        raise ConfigError(*problems)
    if plan.wrong_expectations and config.head.outputs:
        raise CheckError("\n".join(plan.wrong_expectations))


def _head_advice(plan: Plan) -> str:
    """A model written for Keras ends in its own output layer, which the head takes the place of."""
    origin: Origin = plan.config.origin
    last = plan.last
    if len(last.output) > 1:
        return origin.giving("head", "{pool: avg}")
    ending = [last.inputs[0], last] if isinstance(last.operation, Activation) else [last]
    if ending[0].type != "dense":
        return origin.giving("head", "{}")
    names = " and ".join(node.name for node in ending)
    activation = last.operation.type if isinstance(last.operation, Activation) else last.activation
    if last.output == (1,):
        task = "binary" if activation == "sigmoid" else "regression"
        return f"remove {names} from `layers`, and {origin.giving('head', f'{{task: {task}}}')}"
    if activation in ("none", "softmax") or last.output == (plan.config.task_kind.assumed_outputs,):
        return f"remove {names} from `layers`, and {origin.giving('head', '{}')}"
    return f"{origin.giving('head', '{}')}, and remove {names} if it is meant as the output layer"


def plan_for_data(config: Config, dataset: Dataset) -> Plan:
    """The plan with as many outputs as the data needs."""
    assert config.head
    task, source = task_named(config.task), dataset.source
    if dataset.train.images(slice(1)).shape[1:] != config.input:
        raise config.error("input", "is not the size that the data set was made for; make it with this config")
    task.require_suitable(config, dataset)
    task.sought(config, dataset.classes)
    needed = task.output_count(dataset.classes)
    if config.head.outputs not in (None, needed):
        message = f"is {config.head.outputs}, but {source} needs {needed}; set it to null or remove it"
        raise config.error("head.outputs", message)
    head = config.head.model_copy(update={"outputs": needed})
    data = config.data.model_copy(
        update={"source": source, "pixel_range": dataset.pixel_range or config.data.pixel_range}
    )
    plan = make_plan(config.model_copy(update={"head": head, "data": data}))
    require_as_meant(plan)  # again, now that the data has set the number of outputs
    return plan


def with_decision(config: Config, goals: Mapping[str, Any], classes: Sequence[str]) -> Config:
    """The config with these goals in place of its own, once they are known to suit it."""
    asked = {key: value for key, value in goals.items() if value is not None}
    if not asked:
        raise InputError(f"say what to decide by: {', '.join(map(argument, ('accuracy', 'recall', 'familiar')))}")
    without = config.model_copy(update={"decision": Decision()})
    config = Written.of(without).changed({f"decision.{key}": value for key, value in asked.items()}, None).config()
    task = task_named(config.task)
    for key, message in task.problems(config):
        raise config.error(key, message)
    task.sought(config, classes)
    return config


def require_room(plan: Plan, length: Length, device: Device, out: Path) -> None:
    if length.steps > limits.TRAINING_STEPS:
        message = f"this makes {length.steps:,} steps, past the limit of {limits.TRAINING_STEPS:,}"
        raise plan.config.error("train.epochs", message)
    if length.batch_size < device.count:
        message = f"a batch of {length.batch_size} cannot be shared by {device.count} devices; use a larger one"
        raise plan.config.error("train.batch_size", message)
    needed = length.batch_size * plan.activation_bytes + COPIES_IN_MEMORY * plan.weight_bytes
    if device.kind == "cpu" and needed > (memory := psutil.virtual_memory().total):
        message = (
            f"training on {length.batch_size:,} images at once needs over {bytes_text(needed)}, and this machine "
            f"has {bytes_text(memory)}; use a smaller batch or a smaller model"
        )
        raise plan.config.error("train.batch_size", message)
    out.mkdir(parents=True, exist_ok=True)
    require_space(out, COPIES_ON_DISK * plan.weight_bytes + SMALL_FILES_BYTES, "the run")
