"""Crafts the template that makes a speller type the attacker's character, whichever that is.

Each step plays the template over some rounds in a random order, and measures how far it moves the score of each
role's flashes, with and without a response beneath. From that it imagines many characters, with any user's and any
attacker's letter, and raises the odds that the decoder does as the attacker wishes.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, logsigmoid, pad

from stream_uap.attacks.injection import Injection
from stream_uap.attacks.limits import Limits
from stream_uap.attacks.validator import DETECTION_WEIGHT, SAFE_EXCESS
from stream_uap.core.errors import InputError
from stream_uap.core.progress import Progress
from stream_uap.core.speller import reading
from stream_uap.core.speller.grid import Grid
from stream_uap.core.speller.jamming import DECOY, OTHER, ROLES, WANTED, overlapping, roles_of, squashed
from stream_uap.models.training.trials import Trials

STEPS, WITNESS_STEPS = 150, 60  # a linear filter needs few
LEARNING_RATE = 0.04  # of the budget
PLAYED_ROUNDS = 8
RATED_PLAYS = 8
IMAGINED = 512  # characters in a step
# The size of an imagined response, and its spread: the victim has learnt the training flashes, and attention varies.
ATTENTION = (0.85, 0.2)
MOST_CLEAN = 512  # trials of each class


class FlashScorer(Protocol):
    """A victim as a speller's decoder sees it. `lead` is as in `Victim`."""

    lead: int
    has_witness: bool

    def flash_scores(self, x: Tensor, added: Tensor, target: int) -> tuple[Tensor, Tensor | None]:
        """(flashes, 1) log-odds of the class `target`, or the witness's (flashes, 4); and a detector's excess."""


class Aim(NamedTuple):
    """
    name: "hijack" types the attacker's character; "hide" does so where a witness sees no contest; "deny" types
        anything but the user's; "cancel" hijacks in whichever way is easier once it has decoded the user.
    decoys: how many other rows, and columns, get a waveform of their own.
    rounds: after how many the decoder reads a character.
    listens: after how many the jammer knows the user's lines, which are then its only decoys; never if 0.
    """

    name: str
    decoys: int
    rounds: int
    listens: int = 0


