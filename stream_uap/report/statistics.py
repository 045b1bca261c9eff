"""Rates, their intervals, and the test between two conditions."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from stream_uap.core.score import DefenceScore, rates_of, wilson
from stream_uap.report.table import Estimate


def counts_of(score: DefenceScore, trials: int) -> np.ndarray:
    """For the clean and the attacked stream, the trials put in each class and then those rejected.

    Passes over the same trials with other placements are averaged.
    """
    counts = np.array(
        [[*own["predictions"], own["counts"]["rejected"]] for own in (score["clean"], score["attacked"])]
    )
    return counts / np.maximum(1, counts.sum(1, keepdims=True) / max(1, trials))


def rate_of(score: DefenceScore, metric: str, target: int | None = None) -> float | None:
    return rates_of(score, target).get(metric)


def over_trials(metric: str, value: float | None, trials: int) -> Estimate:
    """Wilson's interval, for the metrics that are a plain share of the trials."""
    if value is None or not trials or metric in ("balanced_accuracy", "spr_db"):
        return Estimate(value)
    low, high = wilson(value, trials)
    return Estimate(value, low, high)


def over_units(metric: str, values: Sequence[float]) -> Estimate:
    """Student's interval of the mean over subjects or blocks, cut off where a rate must end."""
    if len(values) < 2:
        return Estimate(values[0] if values else None)
    mean = float(np.mean(values))
    half = float(stats.t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values)))
    if metric == "spr_db":
        return Estimate(mean, mean - half, mean + half)
    return Estimate(mean, max(0.0, mean - half), min(1.0, mean + half))


def mann_whitney(first: Sequence[float], second: Sequence[float]) -> float | None:
    """The two-sided p; None with fewer than two values on a side. Rounding lets equal rates tie."""
    if min(len(first), len(second)) < 2:
        return None
    x, y = np.round(first, 9), np.round(second, 9)
    return 1.0 if np.ptp([*x, *y]) == 0 else float(stats.mannwhitneyu(x, y).pvalue)


def roc(clean: np.ndarray, attacked: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The shares of clean and of attacked scores above each threshold, and the area under that curve."""
    thresholds = np.r_[np.unique(np.r_[clean, attacked])[::-1], -np.inf]
    x, y = (1 - np.searchsorted(np.sort(own), thresholds, "right") / len(own) for own in (clean, attacked))
    return np.asarray(x), np.asarray(y), float(np.trapezoid(y, x))
