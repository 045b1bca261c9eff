"""The plan of a speller's jammer that cancels the user's response while it unfolds, and steers a witness's scores.

    reaction[t] = tanh(sum over the open flashes f and the two waves w of strength[f, w, t] * w[t - onset of f])
    strength    = a + b * belief that f's line is the user's + c * belief that f holds a response

Both beliefs follow the EEG from sample to sample. Each line's a, b and c are set anew in each round, from the scores
that the witness has so far. What the attack differentiates is written once, for NumPy and torch.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from stream_uap.core.speller.grid import Grid

MOST_EVIDENCE = 5.0  # of one flash, in log-odds, since a blink is no response
PRIOR = -2.0  # log-odds that a flash holds a response
STRENGTH = 10.0  # of a policy's unit; the tanh is then mostly saturated


class Policy(NamedTuple):
    """The arrays of a `Steering` that choose the strengths."""

    table: Any
    hidden: Any
    output: Any

    def strengths(
        self, totals: Any, belief: Any, wanted: Any, beside: Any, done: int, rounds: float, xp: Any = np
    ) -> Any:
        """(..., codes, 3, 2): a, b and c for each wave, after `done` rounds.

        totals: (..., codes, 2), each line's sums of keen and wary scores.
        belief, wanted, beside: (..., codes, 1). The last two are 1 on the attacker's lines, and next to them.
        """
        rest = 1 - wanted
        above = totals - (totals * rest).sum(-2)[..., None, :] / rest.sum(-2)[..., None, :]
        standing = 3 * above / (done + 2)
        lead = (standing * wanted).sum(-2)[..., None, :] / 2 * xp.ones_like(wanted)
        age = xp.ones_like(wanted) * min(1, done / max(1, rounds))
        state = xp.concatenate((standing, lead, belief, beside, wanted, 2 * age - 1, xp.ones_like(age)), -1)
        state = xp.concatenate((state, (state @ self.hidden).clip(min=0)), -1)
        other, own = (self.table[role] + state @ self.output[role] for role in (0, 1))
        return STRENGTH * (rest * other + wanted * own).reshape(*wanted.shape[:-1], 3, 2)


def block_means(n_times: int, blocks: int) -> np.ndarray:
    """(times, blocks), which averages a trial over stretches of nearly equal length."""
    block = np.arange(n_times) * blocks // n_times
    return np.eye(blocks)[block] / np.bincount(block)


def line_beliefs(grid: Grid, evidence: np.ndarray) -> np.ndarray:
    """From (..., codes) log-odds, the probability that each line is the user's."""
    return np.concatenate([softmax(evidence[..., axis], -1) for axis in grid.axes], -1)


def flash_beliefs(evidence: np.ndarray) -> np.ndarray:
    """How much likelier a response has become."""
    return expit(evidence + PRIOR) - expit(PRIOR).astype(evidence.dtype)
