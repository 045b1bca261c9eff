"""What every victim looks like to the trainer and to the attacks."""

from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d

from stream_uap.core.errors import InputError
from stream_uap.core.task import Task


class Network(nn.Module):
    """(batch, channels, times) in, logits out, as `head(stem(x))`.

    The stem is affine once the weights are frozen, so stem(x + v) = stem(x) + stem(v) - stem(0): an attack
    computes it once for each trial. `front` holds the same stem layer by layer, as its paper gives it.
    """

    front: Any  # modules, usually nn.Sequential, whose layers the subclasses reach by position
    head: Any
    learning_rate = 3e-3
    capturable = True  # whether a training step fits in a CUDA graph
    options: ClassVar[tuple[str, ...]] = ()  # those of `train` that its undefended fit reads

    @classmethod
    def for_task(cls, task: Task) -> Self:
        return cls(task.n_channels, task.n_times, len(task.classes))

    def stem(self, x: Tensor) -> Tensor:
        return self.front(x[:, None])

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.stem(x))

    def plain_forward(self, x: Tensor) -> Tensor:
        """The slow, obvious form, which tests and benchmarks hold `forward` against."""
        return self.head(self.front(x[:, None].contiguous()))

    def twins(self, x: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
        """Logits for two versions of a batch that meet the same dropout, so only their difference sets them apart."""
        both = self.stem(torch.cat((x, other)))
        for layer in self.head:
            if isinstance(layer, nn.Dropout | nn.Dropout2d):
                dropped = both[: len(x), :, :1, :1] if isinstance(layer, nn.Dropout2d) else both[: len(x)]
                mask = layer(torch.ones_like(dropped))
                both = both * torch.cat((mask, mask))
            else:
                both = layer(both)
        return both[: len(x)], both[len(x) :]

    def max_norms(self) -> list[tuple[Tensor, float]]:
        """Weights whose L2 norm is capped for each output unit, with the cap."""
        return []

    @torch.no_grad()
    def constrain(self) -> None:
        for weight, most in self.max_norms():
            weight.renorm_(2, 0, most)


def as_maps(x: Tensor) -> Tensor:
    """(batch, channels, times) as (batch, channels, 1, times), in the layout that oneDNN is fastest on."""
    return x[:, :, None].contiguous(memory_format=torch.channels_last)


def merged(x: Tensor, temporal: nn.Conv2d, spatial: nn.Conv2d, norm: nn.BatchNorm2d) -> Tensor:
    """These three layers in turn, with the two convolutions as one over the channels."""
    assert temporal.bias is not None
    mixing = spatial.weight[..., 0]
    weight = mixing.transpose(1, 2) @ temporal.weight[:, 0, 0]
    bias = mixing.sum(2) @ temporal.bias
    return norm(conv2d(as_maps(x), weight[:, :, None], bias if spatial.bias is None else bias + spatial.bias))


def check_length(name: str, n_times: int, least: int) -> None:
    if n_times < least:
        raise InputError(
            f"{name} needs trials of at least {least} samples, got {n_times}; import a longer --window"
        )
