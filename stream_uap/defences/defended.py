"""A defence's steps and its classifier as one torch module. The runtime gets its export, and attackers its view."""

from collections.abc import Iterable, Mapping
from math import prod

import numpy as np
import torch
from torch import Tensor, nn

from stream_uap.attacks.victim import Response
from stream_uap.core.task import Task
from stream_uap.defences.admit.nullification import Mask
from stream_uap.defences.defence import Defence
from stream_uap.defences.speller.witness import Witness
from stream_uap.models.networks.network import Network


class Defended(nn.Module):
    """`forward` is what runs on a trial that has been cut. The rest makes it a `Victim`, which attackers see."""

    def __init__(self, task: Task, names: Iterable[str], parts: Mapping[str, nn.Module]) -> None:
        super().__init__()
        for name in names:
            self.add_module(name, parts[name])
        self.n_times, self.votes = task.n_times, prod(step.votes for step in self.steps)
        self._trial_shape = task.n_channels, task.n_times
        self.lead = sum(task.samples(step.memory) for step in self.steps if step.does("push"))
        self.streams = any(step.does("stream_surrogate") for step in self.steps)
        self.bare = not self.streams and not any(step.does("forward") for step in self.steps)
        self.noisy = self.votes == 1 and any(step.random for step in self.steps)
        self.capturable = not self.streams and all(
            getattr(part, "capturable", True) for part in self.children()
        )
        self.has_witness = any(isinstance(step, Witness) for step in self.steps)
        self.eval()

    @property
    def steps(self) -> list[Defence]:
        return [part for part in self.children() if isinstance(part, Defence)]

    @property
    def network(self) -> Network:
        return next(part for part in self.children() if isinstance(part, Network))

    def detects(self) -> bool:
        """Whether it may reject a trial. Ask it on the CPU."""
        return self.respond(torch.zeros(1, *self._trial_shape)).excess is not None

    def forward(self, x: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        logits, excess = self.respond(x, mask=mask)
        return logits, x.new_zeros(x.shape[0]) if excess is None else excess

    def on_arrays(self, feed: Mapping[str, np.ndarray], key: int) -> list[np.ndarray]:
        """What its ONNX graph would give. `key` fixes its random draws."""
        with torch.random.fork_rng([]), torch.no_grad():
            torch.default_generator.manual_seed(key)
            return [output.numpy() for output in self(*map(torch.tensor, feed.values()))]

    def stem(self, x: Tensor) -> Tensor:
        return self.network.stem(x) if self.bare else x

    def head(self, x: Tensor, added: Tensor | None = None) -> Response:
        if self.bare:
            return Response(self.network.head(x), None)
        return self.respond(self.streamed(x, added), surrogate=True)

    def flash_scores(self, x: Tensor, added: Tensor, target: int) -> tuple[Tensor, Tensor | None]:
        """What a speller's decoder sums (see `FlashScorer`)."""
        if not self.has_witness:
            logits, excess = self.head(self.stem(x), added)
            return logits[:, [target]] - logits[:, [1 - target]], excess
        x = self.streamed(x, added)
        witness = next(step for step in self.steps if isinstance(step, Witness))
        return witness.scores(x), None if self.bare else self.respond(x, surrogate=True).excess

    def streamed(self, x: Tensor, added: Tensor | None) -> Tensor:
        """The trials that the stream stages leave of these windows."""
        for step in self.steps:
            x = step.stream_surrogate(x, torch.zeros_like(x[:1]) if added is None else added)
        return x[..., -self.n_times :] if self.lead else x  # even a whole slice copies its gradient

    def respond(self, x: Tensor, *, mask: Tensor | None = None, surrogate: bool = False) -> Response:
        x, excess = x.repeat(self.votes, 1, 1) if self.votes > 1 else x, None
        for step in self.steps:
            if mask is not None and isinstance(step, Mask):
                x = x * mask
            elif isinstance(made := step.surrogate(x) if surrogate else step(x), Tensor):
                x = made
            else:
                x, excess = made[0], made[1] if excess is None else excess.maximum(made[1])
        logits = self.network(x)
        if self.votes > 1:
            logits = logits.log_softmax(1).unflatten(0, (self.votes, -1)).logsumexp(0)
            excess = None if excess is None else excess.unflatten(0, (self.votes, -1)).mean(0)
        return Response(logits, excess)
