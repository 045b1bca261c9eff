"""How each part of a model is trained."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from stream_uap.attacks import hardening
from stream_uap.attacks.sparring import WARM_UP, UniversalAdversary
from stream_uap.core.errors import InputError
from stream_uap.core.progress import Progress
from stream_uap.defences.defended import build_part
from stream_uap.defences.nullify import draw_masks
from stream_uap.defences.reconstruct import Reconstructor, calibrate, fit_reconstructor
from stream_uap.defences.usual import Shield, describe_usual
from stream_uap.models.external.network import OwnNetwork
from stream_uap.models.networks.classical import Classical
from stream_uap.models.networks.network import Network
from stream_uap.models.training.fit import Plan, fit
from stream_uap.models.training.trials import Trials

GUARD_STEPS = 800  # it starts from the plain classifier


@dataclass
class PartTrainer:
    """Fills `parts`, and writes what calibration settled on into `settings`."""

    training: Trials
    validation: Trials
    arch: str
    plan: Plan
    settings: dict[str, Any]
    progress: Progress
    parts: dict[str, nn.Module] = field(default_factory=dict)
    own: OwnNetwork | None = None  # the plain classifier, from which the others start

    @cached_property
    def usual(self) -> tuple[Tensor, Tensor]:
        return describe_usual(self.training)

    def add(self, name: str) -> None:
        training, validation, task = self.training, self.validation, self.training.task
        own = self.own.copy() if self.own and name != "reconstructor" else None
        part = self.parts[name] = (own or build_part(name, task, self.arch)).to(training.device)
        if own and name == "plain":
            return
        if own:
            own.requires_grad_()
        if isinstance(part, Reconstructor):
            fit_reconstructor(part, training, validation, plan=self.plan, progress=self.progress)
            self.settings["false_rejects"] = calibrate(part, validation, self.settings["false_rejects"])
            return
        assert isinstance(part, Network)
        job = f"training the {name} classifier"
        if name == "plain":
            fit(part, training, validation, plan=self.plan, job=job, progress=self.progress)
        elif name == "nullified":
            # As in the thesis, each example keeps one mask through all epochs.
            shape = (task.n_channels, task.n_times)
            drawn = draw_masks(len(training), shape, self.settings["nullify"], self.settings["seed"])
            masks = torch.as_tensor(drawn, device=training.device)
            fit(
                part,
                training,
                validation,
                plan=self.plan,
                alter=lambda x, index: x * masks[index],
                job=job,
                progress=self.progress,
            )
        else:
            self._harden(part, guarded=name == "guarded", job=job)

    def _harden(self, network: Network, *, guarded: bool, job: str) -> None:
        training, plan = self.training, replace(self.plan, fewest=WARM_UP + 100, patience=5)
        if isinstance(network, Classical):
            raise InputError(
                f"robust and guard train by gradient descent, which {self.arch} does not; use cancel, or a network"
            )
        shield = None
        if guarded:
            shield = Shield(training.task, self.usual[1].numpy(), training.device)
            network.capturable = False  # the shield's eigendecomposition waits for the host
            network.load_state_dict(self.parts["plain"].state_dict())
            plan = replace(plan, steps=min(plan.steps, GUARD_STEPS))
        opponent = UniversalAdversary(
            training, self.settings["robust_xi"], np.random.default_rng(self.settings["seed"]), shield
        )
        loss = hardening.attacked_loss if guarded else hardening.trades_loss
        hardening.harden(
            network, training, self.validation, opponent, loss, plan=plan, job=job, progress=self.progress
        )
