"""What a training starts from: its normalisation and, for fine-tuning, a body that is already trained."""

import keras
import numpy as np

from builder.data import Dataset
from builder.errors import suggest
from builder.model.pretrained import ARCHITECTURES, IMAGENET, load_timm_weights
from builder.model.stored import copy_weights, load_model
from builder.plan import Plan, make_plan
from builder.progress import Progress
from builder.runs import SEEN_TYPE, Run
from builder.spec import Config
from builder.spec.recipe import Normalize


def normalization(config: Config, dataset: Dataset) -> Normalize:
    """With one value for each channel."""
    stated = config.data.normalize
    if stated:
        channels = config.input[2]
        mean, std = (values * (channels // len(values)) for values in (stated.mean, stated.std))
        stated = Normalize(mean=mean, std=std)
    if not config.train.start_from:
        return stated or dataset.train.measure()
    inherited = _inherited_normalization(config)
    if stated not in (None, inherited):
        raise config.error("data.normalize", f"the starting weights were trained with {inherited}; use measure")
    return inherited


def _parent(config: Config) -> Run | None:
    """The run that this one starts from, unless it starts from nothing or from timm's weights."""
    source = config.train.start_from
    if source is None or source in ARCHITECTURES:
        return None
    if not config.train.parent_run:
        message = f"'{source}' is not a run folder, or weights that we know; {suggest(source, ARCHITECTURES)}"
        raise config.error("train.start_from", message)
    return Run.open(config.train.parent_run)


def _inherited_normalization(config: Config) -> Normalize:
    """Trained weights make sense only of pixels that are normalised as theirs were."""
    normalize = parent.record.data.normalize if (parent := _parent(config)) else IMAGENET
    if (channels := len(normalize.mean)) != config.input[2]:
        raise config.error("input", f"has {config.input[2]} channels, but the starting weights take {channels}")
    return normalize


def seen_images(config: Config, dataset: Dataset, progress: Progress) -> bytes:
    """The digests of all that will have shaped the weights, in this run or in the one that it starts from."""
    seen = np.concatenate([dataset.train.digests, dataset.validation.digests])
    if parent := _parent(config):
        if known := np.isin(dataset.test.digests, earlier := parent.seen()).sum():
            progress.note(
                f"The starting weights have learned from {known:,} of the test images, which flatters the score"
            )
        seen = np.union1d(seen, earlier)
    return seen.astype(SEEN_TYPE).tobytes()


def load_body(model: keras.Model, plan: Plan) -> None:
    parent = _parent(plan.config)
    if parent is None:
        return load_timm_weights(model, plan, str(plan.config.train.start_from))
    parent.require_trained()
    earlier = make_plan(parent.config)
    ours, theirs = _body(plan), _body(earlier)
    if ours != theirs:
        name = next(name for name in ours | theirs if ours.get(name) != theirs.get(name))
        message = f"the layers of {parent.folder} differ from these at {name}; train that run's own config from it"
        raise plan.config.error("train.start_from", message)
    copy_weights(load_model(earlier, parent.record.data.normalize, parent.model_file), model, ours)


def _body(plan: Plan) -> dict[str, object]:
    return {
        node.name: (node.account.params, node.output[-1], getattr(node.operation, "kernel", type(node.operation)))
        for node in plan.layers
        if node.account.params and not node.in_head
    }
