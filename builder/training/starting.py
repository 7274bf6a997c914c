"""What a training starts from: its normalisation and, for fine-tuning, a body that is already trained."""

import keras

from builder.data import Dataset
from builder.importing import weights as keras_file
from builder.model.pretrained import load_timm_weights
from builder.model.stored import copy_layer, load_model
from builder.plan import Node, Plan, make_plan
from builder.runs.run import Run
from builder.spec import Config
from builder.spec.pretrained import IMAGENET
from builder.spec.recipe import Normalize
from builder.training.parents import fitting_parent, has_same_classes, parent_of


def normalization(config: Config, dataset: Dataset) -> Normalize:
    """With one value for each channel."""
    if not config.train.start_from:
        return dataset.normalization(config)
    stated = dataset.normalization(config) if config.data.normalize else None
    if config.train.starts_from_keras:
        return stated or keras_file.normalization_for(config)
    inherited = _inherited_normalization(config)
    if stated not in (None, inherited):
        raise config.error("data.normalize", f"the starting weights were trained with {inherited}; use measure")
    return inherited


def _inherited_normalization(config: Config) -> Normalize:
    """Trained weights make sense only of pixels that are normalised as theirs were."""
    parent = parent_of(config)
    normalize = parent.record.data.normalize if parent else IMAGENET
    if (channels := len(normalize.mean)) != config.input[2]:
        raise config.error("input", f"has {config.input[2]} channels, but the starting weights take {channels}")
    return normalize


def parent_run(plan: Plan) -> Run | None:
    """The run to start from, once it is known to have this plan's body."""
    if plan.config.train.starts_from_keras:
        keras_file.require_fitting(plan)
    return fitting_parent(plan)


def load_start(model: keras.Model, plan: Plan, classes: tuple[str, ...]) -> bool:
    """Takes the starting body. It says whether it took the head too, as one that answers the same question."""
    if plan.config.train.starts_from_keras:
        keras_file.load_starting_weights(model, plan)
        return False
    parent = parent_run(plan)
    if parent is None:
        load_timm_weights(model, plan, str(plan.config.train.start_from))
        return False
    earlier = make_plan(parent.config)
    trained = load_model(earlier, parent.record.data.normalize, parent.model_file)
    # By their order, as either may have named its layers. Ours may be cut short.
    for our_name, their_name in zip(_weighted_body(plan), _weighted_body(earlier), strict=False):
        copy_layer(trained.get_layer(their_name), model.get_layer(our_name))
    if not plan.config.train.keep_head or not has_same_classes(parent, plan.config, classes):
        return False
    if _head_facts(earlier) != _head_facts(plan):
        return False
    for ours, theirs in zip(_weighted_head(plan), _weighted_head(earlier), strict=True):
        copy_layer(trained.get_layer(theirs.name), model.get_layer(ours.name))
    return True


def _head_facts(plan: Plan) -> object:
    assert plan.config.head
    meaning = plan.config.head.model_dump(include={"pool", "activation", "output_activation", "logit_scale"})
    return (
        meaning,
        len(_weighted_body(plan)),
        [(node.inputs[0].output, node.account.params) for node in _weighted_head(plan)],
    )


def _weighted_head(plan: Plan) -> list[Node]:
    return [node for node in plan.layers if node.account.params and node.in_head]


def _weighted_body(plan: Plan) -> list[str]:
    return [node.name for node in plan.layers if node.account.params and not node.in_head]
