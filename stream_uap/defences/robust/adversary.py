"""The opponent in adversarial training: universal perturbations that keep learning while the network does."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from stream_uap.attacks.injection import Form, Injection, Landing
from stream_uap.core.schedule import Schedule
from stream_uap.models.networks.network import Network
from stream_uap.models.training.trials import Trials

SCHEDULES = ("loop", "locked")
AT_ONCE = 4  # templates that share a batch
PLACEMENTS = 128
STEP = 0.25  # of the budget
WARM_UP = 200  # steps
RESTART = 0.01  # chance in each of its steps that a template starts again from zero


class UniversalAdversary:
    """One template for each class and schedule, each pushing trials into its class.

    A trial meets a template whatever its own label, so the perturbation tells the network nothing about it.
    All state is tensors that change in place, which lets a training step be captured in a CUDA graph.
    """

    def __init__(self, trials: Trials, xi: float, rng: np.random.Generator) -> None:
        task, device = trials.task, trials.device
        self._task, self._xi, n_classes = task, xi, len(task.classes)
        forms = [Form(task, task.n_channels, task.n_times, "fixed", Schedule(name)) for name in SCHEDULES]
        landings = [
            Injection(form, trials).land(rng.integers(len(trials), size=PLACEMENTS), rng) for form in forms
        ]
        self._injection = Injection(forms[0], trials)
        self._landings = Landing(*(torch.cat(parts) for parts in zip(*landings, strict=True)))
        self._count = len(forms) * n_classes
        self.values = torch.zeros(task.n_channels, self._count, task.n_times, device=device)
        self._momentum = torch.zeros_like(self.values)
        self._steps = torch.zeros((), dtype=torch.long, device=device)

    def _meet(self, x: Tensor, values: Tensor, which: Tensor) -> Tensor:
        schedule = which // len(self._task.classes)
        drawn = schedule * PLACEMENTS + torch.randint(PLACEMENTS, which.shape, device=x.device)
        landing = Landing(*(part[drawn] for part in self._landings))
        landing = landing._replace(column=landing.column + self._task.n_times * which[:, None])
        added = self._injection.render(values.flatten(1), landing)
        attacked = x + added
        return attacked.clamp(*self._task.bounds) if self._task.bounds else attacked

    def attacked(self, network: nn.Module, x: Tensor) -> Tensor:
        """These trials under the templates as they stand."""
        attacked = torch.empty_like(x)
        for which in range(min(len(x), self._count)):
            group = x[which :: self._count]
            attacked[which :: self._count] = self._meet(
                group, self.values, self._steps.new_full((len(group),), which)
            )
        return attacked

    def spar(self, network: Network, x: Tensor) -> Tensor:
        """Improve a few templates against the network as it is now, and return the trials under them."""
        turn = (self._steps * AT_ONCE + torch.arange(len(x), device=x.device) % AT_ONCE) % self._count
        values = self.values.detach().requires_grad_()
        loss = cross_entropy(network.eval()(self._meet(x, values, turn)), turn % len(self._task.classes))
        gradient = torch.autograd.grad(loss, values)[0]
        network.train()
        size = gradient.abs().mean((0, 2), keepdim=True)
        active = (size > 0).float()
        self._momentum.mul_(1 - 0.5 * active).add_(gradient / (size + 1e-30))
        self._steps += 1
        # The budget grows over the first steps; at full strength from the start, a weak decoder gives up.
        xi = self._xi * (self._steps / WARM_UP).clamp(max=1)
        self.values.sub_(self._momentum.sign() * active * (STEP * xi))
        self.values.copy_(self.values.maximum(-xi).minimum(xi))
        attacked = self._meet(x, self.values, turn)
        self.values.mul_(torch.rand_like(active) >= RESTART * active)
        return attacked
