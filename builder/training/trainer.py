"""Epoch after epoch: train, validate, remember the best, and call the hooks."""

import math
import time
import timeit
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from keras import ops

from builder.data import Dataset, Split
from builder.data.dataset import Array
from builder.data.folds import folds_of
from builder.data.refitting import training_copies
from builder.errors import CheckError
from builder.model.check import check_model
from builder.model.initializers import start_as_whitening
from builder.plan import Plan
from builder.plan.graph import Dense
from builder.runs.record import Device
from builder.spec.layers import BatchNorm
from builder.spec.recipe import Normalize
from builder.support.interrupts import stop_if_interrupted
from builder.support.progress import SILENT, Progress
from builder.tasks import task_named
from builder.tasks.scores import Scores, merit
from builder.training.checkpoint import Checkpoint
from builder.training.devices import backend, inference_batch_size
from builder.training.engine import Engine, State
from builder.training.features import Extractor
from builder.training.feed import Feed
from builder.training.growth import Growth
from builder.training.head import GENTLE_PENALTY, SCARCE, HeadFit
from builder.training.hooks import Hook
from builder.training.schedules import Length, rate_factors
from builder.training.weight_sources import WeightSource

WHITENING_PIXELS = 5_000 * 32 * 32
TRAINING_IMAGES_SCORED = 200, 1_000  # the least and the most; between them, a tenth


class DivergedError(CheckError):
    pass


