"""Adversarial training, behind the defences `robust` and `guard`."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, kl_div

from stream_uap.core.progress import Progress, silent
from stream_uap.defences.robust.adversary import Adversary
from stream_uap.defences.robust.variations import variations_of
from stream_uap.models.networks.network import Network
from stream_uap.models.training.fit import Plan, minimise
from stream_uap.models.training.trials import Trials

STEPS = 1200  # or a third of the plain classifier's, if that is more
WARM_UP = 0.15  # share of the steps over which the budget grows
COOLING = 0.3  # and over which the learning rate falls
EVOKED_RATE = 1.5  # times the architecture's own
DRIFT_WEIGHT = 2.2  # more costs clean accuracy, and gains none under attack


def attacked_loss(clean: Tensor, attacked: Tensor, labels: Tensor) -> Tensor:
    return cross_entropy(attacked, labels) + 0.3 * cross_entropy(clean, labels)


def trades_loss(clean: Tensor, attacked: Tensor, labels: Tensor) -> Tensor:
    """CE(clean, label) + DRIFT_WEIGHT KL(clean ‖ attacked), as in TRADES, for evoked waves.

    There a template shifts every trial's score alike. The pair measures that shift without the trial's own noise.
    """
    drift = kl_div(attacked.log_softmax(1), clean.log_softmax(1), log_target=True, reduction="batchmean")
    return cross_entropy(clean, labels) + DRIFT_WEIGHT * drift


def harden(
    network: Network,
    trials: Trials,
    xi: float,
    *,
    plan: Plan,
    job: str = "hardening",
    progress: Progress = silent,
) -> None:
    """Go on training a classifier against an adversary, and leave it frozen.

    The last weights are kept. To stop early would take a fresh attacker at each check, since the adversary's own
    templates flatter the network, and more validation trials than most recordings have.
    """
    steps = min(plan.steps, max(STEPS, plan.steps // 3))
    adversary = Adversary(trials, xi, max(1, round(WARM_UP * steps)))
    varied, balanced = variations_of(trials), _balanced(trials.labels)
    criterion, rate = (trades_loss, EVOKED_RATE) if trials.task.kind.evoked else (attacked_loss, 1.0)

    def loss(slots: Tensor) -> Tensor:
        index = balanced[slots]
        x, labels = varied(index), trials.labels[index]
        attacked = adversary.attack(network.eval(), x, labels)
        return criterion(*network.train().twins(x, attacked), labels)

    some = trials.spread(plan.batch)
    minimise(
        network,
        loss,
        lambda average: float(cross_entropy(average(some.windows()), some.labels)),
        trials=trials.take(balanced.cpu().numpy()),
        plan=replace(plan, steps=steps, fewest=steps, cooling=round(COOLING * steps)),
        learning_rate=rate * network.learning_rate,
        job=job,
        progress=progress,
    )


def _balanced(labels: Tensor) -> Tensor:
    """The indices of all trials, with those of the rarer classes repeated until the classes are equal."""
    y = labels.cpu().numpy()
    most = np.bincount(y).max()
    index = np.concatenate([np.resize(np.flatnonzero(y == k), most) for k in np.unique(y)])
    return torch.as_tensor(index, device=labels.device)
