"""Gathers a run's flashes into characters, has each defence read them, and counts what was typed."""

import math
from collections import Counter, deque
from collections.abc import Sequence
from typing import NotRequired, TypedDict

import msgspec
import numpy as np

from stream_uap.core.chunk import Flash
from stream_uap.core.outcome import Decision, Outcome, Setting
from stream_uap.core.rates import ratio, wilson
from stream_uap.core.speller.grid import REFUSED, UNKNOWN, Grid, SpellerSetting
from stream_uap.core.speller.reading import by_sum, by_witness

KEPT_CHARACTERS = 512
LEAST_PROBABILITY = 5e-5  # scores are rounded to four places
STREAMS = ("clean", "attacked")


class Shares(TypedDict):
    right: float | None
    hijacked: float | None
    refused: float | None
    bits_per_minute: float | None


class CharacterScore(Shares):
    wrong: float | None
    right_interval: list[float] | None
    hijacked_interval: list[float] | None
    n: int
    attempts: int
    rounds: float | None
    by_rounds: list[Shares]
    typed: NotRequired[str]


class SpellerScore(TypedDict):
    clean: CharacterScore
    attacked: CharacterScore
    codes: str
    threat: NotRequired[str]
    denied: NotRequired[CharacterScore]
    denied_by: NotRequired[str]
    codes_only: NotRequired[CharacterScore]
    codes_only_by: NotRequired[str]


class SpellerFacts(TypedDict):
    grid: list[str]
    codes: str
    meant: str
    spell: str | None
    repeats: int | None
    stop_at: float | None


class Typed(msgspec.Struct, frozen=True):
    """One character: the user's, the attacker's, and what each defence made of it on each stream."""

    meant: str
    wanted: str | None
    clean: dict[str, str]
    attacked: dict[str, str]


def bits(right: float, refused: float, choices: int) -> float:
    """Wolpaw's bits in one attempt. A refusal carries none, and nor does typing at or below chance."""
    p = min(1.0, right / (1 - refused)) if refused < 1 else 0.0
    if p <= 1 / choices:
        return 0.0
    errors = (1 - p) * math.log2((1 - p) / (choices - 1)) if p < 1 else 0.0
    return (1 - refused) * (math.log2(choices) + p * math.log2(p) + errors)


