"""What `open` and `train` hand out: a trained model, with all that can be done with it."""

import filecmp
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeAlias

from builder import export, inference
from builder.data import ARRAYS, Dataset, dataset_for
from builder.data.dataset import Array
from builder.data.sources.arrays import Labelled
from builder.errors import InputError
from builder.export.formats import require_writable
from builder.inference.inputs import Inputs
from builder.inference.opening import Predictors
from builder.inference.prediction import Predictions
from builder.report.display import shown_call
from builder.report.found import Found
from builder.runs.folder import RESUMING_SETTINGS, RUNS, RunFolder, new_run_folder
from builder.runs.images import own_data
from builder.runs.model import TrainedModel
from builder.runs.record import Export
from builder.spec.overrides import Settings
from builder.startup import import_keras
from builder.support.files import numbers_in
from builder.support.progress import OnEpoch, Progress
from builder.tasks.scores import Scores
from builder.training.job import resumed_job
from builder.training.pretrained import Pretrained
from builder.training.readiness import with_decision

Data: TypeAlias = str | Path | Dataset | Labelled


@dataclass(repr=False, eq=False, kw_only=True)
class Model(TrainedModel):
    """It predicts, and can be scored and exported."""

    predictors: Predictors = field(default_factory=dict, init=False, compare=False)  # loaded for earlier calls
    given_data: Dataset | None = field(default=None, compare=False)  # if it came from Python, as no path leads to it

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"predictors": {}}  # a loaded model cannot be pickled, and is loaded again when needed

    def predict(self, images: Inputs, top: int = 1) -> Predictions:
        """One prediction for each image. It takes paths, folders, bytes, Pillow images and arrays, one or many."""
        with shown_call(True) as shown:
            return Predictions.of_readable(inference.predict(self, images, top, shown, kept=self.predictors))

    def features(self, images: Inputs) -> Array:
        """A row for each image: what the output layer reads. Images that look alike have a large cosine."""
        with shown_call(False):
            return inference.features(self, images, kept=self.predictors)

    def evaluate(
        self,
        data: Data | None = None,
        *,
        names: Sequence[str] = (),
        set: Settings = (),
        progress: Progress | bool = True,
    ) -> Scores:
        """Scores the test images, or those of other data that the model has not seen."""
        with shown_call(progress) as shown:
            data = self.given_data if data is None else data
            return inference.evaluate(self, data, shown, settings=set, names=names, kept=self.predictors)

    def export(
        self,
        format: str = "savedmodel",
        *,
        data: Data | None = None,
        out: str | Path | None = None,
        features: bool = False,
        max_loss: float | None = None,
        set: Settings = (),
        progress: Progress | bool = True,
    ) -> Export:
        """Writes and verifies a savedmodel, litert, litert-int8 or onnx. The result's `path` leads to it."""
        format, model, folder = format.lower(), self, None if out is None else Path(out)
        with shown_call(progress) as shown:
            require_writable(format)
            import_keras(shown.verbose)
            if isinstance(self, Run) and self.is_shipped:
                model, folder = self.own_copy(folder or Path()), None
            images = model._data_again(data, shown)
            result = export.export(
                model,
                format,
                data=images,
                out=folder,
                max_loss=max_loss,
                features=features,
                settings=set,
                progress=shown,
            )
        return (
            result.model_copy(update={"path": str(model.resolved(result.path))}) if isinstance(model, Run) else result
        )

    def keras_model(self) -> Any:
        """The best weights, in a Keras model that takes raw pixels."""
        with shown_call(False):
            import_keras()
            from builder.trained import trained_model

            return trained_model(self)

    def _data_again(self, data: Data | None, progress: Progress, **parts: Any) -> str | Path | Dataset | None:
        """A run remembers data that was given in Python for as long as it is in memory itself."""
        if data is None or isinstance(data, str | Path):
            return data or self.given_data
        names = self.record.data.label_names if isinstance(self, Run) else self.classes
        return dataset_for(self.config, data, progress, earlier_names=names or (), **parts)


@dataclass(repr=False, eq=False)
class PretrainedModel(Pretrained, Model):
    """A zoo model with its ImageNet weights, or a Keras file as it is."""


