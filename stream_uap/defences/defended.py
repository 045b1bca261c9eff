"""A defence's work on one trial as a torch module: attackers differentiate it, and the runtime gets its export."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from stream_uap.core.errors import InputError
from stream_uap.core.model import Model
from stream_uap.core.task import Task
from stream_uap.defences.catalogue import Defence, defence_for
from stream_uap.defences.reconstruct import Reconstructor
from stream_uap.models.external.network import own_network
from stream_uap.models.networks.architectures import build_network
from stream_uap.models.networks.network import Network


class Defended(nn.Module):
    """Gives logits, and an excess that is above 1 for a rejected trial. Like a network it has a stem and a head."""

    def __init__(self, defence: Defence, parts: Mapping[str, nn.Module]) -> None:
        super().__init__()
        self.defence = defence
        for name in defence.parts:
            self.add_module(name, parts[name])
        self.eval()

    @property
    def network(self) -> Network:
        network = self.get_submodule(self.defence.classifier)
        assert isinstance(network, Network)
        return network

    @property
    def _bare(self) -> bool:
        return not (self.defence.reconstruct or self.defence.mask or self.defence.cancel)

    def stem(self, x: Tensor) -> Tensor:
        return self.network.stem(x) if self._bare else x

    def head(self, x: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        excess = x.new_zeros(x.shape[0])
        if self._bare:
            return self.network.head(x), excess
        if self.defence.reconstruct:
            assert isinstance(self.reconstructor, Reconstructor)
            rebuilt = self.reconstructor(x)
            x, excess = rebuilt, self.reconstructor.excess(x, rebuilt)
        return self.network(x if mask is None else x * mask), excess

    def forward(self, x: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return self.head(self.stem(x), mask)

    def on_arrays(self, feed: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """What its ONNX graph would give."""
        return [output.detach().numpy() for output in self(*map(torch.tensor, feed.values()))]


def build_part(name: str, task: Task, arch: str) -> nn.Module:
    return Reconstructor(task, arch) if name == "reconstructor" else build_network(task, arch)


def restore(model: Model, defence: str = "none", device: torch.device | str = "cpu") -> Defended:
    """One of a stored model's defences, frozen. Its bare classifier is `.network`."""
    if not model.has_gradients:
        raise InputError(
            "an ONNX model gives no gradients, so attack it by transfer. Train a substitute with "
            "`stream-uap train RECORDING --like MODEL --out substitute.model.npz`,\nthen give that to `craft` as "
            "--model, or to `attack` as --source; `stream-uap audit` does all this itself"
        )
    spec = defence_for(model.pick([defence])[0], model.task)
    with torch.random.fork_rng([]):
        parts = {
            name: own_network(model)
            if model.own and name != "reconstructor"
            else build_part(name, model.task, model.arch)
            for name in spec.parts
        }
    defended = Defended(spec, parts)
    try:
        defended.load_state_dict({name: torch.tensor(model.weight(name)) for name in defended.state_dict()})
    except RuntimeError as error:
        raise InputError(f"the model's weights do not fit {model.arch}; copy it or train it again") from error
    return defended.requires_grad_(False).to(device)
