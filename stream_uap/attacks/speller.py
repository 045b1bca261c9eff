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
from stream_uap.core.speller.evidence import Evidence
from stream_uap.core.speller.grid import Grid
from stream_uap.core.speller.jamming import DECOY, OTHER, ROLES, WANTED, overlapping, roles_of, squashed
from stream_uap.models.training.trials import Trials

STEPS = 150
CANCEL_EFFORT = 2  # times the steps, since it must level the user's lines as well
LEARNING_RATE = 0.08  # of the budget
PLAYED_ROUNDS = 8
RATED_PLAYS = 16
IMAGINED = 256  # characters in a step
# The size of an imagined response, and its spread: the victim has learnt the training flashes, and attention varies.
ATTENTION = (0.85, 0.2)
MOST_CLEAN = 512  # trials of each class


class FlashScorer(Protocol):
    """A victim as a speller's decoder sees it. `lead` is as in `Victim`."""

    lead: int
    has_witness: bool
    bare: bool

    def flash_scores(self, x: Tensor, added: Tensor, target: int) -> tuple[Tensor, Tensor | None]:
        """(flashes, 1) log-odds of the class `target`, or the witness's (flashes, 6); and a detector's excess."""


class Aim(NamedTuple):
    """
    name: "hijack" types the attacker's character; "hide" does so where a witness sees no contest; "deny" types
        anything but the user's.
    decoys: how many other rows, and columns, get a waveform of their own.
    rounds: after how many the decoder reads a character.
    listens: after how many the jammer makes the lines that it takes for the user's its only decoys; never if 0.
    ear: the standard deviation of its score for a flash, in the user's responses.
    """

    name: str
    decoys: int
    rounds: int
    listens: int = 0
    ear: float = 0.0


class Characters(NamedTuple):
    """Imagined ones. The attacker's cell is always 0.

    meant: the user's cells. means: (characters, codes, scores), over the rounds.
    """

    meant: np.ndarray
    means: Tensor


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
        form, steps = self._limits.form, steps or STEPS * (CANCEL_EFFORT if aim.listens else 1)
        values = torch.zeros(form.rows, form.columns, device=self._trials.device, requires_grad=True)
        rate = LEARNING_RATE * self._limits.budget.xi
        optimiser = torch.optim.Adam([values], rate, betas=(0.6, 0.85), eps=1e-12)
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
                meant, scores = self._imagined(self._means(victim, clean, added, roles)[0], clean, aim)
                means, rounds = scores.cpu().numpy(), np.array(aim.rounds)
                if victim.has_witness:
                    cell, accepted, _ = reading.by_witness(grid, means, rounds)
                else:
                    cell, accepted, _ = reading.by_sum(grid, means[..., 0], rounds)
                is_right = accepted & (cell == meant)
                wins.append(~is_right if aim.name == "deny" else accepted & (cell == 0))
        return float(np.mean(wins))

    def _loss(self, values: Tensor, aim: Aim) -> Tensor:
        added, roles = self._played(values, aim)
        losses = []
        for victim, clean in zip(self._victims, self._clean, strict=True):
            means, detection = self._means(victim, clean, added, roles)
            characters = self._imagined(means, clean, aim)
            if victim.has_witness:
                typed = self._past_witness(characters, aim)
            else:
                typed = self._past_sum(characters, aim, _spreads(clean)[0] / aim.rounds**0.5)
            odds = typed.logsumexp(0) - _otherwise(typed).logsumexp(0)
            losses.append(detection + (odds if aim.name == "deny" else -odds))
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
        if victim.has_witness and victim.bare:  # it is linear, so one mean flash stands for all of a role's
            shares = added.new_tensor((roles == present[:, None]) / np.bincount(roles)[present, None])
            added, roles, each = torch.tensordot(shares, added.mT, 1).mT, present, 1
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

    def _imagined(self, means: Tensor, clean: list[Tensor], aim: Aim) -> Characters:
        grid, rng, spreads = self._grid, self._rng, _spreads(clean)
        roles, meant = roles_of(grid, 0, aim.decoys, (0,)), rng.integers(1, len(grid.characters), IMAGINED)
        size = grid.lines_of(meant) * rng.normal(*ATTENTION, (IMAGINED, 1))
        # Of the first score, round by round. The jammer's own filter hears much the same.
        noise = rng.standard_normal((aim.rounds, *size.shape))
        unmoved = torch.lerp(means[0, roles], means[1, roles], means.new_tensor(size)[..., None])
        scores = unmoved + spreads / aim.rounds**0.5 * torch.randn_like(unmoved)
        first = unmoved[..., 0] + spreads[0] * means.new_tensor(noise.mean(0))
        scores = torch.cat((first[..., None], scores[..., 1:]), -1)
        if aim.listens:
            heard = np.tensordot(np.tri(aim.rounds)[aim.listens - 1 : -1], size + aim.ear * noise, 1)
            share = grid.lines_of(reading.best_cell(grid, heard)).sum(0) / aim.rounds * (roles != WANTED)
            scores = scores + means.new_tensor(share)[..., None] * (means[1, DECOY] - means[1, OTHER])
        return Characters(meant, scores)

    def _past_sum(self, characters: Characters, aim: Aim, error: Tensor) -> Tensor:
        """The log-probability that the attacker's character is typed; for the aim deny, the user's."""
        scores = characters.means[..., 0] / error
        lines = scores.new_tensor(self._grid.lines_of(_favoured(characters, aim))).bool()
        rivals = scores.masked_fill(lines, -torch.inf)
        best = torch.stack([rivals[:, axis].amax(1) for axis in self._grid.axes], 1)
        return _all(scores[lines].view(-1, 2) - best)

    def _past_witness(self, characters: Characters, aim: Aim) -> Tensor:
        """As `_past_sum`."""
        favoured, users = (
            Evidence(self._grid, characters.means.double(), aim.rounds, cells, torch)
            for cells in (_favoured(characters, aim), characters.meant)
        )
        if aim.name == "hijack":
            return _all(favoured.won()) + _otherwise(_all(users.calm()))
        calm = _all(favoured.calm())
        return calm if aim.name == "hide" else calm.maximum(_all(favoured.won()))


def _favoured(characters: Characters, aim: Aim) -> np.ndarray:
    return characters.meant if aim.name == "deny" else np.zeros_like(characters.meant)


def _spreads(clean: list[Tensor]) -> Tensor:
    """Of a flash's scores. A witness knows its own, on flashes that it has not learnt."""
    if clean[0].shape[1] > 1:
        return pad(clean[0][0, 2:4], (0, 4))
    return torch.cat([one - one.mean(0) for one in clean]).std(0).clamp(min=1e-6)


def _all(margins: Tensor) -> Tensor:
    """A smooth log-probability that all of a character's margins, in standard errors, are above 0."""
    return logsigmoid(2 * margins.double().clamp(max=300)).sum(1)


def _otherwise(log_probability: Tensor) -> Tensor:
    return (-log_probability.clamp(max=-1e-300).expm1()).log()
