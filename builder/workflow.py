"""The main job: check, train, test, export."""

import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib import import_module, metadata
from pathlib import Path

import keras

from builder.assessment import assess, compare_with_parent
from builder.data import ARRAYS, Dataset, load_dataset
from builder.data.seen import Seen
from builder.errors import BuilderError, InputError, Interrupted
from builder.model.stored import save_model
from builder.plan import Plan, make_plan
from builder.report.results import scores_line
from builder.runs.images import own_data, split_facts, without_images_of
from builder.runs.record import DataFacts, Record, is_run
from builder.runs.run import RESUMING_SETTINGS, Run, new_run_folder
from builder.spec.overrides import Settings
from builder.spec.recipe import Decision
from builder.support import files
from builder.support.interrupts import interrupts_deferred
from builder.support.progress import SILENT, Progress
from builder.support.wording import command
from builder.trained import trained_model
from builder.training.announcing import announcement
from builder.training.devices import choose_device, running_on
from builder.training.hooks import OnEpoch, standard_hooks
from builder.training.parents import require_same_parent, teacher_of
from builder.training.readiness import plan_for_data, require_room, require_trainable
from builder.training.schedules import Length, run_length
from builder.training.starting import normalization, parent_run
from builder.training.teaching import teacher_targets
from builder.training.trainer import DivergedError, Trainer

LEAST_PARAMS_TO_FREE = 1_000_000  # collecting takes a moment


def train(
    plan: Plan,
    out: Path | str = ".",
    progress: Progress = SILENT,
    *,
    dataset: Dataset | None = None,
    on_epoch: OnEpoch | None = None,
    tests: bool = True,
) -> Run:
    """Returns the finished run, which is under `out`. A `dataset` takes the place of the config's source.

    Unless it `tests`, it stops after the last epoch, and leaves a run that `resume` finishes.
    """
    require_trainable(plan)
    device = choose_device(plan)
    parent = parent_run(plan)
    dataset = dataset or load_dataset(plan.config, progress)
    seen = Seen.of(dataset)
    for origin in filter(None, (parent or _run_of_keras_file(plan), teacher_of(plan.config, dataset.classes))):
        earlier = len(dataset.findings)
        seen = seen.joined(origin.seen())
        dataset = without_images_of(origin, dataset, seen if plan.config.data.is_public else None)
        for finding in dataset.findings[earlier:]:
            progress.note(str(finding))
    plan = plan_for_data(plan.config, dataset)
    length = run_length(plan.config.train, len(dataset.train))
    require_room(plan, length, device, Path(out))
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
            splits=split_facts(dataset),
            swapped=dataset.swapped_fingerprints,
            label_names=dataset.train.collection.label_names,
        ),
        findings=[finding.shortened() for finding in dataset.findings],
        **length._replace(epochs=length.epochs + plan.config.train.fit_head)._asdict(),
    )
    _free_memory(plan)  # of a teacher that was just trained
    with running_on(device, plan.config):
        trainer = Trainer(plan, dataset, normalize, length, device, progress)
        trainer.start_weights()
        run = Run.create(Path(out), plan.config, record, seen, parent, dataset)
        with _resumable(run):
            _train_and_test(run, trainer, progress, on_epoch, tests)
    del trainer
    return _exported_and_reported(run, dataset, progress) if tests else run


def decide(run: Run, decision: Decision, dataset: Dataset, out: Path | str = ".", progress: Progress = SILENT) -> Run:
    """A new run under `out`, with the same weights and this decision rule. `dataset` is the run's own."""
    config = run.config.model_copy(update={"decision": decision})

    def fill(draft: Path) -> None:
        for file in run.folder.iterdir():
            if file.is_file() and file not in (run.checkpoint_file, run.report_file):
                files.copy(file, draft / file.name)
        copy = Run(draft, config, run.record.model_copy(deep=True, update={"exports": {}}))
        if copy.record.parent:
            copy.record.parent.path = copy.relative(run.resolved(copy.record.parent.path))
        copy.write_config(config)
        copy.record.checksums[copy.model_file.name] = copy.weights_checksum
        assess(copy, trained_model(copy), dataset, progress)
        copy.save()

    name = f"{config.name}-zoo" if run.is_shipped else config.name
    config = config.model_copy(update={"name": name})
    return _exported_and_reported(Run.open(new_run_folder(Path(out), name, fill)), dataset, progress)


