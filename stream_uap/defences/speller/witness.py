"""The witness as a step of a defence."""

import warnings

import numpy as np
import torch
from torch import Tensor

from stream_uap.core.errors import ResultWarning
from stream_uap.core.speller.grid import needed
from stream_uap.core.task import Task
from stream_uap.defences.defence import Defence
from stream_uap.defences.speller.filters import fit_filters
from stream_uap.defences.training import Training

MOST_FLASHES = 6000
LEAST_BUDGET = 1e-4  # wary scores count in a jammer's reach


class Witness(Defence):
    """It changes no trial. It gives each flash two linear scores, from which `by_witness` reads the character."""

    options = ("robust_xi",)
    weights: Tensor
    offsets: Tensor
    spreads: Tensor
    leads: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.register_buffer("weights", torch.zeros(2, task.n_channels, task.n_times))
        self.register_buffer("offsets", torch.zeros(2))
        self.register_buffer("spreads", torch.ones(2))
        self.register_buffer("leads", torch.ones(2))

    def fit(self, training: Training) -> None:
        """Nothing here stops early, so the validation flashes are learnt from too."""
        splits = training.train, training.validation
        early, late = (one.take(np.arange(min(len(one), MOST_FLASHES))) for one in splits)
        x = torch.cat((early.windows(), late.windows())).cpu().numpy()
        labels = torch.cat((early.labels, late.labels)).cpu().numpy()
        onsets = np.r_[early.onsets, len(early.stream) + late.onsets]
        is_target = labels == needed(training.grid, "the witness").target_in(training.task.classes)
        xi = max(training.settings["robust_xi"], LEAST_BUDGET)
        filters = fit_filters(x, is_target, onsets, xi, training.task)
        self.weights, self.offsets, self.spreads, self.leads = map(self.weights.new_tensor, filters)
        if (usual := filters.leads[0]) < 1:
            warnings.warn(
                f"a jammer within {xi:.2g} can forge this user's whole response, so one that also hears the EEG "
                f"can hijack the witness; expect it to hold only below about {usual * xi:.2g}",
                ResultWarning,
                stacklevel=2,
            )

    def scores(self, x: Tensor) -> Tensor:
        """(flashes, 6), the `Testimony` of each."""
        scores = x.mT.flatten(1) @ self.weights.mT.flatten(1).T + self.offsets
        return torch.cat((scores, self.spreads.expand_as(scores), self.leads.expand_as(scores)), 1)
