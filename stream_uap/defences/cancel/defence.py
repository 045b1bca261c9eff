"""What the canceller learns of clean data, and the stand-in for it that gradients pass through."""

from functools import cached_property

import torch
from torch import Tensor

from stream_uap.core.task import Task
from stream_uap.defences.cancel import recolour
from stream_uap.defences.cancel.stream import MEMORY_SECONDS, Canceller
from stream_uap.defences.defence import Defence
from stream_uap.defences.training import Training
from stream_uap.models.training.fit import in_batches

MOST_STRETCHES = 256


class Cancel(Defence):
    """
    usual_trial: the mean training trial.
    usual_bands: the covariance in each band of the whole training stream, rests included.
    """

    stage = Canceller
    usual_trial: Tensor
    usual_bands: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task, n_bands = task, len(recolour.bands(task.n_times, task))
        self.register_buffer("usual_trial", torch.zeros(task.n_channels, task.n_times))
        self.register_buffer("usual_bands", torch.zeros(n_bands, task.n_channels, task.n_channels))

    def fit(self, training: Training) -> None:
        trials, stream = training.train, training.train.stream
        self.usual_trial = in_batches(lambda x: x.sum(0, keepdim=True), trials).sum(0) / len(trials)
        n = min(len(stream), self.task.samples(MEMORY_SECONDS))
        stretches = stream[: len(stream) // n * n].unflatten(0, (-1, n))
        stretches = stretches[:: -(-len(stretches) // MOST_STRETCHES)].nan_to_num()
        self.usual_bands = recolour.covariances(torch.fft.rfft(stretches, dim=1), n, self.task, torch)

    @cached_property
    def _baseline(self) -> list[Tensor]:
        chance = recolour.chance_level(self.task.samples(MEMORY_SECONDS), self.task)
        arrays = (chance, *recolour.colouring(self.usual_bands.cpu().numpy()))
        return [torch.as_tensor(array, device=self.usual_bands.device).double() for array in arrays]

    def stream_surrogate(self, x: Tensor, added: Tensor) -> Tensor:
        """Recolours trials as the canceller would on a stream that carries `added` throughout.

        It leaves subtraction out. No gradient helps against that; an attacker meets it by the choice of schedule.
        """
        task, n, (chance, white, colour) = self.task, x.shape[-1], self._baseline
        # The EEG's own share. Its diagonal is slightly uneven, since equal eigenvalues have no gradient.
        eeg = torch.linspace(0.99, 1.01, task.n_channels, device=x.device).diag()
        heard = recolour.covariances(torch.fft.rfft(added).mT, n, task, torch).double()
        power, directions = torch.linalg.eigh(eeg + white @ heard @ white.mT)
        if not (power / chance).max() > recolour.tuning_for(task).gate:
            return x
        matrices = recolour.correction(power, directions, chance, white, colour, task).float()
        return torch.fft.irfft(recolour.corrected(torch.fft.rfft(x).mT, matrices, n, task, torch).mT, n)
