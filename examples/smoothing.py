"""Randomised smoothing (Cohen et al., 2019): train on noisy trials, and let several noisy copies decide."""

import torch

import stream_uap


class Smoothing(stream_uap.Defence):
    votes = 4
    sigma = 0.5

    def forward(self, x):
        return x + self.sigma * torch.randn_like(x)

    def retrain(self, training):
        return training.fitted(lambda x, index: self(x))
