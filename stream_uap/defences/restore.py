"""From a model's arrays back to torch modules."""

import torch
from torch import nn

from stream_uap.core.defence_names import Defences
from stream_uap.core.errors import InputError
from stream_uap.core.model import Model
from stream_uap.defences.catalogue import STEPS, built_in
from stream_uap.defences.defence import Defence
from stream_uap.defences.defended import Defended
from stream_uap.defences.own.storage import restored_step
from stream_uap.models.external.network import own_network
from stream_uap.models.networks.architectures import build_network
from stream_uap.models.networks.network import Network


def restore(model: Model, defence: Defences = "none", device: torch.device | str = "cpu") -> Defended:
    """One of a stored model's defences, frozen. Its bare classifier is `.network`."""
    model = model.with_code([defence])
    *steps, classifier = names = model.parts[model.pick([defence])[0]]
    parts: dict[str, nn.Module] = {name: restore_step(model, name) for name in steps}
    parts[classifier] = restore_classifier(model, classifier)
    return Defended(model.task, names, parts).requires_grad_(False).to(device)


def differentiable(model: Model, defence: Defences, device: torch.device) -> Defended:
    if not model.has_gradients:
        raise InputError(
            "an ONNX model gives no gradients; `craft --method query` needs only its outputs. For `attack`, "
            "train a substitute with\n`stream-uap train RECORDING --like MODEL --out substitute.model.npz`, "
            "and give it as --source"
        )
    return restore(model, defence, device)


def restore_step(model: Model, part: str) -> Defence:
    if part in model.own_steps:
        return restored_step(model, part)
    if part not in STEPS:
        raise InputError(f"the model names a step {part!r} that this version lacks; train it again")
    step = built_in(part, model)
    _load(step, model, part)
    return step


def restore_classifier(model: Model, part: str) -> Network:
    with torch.random.fork_rng([]):
        network = own_network(model) if model.own else build_network(model.task, model.arch)
    _load(network, model, part)
    return network


def _load(module: nn.Module, model: Model, part: str) -> None:
    state = {name: torch.tensor(model.weight(f"{part}.{name}")) for name in module.state_dict()}
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        raise InputError(f"the model's weights do not fit {model.arch}; copy it or train it again") from error
    module.eval().requires_grad_(False)