class Trainer:
    def __init__(
        self,
        plan: Plan,
        dataset: Dataset,
        normalize: Normalize,
        length: Length,
        device: Device,
        progress: Progress = SILENT,
    ) -> None:
        """Builds the model, and refuses to go on unless it agrees with the hand calculation."""
        self.plan, self.dataset, self.length, self.device = plan, dataset, length, device
        self.recipe = plan.config.train
        self.model = backend().assembler(device).model(plan, normalize, self.recipe.seed)
        check_model(plan, self.model, run=False).require()
        self.normalize = normalize
        self.output_layer = self.model.get_layer(plan.last.name)
        self.task = task_named(plan.config.task)
        self.objective = self.task.objective(plan.config, dataset.train.targets, ops)
        self.engine = Engine(plan, self.model, device, normalize, self.objective, length.steps_per_epoch)
        copies = training_copies(dataset.train, plan.config, progress) if length.steps else [dataset.train]
        self.feed = Feed(copies, plan, length, device)
        self.growth = Growth(plan, length, len(dataset.train))
        self.progress = progress
        self.head_epochs = int(self.recipe.fit_head)
        self.validation_batch_size = min(inference_batch_size(plan, device), len(dataset.validation))
        self.training_sample = dataset.train.sample(int(np.clip(len(dataset.train) // 10, *TRAINING_IMAGES_SCORED)))

    def start_weights(self, start: WeightSource | None) -> None:
        """Sets the weights that come from the data or from another model. A checkpoint makes this needless."""
        self.objective.start(self.output_layer)
        if start:
            has_kept_head = start.load_body(self.model, self.plan, self.dataset.classes)
            if has_kept_head:
                self.objective.adopt(self.output_layer)
                self.progress.note("The starting run has the same classes, so its head is kept")
            return
        for node in self.plan.layers:
            if getattr(node.operation, "init", None) == "whiten":
                sample = self.dataset.train.sample(max(1, WHITENING_PIXELS // math.prod(node.inputs[0].output[:2])))
                mean, std = np.array([self.normalize.mean, self.normalize.std], np.float32)
                images = (sample.images().astype(np.float32) / 255 - mean) / std
                start_as_whitening(self.model.get_layer(node.name), images)

    def fit(self, checkpoint_file: Path, hooks: Sequence[Hook]) -> Checkpoint:
        """Trains on from the checkpoint, if there is one, and leaves the best weights in `model`."""
        engine, first = self.engine, self.engine.first_state()
        checkpoint = Checkpoint(first, first, weight_names=engine.weight_names, other_names=engine.other_names)
        del first  # a large model's copy should not outlive its use
        if checkpoint_file.exists():
            checkpoint = checkpoint.loaded(checkpoint_file)
        history = checkpoint.history

        def conclude(row: dict[str, float], deciding: str) -> None:
            history.append(row)
            if len(history) == 1 or _is_better(row, history[checkpoint.best_epoch - 1], deciding):
                checkpoint.best, checkpoint.best_epoch = checkpoint.state, len(history)
            for hook in hooks:
                hook(checkpoint)

        if len(history) < self.head_epochs:
            conclude(*self._head_epoch(checkpoint))
        steps_done = (len(history) - self.head_epochs) * self.length.steps_per_epoch
        with self.progress.task("Training", self.length.steps, steps_done) as advance:
            while len(history) < self.head_epochs + self.length.epochs and not checkpoint.is_stopped:
                conclude(*self._epoch(checkpoint, advance))
        engine.store(checkpoint.best)
        return checkpoint

    def finish(self, checkpoint: Checkpoint) -> Array | None:
        """Makes the output layer ready for use.

        Where images are scarce and tuning did not pay, the head is fitted again with the validation images too.
        The result is then the out-of-fold outputs, as no other images are left to judge it on.
        """
        dataset, is_head_best = self.dataset, checkpoint.best_epoch <= self.head_epochs
        is_refitted = is_head_best and len(dataset.known) <= SCARCE
        is_calibrated = self.recipe.calibrate and isinstance(self.plan.last.operation, Dense)
        if is_refitted:
            self._set_head(*self._head_fit.whole_layer)
            held_out, logits = dataset.known, self._head_fit.out_of_fold
        elif is_head_best:
            kernel, bias = self._head_fit.layer(np.arange(len(dataset.train)))
            self._set_head(kernel, bias)
            held_out, logits = dataset.validation, self._head_fit.features[len(dataset.train) :] @ kernel + bias
        elif is_calibrated:
            held_out = dataset.validation
            logits = self.engine.logits(checkpoint.best, held_out, self.validation_batch_size)
        factor = 1.0
        if is_calibrated:
            factor = self.objective.calibration(logits, held_out.targets)
            for weight in self.output_layer.weights:
                weight.assign(weight.numpy() * np.float32(factor))
        self.objective.finish(self.output_layer)
        return self.objective.outputs(np.float32(factor) * logits) if is_refitted else None

    def seconds_for_an_image(self) -> float:
        """Of a forward pass, once it is compiled."""
        if self.head_epochs:
            images = self.dataset.train.images(slice(self._extractor.batch_size))
            count, forward = self._extractor.batch_size, partial(self._extractor.of_batch, images)
        else:
            count, sample = self.validation_batch_size, self.dataset.train.sample(self.validation_batch_size)
            forward = partial(self.engine.logits, self.engine.first_state(), sample, count)
        return min(timeit.repeat(forward, number=1, repeat=3)) / count

    @cached_property
    def _extractor(self) -> Extractor:
        return Extractor(self.plan, self.model, self.normalize, self.device)

    @cached_property
    def _head_fit(self) -> HeadFit:
        extractor, known = self._extractor, self.dataset.known
        del self._extractor  # with its copy of the weights
        fit = self._fitted_on(extractor)
        if exact := extractor.exact_where_needed(known, fit.logits):
            self.progress.note(
                f"In {self.device.precision} the head would answer otherwise, so it is fitted in float32"
            )
            return self._fitted_on(exact)
        return fit

    def _fitted_on(self, extractor: Extractor) -> HeadFit:
        dataset, known = self.dataset, self.dataset.known
        features = np.concatenate([extractor(split, self.progress) for split in (dataset.train, dataset.validation)])
        folds = folds_of(dataset) if len(known) <= SCARCE else [np.arange(len(dataset.train), len(known))]
        return HeadFit(features, known, self.task, self.objective, self.recipe, folds, self.output_layer.use_bias)

    def _set_head(self, kernel: Array, bias: Array) -> None:
        assert self.plan.config.head
        self.output_layer.kernel.assign(kernel / self.plan.config.head.logit_scale)
        if self.output_layer.use_bias:
            self.output_layer.bias.assign(bias / self.plan.config.head.logit_scale)

    def _head_epoch(self, checkpoint: Checkpoint) -> tuple[dict[str, float], str]:
        """The validation images stay out of this fit, so that it can be held against the tuned epochs."""
        started, train = time.perf_counter(), self.dataset.train
        kernel, bias = self._head_fit.layer(np.arange(len(train)))
        self._set_head(kernel, bias)
        if self.length.steps and any(isinstance(node.operation, BatchNorm) for node in self.plan.layers):
            # The first step changes batch norm's statistics. A sharp head would then be far off, and wreck the body.
            self._set_head(*self._head_fit.layer(np.arange(len(train)), GENTLE_PENALTY * len(train)))
        checkpoint.state = self.engine.first_state()
        training_logits, validation_logits = np.split(self._head_fit.features @ kernel + bias, [len(train)])
        loss, training_scores = self._judged(training_logits, train)
        row, deciding = self._figures(loss, training_scores, *self._judged(validation_logits, self.dataset.validation))
        return {"epoch": 1, "learning_rate": 0, **row, "seconds": time.perf_counter() - started}, deciding

    def _epoch(self, checkpoint: Checkpoint, advance: Callable[[int], None]) -> tuple[dict[str, float], str]:
        """The epoch's row of the history, and the name of the score that decides between epochs."""
        started, epoch, steps = time.perf_counter(), len(checkpoint.history) + 1, self.length.steps_per_epoch
        done = epoch - 1 - self.head_epochs
        state = checkpoint.state._replace(loss_sum=ops.zeros((), "float32"))
        for number, call in enumerate(self.feed.epoch(done)):
            stop_if_interrupted()
            earlier_loss = state.loss_sum
            plan = self.growth.plan_at(done * steps + number * self.feed.steps_per_call)
            state = self.engine.steps_for(plan)(state, *call)
            is_first = not checkpoint.first_call_seconds
            # Reading a loss waits for its call. A GPU is kept one call ahead: never idle, and soon stopped.
            is_ahead = self.device.kind == "gpu" and not is_first
            self._require_finite(epoch, "loss", earlier_loss if is_ahead else state.loss_sum)
            if is_first:
                checkpoint.first_call_seconds = time.perf_counter() - started
            advance(self.feed.steps_per_call)
        self._require_finite(epoch, "loss", state.loss_sum)
        self._require_finite(epoch, "weights", *state.weights, *state.others)  # ReLU can hide a NaN from the loss
        checkpoint.state = state
        validation = self._score(state, self.dataset.validation, epoch)
        _, training_scores = self._score(state, self.training_sample, epoch)
        row, deciding = self._figures(float(state.loss_sum) / steps, training_scores, *validation)
        factor = rate_factors(self.recipe.schedule, np.array([done * steps]), self.length.steps)[0]
        rate = self.recipe.peak_rate * float(factor)
        return {"epoch": epoch, "learning_rate": rate, **row, "seconds": time.perf_counter() - started}, deciding

    def _figures(
        self, loss: float, training_scores: Scores, validation_loss: float, scores: Scores
    ) -> tuple[dict[str, float], str]:
        deciding, trained = self.task.deciding(scores, self.recipe), self.task.deciding(training_scores, self.recipe)
        row = {"loss": loss, f"train_{trained}": training_scores.value(trained), "validation_loss": validation_loss}
        return row | {f"validation_{name}": scores.value(name) for name in (deciding, scores.main[0])}, deciding

    def _score(self, state: State, split: Split, epoch: int) -> tuple[float, Scores]:
        """The loss and the scores, without augmentation or dropout."""
        logits = self.engine.logits(state, split, self.validation_batch_size)
        self._require_finite(epoch, "validation outputs", logits)
        return self._judged(logits, split)

    def _judged(self, logits: Array, split: Split) -> tuple[float, Scores]:
        loss = float(ops.mean(self.objective.losses(ops.convert_to_tensor(logits), split.targets)))
        return loss, self.task.score(self.objective.outputs(logits), split.targets, self.dataset.classes)

    def _require_finite(self, epoch: int, what: str, *tensors: Array) -> None:
        if all(np.isfinite(ops.convert_to_numpy(tensor)).all() for tensor in tensors):
            return
        rate = self.recipe.peak_rate
        raise DivergedError(
            f"the {what} stopped being finite in epoch {epoch}, so nothing was exported. The likely cause is a "
            f"learning rate that is too high: train anew with train.learning_rate={rate / 10:g}, "
            "a warm-up, or batch norm"
        )


def _is_better(row: dict[str, float], best: dict[str, float], deciding: str) -> bool:
    """By the deciding score, and then by the lower loss."""
    key = f"validation_{deciding}"
    if key in best and row[key] != best[key]:
        return merit(deciding, row[key]) > merit(deciding, best[key])
    return row["validation_loss"] < best["validation_loss"]
