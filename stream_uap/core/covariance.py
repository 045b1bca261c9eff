"""Means and covariances of EEG that few trials suffice to estimate."""

import numpy as np


def class_means(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Along the first axis, for labels that run from 0 without a gap."""
    return np.stack([x[y == k].mean(0) for k in range(y.max() + 1)])


def shrunk(covariance: np.ndarray, share: float) -> np.ndarray:
    """With this share of the mean variance added to each."""
    return covariance + max(1e-12, share * covariance.diagonal().mean()) * np.eye(len(covariance))


def stationary_covariance(noise: np.ndarray) -> np.ndarray:
    """Of (trials, channels, times), flattened, and by lag alone (Sosulski and Tangermann, 2022)."""
    n_trials, n_channels, n_times = noise.shape
    flat = noise.reshape(n_trials, -1)
    sample = (flat.T @ flat / n_trials).reshape(n_channels, n_times, n_channels, n_times)
    by_lag = np.stack([sample.trace(lag, 1, 3) for lag in range(1 - n_times, n_times)]) / n_times
    lags = n_times - 1 - np.subtract.outer(np.arange(n_times), np.arange(n_times))
    return by_lag[lags].transpose(2, 0, 3, 1).reshape(flat.shape[1], -1)
