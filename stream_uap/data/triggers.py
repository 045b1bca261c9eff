"""Reading codes off the lines of a trigger port."""

from bisect import bisect
from collections import deque
from functools import reduce
from operator import or_

import numpy as np

SETTLING = 2  # samples that the lines may take
AHEAD = 2 * SETTLING  # samples after a change that tell whether it has settled
LONGEST_PULSE = 512  # samples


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
    for lines, slack in [(~0xFF, 0), *((0x80 >> line, SETTLING) for line in range(8))]:
        key, rest = codes & lines, codes & ~lines
        if not key.any():
            continue
        edges, switches = (
            np.diff(key > 0, prepend=False, append=False),
            np.diff(rest, prepend=0, append=0) != 0,
        )
        times, presses = starts[edges[:-1]], np.cumsum(edges[:-1]) // 2
        far = np.searchsorted(times, starts - slack) == np.searchsorted(times, starts + slack, "right")
        clear, before = switches[:-1] & far, np.r_[0, rest[:-1]]
        passing, alone = np.maximum(rest, before), clear & (key == 0)
        held = np.unique(presses[clear & (key > 0) & np.isin(passing, passing[alone])])
        joint = switches[edges].reshape(-1, 2).sum(1)  # of each press's two edges
        # One pulse shows that codes come alone. A few latched codes may leave a line out by chance.
        shown = np.count_nonzero(alone & (np.minimum(rest, before) == 0)) > 1 or alone.sum() > 15
        if shown and np.count_nonzero(joint[held]) < len(held) / 2:
            ports.append(key * (np.r_[joint, 0][presses] < 2))
            codes = codes - ports[-1]
    return [codes, *ports]


def holds_codes(values: np.ndarray) -> bool:
    """A few whole numbers that seldom change."""
    values = np.nan_to_num(as_codes(values))
    changes = np.flatnonzero(values[1:] != values[:-1])
    codes = np.unique(values[np.r_[0, changes + 1]]) if len(changes) <= len(values) / 4 else np.empty(0)
    return 1 < len(codes) <= 256 and not np.any(codes % 1)


def events_in(levels: np.ndarray, starts: np.ndarray, first: int = 0) -> list[tuple[int, float]]:
    """(sample, code) wherever a port takes a new value other than 0, from its level number `first` on.

    A port's lines do not switch at once, so a code is read when it has settled: 0,1,3,3,2,0 is one 3.
    A key that is pressed during a pulse does not repeat it: 0,1,1,9,9,1,1,0 is a 1 and a 9.
    """
    longest = LONGEST_PULSE if np.mean(levels == 0) > 0.2 else 0  # one that seldom rests has no pulses
    levels, starts = levels[first:], starts[first:]
    lengths = np.r_[np.diff(starts), AHEAD + 1].clip(max=AHEAD + 1)
    values, places = np.r_[np.zeros(AHEAD), np.repeat(levels, lengths)], np.repeat(starts, lengths)
    found, last, pulse, since, settled_at = [], 0.0, 0.0, 0, 0
    holds = False  # a code has lasted, so one that does not is no event
    for at in np.flatnonzero(np.diff(values[AHEAD - 1 :])).tolist():
        if at < settled_at:
            continue
        place, ahead = int(places[at]), values[at + AHEAD : at + 2 * AHEAD + 1].tolist()
        wait = _settling(values[at : at + AHEAD].tolist(), ahead, holds)
        code, settled_at = ahead[wait], at + wait + 1
        resumed = code == pulse and place - since < longest and _within(code, last)
        if not last or not _within(pulse, code):
            pulse, since = 0.0 if last else code, place
        if code and not resumed and code != last:
            found.append((place, code))
            holds |= ahead[wait + 1] == code
        last = code
    return found


class Trigger:
    """The events of a live trigger channel, in chunks of any size.

    Whenever a level has lasted, the channel's past is read as a file would be. A line may prove a key's only
    when a code has passed under it; that code then comes late, with its own sample.
    """

    REMEMBERED, CONTEXT = 2048, 16  # levels: that tell keys from codes, and that lead up to an event

    def __init__(self) -> None:
        self._levels, self._starts, self._stop = [0.0], [-AHEAD], 0
        self._lasted = deque([-AHEAD], maxlen=4)  # the starts of the latest levels that did
        self._given: set[tuple[int, float]] = set()

    def push(self, values: np.ndarray) -> list[tuple[int, float]]:
        """(sample since the first push, code). A missing value is taken for the one before it."""
        found, known = [], np.flatnonzero(np.isfinite(values))
        for at in known[np.diff(values[known], prepend=self._levels[-1]) != 0].tolist():
            found += self._news(self._stop + at)
            self._levels.append(float(values[at]))
            self._starts.append(self._stop + at)
            del self._levels[: -self.REMEMBERED], self._starts[: -self.REMEMBERED]
        self._stop += len(values)
        return found + self._news(self._stop)

    def _news(self, now: int) -> list[tuple[int, float]]:
        if self._starts[-1] == self._lasted[-1] or now - self._starts[-1] <= AHEAD:
            return []
        since, starts = self._lasted[0], np.array(self._starts)
        first = max(0, bisect(self._starts, since) - self.CONTEXT)
        ports = ports_of(np.array(self._levels), starts)
        read = (event for port in ports for event in events_in(port, starts, first))
        news = [event for event in read if event[0] > since and event not in self._given]
        self._given = {event for event in self._given if event[0] > since}.union(news)
        self._lasted.append(self._starts[-1])
        return sorted(news)


def _settling(past: list[float], ahead: list[float], holds: bool) -> int:
    """How many samples are on their way to or from a code that lasts longer than they do."""
    for wait in range(SETTLING, 0, -1):
        passing, code = ahead[:wait], ahead[wait]
        lasting = ahead[wait : 2 * wait + 1] if code else past[-wait - 1 :]
        sure = len(set(lasting)) == 1 or (holds and wait == 1)
        if sure and passing[0] != code and all(one and _within(one, code, past[-1]) for one in passing):
            return wait
    return 0


def _within(code: float, *others: float) -> bool:
    """Whether each line of a code is high in one of the others too."""
    whole = all(value >= 0 and value % 1 == 0 for value in (code, *others))
    return whole and not int(code) & ~reduce(or_, map(int, others))
