"""The opponent in adversarial training. It must keep up with the network, or it teaches it little."""

import math

import torch
from torch import Tensor

from stream_uap.core.preprocess import impulse_response
from stream_uap.models.networks.network import Network
from stream_uap.models.training.trials import Trials

AT_ONCE = 4  # templates that share a batch
TEMPLATE_STEPS = 2  # for each of the network's
STEP = 0.4  # of the budget
RESTART = 0.02  # chance after each batch that a template starts again from zero, and so finds a new weakness
PER_TRIAL = 4  # one trial in this many meets a perturbation of its own
SPARED_MARGIN = 1.0  # the log-odds that it leaves to the trial's class


class Adversary:
    """Whole-trial templates that each push trials into one class, and FGSM as a stand-in for a reactive jammer.

    Whatever a template's schedule, what falls on one trial is a whole-trial template. Each class has one at either
    tap. A trial meets one whatever its own label, so it tells the network nothing. The budget grows over `warm_up`
    batches; at full strength from the start, a weak decoder gives up. All state is tensors that change in place, as
    a CUDA graph needs.
    """

    def __init__(self, trials: Trials, xi: float, warm_up: int) -> None:
        task, device = trials.task, trials.device
        self._task, self._xi, self._warm_up, n_classes = task, xi, warm_up, len(task.classes)
        self._taps = _taps(trials)
        kinds = n_classes * len(self._taps)
        count = kinds * math.ceil(AT_ONCE / kinds)
        self.templates = torch.zeros(count, task.n_channels, task.n_times, device=device)
        self._momentum = torch.zeros_like(self.templates)
        self._batches = torch.zeros((), dtype=torch.long, device=device)

    def attack(self, network: Network, x: Tensor, labels: Tensor) -> Tensor:
        """These trials under attacks on the network as it is now, which must be in evaluation mode."""
        turn = (self._batches * AT_ONCE + torch.arange(AT_ONCE, device=x.device)) % len(self.templates)
        xi = self._xi * (self._batches.add_(1) / self._warm_up).clamp(max=1)
        own = len(x) // PER_TRIAL
        templates = self._improved(network, x[: len(x) // 2 // AT_ONCE * AT_ONCE], turn, xi)
        added = torch.cat(
            (
                _fgsm(network, x[:own], labels[:own], xi),
                templates[torch.arange(own, len(x), device=x.device) % AT_ONCE],
            )
        )
        return self._bounded(x + added)

    def _improved(self, network: Network, x: Tensor, turn: Tensor, xi: Tensor) -> Tensor:
        """What the network sees of the templates whose turn it is, after a few steps, each on its own trials."""
        with torch.no_grad():
            stems = (network.stem(x) - network.stem(torch.zeros_like(x[:1]))).unflatten(0, (-1, AT_ONCE))
        targets = (turn % len(self._task.classes)).repeat(len(stems))
        values, momentum = self.templates[turn], self._momentum[turn]
        taps = self._taps[turn // len(self._task.classes) % len(self._taps)]
        for _ in range(TEMPLATE_STEPS):
            added = _through(taps, values.requires_grad_())
            logits = network.head(self._bounded(stems + network.stem(added)).flatten(0, 1))
            (gradient,) = torch.autograd.grad(_margins(logits, targets).sum(), values)
            momentum = momentum / 2 + gradient / (gradient.abs().mean((1, 2), keepdim=True) + 1e-30)
            values = (values.detach() + STEP * xi * momentum.sign()).clamp(-xi, xi)
        kept = torch.rand(AT_ONCE, 1, 1, device=x.device) >= RESTART
        self.templates.index_copy_(0, turn, values * kept)
        self._momentum.index_copy_(0, turn, momentum * kept)
        return _through(taps, values)

    def _bounded(self, x: Tensor) -> Tensor:
        """An image network's stem is the identity, so this also serves after it."""
        return x.clamp(*self._task.bounds) if self._task.bounds else x


def _taps(trials: Trials) -> Tensor:
    """The frequency response from each tap to the classifier, (taps, channels, frequencies).

    A template may come out of the band-pass larger than it went in, and the scaler amplifies it on quiet channels.
    """
    task = trials.task
    direct = torch.ones(task.n_channels, task.n_times + 1, dtype=torch.complex64, device=trials.device)
    if not trials.microvolts:
        return direct[None]
    ringing = impulse_response(task.band, task.sfreq)[: task.n_times] if task.band else [1.0]
    band_pass = torch.fft.rfft(trials.stream.new_tensor(ringing), 2 * task.n_times)
    return torch.stack((direct, trials.microvolts * trials.gains.median(0).values[:, None] * band_pass))


def _through(taps: Tensor, values: Tensor) -> Tensor:
    n = values.shape[-1]
    return torch.fft.irfft(torch.fft.rfft(values, 2 * n) * taps)[..., :n]


def _fgsm(network: Network, x: Tensor, labels: Tensor, xi: Tensor) -> Tensor:
    """A step of at most `xi` that stops short of the decision boundary.

    It knows the label and the whole trial, which no jammer does. Unchecked, it would leave a weak decoder nothing.
    """
    x = x.detach().requires_grad_()
    margins = _margins(network(x), labels)
    (gradient,) = torch.autograd.grad(margins.sum(), x)
    distances = (margins.detach() - SPARED_MARGIN) / (gradient.abs().sum((1, 2)) + 1e-30)
    return -gradient.sign() * distances.clamp(min=0).minimum(xi)[:, None, None]


def _margins(logits: Tensor, classes: Tensor) -> Tensor:
    """The log-odds of each trial's class. Unlike a cross-entropy, their gradient never fades."""
    own = classes[:, None] == torch.arange(logits.shape[1], device=logits.device)
    return logits.where(own, 0).sum(1) - logits.masked_fill(own, -math.inf).logsumexp(1)
