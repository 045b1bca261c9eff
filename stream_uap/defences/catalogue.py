"""The built-in defences, each as the steps that a trial meets, in order."""

from collections.abc import Callable, Mapping

from stream_uap.core.defence_names import Defences, UserDefence, named_defences
from stream_uap.core.errors import InputError, choose
from stream_uap.core.model import Model
from stream_uap.core.speller.grid import Grid, needed
from stream_uap.core.task import Task
from stream_uap.defences.admit.nullification import Mask, Nullified
from stream_uap.defences.admit.reconstructor import Reconstructor
from stream_uap.defences.alarm.defence import Alarm
from stream_uap.defences.cancel.defence import Cancel
from stream_uap.defences.defence import Defence
from stream_uap.defences.flicker.defence import LineAlarm, LineCancel
from stream_uap.defences.flicker.rivals import Rivals
from stream_uap.defences.robust.defence import Robust
from stream_uap.defences.speller.witness import Witness
from stream_uap.models.external.files import built

STEPS: Mapping[str, Callable[..., Defence]] = {
    "reconstructor": Reconstructor,
    "mask": Mask,
    "nullified": Nullified,
    "robust": Robust,
    "cancel": Cancel,
    "alarm": Alarm,
    "witness": Witness,
    "line-alarm": LineAlarm,
    "line-cancel": LineCancel,
    "rivals": Rivals,
}
DEFENCES: Mapping[str, tuple[str, ...]] = {
    "none": (),
    "nullify-train": ("nullified",),
    "nullify-test": ("mask",),
    "nullify": ("mask", "nullified"),
    "reconstruct": ("reconstructor",),
    "admit": ("reconstructor", "nullified"),
    "admit-random": ("reconstructor", "mask", "nullified"),
    "robust": ("robust",),
    "cancel": ("cancel",),
    "guard": ("alarm", "robust"),
}
KNOWN = {**DEFENCES, "witness": ("witness",)}  # only a speller can have the witness

Step = str | UserDefence


def built_in(part: str, model: Model) -> Defence:
    """An untrained step for this model. Its constructor may also ask for `arch`, and for a setting by name."""
    return built(STEPS[part], part, model.task, {}, arch=model.arch, **model.settings)


def steps_of(
    defences: Defences | None, task: Task | None = None, *, speller: Grid | None = None
) -> dict[str, tuple[Step, ...]]:
    """For the name of each defence, its steps, as the task's paradigm has them. A speller's `guard` has the witness."""
    rows, instead = {}, task.kind.steps if task else {}
    for name, written in named_defences(defences).items():
        steps = tuple(step for one in written for step in _expanded(one, instead))
        if task and "witness" in steps:
            needed(speller, f"the defence {name}")
        elif speller and "guard" in written:
            steps += ("witness",)
        if task and task.kind.image and "cancel" in steps:
            raise InputError(f"the defence {name} needs an EEG stream; for images use guard")
        if len({step if isinstance(step, str) else step.part for step in steps}) < len(steps):
            raise InputError(f"the defence {name} holds a step twice")
        rows[name] = steps
    return rows


def _expanded(step: Step, instead: Mapping[str, tuple[str, ...]]) -> tuple[Step, ...]:
    if isinstance(step, str):
        usual = KNOWN[choose("defence", step, [*KNOWN, "MODULE:NAME"])]
        return tuple(part for one in usual for part in instead.get(one, (one,)))
    if step.name in KNOWN:
        raise InputError(f"{step.name} is a built-in defence; give yours another `name`")
    return (step,)
