"""The hardened classifier."""

from torch import nn

from stream_uap.core.errors import InputError
from stream_uap.defences.defence import Defence
from stream_uap.defences.robust.hardening import harden
from stream_uap.defences.training import Training
from stream_uap.models.networks.classical import Classical


class Robust(Defence):
    options = ("robust_xi",)

    def retrain(self, training: Training) -> nn.Module:
        network = training.untrained()
        if isinstance(network, Classical):
            raise InputError(
                f"robust and guard train by gradient descent, which {training.arch} does not; use cancel, or a network"
            )
        network.load_state_dict(training.classifier.state_dict())
        xi = training.settings["robust_xi"]
        harden(network, training.train, xi, plan=training.plan, job=training.job, progress=training.progress)
        return network
