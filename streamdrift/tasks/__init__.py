"""Tasks: what kind of model a monitor watches, and so what its outputs mean."""

from streamdrift.tasks.base import Task
from streamdrift.tasks.binary import BinaryTask
from streamdrift.tasks.multiclass import MulticlassTask
from streamdrift.tasks.regression import RegressionTask

TASKS: dict[str, type[Task]] = {
    task.name: task for task in (BinaryTask, MulticlassTask, RegressionTask)
}

__all__ = ["TASKS", "Task"]
