"""From the scores of a character's flashes to the character, or to a refusal.

Both decoders take each code's mean score over the rounds so far, as (..., codes), and NaN for a code that has none.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from stream_uap.core.speller.grid import Grid

CLEAN_ODDS = 20  # that a line's score is noise, rather than the user's response beneath a forged one
EARLY_ERROR = 0.2  # of the user's response; each look at noisier means is another chance for the attacker
# In standard errors of a line's mean score:
LEVEL = 1.7  # the most spread among lines that nobody has touched
SEEN_BY = 1.5  # the user's response must clear a rival's limit by this much
RESPONDS = 2.5
CLEAR_LEAD = 2.5
NARROW_LEAD = 0.5
BEYOND_REACH = 0.25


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
    sure = calm & (errors[..., 0] < EARLY_ERROR) & (stop_at is not None)
    return Reading(cell, calm | (heard & _is_won(grid, wary, errors[..., 1])), sure)


def _is_calm(grid: Grid, keen: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Whether one column and one row respond, and all other lines are level.

    The filter is linear, so an attacker can add responses, but not remove the user's without knowing the character.
    """
    best, second, rest = _ranked(grid, keen)
    is_level = (second.max(-1) < rival_limit(error)) & (rest.std(-1) < LEVEL * error)
    return is_level & (best.min(-1) > RESPONDS * error) & ((best - second).min(-1) > NARROW_LEAD * error)


def rival_limit(error: Any) -> Any:
    """The keen score from which a line is likelier the user's response, 1, than noise of this standard error."""
    return (0.5 + math.log(CLEAN_ODDS) * error**2).clip(max=1 - SEEN_BY * error)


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
