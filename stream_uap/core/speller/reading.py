"""From the scores of a character's flashes to the character, or to a refusal.

Both decoders take each code's mean score over the rounds so far, as (..., codes), and NaN for a code that has none.
"""

from typing import NamedTuple

import numpy as np

from stream_uap.core.speller.grid import Grid

# Half of the user's own response: a line beyond it has responded, or has been tampered with.
STANDS_OUT = 0.5
# The lead that the wary filter needs in a contest, in standard errors of a line's mean.
LEAD = 0.5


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


def by_witness(
    grid: Grid, keen: np.ndarray, wary: np.ndarray, rounds: np.ndarray, stop_at: float | None = None
) -> Reading:
    """The keen filter decides if it sees one row and one column respond, and every other line level.

    It is linear, so an attacker can add responses but cannot remove the user's without knowing the character.
    Any other picture is a contest, which the wary filter decides if one row and one column clearly lead.
    """
    heard, keen, wary = np.isfinite(keen).all(-1), np.nan_to_num(keen), np.nan_to_num(wary)
    ranked = [np.sort(keen[..., axis]) for axis in grid.axes]
    rest = np.concatenate([lines[..., :-1] for lines in ranked], -1)
    level = rest.mean(-1)
    responds = np.minimum(*(lines[..., -1] for lines in ranked)) - level > STANDS_OUT
    calm = heard & responds & (np.abs(rest - level[..., None]).max(-1) < STANDS_OUT)
    lead = np.minimum(*(np.diff(np.sort(wary[..., axis]))[..., -1] for axis in grid.axes)) * np.sqrt(rounds)
    cell = np.where(calm, _best_cell(grid, keen), _best_cell(grid, wary))
    return Reading(cell, calm | (heard & (lead > LEAD)), calm & (stop_at is not None))


def _best_cell(grid: Grid, scores: np.ndarray) -> np.ndarray:
    column, row = (scores[..., axis].argmax(-1) for axis in grid.axes)
    return row * grid.shape[1] + column
