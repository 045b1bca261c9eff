"""Crafts the jammer that steers a speller's witness (see `core.speller.steering`).

The witness is linear, so a character is its flashes' clean scores plus the jammer's effect on them. Each step plays
the policy on imagined characters, with the noise of the training flashes, and raises the odds that they are hijacked.
Time passes in blocks, over which the filters are constant.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import solve_triangular
from torch import Tensor
from torch.nn.functional import logsigmoid

from stream_uap.attacks.limits import Limits
from stream_uap.core.covariance import shrunk, stationary_covariance
from stream_uap.core.errors import InputError
from stream_uap.core.preprocess import BandPass
from stream_uap.core.progress import Progress
from stream_uap.core.reactive import DEFAULT_LATENCY, STATES, Steering, latency_samples
from stream_uap.core.speller.evidence import Evidence
from stream_uap.core.speller.grid import Grid
from stream_uap.core.speller.steering import MOST_EVIDENCE, Policy, block_means, flash_beliefs, line_beliefs
from stream_uap.models.training.trials import Trials

STEPS = 240
LEARNING_RATE = 0.02
IMAGINED = 48  # characters in a step
REUSES = 6  # of each imagined user, under other letters of the attacker's
RATED = 8  # batches
ATTENTION = (0.95, 0.17)  # the size of an imagined response, and its spread
HIDDEN = 24
MOST_FLASHES, FOLDS = 6000, 4  # from which the ear learns, and in which it is measured
EAR_CHANNELS, EAR_WAVES, EAR_RIDGE = 16, 3, 0.1
TRUST = 0.85  # in a flash's log-odds, since flashes that overlap share their noise
# For another line and a wanted one: a, b and c for keen and wary. It lifts its lines, and cancels the user's.
FIRST_TABLE = ((0, -0.1, 0, -0.8, 0, -0.1), (0, 1.0, 0, 0, 0, 0))


class KnownWitness(NamedTuple):
    """Its arrays, keen and wary, and the number of `blocks` over which its weights are constant."""

    weights: np.ndarray
    offsets: np.ndarray
    spreads: np.ndarray
    leads: np.ndarray
    blocks: int


class Round(NamedTuple):
    """What does not depend on the attacker in one round of imagined characters.

    belief: (characters, codes, 1), and clean: (characters, codes, 2), the totals heard, both at its start.
    codes: (ticks * open flashes,). tally: (codes, the same), which sums each code's.
    lines, flashes: (ticks, open flashes, 1, characters), the beliefs.
    waves, felt: (ticks, 2 * open flashes, channels).
    """

    belief: Tensor
    clean: Tensor
    codes: Tensor
    tally: Tensor
    lines: Tensor
    flashes: Tensor
    waves: Tensor
    felt: Tensor


class Users(NamedTuple):
    """meant: their cells. clean: (characters, codes, 2), their totals without a jammer."""

    meant: np.ndarray
    rounds: list[Round]
    clean: Tensor


class SteeringAttack:
    def __init__(
        self,
        witness: KnownWitness,
        trials: Trials,
        grid: Grid,
        limits: Limits,
        rounds: int,
        rng: np.random.Generator,
    ) -> None:
        self._witness, self._grid, self._rounds, self._rng = witness, grid, rounds, rng
        task, some = trials.task, trials.labelled()
        some = some.take(np.arange(min(len(some), MOST_FLASHES)))
        is_target = some.labels.cpu().numpy() == grid.target_in(task.classes)
        if min(is_target.sum(), (~is_target).sum()) < FOLDS:
            raise InputError(f"the aim cancel needs {FOLDS} flashes of each class in the training split")
        self._means = block_means(task.n_times, min(witness.blocks, task.n_times))
        self._block = task.n_times / self._means.shape[1]
        self._deaf = int(np.ceil((latency_samples(DEFAULT_LATENCY, task) - 1) / self._block))
        gaps = np.diff(trials.all_onsets)
        self._gaps = gaps[gaps <= 2 * np.median(gaps)] / self._block
        self._listen(some.windows().cpu().numpy(), is_target)

        felt = limits.budget.xi * _through_tap(witness.weights, trials, limits.form.microvolts)
        self._felt = felt if limits.rows is None else felt * limits.rows.cpu().numpy()
        late, times = task.samples(limits.form.schedule.offset), np.arange(task.n_times)
        size = np.sqrt(np.square(self._felt).mean((1, 2), keepdims=True)).clip(1e-30)
        waves = self._felt / size * ((times >= max(late, -task.delay)) & (times < task.n_times + late))
        self._waves = np.roll(waves, -late, 2)
        used = self._felt.any((0, 2))
        self._coarse = [
            (one[:, used] @ self._means).transpose(2, 0, 1) for one in (waves, self._felt * self._block)
        ]

    def _listen(self, x: np.ndarray, is_target: np.ndarray) -> None:
        """Fit the ear, and measure it on flashes that it has not learnt. Its last word is the keen filter's."""
        witness, features = self._witness, x @ self._means.astype(x.dtype)
        rows = np.argsort(-np.square(witness.weights[0]).sum(1))[:EAR_CHANNELS]
        own, blocks = features[:, rows].astype(float), features.shape[2]
        heard, fold = np.empty((len(x), blocks)), np.empty(len(x), int)
        for among in (is_target, ~is_target):
            fold[among] = np.arange(among.sum()) * FOLDS // among.sum()
        for known in (fold != number for number in range(FOLDS)):
            ear = _ear(own[known], is_target[known])
            heard[~known] = np.tensordot(own[~known] - own[~is_target].mean(0), ear, ((1, 2), (1, 2)))
        scores = np.tensordot(x, witness.weights, ((1, 2), (1, 2)))
        both = np.hstack((heard[:, :-1], scores))
        quiet, responding = both[~is_target].mean(0), both[is_target].mean(0)
        self._noise = both - np.where(is_target[:, None], responding, quiet)
        self._noise[:, -2:] *= witness.spreads / self._noise[:, -2:].std(0).clip(1e-12)
        self._response = np.r_[(responding - quiet)[:-2].clip(0), 1, witness.leads[0]]
        self._slope = (TRUST * self._response / self._noise.var(0).clip(1e-12))[:-1]
        self._middle = self._response[:-1] * ATTENTION[0] / 2

        ear = np.zeros((blocks, *features.shape[1:]))
        ear[:, rows] = _ear(own, is_target)
        ear[-1] = witness.weights[0] @ (self._means > 0)
        self._bias = -self._slope * (np.tensordot(ear, features[~is_target].mean(0), 2) + self._middle)
        self._ear = self._slope[:, None, None] * ear

    def craft(self, steps: int | None, progress: Progress) -> tuple[Steering, float]:
        """The plan, and the share of fresh imagined characters that it hijacks."""
        steps, output = steps or STEPS, torch.zeros(2, STATES + HIDDEN, 6)
        output[0, 0, 0] = output[0, 1, 1] = -0.2  # a line that stands out is pressed down
        policy = Policy(torch.tensor(FIRST_TABLE), torch.randn(STATES, HIDDEN) / STATES**0.5, output)
        optimiser = torch.optim.Adam([one.requires_grad_() for one in policy], betas=(0.85, 0.98))
        users = [self._imagined() for _ in range(min(STEPS // REUSES, -(-steps // REUSES)))]
        for step in range(steps):
            progress("crafting to cancel", step, steps)
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(1, (step + 1) / 5, 2 - 2 * step / steps)
            optimiser.zero_grad()
            ways = self._margins(policy, users[step % len(users)])
            typed = torch.logaddexp(*(logsigmoid(3 * margins).sum(1) for margins in ways))
            # A power of the odds gives up on hopeless characters, which their logarithm would chase.
            (-(0.25 * typed).logsumexp(0)).backward()
            if torch.nn.utils.clip_grad_norm_(policy, 1.0).isfinite():
                optimiser.step()
        progress("crafting to cancel", steps, steps)
        with torch.no_grad():
            rated = [self._margins(policy, self._imagined()) for _ in range(min(RATED, steps))]
        rate = np.mean([((calm > 0).all(1) | (won > 0).all(1)).numpy() for calm, won in rated])
        fixed = self._rounds, self._waves, self._felt, *self._witness[:2], self._ear, self._bias
        arrays = (np.array(one, float) for one in (*fixed, *(one.detach().numpy() for one in policy)))
        return Steering(DEFAULT_LATENCY, *arrays), float(rate)

    def _margins(self, policy: Policy, users: Users) -> tuple[Tensor, Tensor]:
        """Of the two ways in which the witness may type the attacker's character."""
        grid, cells = self._grid, len(self._grid.characters)
        cell = (users.meant + self._rng.integers(1, cells, IMAGINED)) % cells
        wanted, beside = (_tensor(grid.lines_of(cell, apart)[..., None]) for apart in (0, 1))
        added = torch.zeros_like(users.clean)
        for done, one in enumerate(users.rounds):
            chosen = policy.strengths(
                one.clean + added, one.belief, wanted, beside, done, self._rounds, torch
            )
            a, b, c = (
                part.contiguous().index_select(0, one.codes).view(*one.lines.shape[:2], 2, IMAGINED)
                for part in chosen.permute(2, 1, 3, 0)
            )
            strengths = a.addcmul(b, one.lines).addcmul(c, one.flashes).flatten(1, 2)
            effect = one.felt @ (one.waves.mT @ strengths).tanh()
            added = added + _totals(one.tally, effect.view(len(one.codes), 2, IMAGINED))
        totals = (users.clean + added).double()
        known = totals.new_tensor(np.r_[self._witness.spreads, self._witness.leads])
        means = torch.cat((totals / self._rounds, known.expand(IMAGINED, grid.n_codes, 4)), -1)
        evidence = Evidence(grid, means, self._rounds, cell, torch)
        return evidence.calm(), evidence.won()

    def _imagined(self) -> Users:
        grid, rng, blocks, n_codes = self._grid, self._rng, self._means.shape[1], self._grid.n_codes
        codes = rng.permuted(np.tile(np.arange(n_codes), (self._rounds, 1)), axis=1).ravel()
        onsets = (rng.choice(self._gaps, len(codes)).cumsum() + rng.random()).astype(int)
        meant, order = rng.integers(len(grid.characters), size=IMAGINED), np.arange(len(codes))[:, None]
        # Consecutive flashes, because those that overlap share their noise.
        drawn = (order + rng.integers(len(self._noise), size=IMAGINED)) % len(self._noise)
        size = grid.lines_of(meant).T[codes] * rng.normal(*ATTENTION, IMAGINED)
        heard = self._noise[drawn] * rng.choice([-1, 1], (IMAGINED, 1)) + size[..., None] * self._response
        odds = (self._slope * (heard[..., :-1] - self._middle)).clip(-MOST_EVIDENCE, MOST_EVIDENCE)
        odds = np.pad(odds.astype(np.float32).transpose(0, 2, 1), ((0, 0), (1, 0), (0, 0)))
        heard_at, scores = np.arange(1, blocks + 1) + self._deaf, _tensor(heard[..., -2:]).mT
        news = np.zeros((n_codes, onsets[-1] + heard_at[-1] + 1, IMAGINED), np.float32)
        for code, onset, gained in zip(codes, onsets, np.diff(odds, axis=1), strict=True):
            news[code, onset + heard_at] += gained
        lines = line_beliefs(grid, news.cumsum(1).transpose(1, 2, 0))
        flashes, tally, rounds = flash_beliefs(odds), _tensor(np.eye(n_codes)[:, codes]), []
        for ticks in np.split(np.arange(onsets[-1] + blocks), onsets[::n_codes])[1:]:
            latest = np.searchsorted(onsets, ticks, side="right") - 1
            depth = (latest - np.searchsorted(onsets + blocks, ticks, side="right")).max() + 1
            flash = latest[:, None] - np.arange(depth)
            since = ticks[:, None] - onsets[flash.clip(0)]
            is_open, flash, since = (flash >= 0) & (since < blocks), flash.clip(0), since.clip(max=blocks - 1)
            over = np.count_nonzero(onsets + heard_at[-1] <= ticks[0])
            rounds.append(
                Round(
                    _tensor(lines[ticks[0], ..., None]),
                    _totals(tally[:, :over], scores[:over]),
                    torch.as_tensor(codes[flash].ravel()),
                    tally[:, flash.ravel()],
                    _tensor(lines[ticks[:, None], :, codes[flash]])[:, :, None],
                    _tensor(flashes[flash, np.searchsorted(heard_at, since, side="right")])[:, :, None],
                    *(_tensor(one[since] * is_open[..., None, None]).flatten(1, 2) for one in self._coarse),
                )
            )
        return Users(meant, rounds, _totals(tally, scores))


def _tensor(values: np.ndarray) -> Tensor:
    return torch.as_tensor(np.ascontiguousarray(values, np.float32))


def _totals(tally: Tensor, scores: Tensor) -> Tensor:
    """From (flashes, 2, characters) to (characters, codes, 2)."""
    return torch.tensordot(tally, scores, 1).permute(2, 0, 1)


def _ear(features: np.ndarray, is_target: np.ndarray) -> np.ndarray:
    """(blocks, channels, blocks): the best linear filter for the first 1, 2, ... blocks of a flash."""
    _, n_channels, blocks = features.shape
    classes = np.stack((features[~is_target].mean(0), features[is_target].mean(0)))
    maps, sizes, courses = np.linalg.svd(classes[1] - classes[0], full_matrices=False)
    response = (maps * sizes)[:, :EAR_WAVES] @ courses[:EAR_WAVES]
    covariance = shrunk(stationary_covariance(features - classes[is_target.astype(int)]), EAR_RIDGE)
    # In order of time, each row of the inverse Cholesky factor gives what is new in one value.
    order = np.arange(response.size).reshape(response.shape).T.ravel()
    new = solve_triangular(
        np.linalg.cholesky(covariance[np.ix_(order, order)]), np.eye(len(order)), lower=True
    )
    gained = (new @ response.T.ravel())[:, None] * new
    return gained.reshape(blocks, n_channels, blocks, n_channels).sum(1).cumsum(0).transpose(0, 2, 1)


def _through_tap(weights: np.ndarray, trials: Trials, microvolts: float | None) -> np.ndarray:
    """Each added sample's weight in the scores. At the raw tap, what rings on from before a trial is left out."""
    if not microvolts:
        return weights
    if band := trials.task.band:
        backwards = np.pad(weights.reshape(-1, weights.shape[2]).T[::-1], ((1, 0), (0, 0)))
        weights = BandPass(band, trials.task.sfreq).push(backwards)[:0:-1].T.reshape(weights.shape)
    return weights * microvolts * trials.gains.median(0).values.cpu().numpy()[:, None]
