"""A detector: rejects a trial that is rougher than 98% of the validation trials."""

import stream_uap


def roughness(x):
    steps = x[..., 1:] - x[..., :-1]
    return steps.square().mean((1, 2)) / (x.square().mean((1, 2)) + 1e-6)


class Detector(stream_uap.Defence):
    threshold = 1.0

    def fit(self, training):
        self.threshold = roughness(training.validation.windows()).quantile(0.98).item()

    def forward(self, x):
        return x, roughness(x) / self.threshold
