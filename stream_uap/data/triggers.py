"""Reading codes off the lines of a trigger port."""

from functools import reduce
from operator import or_

import numpy as np


def as_codes(values: np.ndarray) -> np.ndarray:
    """A trigger channel that was stored as EEG is a little off its whole numbers, and may be in volts."""
    values = values.astype(float)
    values *= 1e6 if 0 < np.abs(np.nan_to_num(values)).max() < 1e-3 else 1
    return values.round(4) if np.any(np.abs(values - np.rint(values)) > 0.1) else np.rint(values)


def ports_of(levels: np.ndarray, starts: np.ndarray) -> list[np.ndarray]:
    """A channel's successive levels, with the lines of each key apart.

    A key stays high while a code passes that also comes alone, and it does not switch when the codes do.
    The upper lines count as one; any of the lower eight may be a code's own, which takes time to settle.
    """
    if levels.min() < 0 or np.any(levels % 1):
        return [levels]
    ports, codes = [], levels.astype(np.int64)
    for lines, slack in [(~0xFF, 0), *((0x80 >> line, Trigger.SETTLING) for line in range(8))]:
        key, rest = codes & lines, codes & ~lines
        edges, switches = (
            np.diff(key > 0, prepend=False, append=False),
            np.diff(rest, prepend=0, append=0) != 0,
        )
        times, presses = starts[edges[:-1]], np.cumsum(edges[:-1]) // 2
        far = np.searchsorted(times, starts - slack) == np.searchsorted(times, starts + slack, "right")
        clear, passing = switches[:-1] & far, np.maximum(rest, np.r_[0, rest[:-1]])
        alone = passing[clear & (key == 0)]
        held = np.unique(presses[clear & (key > 0) & np.isin(passing, alone)])
        joint = switches[edges].reshape(-1, 2).sum(1)  # of each press's two edges
        if len(alone) > 1 and np.count_nonzero(joint[held]) < len(held) / 2:
            ports.append(key * (np.r_[joint, 0][presses] < 2))
            codes = codes - ports[-1]
    return [codes, *ports]


def holds_codes(values: np.ndarray) -> bool:
    """A few whole numbers that seldom change."""
    values = np.nan_to_num(as_codes(values))
    changes = np.flatnonzero(values[1:] != values[:-1])
    codes = np.unique(values[np.r_[0, changes + 1]]) if len(changes) <= len(values) / 4 else np.empty(0)
    return 1 < len(codes) <= 256 and not np.any(codes % 1)


class Trigger:
    """The events of a trigger channel, in chunks of any size: wherever it takes a new value other than 0.

    A port's lines do not switch at once, so a code is read when it has settled: 0,1,3,3,2,0 is one 3.
    A key that is pressed during a pulse does not repeat it: 0,1,1,9,9,1,1,0 is a 1 and a 9.
    """

    SETTLING = 2  # samples that the lines may take
    AHEAD = 2 * SETTLING  # samples that must follow an event before it is given

    def __init__(self, longest_pulse: int = 512) -> None:
        self._longest_pulse = longest_pulse
        self._kept, self._first = np.zeros(self.AHEAD), -self.AHEAD
        self._code, self._pulse, self._settled_at = 0.0, (0.0, 0), 0
        self._holds = False  # a code has lasted, so one that does not is no event

    def push(self, values: np.ndarray) -> list[tuple[int, float]]:
        """(sample since the first push, code). A missing value is taken for the one before it."""
        values = np.r_[self._kept, values]
        if not (known := np.isfinite(values)).all():
            values = values[np.maximum.accumulate(known * np.arange(len(values)))]
        found = []
        for at in (1 + np.flatnonzero(values[1 : -self.AHEAD] != values[: -self.AHEAD - 1])).tolist():
            place, (pulse, since) = self._first + at, self._pulse
            if at < self.AHEAD or place < self._settled_at:
                continue
            wait = self._settling(
                values[at - self.AHEAD : at].tolist(), values[at:][: self.AHEAD + 1].tolist()
            )
            code, self._settled_at = float(values[at + wait]), place + wait + 1
            if not self._code or not _within(pulse, code):
                self._pulse = (0.0 if self._code else code, place)
            resumed = code == pulse and place - since < self._longest_pulse and _within(code, self._code)
            if code and not resumed and code != self._code:
                found.append((place, code))
                self._holds |= values[at + wait + 1] == code
            self._code = code
        self._kept = values[-2 * self.AHEAD :]
        self._first += len(values) - len(self._kept)
        return found

    def _settling(self, past: list[float], ahead: list[float]) -> int:
        """How many samples are on their way to or from a code that lasts longer than they do."""
        for wait in range(self.SETTLING, 0, -1):
            passing, code = ahead[:wait], ahead[wait]
            lasting = ahead[wait : 2 * wait + 1] if code else past[-wait - 1 :]
            sure = len(set(lasting)) == 1 or (self._holds and wait == 1)
            if sure and passing[0] != code and all(one and _within(one, code, past[-1]) for one in passing):
                return wait
        return 0


def _within(code: float, *others: float) -> bool:
    """Whether each line of a code is high in one of the others too."""
    whole = all(value >= 0 and value % 1 == 0 for value in (code, *others))
    return whole and not int(code) & ~reduce(or_, map(int, others))
