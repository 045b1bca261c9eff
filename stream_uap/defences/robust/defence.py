"""The hardened classifier."""

from torch import nn

from stream_uap.defences.defence import Defence
from stream_uap.defences.robust.hardening import harden
from stream_uap.defences.training import Training
from stream_uap.models.networks.solved import Solved


class Robust(Defence):
    options = ("robust_xi",)

    def retrain(self, training: Training) -> nn.Module:
        network, xi = training.untrained(), training.settings["robust_xi"]
        if isinstance(network, Solved):
            network.harden(training.train, training.validation, xi)
            return network
        network.load_state_dict(training.classifier.state_dict())
        harden(network, training.train, xi, plan=training.plan, job=training.job, progress=training.progress)
        return network
