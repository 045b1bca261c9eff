"""EEGNet (Lawhern et al., 2018), as the attack paper's authors configured it."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d

from stream_uap.models.networks.network import Network, as_maps, check_length


class SameConv(nn.Conv2d):
    """A temporal convolution of even length that keeps the number of samples."""

    def __init__(self, inputs: int, outputs: int, taps: int) -> None:
        super().__init__(inputs, outputs, (1, taps), groups=inputs, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return _same_conv(x, self.weight)


def _same_conv(x: Tensor, taps: Tensor, bias: Tensor | None = None, *, by_fft: bool = False) -> Tensor:
    # A leading zero tap makes the padding symmetric, which spares a copy of the signal.
    padded = torch.cat((0 * taps[..., :1], taps), 3)
    return _LongConv.apply(x, padded, bias) if by_fft else _centred_conv(x, padded, bias)


def _centred_conv(x: Tensor, taps: Tensor, bias: Tensor | None = None) -> Tensor:
    return conv2d(x, taps, bias, padding=(0, int(taps.shape[-1]) // 2), groups=int(x.shape[1]))


class _LongConv(torch.autograd.Function):
    """`_centred_conv`, with the taps' gradient by FFT. On a CPU, oneDNN's takes half of a training step."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, taps: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, taps)
        return _centred_conv(x, taps, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (x, taps), (gradient,) = ctx.saved_tensors, gradients
        half = taps.shape[-1] // 2
        n = 64 * (1 + (x.shape[-1] + half) // 64)
        lags = torch.fft.irfft((torch.fft.rfft(x, n) * torch.fft.rfft(gradient, n).conj()).sum(0), n)
        of_taps = lags.roll(half, -1)[:, None, :, : taps.shape[-1]]
        return _centred_conv(gradient, taps.flip(3)), of_taps, gradient.sum((0, 2, 3))


class EEGNet(Network):
    learning_rate = 1e-2

    def __init__(self, n_channels: int, n_times: int, n_classes: int) -> None:
        super().__init__()
        check_length("EEGNet", n_times, 32)
        self.front = nn.Sequential(
            SameConv(1, 8, 64),
            nn.BatchNorm2d(8),
            nn.Conv2d(8, 16, (n_channels, 1), groups=8, bias=False),
            nn.BatchNorm2d(16),
        )
        self.head = nn.Sequential(
            nn.ELU(),
            nn.AvgPool2d((1, 4)),
            nn.Dropout2d(0.5),
            SameConv(16, 16, 16),
            nn.Conv2d(16, 16, 1, bias=False),
            nn.BatchNorm2d(16),
            nn.ELU(),
            nn.AvgPool2d((1, 8)),
            nn.Dropout2d(0.5),
            nn.Flatten(),
            nn.Linear(16 * (n_times // 32), n_classes),
        )

    def stem(self, x: Tensor) -> Tensor:
        """The two filters commute: spatial first leaves 16 signals to convolve, not 8 for each channel.

        The first batch norm acts through its stored statistics even in training, since the second undoes it.
        """
        temporal, first, spatial, second = self.front
        scale = first.weight * (first.running_var + first.eps).rsqrt()
        shift = first.bias - first.running_mean * scale
        mixing = spatial.weight.transpose(1, 2)
        taps = (temporal.weight * scale[:, None, None, None]).expand(-1, 2, -1, -1).reshape(16, 1, 1, 64)
        bias = (mixing.reshape(8, 2, -1).sum(2) * shift[:, None]).flatten()
        return second(_same_conv(conv2d(as_maps(x), mixing), taps, bias, by_fft=self.training and x.is_cpu))

    def max_norms(self) -> list[tuple[Tensor, float]]:
        return [(self.front[2].weight, 1.0), (self.head[-1].weight, 0.25)]
