"""Trains a user's architecture from scratch, in the loop that trains ours."""

from dataclasses import replace

import torch
from torch import nn

from stream_uap.core.chunk import UNLABELLED
from stream_uap.core.own import Ports
from stream_uap.core.recording import Recording
from stream_uap.models.external.files import opened
from stream_uap.models.external.network import OwnNetwork
from stream_uap.models.external.probe import ports_for
from stream_uap.models.training.device import seeded
from stream_uap.models.training.fit import Plan, fit
from stream_uap.models.training.trials import trials_of

PROBE_TRIALS = 8


def trained(
    source: str, recording: Recording, steps: int | None, seed: int, device: torch.device
) -> tuple[nn.Module, Ports]:
    """The module that MODULE:NAME builds, fitted on the training split, and how it is fed and read."""
    train, validation = (trials_of(recording, split, device).labelled() for split in ("train", "validation"))
    some = trials_of(recording, "validation", torch.device("cpu")).spread(PROBE_TRIALS)
    with seeded(seed, device):
        module, name = opened(source, recording.task, weights=None, arguments={}, unpickle=False)
        assert isinstance(module, nn.Module)
        # Without labels, the luck of untrained weights cannot favour a layout.
        unlabelled = replace(some, labels=torch.full_like(some.labels, UNLABELLED))
        ports = ports_for(module, name, unlabelled, layout=None, output=None, gain=1.0)
        learnt = [weight for weight in module.parameters() if weight.requires_grad]
        network = OwnNetwork(module, ports, name).to(device)
        for weight in learnt:
            weight.requires_grad_()
        fit(network, train, validation, plan=Plan.for_trials(train, steps))
    return module.cpu(), ports
