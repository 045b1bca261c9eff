"""From the scores of a character's flashes to the character, or to a refusal.

Both decoders take each code's mean score over the rounds so far, as (..., codes), and NaN for a code that has none.
"""

from typing import NamedTuple

import numpy as np

from stream_uap.core.speller.grid import Grid

# The witness's limits. STANDS_OUT is a share of the user's response, and the others are standard errors of a line's mean.
STANDS_OUT = 0.5
LEVEL = 1.7  # the most spread among lines that nobody has touched
CLEAR_LEAD = 2.5
NARROW_LEAD = 0.5
BEYOND_REACH = 0.5


class Reading(NamedTuple):
    """cell: the likeliest character. accepted: it may be typed. sure: it may be typed without more rounds."""

    cell: np.ndarray
    accepted: np.ndarray
    sure: np.ndarray


def by_sum(grid: Grid, log_odds: np.ndarray, rounds: np.ndarray, stop_at: float | None = None) -> Reading:
    """The row and the column with the highest sum. With `stop_at`, only once they are that probable."""
    heard, sums = np.isfinite(log_odds).all(-1), np.nan_to_num(log_odds) * rounds[..., None]
    cell = _best_cell(grid, sums)
    if stop_at is None:
        return Reading(cell, heard, np.zeros_like(heard))
    columns, rows = (
        np.exp(sums[..., axis] - sums[..., axis].max(-1, keepdims=True)).sum(-1) for axis in grid.axes
    )
    sure = heard & (1 / (columns * rows) >= stop_at)
    return Reading(cell, sure, sure)


def by_witness(grid: Grid, scores: np.ndarray, rounds: np.ndarray, stop_at: float | None = None) -> Reading:
    """`scores` has one more axis, as `Decision.witness`. It may stop early only where all is calm."""
    heard, scores = np.isfinite(scores).all((-2, -1)), np.nan_to_num(scores)
    keen, wary = scores[..., 0], scores[..., 1]
    errors = scores[..., 2:].mean(-2) / np.sqrt(rounds)[..., None]
    calm = heard & _is_calm(grid, keen, errors[..., 0])
    cell = np.where(calm, _best_cell(grid, keen), _best_cell(grid, wary))
    return Reading(cell, calm | (heard & _is_won(grid, wary, errors[..., 1])), calm & (stop_at is not None))


def _is_calm(grid: Grid, keen: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Whether one column and one row respond, and all other lines are level.

    The filter is linear, so an attacker can add responses, but not remove the user's without knowing the character.
    """
    best, _, rest = _ranked(grid, keen)
    is_level = (np.abs(rest).max(-1) < STANDS_OUT) & (rest.std(-1) < LEVEL * error)
    return is_level & (best > STANDS_OUT).all(-1)


def _is_won(grid: Grid, wary: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Whether the best column and row have no near rival, or else stand higher than a jammer could lift them."""
    best, second, _ = _ranked(grid, wary)
    lead, error = best - second, error[..., None]
    is_unforgeable = (best > 1 + BEYOND_REACH * error) & (lead > NARROW_LEAD * error)
    return ((lead > CLEAR_LEAD * error) | is_unforgeable).all(-1)


def _ranked(grid: Grid, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best column and row, the second best, and all but the best, each above the mean of the last."""
    columns, rows = (np.sort(scores[..., axis]) for axis in grid.axes)
    rest = np.concatenate((columns[..., :-1], rows[..., :-1]), -1)
    best, second = (np.stack((columns[..., rank], rows[..., rank]), -1) for rank in (-1, -2))
    level = rest.mean(-1, keepdims=True)
    return best - level, second - level, rest - level


def _best_cell(grid: Grid, scores: np.ndarray) -> np.ndarray:
    column, row = (scores[..., axis].argmax(-1) for axis in grid.axes)
    return row * grid.shape[1] + column
