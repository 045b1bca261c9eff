"""A linear decoder of evoked responses, trained for the worst that a budget allows.

Within an L∞ budget xi, the lead of class y over class k falls by exactly xi * |w_y - w_k|₁. So the loss
cross_entropy(logit_k + xi * |w_y - w_k|₁) is convex, and bounds what any attacker can do.
"""

from typing import Self

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from stream_uap.core.task import Task
from stream_uap.models.networks.solved import Solved
from stream_uap.models.training.trials import Trials

BLOCKS_PER_SECOND = 50
RIDGES = (1.0, 0.1, 0.01, 0.001)  # validation picks one
SMOOTHING = 1e-3  # rounds the corner of |w| for L-BFGS


class Linear(Solved):
    """Logistic regression on the means of blocks of 20 ms."""

    options = ("robust_xi",)

    def __init__(self, n_channels: int, n_times: int, n_classes: int, block: int = 1) -> None:
        super().__init__()
        self.front = nn.AvgPool2d((1, block))
        self.head = nn.Sequential(nn.Flatten(), nn.Linear(n_channels * (n_times // block), n_classes))

    @classmethod
    def for_task(cls, task: Task) -> Self:
        block = min(task.n_times, max(1, task.samples(1 / BLOCKS_PER_SECOND)))
        return cls(task.n_channels, task.n_times, len(task.classes), block)

    def solve(self, x: Tensor, labels: Tensor, validation: Trials) -> None:
        self._fit(x, labels, validation, self.budget)

    def harden(self, train: Trials, validation: Trials, xi: float) -> None:
        self._fit(train.windows(), train.labels, validation, xi)

    def _fit(self, x: Tensor, labels: Tensor, validation: Trials, xi: float) -> None:
        train, held_out = (
            (self.stem(windows).flatten(1).detach().double().cpu(), y.cpu())
            for windows, y in ((x, labels), (validation.windows(), validation.labels))
        )
        layer = self.eval().requires_grad_(False).head[-1]
        fits = [torch.zeros(layer.out_features, layer.in_features + 1, dtype=torch.float64)]
        for ridge in RIDGES:
            fits.append(_minimised(fits[-1], *train, xi, ridge))
        best = min(fits[1:], key=lambda fit: float(_worst_loss(fit, *held_out, xi)))
        layer.load_state_dict({"weight": best[:, :-1], "bias": best[:, -1]})


def _worst_loss(fit: Tensor, features: Tensor, labels: Tensor, xi: float) -> Tensor:
    """`fit` is (classes, features + 1): the weights, then the bias. The classes count equally."""
    weight, bias = fit[:, :-1], fit[:, -1]
    reach = xi * (((weight[:, None] - weight).square() + SMOOTHING**2).sqrt() - SMOOTHING).sum(2)
    shares = torch.bincount(labels, minlength=len(fit)).clamp(min=1).double()
    return cross_entropy(features @ weight.T + bias + reach[labels], labels, 1 / shares)


def _minimised(start: Tensor, features: Tensor, labels: Tensor, xi: float, ridge: float) -> Tensor:
    @torch.enable_grad()
    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        fit = torch.tensor(flat.reshape(start.shape), requires_grad=True)
        loss = _worst_loss(fit, features, labels, xi) + ridge * fit[:, :-1].square().sum()
        return loss.item(), torch.autograd.grad(loss, fit)[0].numpy().ravel()

    found = minimize(loss_and_gradient, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 200})
    return torch.from_numpy(found.x).view(start.shape)