class SpellerAttack:
    def __init__(
        self,
        victims: Sequence[FlashScorer],
        trials: Trials,
        grid: Grid,
        limits: Limits,
        rng: np.random.Generator,
    ) -> None:
        self._victims, self._trials, self._grid, self._limits, self._rng = victims, trials, grid, limits, rng
        self._target = grid.target_in(trials.task.classes)
        self._injection = Injection(limits.form, trials)
        gaps = np.diff(trials.all_onsets)
        self._gaps = gaps[gaps <= 2 * np.median(gaps)]
        labels = trials.labels.cpu().numpy()
        pools = [np.flatnonzero(labels == label) for label in (1 - self._target, self._target)]
        if min(map(len, pools)) < 2:
            raise InputError(
                "crafting for a speller needs labelled flashes of both classes in the training split"
            )
        self._pools = [rng.permutation(pool)[:MOST_CLEAN] for pool in pools]
        with torch.no_grad():
            self._clean = [[self._scores(victim, pool)[0] for pool in self._pools] for victim in victims]

    def craft(self, aim: Aim, steps: int | None, progress: Progress) -> Tensor:
        form, steps = self._limits.form, steps or (WITNESS_STEPS if self._victims[0].has_witness else STEPS)
        values = torch.zeros(form.rows, form.columns, device=self._trials.device, requires_grad=True)
        rate = LEARNING_RATE * self._limits.budget.xi
        optimiser = torch.optim.Adam([values], rate, betas=(0.8, 0.95), eps=1e-12)
        for step in range(steps):
            progress(f"crafting to {aim.name}", step, steps)
            optimiser.param_groups[0]["lr"] = rate * min(1, 2 - 2 * step / steps)
            optimiser.zero_grad()
            self._loss(values, aim).backward()
            optimiser.step()
            values.data = self._limits.project(values)
        progress(f"crafting to {aim.name}", steps, steps)
        return values.detach()

    @torch.no_grad()
    def rate(self, values: Tensor, aim: Aim) -> float:
        """The share of imagined characters that the real decoder gives up to this aim."""
        grid, wins = self._grid, []
        for _ in range(RATED_PLAYS):
            added, roles = self._played(values, aim)
            for victim, clean in zip(self._victims, self._clean, strict=True):
                meant, scores, _ = self._imagined(self._means(victim, clean, added, roles)[0], clean, aim)
                means, rounds = scores.cpu().numpy(), np.array(aim.rounds)
                if victim.has_witness:
                    cell, accepted, _ = reading.by_witness(grid, means, rounds)
                else:
                    cell, accepted, _ = reading.by_sum(grid, means[..., 0], rounds)
                is_right = accepted & (cell == meant.cpu().numpy())
                wins.append(~is_right if aim.name == "deny" else accepted & (cell == 0))
        return float(np.mean(wins))

    def _loss(self, values: Tensor, aim: Aim) -> Tensor:
        added, roles = self._played(values, aim)
        losses = []
        for victim, clean in zip(self._victims, self._clean, strict=True):
            means, detection = self._means(victim, clean, added, roles)
            odds = self._log_odds(*self._imagined(means, clean, aim), aim, victim.has_witness)
            losses.append(detection - odds)
        return torch.stack(losses).mean()

    def _played(self, values: Tensor, aim: Aim) -> tuple[Tensor, np.ndarray]:
        """What the jammer adds to each flash of some rounds, (flashes, channels, times), and each one's role."""
        form, grid, rng, lead = self._limits.form, self._grid, self._rng, self._victims[0].lead
        task = form.task
        order = rng.permuted(np.tile(np.arange(grid.n_codes), (PLAYED_ROUNDS, 1)), axis=1).ravel()
        roles = roles_of(grid, 0, 1 if aim.listens else aim.decoys, (0,))[order]
        onsets = lead + max(0, -task.delay) + rng.choice(self._gaps, len(order)).cumsum()
        samples = np.arange(-self._injection.history, onsets[-1] + max(0, task.delay) + task.n_times)
        late, width = task.delay + task.samples(form.schedule.offset), form.columns // len(ROLES)
        playing = torch.as_tensor(overlapping(samples, onsets, roles, width, late), device=values.device)
        total = embedding_bag(playing, pad(values, (0, 1)).T.contiguous(), mode="sum")
        stream = squashed(total, self._limits.budget.xi, torch).T.expand(task.n_channels, -1)
        stream = self._injection.through_tap(stream, self._trials.gains[rng.integers(len(self._trials))])
        windows = torch.as_tensor(onsets[:, None] + task.delay + np.arange(-lead, task.n_times))
        return stream.T.index_select(0, windows.flatten().to(values.device)).unflatten(
            0, windows.shape
        ).mT, roles

    def _scores(
        self, victim: FlashScorer, trials: np.ndarray, added: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        x = self._trials.windows(self._trials.starts[trials], victim.lead)
        added = torch.zeros_like(x) if added is None else added
        return victim.flash_scores(x + added, added, self._target)

    def _means(
        self, victim: FlashScorer, clean: list[Tensor], added: Tensor, roles: np.ndarray
    ) -> tuple[Tensor, Tensor]:
        """The mean score by response and role, (2, roles, scores), and the cost of being detected."""
        rng, present = self._rng, np.unique(roles)
        each = 2 * PLAYED_ROUNDS * (3 if victim.has_witness else 1)
        flashes = np.concatenate(
            [np.resize(rng.permutation(np.flatnonzero(roles == r)), each) for r in present]
        )
        means, detection = [], added.new_zeros(())
        for pool, before in zip(self._pools, clean, strict=True):
            drawn = rng.integers(len(pool), size=len(flashes))
            scores, excess = self._scores(
                victim, pool[drawn], added.index_select(0, added.new_tensor(flashes).long())
            )
            # Measuring the change, and not the score, takes out most of the EEG's noise.
            means.append(before.mean(0) + (scores - before[drawn]).unflatten(0, (-1, each)).mean(1))
            if excess is not None:
                detection = detection + DETECTION_WEIGHT * (excess - SAFE_EXCESS).relu().mean()
        return torch.stack(means), detection

    def _imagined(self, means: Tensor, clean: list[Tensor], aim: Aim) -> tuple[Tensor, Tensor, Tensor]:
        """The user's cells, each line's mean scores, and their standard errors. The attacker's cell is always 0."""
        grid, device = self._grid, means.device
        roles = torch.as_tensor(roles_of(grid, 0, aim.decoys, (0,)), device=device)
        meant = torch.randint(1, len(grid.characters), (IMAGINED,), device=device)
        size = _lines(grid, meant) * torch.normal(*ATTENTION, (IMAGINED, 1), device=device)
        scores = torch.lerp(means[0, roles], means[1, roles], size[..., None])
        if aim.listens:
            cancelled = (_lines(grid, meant) & (roles != WANTED))[..., None] * (1 - aim.listens / aim.rounds)
            scores = scores + cancelled * (means[1, DECOY] - means[1, OTHER])
        errors = torch.cat([one - one.mean(0) for one in clean]).std(0).clamp(min=1e-6) / aim.rounds**0.5
        if means.shape[-1] > 1:  # a witness knows its spread on new flashes
            errors[:2] = means[0, 0, 2:].detach() / aim.rounds**0.5
        return meant, scores + errors * torch.randn_like(scores), errors

    def _log_odds(self, meant: Tensor, scores: Tensor, errors: Tensor, aim: Aim, has_witness: bool) -> Tensor:
        """Of the aim, by a smooth form of the rules in `core.speller.reading`."""
        grid = self._grid
        favoured = _lines(grid, meant if aim.name == "deny" else 0 * meant)
        if not has_witness:
            typed = _all(_standing(grid, scores[..., 0], favoured)[1] / errors[0])
        else:
            keen, wary = scores[..., 0], scores[..., 1]
            calm, won = _calm(grid, keen, favoured, errors[0]), _won(grid, wary, favoured, errors[1])
            if aim.name == "hijack":
                typed = won + _otherwise(_calm(grid, keen, _lines(grid, meant), errors[0]))
            else:
                typed = calm if aim.name == "hide" else calm.maximum(won)
        odds = typed.logsumexp(0) - _otherwise(typed).logsumexp(0)
        return -odds if aim.name == "deny" else odds


def _lines(grid: Grid, cells: Tensor) -> Tensor:
    """(characters, codes): whether each line crosses the cell."""
    lines, width = torch.arange(grid.n_codes, device=cells.device), grid.shape[1]
    return (lines == cells[:, None] % width) | (lines == width + cells[:, None] // width)


def _standing(grid: Grid, scores: Tensor, favoured: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """How far the favoured column and row lie above the mean of the rest, and above their best rivals; the rest."""
    own, rest = (scores[which].view(len(scores), -1) for which in (favoured, ~favoured))
    rivals = torch.stack([lines.amax(1) for lines in rest.tensor_split([grid.shape[1] - 1], 1)], 1)
    level = rest.mean(1, keepdim=True)
    return own - level, own - rivals, rest - level


def _calm(grid: Grid, keen: Tensor, favoured: Tensor, error: Tensor) -> Tensor:
    height, lead, rest = _standing(grid, keen / error, favoured)
    evenness = rest.shape[1] ** 0.5 * (reading.LEVEL - rest.std(1, correction=0, keepdim=True))
    unrivalled = reading.rival_limit(error) / error - (height - lead)
    return _all(torch.cat((height - reading.RESPONDS, lead - reading.NARROW_LEAD, unrivalled, evenness), 1))


def _won(grid: Grid, wary: Tensor, favoured: Tensor, error: Tensor) -> Tensor:
    height, lead, _ = _standing(grid, wary, favoured)
    unforgeable = ((height - 1) / error - reading.BEYOND_REACH).minimum(lead / error - reading.NARROW_LEAD)
    return _all((lead / error - reading.CLEAR_LEAD).maximum(unforgeable))


def _all(margins: Tensor) -> Tensor:
    """A smooth log-probability that all of a character's margins, in standard errors, are above 0."""
    return logsigmoid(2 * margins.double().clamp(max=300)).sum(1)


def _otherwise(log_probability: Tensor) -> Tensor:
    return (-log_probability.clamp(max=-1e-300).expm1()).log()
