"""Victims that are fitted in closed form, and not by gradient descent."""

from torch import Tensor

from stream_uap.core.errors import InputError
from stream_uap.models.networks.network import Network
from stream_uap.models.training.trials import Trials


class Solved(Network):
    budget = 0.0  # the training budget, for a victim whose undefended fit allows for one too

    def solve(self, x: Tensor, labels: Tensor, validation: Trials) -> None:
        """Fit to training trials, (trials, channels, times)."""
        raise NotImplementedError

    def harden(self, train: Trials, validation: Trials, xi: float) -> None:
        """Fit so as to withstand a budget of `xi`. It takes the place of adversarial training."""
        raise InputError(
            f"robust and guard train by gradient descent, which {type(self).__name__.lower()} does not; "
            "use cancel, or a network"
        )
