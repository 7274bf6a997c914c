"""A model as it ships: how it fits a picture, its network in some runtime, and its decision rule.

Every score, prediction, picture and comparison comes from a Predictor, so they cannot disagree.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from builder.data.dataset import Array, Images, Rows, Split
from builder.data.images import Decoder
from builder.plan import make_plan
from builder.runs.model import TrainedModel
from builder.support.hardware import cpu_batch_size, is_slow_on_one_image
from builder.support.interrupts import stop_if_interrupted
from builder.support.progress import SILENT, Progress
from builder.tasks.base import Task
from builder.tasks.decisions import Decisions, decide, rule_figures, rule_findings
from builder.tasks.rules import SURE, Rule
from builder.tasks.scores import Scores
from builder.tasks.thresholds import distances

# What a runtime gives for a batch: the network's `outputs`, and perhaps `features`, their `distance` from the
# training images', and the `ruled` columns of an export that has the rule inside.
Answers: TypeAlias = dict[str, Array]


@dataclass(frozen=True)
class Predictor:
    """Threads may share one."""

    answer: Callable[[Images], Answers]  # the runtime, which has to be safe in threads itself
    task: Task
    classes: tuple[str, ...]
    decoder: Decoder
    batch_size: int
    rule: Rule = field(default_factory=Rule)

    def call(self, images: Images) -> Array:
        return self.answer(images)["outputs"]

    def outputs(self, split: Split, progress: Progress = SILENT) -> Array:
        return self.answers(split, progress)["outputs"]

    def answers(self, split: Split, progress: Progress = SILENT) -> Answers:
        """Without the features, which can be far larger than the rest."""
        results = []
        with progress.task("Scoring", len(split)) as advance:
            for images in split.batches(self.batch_size):
                stop_if_interrupted()
                results.append({name: values for name, values in self.answer(images).items() if name != "features"})
                advance(len(images))
        return joined_answers(results)

    def decisions(self, answers: Answers) -> Decisions:
        return decide(self.task, self.rule, self.classes, answers)

    def predictions(self, images: Images, top: int) -> Iterator[dict[str, Any]]:
        answers = self.answer(images)
        decisions = self.decisions(answers)
        for outputs, chosen, verdict in zip(answers["outputs"], decisions.chosen, decisions.verdicts, strict=True):
            refusal = None if verdict == SURE else verdict
            prediction = self.task.prediction(outputs, chosen, refusal, self.classes, top)
            yield prediction | {"verdict": verdict} if self.rule.withholds else prediction

    def explained(self, image: Images) -> tuple[Array, str]:
        """The direction among the logits that leads to the answer for this image, and that answer in words."""
        answers = self.answer(image[None])
        decisions = self.decisions(answers)
        direction, name = self.task.explained(answers["outputs"][0], decisions.chosen[0], self.classes)
        return direction, name if decisions.is_accepted[0] else f"{decisions.verdicts[0]} ({name})"

    def targets_by_name(self, split: Split) -> Array:
        """In the model's own order of classes, which other data may order differently, or lack some of."""
        return self.task.reordered(split.targets, split.collection.classes, self.classes)

    def score(self, split: Split, answers: Answers) -> Scores:
        """Of this predictor's answers for held-out images. Where a rule changes them, `plain` is without it."""
        outputs, targets = answers["outputs"], self.targets_by_name(split)
        decisions = self.decisions(answers)
        scores = self._scores(outputs, decisions.predicted, targets, split.groups)
        if self.rule.is_empty:
            return scores
        if self.task.gives_labels:
            plain = self.task.choice(outputs, Rule(), self.classes, np)
            scores.plain = self._scores(outputs, plain.predicted, targets, split.groups)
        scores.decision = rule_figures(self.rule, self.classes, decisions, targets)
        scores.sought = self.rule.sought
        scores.findings = rule_findings(self.rule, scores.decision)
        return scores

    def _scores(self, outputs: Array, predicted: Array, targets: Array, groups: Rows) -> Scores:
        def score_of(rows: Rows) -> Scores:
            return self.task.score(outputs[rows], targets[rows], self.classes, predicted[rows])

        scores = score_of(np.arange(len(targets)))
        if self.rule.sought:
            self.task.focus_on(scores, self.rule.sought)
        scores.intervals = self.task.intervals(scores, score_of, groups)
        scores.calibration_error = self.task.calibration_error(outputs, targets)
        return scores

    def quick_score(self, targets: Array, answers: Answers) -> Scores:
        """The same figures, without their intervals or anything beside them."""
        return self.task.score(answers["outputs"], targets, self.classes, self.decisions(answers).predicted)

    def image_results(self, split: Split, answers: Answers) -> dict[str, Array]:
        """What a run keeps of each test image, so that two runs can be compared image by image."""
        decisions, targets = self.decisions(answers), self.targets_by_name(split)
        errors = self.task.errors(decisions.predicted, targets)
        results = {"target": targets, "predicted": decisions.predicted, "error": errors, "group": split.groups}
        return results if decisions.confidence is None else results | {"confidence": decisions.confidence}

    def with_augmentation(self) -> "Predictor":
        """Test-time augmentation: the image and its mirror weigh a half, their diagonal shifts the other half."""

        def over_views(images: Images) -> Answers:
            padded = np.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)], "reflect")
            views = [(0.5, images), (0.25, padded[:, :-2, :-2]), (0.25, padded[:, 2:, 2:])]
            answers = [(weight / 2, self.answer(side)) for weight, view in views for side in (view, view[:, :, ::-1])]
            _, as_it_is = answers[0]
            return as_it_is | {"outputs": np.sum([weight * each["outputs"] for weight, each in answers], axis=0)}

        return replace(self, answer=over_views)


def predictor_of(model: TrainedModel, answer: Callable[[Images], Answers]) -> Predictor:
    """For a function that gives the model's outputs."""
    batch_size = cpu_batch_size(make_plan(model.config).peak_activations)
    return Predictor(answer, model.task, model.classes, model.decoder, batch_size, model.rule)


def with_distances(answers: Answers, references: Array | None) -> Answers:
    """Adds how far the features are from the training images', where a rule asks for that."""
    if references is None:
        return answers
    return answers | {"distance": distances(answers["features"], references)[:, None]}


def some_answers(answers: Answers, rows: Rows | slice) -> Answers:
    return {name: values[rows] for name, values in answers.items()}


def joined_answers(parts: list[Answers]) -> Answers:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def pad_single_image(answer: Callable[[Images], Answers]) -> Callable[[Images], Answers]:
    """For a call into TensorFlow: gives a single image a copy for company, where that is faster."""

    def in_company(images: Images) -> Answers:
        if len(images) > 1:
            return answer(images)
        return some_answers(answer(images.repeat(2, axis=0)), slice(1))

    return in_company if is_slow_on_one_image() else answer
