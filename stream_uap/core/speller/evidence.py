"""The witness's rules for a character, as margins that must all be above 0.

They are written once, for NumPy and torch, so that an aware attacker is crafted on the very rules that decide.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from stream_uap.core.speller.grid import Grid

CLEAN_ODDS = 20  # that a line's score is noise, rather than the user's response beneath a forged one
SPILL = 0.3  # of the user's response, with which the lines beside the user's may respond too
# In standard errors of a line's mean score:
LEVEL = 1.7  # the most spread among lines that nobody has touched
SEEN_BY = 1.5  # the user's response must clear a rival's limit by this much
RESPONDS = 2.5
NARROW_LEAD = 0.7
TELLING = 1.5  # what a jammer must leave of a response, for a cancelled user to be told from noise
BEYOND_REACH = 0.5
BEYOND_SWING = 1.3  # of the difference between two lines
TOGETHER = 1.0  # what the column and the row must have to spare between them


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

    means: (..., codes, 6), each line's mean `Testimony` over `rounds`, (..., 1).
    opening: (..., codes), the keen scores of the first round.
    cells: (...), in NumPy.
    """

    def __init__(
        self, grid: Grid, means: Any, opening: Any, rounds: Any, cells: np.ndarray, xp: Any = np
    ) -> None:
        self._grid, self._opening, self._xp = grid, opening, xp
        self._lines, self._beside = grid.lines_of(cells), grid.lines_of(cells, apart=1)
        self._keen, self._wary = means[..., 0], means[..., 1]
        self._spread, wary_spread, self._usual, self._swing = (means[..., :1, at] for at in range(2, 6))
        self.keen_error, self._wary_error = self._spread / rounds**0.5, wary_spread / rounds**0.5
        self._left = (self._usual - self._swing / 2).clip(min=0)  # of a response that a jammer cancels

    def calm(self) -> Any:
        """Only the cell's column and row respond, all other lines are level, and none of them seems cancelled."""
        xp, error = self._xp, self.keen_error
        height, lead, rest = self._standing(self._keen / error)
        # From this score on, a line is likelier the user's response, 1, than noise.
        limit = xp.minimum(0.5 / error + math.log(CLEAN_ODDS) * error, 1 / error - SEEN_BY)
        spill = (self._keen - self._keen[~self._lines].reshape(rest.shape).mean(-1)[..., None]).clip(0, SPILL)
        spill[~self._beside] = 0
        uneven = self._standing((self._keen - spill) / error)[2]
        evenness = rest.shape[-1] ** 0.5 * (LEVEL - (uneven**2).mean(-1)[..., None] ** 0.5)
        # Where a jammer would leave less, even odds would refuse many clean characters, and stop few forged ones.
        unsuspected = 2 * (TELLING - self._left / self._wary_error).clip(min=0) - self.cancelled()
        return xp.concatenate(
            (height - RESPONDS, lead - NARROW_LEAD, limit - (height - lead), evenness, unsuspected), -1
        )

    def cancelled(self) -> Any:
        """The log-likelihood ratio of a forged cell and a cancelled user, to no jammer at all.

        The user's lines would still show twice: in the first round, before a jammer can have decoded them, and in
        the part of the wary score that is beyond its budget.
        """
        xp, left = self._xp, self._left
        (height, _, rest), (_, _, opening) = self._standing(self._wary), self._standing(self._opening)
        # Clipped, since a blink is no response.
        early = self._by_axis((opening.clip(max=1) - 0.5) / self._spread**2)
        odds = []
        for axis, others in enumerate(self._by_axis(rest)):
            lead = height[..., axis, None] - others
            late = left * (self._usual - left - lead) / self._wary_error**2
            odds.append(xp.exp((early[axis] + late).clip(-300, 300)).sum(-1)[..., None])
        column, row = odds  # the user's cell is in another column, another row, or both
        return xp.log((column + row + column * row) / (len(self._grid.characters) - 1))

    def won(self) -> Any:
        """The cell's column and row stand higher, or lead by more, than any jammer could have made them."""
        xp, error = self._xp, self._wary_error
        height, lead, _ = self._standing(self._wary / error)
        forged_lead = (self._swing - self._usual) / error
        spare = xp.maximum(height - 1 / error - BEYOND_REACH, (lead - forged_lead) / 2**0.5 - BEYOND_SWING)
        return xp.concatenate((spare, spare.sum(-1)[..., None] - TOGETHER, lead - NARROW_LEAD), -1)

    def _standing(self, scores: Any) -> tuple[Any, Any, Any]:
        """How far the cell's column and row lie above the mean of the rest, and above their best rivals; the rest."""
        own, rest = (scores[which].reshape(*scores.shape[:-1], -1) for which in (self._lines, ~self._lines))
        rivals = self._xp.stack([self._xp.amax(lines, -1) for lines in self._by_axis(rest)], -1)
        level = rest.mean(-1)[..., None]
        return own - level, own - rivals, rest - level

    def _by_axis(self, rest: Any) -> tuple[Any, Any]:
        columns = self._grid.shape[1] - 1
        return rest[..., :columns], rest[..., columns:]
