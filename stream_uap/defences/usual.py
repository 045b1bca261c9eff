"""The canceller as training sees it: what it learns of clean data, and a stand-in that gradients pass through."""

import numpy as np
import torch
from torch import Tensor

from stream_uap.core.task import Task
from stream_uap.defences import recolour
from stream_uap.defences.cancel import MEMORY_SECONDS
from stream_uap.models.training.fit import in_batches
from stream_uap.models.training.trials import Trials

MOST_STRETCHES = 256


def describe_usual(training: Trials) -> tuple[Tensor, Tensor]:
    """The mean trial, and the covariance in each band of the whole stream, rests included."""
    task, stream = training.task, training.stream
    mean = in_batches(lambda x: x.sum(0, keepdim=True), training).sum(0) / len(training)
    n = min(len(stream), task.samples(MEMORY_SECONDS))
    stretches = stream[: len(stream) // n * n].unflatten(0, (-1, n))
    stretches = stretches[:: -(-len(stretches) // MOST_STRETCHES)].nan_to_num()
    return mean.cpu(), recolour.covariances(torch.fft.rfft(stretches, dim=1), n, task, torch).cpu()


class Shield:
    """Recolours trials as the canceller would on a stream that carries `added` throughout.

    It leaves subtraction out. No gradient helps against that; an attacker meets it by the choice of schedule.
    """

    def __init__(self, task: Task, usual_bands: np.ndarray, device: torch.device) -> None:
        self._task = task
        chance = recolour.chance_level(task.samples(MEMORY_SECONDS), task)
        self._white, self._colour, self._chance = (
            torch.as_tensor(array, device=device).double()
            for array in (*recolour.colouring(usual_bands), chance)
        )
        # The EEG's own share. Its diagonal is slightly uneven, since equal eigenvalues have no gradient.
        self._eeg = torch.linspace(0.99, 1.01, task.n_channels, device=device).diag()

    def __call__(self, attacked: Tensor, added: Tensor) -> Tensor:
        n = added.shape[-1]
        heard = recolour.covariances(torch.fft.rfft(added).mT, n, self._task, torch).double()
        power, directions = torch.linalg.eigh(self._eeg + self._white @ heard @ self._white.mT)
        matrices = recolour.correction(
            power, directions, self._chance, self._white, self._colour, self._task
        ).float()
        return torch.fft.irfft(
            recolour.corrected(torch.fft.rfft(attacked).mT, matrices, n, self._task, torch).mT, n
        )