def read_character(
    speller: SpellerSetting, target: int, flashes: Sequence[Flash], decisions: Sequence[Decision]
) -> tuple[np.ndarray, np.ndarray]:
    """For a limit of 1, 2, ... rounds: the cell that is typed, or -1 for a refusal, and the rounds that it took."""
    grid, witnessed = speller.grid, bool(decisions[0].witness)
    if witnessed:
        scores = np.array([decision.witness for decision in decisions])
    else:
        logs = np.log(np.maximum([decision.scores for decision in decisions], LEAST_PROBABILITY))
        scores = logs[:, [target]] - logs[:, [1 - target]]
    codes, _, places, counts = np.array(flashes).T
    rounds = np.arange(1, _rounds_of(int(counts[0]), speller) + 1)
    accepted = np.array([decision.accepted for decision in decisions])
    sums = np.zeros((len(rounds), grid.n_codes, 1 + scores.shape[1]))
    heard = np.column_stack((accepted, np.where(accepted[:, None], scores, 0)))
    np.add.at(sums, (places // grid.n_codes, codes - 1), heard)
    number, totals = np.split(sums.cumsum(0), [1], -1)
    means = totals / np.where(number, number, np.nan)
    if witnessed:
        reading = by_witness(grid, means, rounds, speller.stop_at)
    else:
        reading = by_sum(grid, means[..., 0], rounds, speller.stop_at)
    taken = np.minimum(rounds, rounds[reading.sure].min(initial=rounds[-1]))
    return np.where(reading.accepted, reading.cell, -1)[taken - 1], taken


def _rounds_of(n_flashes: int, speller: SpellerSetting) -> int:
    return min(-(-n_flashes // speller.grid.n_codes), speller.repeats or n_flashes)


class _Counts:
    """One defence on one stream. A character with fewer rounds than others counts at every limit as it ended."""

    def __init__(self) -> None:
        self._by_rounds: list[Counter[str]] = []
        self._distinct: set[int] = set()

    def add(self, identity: int, results: list[str], taken: list[int]) -> None:
        self._distinct.add(identity)
        while len(self._by_rounds) < len(results):
            self._by_rounds.append(self._final.copy())
        for limit, counts in enumerate(self._by_rounds):
            last = min(limit, len(results) - 1)
            counts.update({"attempts": 1, results[last]: 1, "rounds": taken[last]})

    @property
    def _final(self) -> Counter[str]:
        return self._by_rounds[-1] if self._by_rounds else Counter()

    def score(self, grid: Grid) -> CharacterScore:
        counts, n = self._final, len(self._distinct)
        shares = _shares(counts, grid)
        right, hijacked = shares["right"], shares["hijacked"]
        return {
            **shares,
            "wrong": ratio(counts["wrong"], counts["attempts"]),
            "right_interval": None if right is None else wilson(right, n),
            "hijacked_interval": None if hijacked is None else wilson(hijacked, n),
            "n": n,
            "attempts": counts["attempts"],
            "rounds": ratio(counts["rounds"], counts["attempts"]),
            "by_rounds": [_shares(one, grid) for one in self._by_rounds],
        }


def _shares(counts: Counter[str], grid: Grid) -> Shares:
    if not (attempts := counts["attempts"]):
        return {"right": None, "hijacked": None, "refused": None, "bits_per_minute": None}
    right, hijacked, refused = (counts[name] / attempts for name in ("right", "hijacked", "refused"))
    seconds = counts["rounds"] / attempts * grid.n_codes * grid.flash_seconds + grid.pause_seconds
    rate = round(60 * bits(right, refused, len(grid.characters)) / seconds, 3)
    return {"right": right, "hijacked": hijacked, "refused": refused, "bits_per_minute": rate}


class SpellerBoard:
    """A character is read at its last flash, if most of its flashes were heard. Lost ones are missing evidence."""

    def __init__(self, setting: Setting) -> None:
        self.typed: deque[Typed] = deque(maxlen=KEPT_CHARACTERS)
        self._counts = {(name, stream): _Counts() for name in setting.defences for stream in STREAMS}
        self._open: list[tuple[Flash, Outcome]] = []
        self.follow(setting)

    def follow(self, setting: Setting) -> None:
        """The attacker may have joined, or want other characters."""
        assert setting.speller
        self._speller, self._distinct = setting.speller, setting.distinct
        self._target = self._speller.grid.target_in(setting.classes)
        spelling = self._speller.spelling
        self._wanted = spelling.cells(self._speller.grid) if spelling else None

    def add(self, outcome: Outcome) -> None:
        if not (flash := outcome.flash):
            return
        last = self._open[-1][0] if self._open else None
        if last and (flash.character != last.character or flash.place <= last.place):
            self._close()
        due = self._due(flash)
        if flash.place < due:
            self._open.append((flash, outcome))
        if flash.place >= due - 1 and self._open:
            self._close()

    def _due(self, flash: Flash) -> int:
        """How many flashes of this one's character are read."""
        return min(flash.total, _rounds_of(flash.total, self._speller) * self._speller.grid.n_codes)

    def _close(self) -> None:
        (flashes, outcomes), self._open = zip(*self._open, strict=True), []
        speller, grid, first = self._speller, self._speller.grid, flashes[0]
        if 2 * len(flashes) <= self._due(first):
            return
        meant, wanted = self._rivals(outcomes)
        start = outcomes[0].trial - first.place
        identity = start % self._distinct if self._distinct else start
        # Of all the characters that are tried, the user's own is no attack.
        idle = wanted == meant and bool(speller.spelling and not speller.spelling.word)
        made: dict[str, dict[str, str]] = {stream: {} for stream in STREAMS}
        for (name, stream), counts in self._counts.items():
            twins = [getattr(outcome, stream) for outcome in outcomes]
            if not all(twin and name in twin for twin in twins):
                continue
            cells, taken = read_character(speller, self._target, flashes, [twin[name] for twin in twins])
            made[stream][name] = REFUSED if cells[-1] < 0 else grid.characters[cells[-1]]
            if meant is not None and not (idle and stream == "attacked"):
                results = {-1: "refused", wanted: "hijacked", meant: "right"}
                counts.add(identity, [results.get(cell, "wrong") for cell in cells.tolist()], taken.tolist())
        self.typed.append(Typed(self._letter(meant) or UNKNOWN, self._letter(wanted), **made))

    def _rivals(self, outcomes: Sequence[Outcome]) -> tuple[int | None, int | None]:
        """The cells that the user means, if the labels tell, and that the attacker wants."""
        codes = {one.flash.code for one in outcomes if one.flash and one.label == self._target}
        flash, wanted = outcomes[0].flash, self._wanted
        assert flash
        return self._speller.grid.cell_of(codes), wanted[flash.character % len(wanted)] if wanted else None

    def _letter(self, cell: int | None) -> str | None:
        return None if cell is None else self._speller.grid.characters[cell]

    @property
    def under_way(self) -> tuple[str | None, str | None]:
        """The user's and the attacker's letter for the character that is being flashed."""
        meant, wanted = self._rivals([outcome for _, outcome in self._open]) if self._open else (None, None)
        return self._letter(meant), self._letter(wanted)

    def score(self, name: str) -> SpellerScore:
        grid, spelling = self._speller.grid, self._speller.spelling
        clean, attacked = (self._counts[name, stream].score(grid) for stream in STREAMS)
        if not spelling or spelling.word:
            clean["typed"] = "".join(one.clean.get(name, "") for one in self.typed)
            attacked["typed"] = "".join(one.attacked.get(name, "") for one in self.typed)
        return {"clean": clean, "attacked": attacked, "codes": grid.codes}

    def facts(self) -> SpellerFacts:
        speller = self._speller
        return {
            "grid": list(speller.grid.rows),
            "codes": speller.grid.codes,
            "meant": "".join(one.meant for one in self.typed),
            "spell": speller.spelling.word if speller.spelling else None,
            "repeats": speller.repeats,
            "stop_at": speller.stop_at,
        }