@dataclass(repr=False)
class Run(RunFolder, Model):
    """A training and all that it left, in one folder."""

    @classmethod
    def of(cls, stored: RunFolder, dataset: Dataset) -> Self:
        return cls(
            stored.folder, stored.config, stored.record, given_data=dataset if dataset.source == ARRAYS else None
        )

    def similar(
        self,
        image: Inputs,
        top: int = 5,
        *,
        data: Data | None = None,
        set: Settings = (),
        progress: Progress | bool = True,
    ) -> Found:
        """The training images that are nearest to one image in the model's features."""
        if top < 1:
            raise InputError("`top` should be 1 or more")
        with self._with_own_data(data, set, progress) as (dataset, shown):
            wanted = self.features(image)
            if len(wanted) != 1:
                raise InputError(f"similar takes one image, and got {len(wanted):,}")
            from builder.inference import training_images

            return training_images.similar(self, dataset, wanted, top, shown)

    def audit(self, *, data: Data | None = None, set: Settings = (), progress: Progress | bool = True) -> Found:
        """Training labels that are probably wrong, the likeliest first."""
        with self._with_own_data(data, set, progress) as (dataset, shown):
            from builder.inference import training_images

            return training_images.audit(self, dataset, shown)

    def decide(
        self,
        *,
        accuracy: float | str | None = None,
        recall: float | str | None = None,
        find: str | Sequence[str] | None = None,
        familiar: float | str | None = None,
        data: Data | None = None,
        out: str | Path = ".",
        set: Settings = (),
        progress: Progress | bool = True,
    ) -> Self:
        """A new run with the same weights and a decision rule, which is chosen on the validation images."""
        goals = {"accuracy": accuracy, "recall": recall, "find": find, "familiar": familiar}
        with self._with_own_data(data, set, progress) as (dataset, shown):
            decision = with_decision(self.config, goals, self.classes).decision
            import_keras(shown.verbose)
            from builder import running

            return self.of(running.decide(self, decision, dataset, out, shown), dataset)

    def resume(
        self,
        data: Data | None = None,
        *,
        validation: Labelled | None = None,
        test: Labelled | None = None,
        names: Sequence[str] = (),
        on_epoch: OnEpoch | None = None,
        set: Settings = (),
        progress: Progress | bool = True,
    ) -> Self:
        """Finishes an interrupted run. `data` is needed where it has moved, or was given in Python."""
        with shown_call(progress) as shown:
            images = self._data_again(data, shown, validation=validation, test=test, names=names)
            return self.finish(images, set, shown, on_epoch, tests=True)

    def finish(
        self,
        data: str | Path | Dataset | None,
        settings: Settings,
        progress: Progress,
        on_epoch: OnEpoch | None,
        *,
        tests: bool,
    ) -> Self:
        """The work behind `resume`."""
        self.record = RunFolder.open(self.folder).record  # another process may have gone on with it
        self.config_with(None if isinstance(data, Dataset) else data, settings, RESUMING_SETTINGS)
        if self.record.status == "failed":
            raise InputError(f"{self.folder}: this run diverged, and would again; train anew with a lower rate")
        if self.is_finished and self.saved_model and self.saved_model.exists():
            progress.note(f"{self.folder} is already finished")
            return self
        job = resumed_job(self, data, settings, progress)
        import_keras(progress.verbose)
        from builder import running

        running.resume(self, job, progress, on_epoch, tests)
        self.given_data = job.dataset if job.dataset.source == ARRAYS else None
        return self

    def own_copy(self, out: Path) -> Self:
        """A shipped run, copied under `out` so that exports can be added to it. An earlier copy is used again."""
        # Under the plain name it would pass for the user's own latest model, with them and with TensorFlow Serving.
        config = self.config.model_copy(update={"name": f"{self.config.name}-zoo"})
        home = out / RUNS / config.name
        for number in numbers_in(home):
            model_file = home / str(number) / self.model_file.name
            if model_file.exists() and filecmp.cmp(model_file, self.model_file, shallow=False):
                return self.open(model_file.parent)
        return self.open(new_run_folder(out, config.name, lambda draft: self.copy_to(draft, config, with_exports=True)))

    @contextmanager
    def _with_own_data(
        self, data: Data | None, settings: Settings, progress: Progress | bool
    ) -> Iterator[tuple[Dataset, Progress]]:
        self.require_trained()
        with shown_call(progress) as shown:
            yield own_data(self, self._data_again(data, shown), settings, shown), shown
