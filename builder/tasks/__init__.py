"""One class for each task, with all that differs between them. `builder/spec/tasks.py` registers them."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from builder.tasks.base import Task


@cache
def task_named(name: str) -> "Task":
    """Imported on demand, as calculating a config needs no NumPy."""
    task: Task = import_module(f"builder.tasks.{name}").TASK
    return task
