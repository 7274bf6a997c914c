"""What a run's record says of its saved model: the scores, the decision rule, and how it compares with its parent."""

import math
from dataclasses import replace

import keras
import numpy as np

from builder.data import Dataset, Split
from builder.data.conditions import AS_THEY_ARE, under_conditions
from builder.data.dataset import Array
from builder.data.refitting import fitted_for
from builder.plan import make_plan
from builder.report.significance import parent_sentence
from builder.runs.folder import RunFolder
from builder.runs.integrity import record_checksums
from builder.runs.predictor import Answers, Predictor, some_answers
from builder.runs.record import Conditions
from builder.support.findings import Finding, some
from builder.support.progress import Progress
from builder.tasks.decisions import are_equal
from builder.tasks.rules import NEVER, Rule
from builder.tasks.thresholds import confidence_for, floor_for, unit
from builder.trained import quick_predictor
from builder.training.features import Extractor
from builder.training.weight_sources import has_same_classes

CONDITION_IMAGES = 64, 1_000  # the least and the most; between them, as many as these take:
CONDITION_MACS = 2 * 10**11
REFERENCES = 64, 2  # at least, and for each class
MOST_IMAGES_FOR_REFERENCES = 10_000
ROUNDING = 1e-5  # of float32, after a whole network


def assess(run: RunFolder, model: keras.Model, dataset: Dataset, progress: Progress) -> None:
    """Fills in the record from the model that is saved, and not from the one that was trained."""
    record, test = run.record, dataset.test
    record.findings = [finding for finding in record.findings if finding.kind != "decision"]
    if run.config.decision.familiar:
        run.write_references(_references(run, model, dataset.train, progress))
    predictor = quick_predictor(run, model)
    out_of_fold = run.out_of_fold()
    validation: Answers = {}
    if out_of_fold is None or run.config.decision.familiar:
        validation = predictor.answers(dataset.validation, progress)
    if out_of_fold is None:
        record.rule = _rule(run, validation["outputs"], dataset.validation.targets, validation.get("distance"))
    else:
        record.rule = _rule(run, out_of_fold, dataset.known.targets, validation.get("distance"))
        validation["outputs"] = out_of_fold[len(dataset.train) :]
    record.checksums |= record_checksums(record)

    predictor = replace(predictor, rule=record.rule)
    record.validation = predictor.score(dataset.validation, validation)
    answers = predictor.answers(test, progress)
    record.test = predictor.score(test, answers)
    record.rule_on_test = record.test.decision
    record.findings += record.test.findings
    run.write_test_results(predictor.image_results(test, answers))
    if run.config.train.test_time_augmentation:
        record.test_augmented = predictor.score(test, predictor.with_augmentation().answers(test, progress))
    record.conditions = _conditions(run, predictor, test, answers, progress)


def compare_with_parent(run: RunFolder, parent: RunFolder, test: Split, progress: Progress) -> None:
    """On the new test images, none of which the parent has learned from. Each answers by its own rule."""
    if not has_same_classes(parent, run.config, run.classes):
        return
    predictor = quick_predictor(parent)
    answers = predictor.answers(fitted_for(parent.decoder, test, run.decoder, progress), progress)
    sentence = parent_sentence(
        run, predictor.quick_score(test.targets, answers), predictor.image_results(test, answers)
    )
    run.record.findings.append(Finding(kind="parent", message=sentence))


def _references(run: RunFolder, model: keras.Model, train: Split, progress: Progress) -> Array:
    """The centres of clusters stand for the training images, so that an export stays small and holds none of them."""
    from sklearn.cluster import KMeans

    features = unit(Extractor.of(run, model)(train.sample(MOST_IMAGES_FOR_REFERENCES), progress))
    count = min(max(REFERENCES[0], REFERENCES[1] * len(run.classes)), math.ceil(len(features) / 2))
    return unit(KMeans(count, random_state=0).fit(features).cluster_centers_).astype(np.float32)


def _rule(run: RunFolder, outputs: Array, targets: Array, distances: Array | None) -> Rule:
    decision, task, rule = run.config.decision, run.task, Rule()
    problems = []
    if decision.accuracy:
        predicted, confidence = task.choice(outputs, rule, run.classes, np)
        rule.least_confidence = confidence_for(decision.accuracy, confidence, are_equal(predicted, targets))
        if rule.least_confidence == NEVER:
            problems.append(
                f"No threshold is shown to be {decision.accuracy:.1%} right by the {len(targets):,} validation images, "
                "so every answer is unsure; ask for less, or add images"
            )
    if decision.recall:
        rule.sought = task.sought(run.config, run.classes)
        chances = task.sought_chances(outputs, targets, [run.classes.index(name) for name in rule.sought])
        rule.least_chances = tuple(floor_for(decision.recall, each) if len(each) else 0 for each in chances)
        counts = [len(each) for each in chances]
        fewest = min(counts)
        if (fewest + 1) * (1 - decision.recall) < 1 - 1e-9:
            rarest = some(rule.sought) if len(counts) == 1 else rule.sought[counts.index(fewest)]
            problems.append(f"Only {fewest} validation images have {rarest}, too few to show {decision.recall:.1%}")
    if decision.familiar and distances is not None:
        rule.most_distance = -floor_for(decision.familiar, -distances.ravel())
    run.record.findings += [Finding(kind="decision", message=problem) for problem in problems]
    return _with_margins(rule)


def _with_margins(rule: Rule) -> Rule:
    """Each threshold is some validation image's own value, which another runtime's rounding must not tip over."""
    if rule.least_confidence is not None and rule.least_confidence != NEVER:
        rule.least_confidence *= 1 - ROUNDING
    rule.least_chances = tuple(chance * (1 - ROUNDING) for chance in rule.least_chances)
    if rule.most_distance is not None:
        rule.most_distance += ROUNDING
    return rule


def _conditions(run: RunFolder, predictor: Predictor, test: Split, answers: Answers, progress: Progress) -> Conditions:
    assert run.record.test
    count = int(np.clip(CONDITION_MACS // max(1, make_plan(run.config).macs), *CONDITION_IMAGES))
    sample, name = test.sample(count), run.record.test.main[0]

    def score(found: Answers) -> float:
        return predictor.quick_score(sample.targets, found).value(name)

    values = {AS_THEY_ARE: score(some_answers(answers, test.sampled_positions(count)))}
    for condition, changed in under_conditions(sample, run.decoder).items():
        values[condition] = score(predictor.answers(changed, progress))
    return Conditions(images=len(sample), score=name, values=values)
