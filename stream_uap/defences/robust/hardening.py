"""Adversarial training, behind the defences `robust` and `guard`."""

from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, kl_div

from stream_uap.core.progress import Progress, silent
from stream_uap.models.networks.network import Network
from stream_uap.models.training.fit import Plan, class_weights, minimise, validation_windows
from stream_uap.models.training.trials import Trials


class Opponent(Protocol):
    def spar(self, network: Network, x: Tensor) -> Tensor:
        """Attack these trials, having learnt from the network as it is now."""

    def attacked(self, network: nn.Module, x: Tensor) -> Tensor:
        """Attack these trials, and learn nothing from them."""


def trades_loss(clean: Tensor, attacked: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """CE(clean, label) + KL(clean ‖ attacked), as in TRADES.

    Only clean trials are held to their labels. Where robustness is out of reach the network can still be right on
    clean data, so a weak subject does not collapse to chance.
    """
    drift = kl_div(attacked.log_softmax(1), clean.log_softmax(1), log_target=True, reduction="none").sum(1)
    return cross_entropy(clean, labels, weights) + weights[labels] @ drift / weights[labels].sum()


def harden(
    network: Network,
    train: Trials,
    validation: Trials,
    opponent: Opponent,
    *,
    plan: Plan,
    job: str = "hardening",
    progress: Progress = silent,
) -> None:
    """Train against an opponent, and keep the weights that do best on validation data, clean and attacked."""
    checked = validation_windows(validation).spread(512)
    weights, checked_weights = class_weights(train), class_weights(checked)

    def step(index: Tensor) -> Tensor:
        x = train.crops(index)
        return trades_loss(*network.twins(x, opponent.spar(network, x)), train.labels[index], weights)

    @torch.no_grad()
    def validate(average: nn.Module) -> float:
        x = checked.windows()
        versions = (x, opponent.attacked(average, x))
        return sum(float(cross_entropy(average(each), checked.labels, checked_weights)) for each in versions)

    minimise(
        network,
        step,
        validate,
        trials=train,
        plan=plan,
        learning_rate=network.learning_rate,
        job=job,
        progress=progress,
    )
