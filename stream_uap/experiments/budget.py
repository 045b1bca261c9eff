"""A budget on a recording, for the verbs that hold no training trials."""

import torch

from stream_uap.core.microvolts import Xi, normalised
from stream_uap.core.recording import Recording
from stream_uap.core.task import Task
from stream_uap.models.training.trials import trials_of


def budget_on(recording: Recording, task: Task, xi: Xi) -> float:
    """`xi` in the normalised units of a model of this task."""

    def unit() -> float | None:
        return task.fixed_unit or trials_of(recording.seen_as(task), "train", torch.device("cpu")).microvolts

    return normalised(xi, recording.task, unit)
