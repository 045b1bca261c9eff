"""How much an attack loses when the jammer is early or late."""

from collections.abc import Iterable, Sequence

import numpy as np

from stream_uap.core.model import Model
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import Recording
from stream_uap.core.score import Summary
from stream_uap.core.template import Template
from stream_uap.experiments.evaluate import Evaluator

SHARES_OF_A_TRIAL = (0, 1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2)


def offsets(
    recording: Recording,
    model: Model,
    template: Template,
    seconds: Sequence[float] | None = None,
    *,
    defences: str | Iterable[str] | None = None,
    split: str = "test",
    trials: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> dict[float, Summary]:
    """The score at each offset in seconds; by default up to half a trial early and late, densest near zero."""
    task = model.task
    if seconds is None:
        samples = np.round(np.outer((-task.n_times, task.n_times), SHARES_OF_A_TRIAL)).astype(int)
        seconds = (np.unique(samples) / task.sfreq + template.schedule.offset).tolist()
    rig, scores = Evaluator(recording, model, defences=defences, split=split, trials=trials, seed=seed), {}
    for done, offset in enumerate(seconds, 1):
        scores[offset] = rig.score([rig.jammer(template, template.schedule.changed(offset=offset))])
        progress("scoring offsets", done, len(seconds))
    return scores
