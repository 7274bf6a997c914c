"""The compiled training loop, written once in keras.ops for TensorFlow and JAX.

One call runs many steps. Each step gathers its images, augments them, and updates a State of plain tensors.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from builder.data.augment import FLIP, POSITION, augmented, mixed, partners
from builder.data.dataset import Array, Split, filled_up
from builder.model.network import OUTPUT_LAYER, Tensor, features_of
from builder.plan import Plan
from builder.runs.record import Device
from builder.spec.recipe import Normalize
from builder.tasks.base import Objective
from builder.training.devices import backend
from builder.training.optimizers import StepInfo
from builder.training.teaching import TEACHER_SHARE, similarity_loss
from builder.training.updates import Updates

UNROLLED_STEPS = 4
FIRST_LOSS_SCALE = 2.0**15
LOSS_SCALE_GROWTH = 2 ** (1 / 1000)  # doubles in 1,000 steps without an overflow


class State(NamedTuple):
    """Everything that one step hands to the next."""

    weights: list[Tensor]
    others: list[Tensor]  # frozen weights, moving statistics and dropout's random state
    slots: list[list[Tensor]]
    step: Tensor
    loss_scale: Tensor
    loss_sum: Tensor
    start_norms: Tensor  # one for each of `weights`; no step changes them


class Targets(NamedTuple):
    """What the model should say of each image."""

    labels: Tensor
    teacher_outputs: Tensor = None
    teacher_features: Tensor = None


class Batch(NamedTuple):
    pixels: Tensor
    targets: Targets
    partner_targets: Targets | None = None  # where each image is mixed with a partner
    own_share: Tensor = None


class Engine:
    def __init__(
        self,
        plan: Plan,
        model: keras.Model,
        device: Device,
        normalize: Normalize,
        objective: Objective,
        steps_per_epoch: int,
    ) -> None:
        self.model = _trained_part(model, plan)
        self.augment = plan.config.data.augment
        self._pixels: Callable[..., Any] = partial(
            augmented, augment=self.augment, fill=normalize.mean, size=plan.config.input[:2]
        )
        if self.augment.is_for_photos:
            self._pixels = backend().in_one_pass(self._pixels)
        self.objective = objective
        self.is_taught = plan.config.train.teacher is not None
        self.most_unrolled = UNROLLED_STEPS if device.kind == "cpu" else 1
        self.scales_loss = device.precision == "mixed_float16"
        weights = self.model.trainable_variables
        names = _variable_names(self.model)
        self.weight_names = [names[id(variable)] for variable in weights]
        self.other_names = [names[id(variable)] for variable in self.model.non_trainable_variables]
        self.updates = Updates(plan, self.model, steps_per_epoch)
        if device.halves_batches:
            self._gradients, self._compiled = backend().gradients_by_halves, backend().compiled_for_halves
        else:
            self._gradients = backend().gradients if device.count == 1 else backend().shared_gradients(device)
            self._compiled = partial(backend().compiled, device=device)
        self.device, self.normalize = device, normalize
        self.run_steps = self._compiled(partial(self._steps, self.model))
        self._steps_by_input = {plan.input.output: self.run_steps}
        self._logits = backend().compiled(self._forward, device)

    def steps_for(self, plan: Plan) -> Callable[..., Any]:
        """`run_steps` for the same network on smaller images. A state holds no layers, so it suits both."""
        shape = plan.input.output
        if shape not in self._steps_by_input:
            model = _trained_part(backend().assembler(self.device).model(plan, self.normalize), plan)
            self._steps_by_input[shape] = self._compiled(partial(self._steps, model))
        return self._steps_by_input[shape]  # type: ignore[no-any-return]

    def first_state(self) -> State:
        weights = [ops.convert_to_tensor(variable.numpy()) for variable in self.model.trainable_variables]
        others = [ops.convert_to_tensor(variable.numpy()) for variable in self.model.non_trainable_variables]
        rules = [treatment.rule for treatment in self.updates.treatments]
        slots = [[ops.zeros_like(weight)] * rule.slots for weight, rule in zip(weights, rules, strict=True)]
        scale = ops.convert_to_tensor(FIRST_LOSS_SCALE, "float32")
        norms = [np.linalg.norm(ops.convert_to_numpy(weight).astype(np.float64)) for weight in weights]
        start_norms = ops.convert_to_tensor(np.array(norms, np.float32))
        return State(weights, others, slots, ops.zeros((), "int32"), scale, ops.zeros((), "float32"), start_norms)

    def store(self, state: State) -> None:
        """Put the state's weights into the model's layers."""
        variables = self.model.trainable_variables + self.model.non_trainable_variables
        for variable, value in zip(variables, state.weights + state.others, strict=True):
            variable.assign(value)

    def logits(self, state: State, split: Split, batch_size: int) -> Array:
        weights, others = keras.tree.map_structure(ops.convert_to_tensor, (state.weights, state.others))
        results = [self._logits(weights, others, filled_up(images, batch_size)) for images in split.batches(batch_size)]
        return np.concatenate([ops.convert_to_numpy(result) for result in results])[: len(split)]

    def _forward(self, weights: list[Tensor], others: list[Tensor], images: Tensor) -> Tensor:
        (logits, _), _ = self.model.stateless_call(weights, others, ops.cast(images, "float32"), training=False)
        return ops.cast(logits, "float32")

    def _steps(
        self, model: keras.Model, state: State, images: Tensor, answers: list[Tensor], draws: Tensor, factors: Tensor
    ) -> State:
        """`draws` is [steps, batch, columns] and points into `images`; `factors` is the schedule for those steps.

        `answers` has the images' targets and, with a teacher, its outputs and features.
        """

        def one_step(index: Tensor, state: State) -> State:
            batch = self._batch(images, Targets(*answers), draws[index])
            if model is not self.model:
                smaller = ops.image.resize(batch.pixels, model.input_shape[1:3], data_format="channels_last")
                batch = batch._replace(pixels=smaller)
            return self._step(model, state, batch, factors[index])

        if draws.shape[0] <= self.most_unrolled:  # written out, as TensorFlow optimises a loop less well
            for index in range(draws.shape[0]):
                state = one_step(index, state)
            return state
        return ops.fori_loop(0, draws.shape[0], one_step, state)  # type: ignore[no-any-return]

    def _batch(self, images: Tensor, targets: Targets, draws: Tensor) -> Batch:
        positions, is_flipped = draws[:, POSITION], draws[:, FLIP]
        pixels = self._pixels(ops.take(images, positions, axis=0), draws)
        own = Targets(*(ops.take(part, positions, axis=0) for part in targets if part is not None))
        own = own._replace(labels=self.objective.flipped(own.labels, is_flipped))
        if self.is_taught:
            own = own._replace(teacher_outputs=self.objective.flipped(own.teacher_outputs, is_flipped))
        if not self.augment.mixes:
            return Batch(pixels, own)
        pixels, own_share = mixed(pixels, draws, self.augment)
        return Batch(pixels, own, Targets(*(partners(part) for part in own if part is not None)), own_share)

    def _loss(self, logits: Tensor, features: Tensor, batch: Batch) -> Tensor:
        losses, teacher_features = self._losses(logits, batch.targets), batch.targets.teacher_features
        if batch.partner_targets is not None:
            losses = batch.own_share * losses + (1 - batch.own_share) * self._losses(logits, batch.partner_targets)
        if not self.is_taught:
            return ops.mean(losses)
        if batch.partner_targets is not None:
            partner_features = batch.partner_targets.teacher_features
            teacher_features = partner_features + batch.own_share[:, None] * (teacher_features - partner_features)
        return ops.mean(losses) + similarity_loss(ops.cast(features, "float32"), teacher_features)

    def _losses(self, logits: Tensor, targets: Targets) -> Tensor:
        label_losses = self.objective.losses(logits, targets.labels)
        if not self.is_taught:
            return label_losses
        teacher_losses = self.objective.taught_losses(logits, targets.teacher_outputs)
        return (1 - TEACHER_SHARE) * label_losses + TEACHER_SHARE * teacher_losses

    def _step(self, model: keras.Model, state: State, batch: Batch, factor: Tensor) -> State:
        tuned = self.updates.tuned

        def loss_of(changing: list[Tensor], others: list[Tensor], batch: Batch) -> tuple[Tensor, Any]:
            weights = list((dict(enumerate(state.weights)) | dict(zip(tuned, changing, strict=True))).values())
            (logits, features), others = model.stateless_call(weights, others, batch.pixels, training=True)
            loss = self._loss(ops.cast(logits, "float32"), features, batch)
            return loss * state.loss_scale if self.scales_loss else loss, (loss, others)

        changing = [state.weights[index] for index in tuned]
        gradients, (loss, others) = self._gradients(loss_of, changing, state.others, batch)
        step, scale, finite = state.step + 1, state.loss_scale, None
        if self.scales_loss:  # float16 gradients underflow unless scaled, and a step that overflows is skipped
            gradients = [gradient / scale for gradient in gradients]
            finite = ops.all(ops.stack([ops.all(ops.isfinite(gradient)) for gradient in gradients]))
            scale = ops.where(finite, scale * LOSS_SCALE_GROWTH, scale / 2)

        before = [[weight, *slots] for weight, slots in zip(state.weights, state.slots, strict=True)]
        info = StepInfo(factor, ops.cast(step, "float32"), ops.unstack(state.start_norms))
        after = self.updates.after_step(before, gradients, info, finite)
        weights, slots = [parts[0] for parts in after], [parts[1:] for parts in after]
        return State(weights, others, slots, step, scale, state.loss_sum + loss, state.start_norms)


def _trained_part(model: keras.Model, plan: Plan) -> keras.Model:
    """It ends in the logits and the features."""
    return keras.Model(model.input, [model.get_layer(OUTPUT_LAYER).input, features_of(model, plan)])


def _variable_names(model: keras.Model) -> dict[int, str]:
    """Such as conv1/kernel. Keras's own path for dropout's random state depends on what else was built."""
    return {id(variable): f"{layer.name}/{variable.name}" for layer in model.layers for variable in layer.variables}
