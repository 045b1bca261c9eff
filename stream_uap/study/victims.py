"""How a victim job gets its model: from an architecture of ours, a user's class, or a user's file."""

import warnings
from dataclasses import replace
from typing import Any

from stream_uap.core.errors import ResultWarning
from stream_uap.core.model import Model, load_model
from stream_uap.core.recording import Recording
from stream_uap.experiments.adopt import adopt
from stream_uap.experiments.train import train
from stream_uap.models.external.untrained import trained
from stream_uap.models.training.device import pick_device
from stream_uap.study.design import is_file, is_our_file
from stream_uap.study.own import OwnWork


def victim(
    recording: Recording, options: dict[str, Any], base: Model | None, own: OwnWork, device: str
) -> Model:
    """base: the same network with the study's usual training, whose parts need not be trained again."""
    training: dict[str, Any] = options | {"device": device, "reuse": base}
    arch = training.pop("arch")
    if is_our_file(arch):
        return load_model(own.file(arch))
    if is_file(arch) or ":" in arch:
        model = train(recording, start=base or _adopted(recording, options, own, device), **training)
    else:
        model = train(recording, arch=arch, **training)
    return replace(model, code={})  # each job imports a user's defences afresh


def _adopted(recording: Recording, options: dict[str, Any], own: OwnWork, device: str) -> Model:
    arch = options["arch"]
    # The tables show a clean score at chance.
    with warnings.catch_warnings(action="ignore", category=ResultWarning):
        if is_file(arch):
            return adopt(recording, own.file(arch), to_save=True)
        module, ports = trained(arch, recording, options.get("steps"), options["seed"], pick_device(device))
        return adopt(recording, module, layout=ports.layout, output=ports.output, to_save=True)
