"""Make a `Model` of a classifier that its user trained."""

import math
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
import torch

from stream_uap.core.arguments import as_recording, inherited, taking, verb
from stream_uap.core.defence_names import Defences
from stream_uap.core.errors import InputError, ResultWarning, choose, names_in
from stream_uap.core.files import PathLike
from stream_uap.core.model import Model
from stream_uap.core.own import LAYOUTS, OUTPUTS
from stream_uap.core.paradigms import Scaling
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import Recording
from stream_uap.defences.catalogue import steps_of
from stream_uap.defences.export import with_graphs
from stream_uap.defences.training import TrainingOptions
from stream_uap.experiments.train import train, validated
from stream_uap.models.external.files import opened
from stream_uap.models.external.probe import network_for, ports_for
from stream_uap.models.training.trials import Trials, trials_of

PROBE_TRIALS = 64
USUAL_SPREAD = (0.1, 8.0)  # normalised units; budgets and defences assume about 1
NEAR_CHANCE = 0.05

Pair = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Stated:
    """What a classifier is, or is to be, trained on; as the recording has it where None."""

    channels: str | Iterable[str] | None = None
    classes: str | Iterable[str] | None = None
    sfreq: float | None = None
    window: Pair | None = None
    band: Pair | Literal["none"] | None = None
    scaling: Scaling | None = None
    clip: float | Literal["none"] | None = None

    def applied_to(self, recording: Recording) -> Recording:
        """Who states a scaling and no clip gets none."""
        task = recording.task
        if self.sfreq is not None and not math.isclose(self.sfreq, task.sfreq):
            raise InputError(
                f"the model takes {self.sfreq:g} Hz, but the recording has {task.sfreq:g} Hz; "
                f"import it again with --resample {self.sfreq:g}"
            )
        task = task.changed(
            ch_names=self.channels and names_in(self.channels),
            classes=self.classes and names_in(self.classes),
            window=self.window,
            band=self.band,
            scaling=self.scaling,
            clip="none" if self.clip is None and self.scaling is not None else self.clip,
        )
        return recording.seen_as(task)


@dataclass(frozen=True)
class AdoptCall(TrainingOptions, Stated):
    recording: Recording | PathLike
    source: Any
    _: KW_ONLY
    weights: PathLike | None = None
    args: Mapping[str, Any] | None = None
    unpickle: bool = False
    input_gain: float = 1.0
    layout: str | None = None
    output: str | None = None
    to_save: bool = False
    defences: Defences = "none"
    reuse: Model | PathLike | None = None
    device: str = "auto"
    progress: Progress = silent


@verb
@taking(AdoptCall)
def adopt(call: AdoptCall) -> Model:
    """The defence `none` is the classifier as it came; a defence that retrains one starts from a copy of it.

    source: a `torch.nn.Module`, "MODULE:NAME", or a .pt2 or .onnx file. A module is copied, and never changed.
    weights, args: a state dict's file, and the keyword arguments of NAME.
    unpickle: let the files hold any Python object, and so run any code.
    channels ... clip: what the classifier was trained on, in its order; the recording's where None.
    input_gain: multiplies each scaled trial on its way in, for a classifier that takes microvolts or volts.
    layout, output: such as "b1ct" and "probabilities"; found by trying if None.
    to_save: refuse at once a module that works only in memory.
    The rest are as for `train`.
    """
    recording = call.applied_to(as_recording(call.recording))
    task = recording.task
    names = steps_of(call.defences, task, speller=recording.grid)
    layout = call.layout and choose("layout", call.layout, LAYOUTS)
    output = call.output and choose("output", call.output, OUTPUTS)
    inner, name = opened(
        call.source, task, weights=call.weights, arguments=call.args or {}, unpickle=call.unpickle
    )
    trials = _some_trials(recording)
    ports = ports_for(inner, name, trials, layout, output, call.input_gain)
    network = network_for(inner, name, ports, trials.windows(), to_save=call.to_save)
    own, computation = network.stored()
    arrays = {f"plain.{key}": value.numpy().copy() for key, value in network.state_dict().items()}
    settings = {"layout": own.ports.layout, "output": own.ports.output, "input_gain": own.ports.gain}
    model = Model(
        task,
        name,
        {"none": ("plain",)},
        arrays,
        {},
        recording.simulated,
        settings,
        own=own,
        computation=computation,
    )
    model = with_graphs(model, trials.windows())
    if any(run.split == "validation" and recording.labels_of(run.split).size for run in recording.runs):
        model = validated(model, recording, 0)
    for doubt in _doubts(model, trials):
        warnings.warn(doubt, ResultWarning, stacklevel=4)
    if not set(names) - {"none"}:
        return model
    return train(
        recording,
        start=model,
        defences=call.defences,
        reuse=call.reuse,
        device=call.device,
        progress=call.progress,
        **inherited(call, TrainingOptions),
    )


def _some_trials(recording: Recording) -> Trials:
    """Of the training split, unless the recording is all for testing."""
    split = "train" if any(run.split == "train" for run in recording.runs) else "all"
    trials = trials_of(recording, split, torch.device("cpu"))
    return trials.spread(min(len(trials), PROBE_TRIALS))


def _doubts(model: Model, trials: Trials) -> list[str]:
    doubts, accuracy, task = [], model.validation.get("none"), model.task
    if accuracy is not None and accuracy < 1 / len(task.classes) + NEAR_CHANCE:
        doubts.append(
            f"{model.arch} does no better than chance on validation data ({accuracy:.0%}); check its weights, "
            "and that --classes, --channels, --window, --band and --scaling are what it was trained on"
        )
    spread = float(np.median(trials.windows().std(2)))
    if not task.kind.image and spread and not USUAL_SPREAD[0] <= spread <= USUAL_SPREAD[1]:
        unit = float(f"{spread / float(trials.gains.median()):.1g}")
        gain = unit * float(trials.gains.median()) * model.settings["input_gain"]
        doubts.append(
            f"the scaled trials have a spread of {spread:.2g}, but budgets and defences assume about 1; "
            f"--scaling {unit:g} --input-gain {gain:.6g} feeds the model the same numbers"
        )
    return doubts
