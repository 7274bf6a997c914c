"""What happens after each epoch. The loop calls these in turn, and knows none of them."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from builder.runs.folder import RunFolder
from builder.support.progress import OnEpoch, Progress
from builder.training.checkpoint import Checkpoint

Hook: TypeAlias = Callable[[Checkpoint], None]  # it ends the training by setting `is_stopped`

MOST_EPOCH_LINES = 30


@contextmanager
def standard_hooks(
    run: RunFolder, growing_epochs: int, progress: Progress, on_epoch: OnEpoch | None
) -> Iterator[list[Hook]]:
    """The checkpoint comes after patience, whose verdict it keeps, and before all that could fail."""
    train = run.config.train
    hooks: list[Hook] = []
    with ExitStack() as to_close:
        if train.patience:
            hooks.append(partial(_lose_patience, train.patience, growing_epochs, progress))
        hooks.append(partial(_save, run))
        if train.tensorboard:
            from tensorboard.summary import Writer  # an extra; its own writer works under any backend

            writer = to_close.enter_context(closing(Writer(str(run.folder / "tensorboard"))))
            hooks.append(partial(_log_to_tensorboard, writer))
        hooks.append(partial(_show, run.record.epochs, progress))
        if on_epoch:
            hooks.append(partial(_ask, on_epoch, run))
        yield hooks


def _lose_patience(patience: int, growing_epochs: int, progress: Progress, checkpoint: Checkpoint) -> None:
    if len(checkpoint.history) - max(checkpoint.best_epoch, growing_epochs) >= patience:
        progress.note(f"Stopped early: no epoch has been better than epoch {checkpoint.best_epoch}")
        checkpoint.is_stopped = True


def _save(run: RunFolder, checkpoint: Checkpoint) -> None:
    checkpoint.save(run.checkpoint_file)
    run.write_history(checkpoint.history)


def _log_to_tensorboard(writer: Any, checkpoint: Checkpoint) -> None:
    row = checkpoint.history[-1]
    for name in row.keys() - {"epoch"}:
        writer.add_scalar(name, row[name], step=int(row["epoch"]))
    writer.flush()


def _show(epochs: int, progress: Progress, checkpoint: Checkpoint) -> None:
    row, epoch = checkpoint.history[-1], len(checkpoint.history)
    progress.curves(checkpoint.history, epochs)
    if epoch % math.ceil(epochs / MOST_EPOCH_LINES) == 0 or epoch == epochs:
        shown = [name for name in row if name.startswith(("loss", "train", "validation"))]
        figures = "  ".join(f"{name.replace('_', ' ')} {row[name]:.4f}" for name in shown)
        progress.note(f"Epoch {epoch:>{len(str(epochs))}}/{epochs}  {figures}  {row['seconds']:.1f} s")


def _ask(on_epoch: OnEpoch, run: RunFolder, checkpoint: Checkpoint) -> None:
    answer = on_epoch(dict(checkpoint.history[-1]))
    if isinstance(answer, bool | np.bool_) and answer:  # and not the count that a `write` returns
        checkpoint.is_stopped = True
        _save(run, checkpoint)
