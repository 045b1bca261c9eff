"""Spatial filters and logistic regression: CSP+LR for rhythms, xDAWN+LR for evoked responses.

pyRiemann and scikit-learn fit them. The fitted numbers then go into two torch layers, so these victims are stored,
exported and attacked like the networks, and nothing is pickled.
"""

import numpy as np
import torch
from torch import Tensor, nn

from stream_uap.core.score import balanced_accuracy
from stream_uap.models.networks.shallow import LogPower
from stream_uap.models.networks.solved import Solved
from stream_uap.models.training.trials import Trials

STRENGTHS = (0.01, 0.1, 1.0, 0.001)  # inverse L2 strengths; validation picks one, and the first wins a tie


class Classical(Solved):
    def __init__(
        self, n_channels: int, n_filters: int, features: nn.Module, n_features: int, n_classes: int
    ) -> None:
        super().__init__()
        self.n_filters, self.n_classes = n_filters, n_classes
        self.front = nn.Conv2d(1, n_filters, (n_channels, 1), bias=False)
        self.head = nn.Sequential(features, nn.Flatten(), nn.Linear(n_features, n_classes))

    def spatial_filters(self, x: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """(filters, channels), from training trials (trials, channels, times)."""
        raise NotImplementedError

    @torch.no_grad()
    def solve(self, x: Tensor, labels: Tensor, validation: Trials) -> None:
        from sklearn.linear_model import LogisticRegression

        y, checked = labels.cpu().numpy(), validation.labels.cpu().numpy()
        filters = self.spatial_filters(x.double().cpu().numpy(), y)
        self.front.weight.copy_(torch.from_numpy(filters.real.copy())[:, None, :, None])
        features, held_out = (
            self.head[:2](self.stem(trials)).double().cpu().numpy() for trials in (x, validation.windows())
        )
        mean, spread = features.mean(0), features.std(0) + 1e-12
        features, held_out = (features - mean) / spread, (held_out - mean) / spread
        fits = [
            LogisticRegression(C=c, class_weight="balanced", max_iter=2000).fit(features, y)
            for c in STRENGTHS
        ]
        best = max(fits, key=lambda fit: balanced_accuracy(checked, fit.predict(held_out) == checked) or 0)
        weight = best.coef_ / spread
        bias = best.intercept_ - weight @ mean
        if self.n_classes == 2:
            weight, bias = np.vstack((-weight, weight)) / 2, np.hstack((-bias, bias)) / 2
        self.head[-1].load_state_dict({"weight": torch.from_numpy(weight), "bias": torch.from_numpy(bias)})


class CSP(Classical):
    def __init__(self, n_channels: int, n_times: int, n_classes: int) -> None:
        n_filters = min(n_channels, max(6, 2 * n_classes))
        super().__init__(n_channels, n_filters, LogPower(n_times, n_times), n_filters, n_classes)

    def spatial_filters(self, x: np.ndarray, labels: np.ndarray) -> np.ndarray:
        from pyriemann import estimation, spatialfilters

        covariances = estimation.Covariances("oas").transform(x)
        return spatialfilters.CSP(self.n_filters).fit(covariances, labels).filters_


class Xdawn(Classical):
    def __init__(self, n_channels: int, n_times: int, n_classes: int) -> None:
        n_filters, stride = n_classes * min(n_channels, 3), max(1, n_times // 32)
        n_features = n_filters * (n_times // stride)
        super().__init__(n_channels, n_filters, nn.AvgPool2d((1, stride)), n_features, n_classes)

    def spatial_filters(self, x: np.ndarray, labels: np.ndarray) -> np.ndarray:
        from pyriemann import spatialfilters

        return spatialfilters.Xdawn(self.n_filters // self.n_classes, estimator="oas").fit(x, labels).filters_
