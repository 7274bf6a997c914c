"""Reading data, and training."""

from collections.abc import Sequence
from pathlib import Path

from builder import workflow
from builder.api.designing import Network, load, planned
from builder.api.opening import Trained
from builder.data import Dataset, dataset_for, load_dataset
from builder.data.sources.arrays import Labelled
from builder.models import Data, Run
from builder.report.display import WithoutNotes, shown_call
from builder.report.source import Reading
from builder.runs.model import TrainedModel
from builder.spec import Config
from builder.spec.overrides import Settings
from builder.support.progress import OnEpoch, Progress


def read_data(source: str | Path, *, set: Settings = (), progress: Progress | bool = True) -> Reading:
    """How a source is read and split, before any training. It imports no Keras."""
    config = load({"input": [32, 32, 3], "layers": [], "head": {}}, set, data=source).config
    with shown_call(progress) as shown:
        return Reading(config, load_dataset(config, WithoutNotes(shown)))


def train(
    model: Network,
    data: Data | None = None,
    *,
    validation: Labelled | None = None,
    test: Labelled | None = None,
    names: Sequence[str] = (),
    start_from: Trained | None = None,
    on_epoch: OnEpoch | None = None,
    out: str | Path = ".",
    set: Settings = (),
    progress: Progress | bool = True,
) -> Run:
    """Checks, trains, tests and exports. `data` is a folder, a label file, a name, (images, labels) or tf.data.

    `set` has config values by their dotted keys, such as {"train.epochs": 3}. `on_epoch` gets each epoch's figures,
    and stops the training by returning True. `validation` and `test` are split off the data unless they are given.
    """
    if on_epoch is not None and not callable(on_epoch):
        raise TypeError("on_epoch should be a function that takes an epoch's figures")
    start = start_from.location if isinstance(start_from, TrainedModel) else start_from
    plan = planned(model, set, data if isinstance(data, str | Path) else None, start)
    with shown_call(progress) as shown:

        def read(config: Config) -> Dataset:
            return dataset_for(config, data, shown, validation=validation, test=test, names=names)

        return workflow.train(plan, out, shown, dataset=read, on_epoch=on_epoch)


def resume(
    run: str | Path | Run,
    data: Data | None = None,
    *,
    validation: Labelled | None = None,
    test: Labelled | None = None,
    names: Sequence[str] = (),
    on_epoch: OnEpoch | None = None,
    set: Settings = (),
    progress: Progress | bool = True,
) -> Run:
    """Finishes an interrupted run. `data` is needed where it has moved, or was given in Python."""
    opened = run if isinstance(run, Run) else Run.open(run)
    return opened.resume(
        data, validation=validation, test=test, names=names, on_epoch=on_epoch, set=set, progress=progress
    )
