"""Defences as researchers write them, one of each kind that the examples lack."""

import numpy as np
import torch
from scipy import ndimage
from torch import nn

from stream_uap import Defence


class Half(nn.Module):
    """A plain module, with a name that modules also have as a method."""

    def __init__(self, n_channels):
        super().__init__()
        self.mix = nn.Conv1d(n_channels, n_channels, 1, bias=False)
        self.mix.weight.data = torch.eye(n_channels)[..., None] / 2

    def forward(self, x):
        return self.mix(x)


class Rounded(nn.Module):
    def forward(self, x):
        return (4 * x).round() / 4


class Blurred(Defence):
    """NumPy passes no gradient, and what it learns is a plain array."""

    def fit(self, training):
        self.spread = training.train.windows().std((0, 2)).numpy()[:, None]

    def forward(self, x):
        return ndimage.gaussian_filter1d(x.numpy(), 1.0) / self.spread


class Flipped(Defence):
    """Gradients that passed straight through it would point the wrong way."""

    def push(self, samples):
        return -samples


class Mixup(Defence):
    def retrain(self, training):
        return training.fitted(lambda x, index: 0.9 * x + 0.1 * x.flip(0))


class Unkeyed(nn.Module):
    def forward(self, x):
        return x + torch.tensor(np.random.default_rng().normal(size=x.shape), dtype=x.dtype)


class Batched(nn.Module):
    def forward(self, x):
        return x - x.mean(0)


class Cropped(nn.Module):
    def forward(self, x):
        return x[..., ::2]


class Forgetful(Defence):
    def push(self, samples):
        return samples - samples.mean(0)


class Unstorable(Defence):
    def fit(self, training):
        self.learnt = {"mean": training.train.windows().mean(0).numpy()}

    def forward(self, x):
        return x.numpy() - self.learnt["mean"]


class Guard(Rounded):
    pass


class Idle(Defence):
    pass