def resume(
    folder: Path | str,
    progress: Progress = SILENT,
    *,
    data: Path | str | Dataset | None = None,
    settings: Settings = (),
    on_epoch: OnEpoch | None = None,
    tests: bool = True,
) -> Run:
    """Finishes an interrupted run. `data` says where its data is now, if that has moved."""
    run = Run.open(folder)
    config = run.config_with(None if isinstance(data, Dataset) else data, settings, RESUMING_SETTINGS)
    with _resumable(run):
        if run.record.status == "failed":
            raise InputError(f"{run.folder}: this run diverged, and would again; train anew with a lower rate")
        if run.is_finished and run.saved_model and run.saved_model.exists():
            progress.note(f"{run.folder} is already finished")
            return run
        dataset = own_data(run, data, settings, progress)
        if run.record.status == "training":
            record, plan = run.record, make_plan(config)
            device = choose_device(plan, began_on=record.device)
            require_trainable(plan)
            length = Length(record.epochs - config.train.fit_head, record.batch_size, record.steps_per_epoch)
            require_room(plan, length, device, run.folder)
            if device != record.device and run.checkpoint_file.exists():
                record.earlier_devices.append(record.device)
            record.device = device
            run.save()
            with running_on(device, config):
                trainer = Trainer(plan, dataset, record.data.normalize, length, device, progress)
                if not run.checkpoint_file.exists():
                    require_same_parent(run)
                    trainer.start_weights()
                _train_and_test(run, trainer, progress, on_epoch, tests)
    return _exported_and_reported(run, dataset, progress) if tests else run


@contextmanager
def _resumable(run: Run) -> Iterator[None]:
    with _naming_the_way_on(run), run.held():
        try:
            yield
        except DivergedError:
            run.record.status = "failed"
            run.save()
            raise


@contextmanager
def _naming_the_way_on(run: Run) -> Iterator[None]:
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


def _train_and_test(run: Run, trainer: Trainer, progress: Progress, on_epoch: OnEpoch | None, tests: bool) -> None:
    plan, dataset, record = trainer.plan, trainer.dataset, run.record
    for line in announcement(run, trainer):
        progress.note(line)
    teacher = teacher_of(plan.config, dataset.classes)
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
    if record.parent and is_run(str(plan.config.train.parent_run)):
        parent = Run.open(str(plan.config.train.parent_run))
        if parent.weights_checksum == record.parent.weights:
            compare_with_parent(run, parent, dataset.test, progress)
    record.status = "trained"
    run.save()


def _exported_and_reported(run: Run, dataset: Dataset, progress: Progress) -> Run:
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
    run.given_data = dataset if dataset.source == ARRAYS else None
    return run


@contextmanager
def _keeping_the_scores(run: Run, progress: Progress) -> Iterator[None]:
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


def _run_of_keras_file(plan: Plan) -> Run | None:
    """A run's model.keras has learned from that run's images, also where it is named as a file."""
    path = Path(plan.config.train.start_from or "")
    if not plan.config.train.starts_from_keras or not is_run(path.parent):
        return None
    run = Run.open(path.parent)
    return run if path.name == run.model_file.name else None


def _versions() -> dict[str, str]:
    libraries = ("keras", keras.backend.backend(), "numpy", "PIL")
    versions = {"python": platform.python_version()} | {name: import_module(name).__version__ for name in libraries}
    return versions | {package.name: package.version for package in metadata.distributions(name="cnn-builder")}
