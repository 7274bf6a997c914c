"""All that a training needs, checked before it starts. A training, a resumed run and a trial each run one job."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from builder.catalogue import known_names
from builder.data import Dataset
from builder.data.keeps_labels import with_settled_augmentation
from builder.data.seen import Seen
from builder.errors import InputError
from builder.plan import Plan, load_plan, make_plan
from builder.runs.folder import RESUMING_SETTINGS, RunFolder
from builder.runs.images import keep_thumbnails, own_data, without_images_of
from builder.runs.record import is_run
from builder.spec import Config
from builder.spec.overrides import Settings
from builder.support.findings import some
from builder.support.progress import Progress
from builder.training.readiness import plan_for_data, require_trainable
from builder.training.weight_sources import RunWeights, WeightSource, has_same_classes, weight_source

DataReader: TypeAlias = Callable[[Config], Dataset]


@dataclass(frozen=True)
class Job:
    plan: Plan  # with as many outputs as the data needs
    dataset: Dataset  # without the test images that the starting weights or the teacher have learned from
    start: WeightSource | None
    teacher: RunFolder | None

    @property
    def config(self) -> Config:
        return self.plan.config

    @property
    def parent(self) -> RunFolder | None:
        """The run that is fine-tuned."""
        return self.start.run if isinstance(self.start, RunWeights) else None

    @property
    def origins(self) -> list[RunFolder]:
        """The runs whose training images this one learns from, through their weights."""
        return [run for run in (self.start and self.start.run, self.teacher) if isinstance(run, RunFolder)]

    def seen(self) -> Seen:
        seen = Seen.of(self.dataset)
        for origin in self.origins:
            seen = seen.joined(origin.seen())
        return seen


def prepare_job(plan: Plan, read_data: DataReader, train_teacher: Callable[[Plan], RunFolder]) -> Job:
    """What is quickest to refuse comes first. A teacher that is only a config is trained, on the same data."""
    require_trainable(plan)
    start = weight_source(plan.config)
    if start:
        start.require_fitting(plan)
    dataset = read_data(plan.config)
    planned, teacher = plan_for_data(plan.config, dataset), plan.config.train.teacher
    config, dataset = with_settled_augmentation(planned.config, dataset)
    if start:
        config, dataset = start.settled(config, dataset)
    planned = replace(planned, config=config)
    if teacher and Path(teacher).is_file():
        trained = train_teacher(load_plan(teacher, _teacher_settings(plan.config), catalogue=known_names()))
        planned = replace(planned, config=planned.config.with_train(teacher=str(trained.folder.resolve())))
    job = Job(planned, dataset, start, _teacher_of(planned.config, dataset.classes))
    for origin in job.origins:
        dataset = without_images_of(origin, dataset, job.seen() if plan.config.data.is_public else None)
    keep_thumbnails(dataset)
    return replace(job, dataset=dataset)


def resumed_job(run: RunFolder, data: Path | str | Dataset | None, settings: Settings, progress: Progress) -> Job:
    """The job that a run began with. `data` says where its data is now, if that has moved."""
    plan = make_plan(run.config_with(None if isinstance(data, Dataset) else data, settings, RESUMING_SETTINGS))
    dataset = own_data(run, data, settings, progress)
    if run.record.status == "trained":  # only its export and its report are left
        return Job(plan, dataset, None, None)
    require_trainable(plan)
    teacher = _teacher_of(plan.config, dataset.classes)
    if run.checkpoint_file.exists():  # which makes the starting weights needless
        return Job(plan, dataset, None, teacher)
    job = Job(plan, dataset, weight_source(plan.config), teacher)
    if job.parent and run.record.parent and job.parent.weights_checksum != run.record.parent.weights:
        raise InputError(
            f"{job.parent.folder}: is no longer the run that {run.folder} started from; restore it, or train anew"
        )
    return job


def _teacher_of(config: Config, classes: tuple[str, ...]) -> RunFolder | None:
    """The run that teaches, once it is known to answer the same question."""
    folder = config.train.teacher
    if folder is None:
        return None
    if not is_run(folder):
        raise config.error("train.teacher", f"{folder} is not a run or a model")
    teacher = RunFolder.open(folder)
    teacher.require_trained()
    if not has_same_classes(teacher, config, classes):
        theirs, ours = f"{teacher.config.task} with {some(teacher.classes)}", f"{config.task} with {some(classes)}"
        raise config.error("train.teacher", f"{folder} is {theirs}, and this is {ours}; train the teacher on this data")
    return teacher


def _teacher_settings(config: Config) -> dict[str, object]:
    """What makes a teacher's config read and split the student's data, and answer the student's question."""
    assert config.head
    data = config.data.model_dump(mode="json", exclude={"resize", "normalize", "augment"})
    head = config.head.model_dump(mode="json", include={"task", "output_activation", "loss"})
    train = config.train.model_dump(mode="json", include={"class_weights", "device", "seed"}) | {"teacher": None}
    sections = {"data": data, "head": head, "train": train}
    return {f"{section}.{key}": value for section, values in sections.items() for key, value in values.items()}
