"""From the scores of a character's flashes to the character, or to a refusal.

Both decoders take each code's mean score over the rounds so far, as (..., codes), and NaN for a code that has none.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_uap.core.speller.evidence import Evidence
from stream_uap.core.speller.grid import Grid

EARLY_ERROR = 0.2  # of the user's response; each look at noisier means is another chance for the attacker


class Reading(NamedTuple):
    """cell: the likeliest character. accepted: it may be typed. sure: it may be typed without more rounds."""

    cell: np.ndarray
    accepted: np.ndarray
    sure: np.ndarray


def by_sum(grid: Grid, log_odds: np.ndarray, rounds: np.ndarray, stop_at: float | None = None) -> Reading:
    """The row and the column with the highest sum. With `stop_at`, only once they are that probable."""
    heard, sums = np.isfinite(log_odds).all(-1), np.nan_to_num(log_odds) * rounds[..., None]
    cell = best_cell(grid, sums)
    if stop_at is None:
        return Reading(cell, heard, np.zeros_like(heard))
    columns, rows = (
        np.exp(sums[..., axis] - sums[..., axis].max(-1, keepdims=True)).sum(-1) for axis in grid.axes
    )
    sure = heard & (1 / (columns * rows) >= stop_at)
    return Reading(cell, sure, sure)


def by_witness(grid: Grid, scores: np.ndarray, rounds: np.ndarray, stop_at: float | None = None) -> Reading:
    """`scores` are the means of `Evidence`. It stops early if all is calm, and a cancelled user improbable."""
    heard = np.isfinite(scores).all((-2, -1))
    scores = np.where(heard[..., None, None], scores, 1.0).astype(float)
    cells = [best_cell(grid, scores[..., column]) for column in (0, 1)]
    keen, wary = (Evidence(grid, scores, rounds[..., None], cell) for cell in cells)
    calm, won = (heard & (margins > 0).all(-1) for margins in (keen.calm(), wary.won()))
    most = math.log((1 - stop_at) / stop_at) if stop_at else -math.inf
    is_clear = (keen.keen_error < EARLY_ERROR) & (keen.cancelled() < most)
    return Reading(np.where(calm, *cells), calm | won, calm & is_clear.all(-1))


def best_cell(grid: Grid, scores: np.ndarray) -> np.ndarray:
    column, row = (scores[..., axis].argmax(-1) for axis in grid.axes)
    return row * grid.shape[1] + column
