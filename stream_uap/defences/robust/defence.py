"""The hardened classifier."""

from dataclasses import replace

import numpy as np
from torch import nn

from stream_uap.defences.defence import Defence
from stream_uap.defences.robust.adversary import WARM_UP, UniversalAdversary
from stream_uap.defences.robust.hardening import harden
from stream_uap.defences.training import Training
from stream_uap.models.networks.solved import Solved


class Robust(Defence):
    options = ("robust_xi",)

    def retrain(self, training: Training) -> nn.Module:
        network, settings = training.untrained(), training.settings
        if isinstance(network, Solved):
            network.harden(training.train, training.validation, settings["robust_xi"])
            return network
        opponent = UniversalAdversary(
            training.train, settings["robust_xi"], np.random.default_rng(settings["seed"])
        )
        plan = replace(training.plan, fewest=WARM_UP + 100, patience=5)
        harden(
            network,
            training.train,
            training.validation,
            opponent,
            plan=plan,
            job=training.job,
            progress=training.progress,
        )
        return network
