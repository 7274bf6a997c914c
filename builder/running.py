"""Runs a job: trains, tests, exports and reports."""

import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib import import_module, metadata
from pathlib import Path

import keras

from builder.assessment import assess, compare_with_parent
from builder.data import Dataset
from builder.data.lighting import lighting_of
from builder.errors import BuilderError, InputError, Interrupted
from builder.model.stored import save_model
from builder.plan import Plan, make_plan
from builder.report.results import scores_line
from builder.runs.folder import RunFolder, new_run_folder
from builder.runs.images import split_facts
from builder.runs.record import DataFacts, Record, is_run
from builder.spec.recipe import Decision
from builder.support.interrupts import interrupts_deferred
from builder.support.progress import SILENT, OnEpoch, Progress
from builder.support.wording import command
from builder.trained import trained_model
from builder.training.announcing import announcement
from builder.training.devices import choose_device, running_on
from builder.training.hooks import standard_hooks
from builder.training.job import Job
from builder.training.readiness import require_room
from builder.training.schedules import Length, run_length
from builder.training.teaching import teacher_targets
from builder.training.trainer import DivergedError, Trainer
from builder.training.weight_sources import normalization

LEAST_PARAMS_TO_FREE = 1_000_000  # collecting takes a moment


def train(job: Job, out: Path, progress: Progress, on_epoch: OnEpoch | None, tests: bool) -> RunFolder:
    plan, dataset = job.plan, job.dataset
    length = run_length(plan.config.train, len(dataset.train))
    device = choose_device(plan, batch_size=length.batch_size)
    for finding in dataset.findings:
        if finding.kind in ("seen", "weights", "augmentation"):
            progress.note(finding.brief)
    require_room(plan, length, device, out)
    normalize = normalization(plan.config, dataset)
    record = Record(
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        seed=plan.config.train.seed,
        versions=_versions(),
        device=device,
        data=DataFacts(
            source=plan.config.data.source,
            fingerprint=dataset.fingerprint,
            classes=dataset.classes,
            normalize=normalize,
            lighting=lighting_of(dataset.train, plan.config.data.augment.most_brightness),
            splits=split_facts(dataset),
            swapped=dataset.swapped_fingerprints,
            label_names=dataset.train.collection.label_names,
            has_first_reading=False,
        ),
        findings=[finding.shortened() for finding in dataset.findings],
        **length._replace(epochs=length.epochs + plan.config.train.fit_head)._asdict(),
    )
    _free_memory(plan)  # of a teacher that was just trained
    with running_on(device, plan.config):
        trainer = Trainer(plan, dataset, normalize, length, device, progress)
        trainer.start_weights(job.start)
        run = RunFolder.create(out, plan.config, record, job.seen(), job.parent, dataset)
        with _resumable(run):
            _train_and_test(run, job, trainer, on_epoch, tests)
    del trainer
    return _exported_and_reported(run, dataset, progress) if tests else run


def decide(
    run: RunFolder, decision: Decision, dataset: Dataset, out: Path | str = ".", progress: Progress = SILENT
) -> RunFolder:
    """A new run under `out`, with the same weights and this decision rule. `dataset` is the run's own."""
    config = run.config.model_copy(update={"decision": decision})

    def fill(draft: Path) -> None:
        copy = run.copy_to(draft, config, with_exports=False)
        copy.record.checksums[copy.model_file.name] = copy.weights_checksum
        assess(copy, trained_model(copy), dataset, progress)
        copy.save()

    name = f"{config.name}-zoo" if run.is_shipped else config.name
    config = config.model_copy(update={"name": name})
    return _exported_and_reported(RunFolder.open(new_run_folder(Path(out), name, fill)), dataset, progress)


def resume(run: RunFolder, job: Job, progress: Progress, on_epoch: OnEpoch | None, tests: bool) -> RunFolder:
    with _resumable(run):
        record, plan = run.record, job.plan
        if record.status == "training":
            device = choose_device(plan, began_on=record.device)
            length = Length(record.epochs - plan.config.train.fit_head, record.batch_size, record.steps_per_epoch)
            require_room(plan, length, device, run.folder)
            if device != record.device and run.checkpoint_file.exists():
                record.earlier_devices.append(record.device)
            record.device = device
            run.save()
            with running_on(device, plan.config):
                trainer = Trainer(plan, job.dataset, run.normalize, length, device, progress)
                if not run.checkpoint_file.exists():
                    trainer.start_weights(job.start)
                _train_and_test(run, job, trainer, on_epoch, tests)
    return _exported_and_reported(run, job.dataset, progress) if tests else run


