"""Rates, their intervals, and the test between two conditions."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import stats

from stream_uap.core.rates import balanced_interval
from stream_uap.core.score import DefenceScore, wilson
from stream_uap.report.table import Estimate
from stream_uap.study.design import BOUNDS, UNBOUNDED

TESTS = {
    "paired": "two-sided paired t-test",
    "wilcoxon": "two-sided Wilcoxon signed-rank test",
    "mann-whitney": "two-sided Mann-Whitney U test",
}


def counts_of(score: DefenceScore, trials: int) -> np.ndarray:
    """For the clean and the attacked stream, the trials put in each class and then those rejected.

    Passes over the same trials with other placements are averaged.
    """
    counts = np.array(
        [[*own["predictions"], own["counts"]["rejected"]] for own in (score["clean"], score["attacked"])]
    )
    return counts / np.maximum(1, counts.sum(1, keepdims=True) / max(1, trials))


def over_trials(metric: str, value: float | None, trials: int, labels: Sequence[int] = ()) -> Estimate:
    """Wilson's interval. That of balanced accuracy needs the `labels` of a score, which may count several passes."""
    balanced = metric == "balanced_accuracy"
    if value is None or not trials or metric in (*UNBOUNDED, *BOUNDS) or (balanced and not any(labels)):
        return Estimate(value)
    passes = max(1, sum(labels) / trials)
    low, high = (
        balanced_interval(value, [math.ceil(count / passes) for count in labels])
        if balanced
        else wilson(value, trials)
    )
    return Estimate(value, low, high)


def over_units(metric: str, values: Sequence[float]) -> Estimate:
    """Student's interval of the mean over subjects or blocks, cut off where a rate must end."""
    if len(values) < 2:
        return Estimate(values[0] if values else None)
    mean = float(np.mean(values))
    half = float(stats.t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values)))
    if metric in UNBOUNDED:
        return Estimate(mean, mean - half, mean + half)
    return Estimate(mean, max(0.0, mean - half), min(1.0, mean + half))


def p_value(test: str, first: Mapping[object, float], second: Mapping[object, float]) -> float | None:
    """Of the values of two conditions by unit; None with fewer than two on a side. Rounding lets equal rates tie."""
    if test in ("paired", "wilcoxon"):
        gaps = np.round([first[unit] - second[unit] for unit in first if unit in second], 9)
        if len(gaps) < 2:
            return None
        if not np.ptp(gaps):  # no spread to judge by, which leaves the sign test
            return 2.0 ** (1 - len(gaps)) if gaps[0] else 1.0
        return float((stats.ttest_1samp(gaps, 0) if test == "paired" else stats.wilcoxon(gaps)).pvalue)
    x, y = (np.round(list(own.values()), 9) for own in (first, second))
    if min(len(x), len(y)) < 2:
        return None
    return float(stats.mannwhitneyu(x, y).pvalue) if np.ptp([*x, *y]) else 1.0


def holm(p: Sequence[float]) -> list[float]:
    """Holm's step-down correction, which bounds the chance of any false finding among these tests."""
    order, corrected = np.argsort(p), np.empty(len(p))
    corrected[order] = np.maximum.accumulate(np.sort(p) * np.arange(len(p), 0, -1))
    return np.minimum(1, corrected).tolist()


def roc(clean: np.ndarray, attacked: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The shares of clean and of attacked scores above each threshold, and the area under that curve."""
    thresholds = np.r_[np.unique(np.r_[clean, attacked])[::-1], -np.inf]
    x, y = (1 - np.searchsorted(np.sort(own), thresholds, "right") / len(own) for own in (clean, attacked))
    return np.asarray(x), np.asarray(y), float(np.trapezoid(y, x))
