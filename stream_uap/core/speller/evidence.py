"""The witness's rules for a character, as margins that must all be above 0.

They are written once, for NumPy and torch, so that an aware attacker is crafted on the very rules that decide.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from stream_uap.core.speller.grid import Grid

WEAKEST = 0.75  # of the usual response: what a user gives whose attention flags
SPILL = 0.3  # of the user's response, with which the lines beside the user's may respond too
CLEAN_ODDS = 20  # that a line's score is noise, rather than the user's response beneath a forged one
UNCANCELLED_ODDS = 2  # that no jammer has replaced the user's column, the row, or both
# In standard errors:
LEVEL = 1.7  # the most spread among lines that nobody has touched
SEEN_BY = 1.5  # the user's response must clear a rival's limit by this much
RESPONDS = 2.5
NARROW_LEAD = 0.7
SHORTFALL = 1.0  # of a column's or a row's standing, for which the other may make up
BEST_OF_NOISE = 1.3  # where the best of a few idle lines lies


class Testimony(NamedTuple):
    """What a witness says of a flash: its two scores, and their standard deviations.

    A keen score of 1 is the user's usual response. Wary scores count in the most that a jammer can lift a line
    above the rest. `usual` is the user's response in them, and `swing` the most that a jammer can part two lines.
    """

    keen: float
    wary: float
    keen_spread: float
    wary_spread: float
    usual: float = 1.0
    swing: float = 2.0


class Evidence:
    """The case for one cell of each character.

    A line's standing is its wary height above the rest, plus its lead over its best rival. If the user meant that
    rival, then a jammer within the budget can bring it to about 1 + swing - the user's response, but for noise.

    means: (..., codes, 6), each line's mean `Testimony` over `rounds`, (..., 1).
    cells: (...), in NumPy.
    """

    def __init__(self, grid: Grid, means: Any, rounds: Any, cells: np.ndarray, xp: Any = np) -> None:
        self._grid, self._xp, self._keen = grid, xp, means[..., 0]
        self._lines, self._beside = grid.lines_of(cells), grid.lines_of(cells, apart=1)
        keen_spread, wary_spread, usual, swing = (means[..., :1, at] for at in range(2, 6))
        self.keen_error, error = keen_spread / rounds**0.5, wary_spread / rounds**0.5
        height, self._lead, _ = self._compared(means[..., 1] / error)
        # In the standing's own standard errors: it counts the line twice and the rival once.
        self._standing, self._usual, self._forged = (
            one / 5**0.5 for one in (height + self._lead, usual / error, (1 + swing) / error)
        )

    def won(self) -> Any:
        """The cell's column and row stand higher than any jammer could have made them."""
        spare = self._standing - (self._forged - WEAKEST * self._usual)
        return self._xp.concatenate(
            (spare + SHORTFALL, spare.sum(-1)[..., None], self._lead - NARROW_LEAD), -1
        )

    def calm(self) -> Any:
        """Only the cell's column and row respond, all other lines are level, and none of them seems cancelled."""
        xp, error = self._xp, self.keen_error
        height, lead, rest = self._compared(self._keen / error)
        # From this score on, a line is likelier the user's response, 1, than noise.
        limit = xp.minimum(0.5 / error + math.log(CLEAN_ODDS) * error, 1 / error - SEEN_BY)
        spill = (self._keen - self._keen[~self._lines].reshape(rest.shape).mean(-1)[..., None]).clip(0, SPILL)
        spill[~self._beside] = 0
        uneven = self._compared((self._keen - spill) / error)[2]
        evenness = rest.shape[-1] ** 0.5 * (LEVEL - (uneven**2).mean(-1)[..., None] ** 0.5)
        cancelled = self.cancelled()
        unsuspected = math.log(UNCANCELLED_ODDS) - xp.concatenate(
            (cancelled, cancelled.sum(-1)[..., None]), -1
        )
        return xp.concatenate(
            (height - RESPONDS, lead - NARROW_LEAD, limit - (height - lead), evenness, unsuspected), -1
        )

    def cancelled(self) -> Any:
        """For the column and the row, the log-likelihood ratio of a forged line and a cancelled user to no jammer.

        Only the budget tells them apart. A jammer that subtracts what it expects of the response, given all that
        it has heard, leaves pure noise from the first round on.
        """
        clean, attacked = 2 * self._usual - BEST_OF_NOISE / 5**0.5, self._forged - self._usual
        return (clean - attacked).clip(min=0) * ((clean + attacked) / 2 - self._standing)

    def _compared(self, scores: Any) -> tuple[Any, Any, Any]:
        """How far the cell's column and row lie above the mean of the rest, and above their best rivals; the rest."""
        own, rest = (scores[which].reshape(*scores.shape[:-1], -1) for which in (self._lines, ~self._lines))
        columns, xp = self._grid.shape[1] - 1, self._xp
        rivals = xp.stack((xp.amax(rest[..., :columns], -1), xp.amax(rest[..., columns:], -1)), -1)
        level = rest.mean(-1)[..., None]
        return own - level, own - rivals, rest - level
