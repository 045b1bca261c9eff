"""ADMIT's reconstructor: a denoising autoencoder that also rejects what it cannot rebuild."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from stream_uap.core.progress import Progress
from stream_uap.core.task import Task
from stream_uap.defences.defence import Defence
from stream_uap.defences.training import Training
from stream_uap.models.networks.images import as_image
from stream_uap.models.networks.network import as_maps
from stream_uap.models.training.fit import Plan, in_batches, minimise, validation_windows
from stream_uap.models.training.trials import Trials

NOISE = 0.1
FLAT = 1e-6
MOST_STRETCHES = 2048  # of each split


def _conv(inputs: int, outputs: int, activation: Callable[[], nn.Module]) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, padding=1), activation()]


def _sigmoid(inputs: int, outputs: int) -> list[nn.Module]:
    """Starts out passing the mean of its maps on, at a slope of 1 around one half.

    With the usual random start, five sigmoids shrink the picture to nothing, and training often stays there.
    """
    conv = nn.Conv2d(inputs, outputs, 3, padding=1)
    assert conv.bias is not None
    with torch.no_grad():
        conv.weight[..., 1, 1] += 4 / inputs
        conv.bias -= conv.weight.sum((1, 2, 3)) / 2
    return [conv, nn.Sigmoid()]


def _for_mnist() -> list[nn.Module]:
    """The thesis's Table 4.1."""
    return [
        *_sigmoid(1, 1), nn.AvgPool2d(2, ceil_mode=True), *_sigmoid(1, 3),
        *_sigmoid(3, 3), nn.Upsample(scale_factor=2), *_sigmoid(3, 3), *_sigmoid(3, 1),
    ]  # fmt: skip


def _for_fashion() -> list[nn.Module]:
    """The thesis's Table 4.4, but the last ReLU leaks: a plain one often dies at the start of training."""
    layers = []
    for inputs, outputs in ((1, 64), (64, 32), (32, 16)):
        layers += [*_conv(inputs, outputs, nn.ReLU), nn.MaxPool2d(2, ceil_mode=True)]
    for inputs, outputs in ((16, 16), (16, 32), (32, 64)):
        layers += [*_conv(inputs, outputs, nn.ReLU), nn.Upsample(scale_factor=2)]
    return layers + _conv(64, 1, nn.LeakyReLU)


def _for_eeg(n_channels: int) -> list[nn.Module]:
    """The same idea along time, at half the rate and with a linear output, since EEG has both signs."""
    maps = min(max(2 * n_channels, 16), 128)
    return [
        nn.Conv2d(n_channels, maps, (1, 7), stride=(1, 2), padding=(0, 3)),
        nn.ELU(),
        nn.ConvTranspose2d(maps, n_channels, (1, 8), stride=(1, 2), padding=(0, 3)),
    ]


class Reconstructor(Defence):
    """`thresholds` are the largest mean absolute error and root mean square error that it accepts.

    relative_errors: it is blind to a trial's size, since EEG waxes and wanes, and absolute errors with it.
    """

    options = ("false_rejects", "relative_errors")
    thresholds: Tensor

    def __init__(self, task: Task, arch: str, relative_errors: bool = False) -> None:
        super().__init__()
        self.relative = relative_errors
        self.image, self.shape = task.kind.image, (task.n_channels, task.n_times)
        for_images = _for_fashion if arch == "fashion" else _for_mnist
        self.layers = nn.Sequential(*(for_images() if self.image else _for_eeg(task.n_channels)))
        self.learning_rate = 2e-3 if arch == "fashion" else 3e-2 if self.image else 5e-3
        self.register_buffer("thresholds", torch.ones(2))

    def fit(self, training: Training) -> None:
        fit_reconstructor(
            self, training.train, training.validation, plan=training.plan, progress=training.progress
        )
        training.settings["false_rejects"] = calibrate(
            self, training.train, training.validation, training.settings["false_rejects"]
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The rebuilt trials, and an excess that is above 1 where either score rejects one."""
        rebuilt = self.rebuild(x)
        return rebuilt, (self.errors(x, rebuilt) / self.thresholds).amax(1)

    def rebuild(self, x: Tensor) -> Tensor:
        if not self.relative:
            return self._through(x)
        size = _sizes(x)[:, 1, None, None] + FLAT
        return size * self._through(x / size)

    def _through(self, x: Tensor) -> Tensor:
        rebuilt = self.layers(as_image(x))[:, 0] if self.image else self.layers(as_maps(x))[:, :, 0]
        return rebuilt[:, : self.shape[0], : self.shape[1]]

    def errors(self, x: Tensor, rebuilt: Tensor) -> Tensor:
        """(batch, 2): the L1 and the L2 score."""
        return _sizes(x - rebuilt) / (_sizes(x) + FLAT) if self.relative else _sizes(x - rebuilt)


def _sizes(x: Tensor) -> Tensor:
    return torch.stack((x.abs().mean((1, 2)), (x * x).mean((1, 2)).sqrt()), 1)


def fit_reconstructor(
    reconstructor: Reconstructor, train: Trials, validation: Trials, *, plan: Plan, progress: Progress
) -> None:
    def loss(index: Tensor) -> Tensor:
        x = train.crops(index)
        return mse_loss(reconstructor.rebuild(_noisy(x, train.task)), x)

    checked = validation_windows(validation).spread(512).windows()
    noisy = _noisy(checked, train.task)
    minimise(
        reconstructor,
        loss,
        lambda average: float(mse_loss(average(noisy)[0], checked)),
        trials=train,
        plan=plan if reconstructor.image else replace(plan, steps=min(plan.steps, 800)),
        learning_rate=reconstructor.learning_rate,
        job="training the reconstructor",
        progress=progress,
    )


def _noisy(x: Tensor, task: Task) -> Tensor:
    noisy = x + NOISE * torch.randn_like(x)
    return noisy.clamp(*task.bounds) if task.bounds else noisy


def calibrate(reconstructor: Reconstructor, train: Trials, validation: Trials, false_rejects: float) -> float:
    """Set both thresholds so that together they reject this share of clean windows.

    On EEG they also allow for as much drift again as lies between the two splits, as when an electrode comes loose.
    Returns the share that was used: n independent windows cannot fix one finer than 1 / n.
    """
    if reconstructor.image:
        splits, independent = [validation], len(validation)
    else:
        # One short stretch shows too little of how EEG changes, and so small an autoencoder learns nothing by heart.
        splits = [_stretches(split) for split in (train, validation)]
        independent = sum(len(split.stream) // split.task.n_times for split in splits)
    by_split = [
        in_batches(lambda x: reconstructor.errors(x, reconstructor.rebuild(x)), one) for one in splits
    ]
    by_split = [errors[errors.isfinite().all(1)] for errors in by_split]
    errors, usual = torch.cat(by_split), torch.stack([one.median(0).values for one in by_split]) + FLAT
    share = max(false_rejects, 1 / (independent + 1))
    each = errors.quantile(1 - share, dim=0).clamp(min=1e-12)
    together = (errors / each).amax(1).quantile(1 - share, interpolation="higher")
    reconstructor.thresholds.copy_(each * together * usual.amax(0) / usual.amin(0))
    return share


def _stretches(trials: Trials) -> Trials:
    """Windows all along the stream, rests included."""
    n_times = trials.task.n_times
    room = len(trials.stream) - n_times
    starts = torch.linspace(0, room, min(MOST_STRETCHES, 1 + 4 * room // n_times), dtype=torch.float64)
    return replace(trials, starts=starts.long().to(trials.device))
