"""Random nullification, x * mask: in training, at run time, or both."""

import torch
from torch import Tensor, nn

from stream_uap.defences.admit.masks import draw_masks
from stream_uap.defences.defence import Defence
from stream_uap.defences.training import Training


class Nullified(Defence):
    """As in the thesis, each training example keeps one mask through all epochs."""

    options = ("nullify",)

    def retrain(self, training: Training) -> nn.Module:
        task, settings = training.task, training.settings
        drawn = draw_masks(
            len(training.train), (task.n_channels, task.n_times), settings["nullify"], settings["seed"]
        )
        masks = torch.as_tensor(drawn, device=training.train.device)
        return training.fitted(lambda x, index: x * masks[index])


class Mask(Defence):
    """A fresh mask for each trial. A node has no torch to draw it with, so the runtime hands its own in."""

    options = ("nullify",)
    random = True

    def __init__(self, nullify: tuple[float, float]) -> None:
        super().__init__()
        self.mean, self.deviation = nullify

    def forward(self, x: Tensor) -> Tensor:
        percent = self.mean + self.deviation * torch.randn_like(x[:, :1, :1])
        return x * (torch.rand_like(x) >= percent / 100)
