"""What an audit was asked for, and the crafting that its defences share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from stream_uap.attacks.request import Request
from stream_uap.core.model import Model
from stream_uap.core.recording import Recording
from stream_uap.core.schedule import STRIKE_SECONDS, STRIKES
from stream_uap.core.template import Template
from stream_uap.experiments.audit.ranking import Ranking
from stream_uap.experiments.crafter import Crafter
from stream_uap.experiments.evaluator import Evaluator
from stream_uap.experiments.train import train

# The others get the usual victim for their data.
SUBSTITUTES = {"eegnet": "shallow", "cca": "fbcca", "mnist": "fashion"}
USUAL_STEPS, SUBSTITUTE_STEPS = 120, 400
STRIKE_SPACINGS = 40  # where trials come fast, so many of them isolate a strike


@dataclass(frozen=True, kw_only=True)
class Scope:
    """What an audit was asked for. `steps` is for a template at a leading schedule; the others scale with it."""

    xi: float
    taps: Sequence[str]
    schedules: Sequence[str]
    tiers: Sequence[str]
    attacks: Sequence[str | Callable[..., Any]]
    templates: Mapping[str, Template]
    steps: int
    trials: int | None
    seed: int
    device: str

    def scaled(self, usual: int) -> int:
        return max(1, round(usual * self.steps / USUAL_STEPS))


class Attackers:
    """What the jobs of one process share: the trials, a substitute, the templates so far, and their judges."""

    def __init__(self, recording: Recording, model: Model, scope: Scope) -> None:
        self.recording, self.model, self.scope = recording, model, scope
        self.crafter = Crafter(recording, model, scope.device)
        self.craft, self.ranking, self.test = cache(self._craft), cache(self._ranking), cache(self._test)

    def __reduce__(self) -> tuple[type, tuple[Recording, Model, Scope]]:
        """A worker prepares its own."""
        return Attackers, (self.recording, self.model, self.scope)

    @cached_property
    def substitute(self) -> Model:
        task, scope = self.model.task, self.scope
        arch = SUBSTITUTES.get(self.model.arch) if task.n_times >= 47 or task.kind.image else None
        steps = min(SUBSTITUTE_STEPS, scope.scaled(SUBSTITUTE_STEPS))
        return train(
            self.crafter.recording, arch=arch, steps=steps, seed=(scope.seed + 1) % 2**32, device=scope.device
        )

    def _craft(self, request: Request, transfer: bool = False) -> Template:
        return (self.crafter.facing(self.substitute) if transfer else self.crafter).craft(request)

    def _ranking(self, defence: str) -> Ranking:
        return Ranking(self.recording, self.model, defence, self.scope.seed, self.scope.trials)

    def _test(self, defence: str) -> Evaluator:
        scope = self.scope
        return Evaluator(self.recording, self.model, defences=[defence], trials=scope.trials, seed=scope.seed)

    def request(self, tap: str, schedule: str, **more: Any) -> Request:
        task, scope = self.model.task, self.scope
        timing: dict[str, Any] = {}
        if schedule == "inside":  # a template of full length would have no room to move
            timing["size"] = (task.n_channels, max(1, task.n_times // 2))
        if schedule in STRIKES:
            spacing = float(np.median(np.diff(self.crafter.train.all_onsets, prepend=0))) / task.sfreq
            timing["every"] = max(
                min(STRIKE_SECONDS, STRIKE_SPACINGS * spacing), 4 * task.n_times / task.sfreq
            )
        usual: dict[str, Any] = {"xi": scope.xi, "steps": scope.steps, "seed": scope.seed, "labels": "true"}
        return Request(tap=tap, schedule=schedule, **usual | timing | more)