@contextmanager
def _resumable(run: RunFolder) -> Iterator[None]:
    with _naming_the_way_on(run), run.held():
        try:
            yield
        except DivergedError:
            run.record.status = "failed"
            run.save()
            raise


@contextmanager
def _naming_the_way_on(run: RunFolder) -> Iterator[None]:
    way_on = f"to resume {run.folder}, run: {command('resume', run.folder)}"
    try:
        with interrupts_deferred():
            yield
    except KeyboardInterrupt:
        raise Interrupted(f"Interrupted; {way_on}") from None
    except OSError as error:
        cause = error.strerror or error
        place = error.filename or run.folder
        raise InputError(f"{place}: cannot be written: {cause}. The last checkpoint is safe; {way_on}") from None


def _train_and_test(run: RunFolder, job: Job, trainer: Trainer, on_epoch: OnEpoch | None, tests: bool) -> None:
    plan, dataset, teacher = job.plan, job.dataset, job.teacher
    record, progress = run.record, trainer.progress
    for line in announcement(run, trainer):
        progress.note(line)
    if teacher and trainer.length.steps:
        trainer.feed.answers += teacher_targets(teacher, trained_model(teacher), plan, dataset.train, progress)
    with standard_hooks(run, trainer.head_epochs + trainer.growth.epochs, progress, on_epoch) as hooks:
        checkpoint = trainer.fit(run.checkpoint_file, hooks)
    run.write_history(checkpoint.history)  # in case a crash came between the last checkpoint and its row
    if not tests:
        return
    out_of_fold = trainer.finish(checkpoint)
    if out_of_fold is not None:
        run.write_out_of_fold(out_of_fold)
    record.best_epoch, record.first_call_seconds = checkpoint.best_epoch, checkpoint.first_call_seconds
    record.train_seconds = sum(row["seconds"] for row in checkpoint.history)
    record.epochs_trained = len(checkpoint.history)
    del checkpoint  # four copies of the weights
    _free_memory(plan)
    saved = save_model(trainer.model, plan, record.data.normalize, run.model_file)
    record.checksums[run.model_file.name] = run.weights_checksum
    assess(run, saved, dataset, progress)
    if record.parent and is_run(parent_folder := str(plan.config.train.start_from)):
        parent = RunFolder.open(parent_folder)
        if parent.weights_checksum == record.parent.weights:
            compare_with_parent(run, parent, dataset.test, progress)
    record.status = "trained"
    run.save()


def _exported_and_reported(run: RunFolder, dataset: Dataset, progress: Progress) -> RunFolder:
    # Imported here, so that the first step does not wait for them.
    from builder.export import export, has_tensorflow
    from builder.report.comparison import compare
    from builder.report.page import write_report

    _free_memory(make_plan(run.config))
    with _keeping_the_scores(run, progress), _naming_the_way_on(run):
        if has_tensorflow():
            export(run, "savedmodel", data=dataset)
        else:
            elsewhere = command("export", run.folder)
            progress.note(f"TensorFlow is not installed, so nothing was exported. Where it is, run: {elsewhere}")
        with run.held():
            write_report(compare([run]), run.report_file)
    return run


@contextmanager
def _keeping_the_scores(run: RunFolder, progress: Progress) -> Iterator[None]:
    """A failed export must not hide that the training went well."""
    try:
        yield
    except BuilderError:
        assert run.record.test
        progress.note(f"The model is trained and kept in {run.folder}. Test {scores_line(run.record.test)}")
        raise


def _free_memory(plan: Plan) -> None:
    """A Keras model is full of cycles, so its weights outlive it until the collector comes."""
    if plan.params >= LEAST_PARAMS_TO_FREE:
        gc.collect()


def _versions() -> dict[str, str]:
    libraries = ("keras", keras.backend.backend(), "numpy", "PIL")
    versions = {"python": platform.python_version()} | {name: import_module(name).__version__ for name in libraries}
    return versions | {package.name: package.version for package in metadata.distributions(name="cnn-builder")}
