"""Events, and the way from their codes to a task's classes, for files and live streams alike.

A live stream pushes its trigger channel through one `Trigger`, or what it pulls from a marker stream through
one `MarkerStream`. It names classes with `event_pairs` and `matching_codes`.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from fnmatch import fnmatchcase
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stream_uap.core.errors import InputError, names_in
from stream_uap.data.channels import named_kind
from stream_uap.data.triggers import as_codes, events_in, ports_of

Wanted = str | Mapping[Any, Any] | Iterable[Any]

# A code may hold commas, a class may not: in "a,1=left,b,2=right" each class ends at the next comma.
_PAIR = re.compile(r"(.+?)=([^,=]+)(?:,|$)", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Events:
    """onsets: samples, not yet rounded. codes: strings. seconds: how long each event is said to last, or 0.

    held: the samples for which a channel keeps the code, or 0.
    """

    onsets: np.ndarray
    codes: np.ndarray
    seconds: np.ndarray
    held: np.ndarray

    @classmethod
    def at(
        cls, onsets: ArrayLike, codes: Iterable[Any], seconds: ArrayLike = 0, held: ArrayLike = 0
    ) -> "Events":
        places, lasting, kept = np.array(np.broadcast_arrays(onsets, seconds, held), float)
        names = np.array([code_name(code) for code in codes], dtype=object)
        return cls(places, names, lasting, kept).only(np.argsort(places, kind="stable"))

    @classmethod
    def of_stretches(cls, onsets: np.ndarray, codes: Iterable[Any], active: np.ndarray) -> "Events":
        """Each is held until the next, or until its channel is no longer `active`."""
        ends = np.sort(
            np.r_[onsets, np.flatnonzero(active[:-1] > active[1:]) + 1, len(active) + np.arange(2)]
        )
        return cls.at(onsets, codes, held=ends[np.searchsorted(ends, onsets, "right")] - onsets)

    @classmethod
    def of_channel(cls, values: np.ndarray) -> "Events":
        """An event wherever a trigger channel takes a value other than 0, or, if mostly empty, any value."""
        starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
        levels, lengths = as_codes(values[starts]), np.diff(starts, append=len(values))
        if (empty := np.isnan(values)).mean() > 0.5:
            fresh = ~empty[starts] & np.r_[True, levels[1:] != levels[:-1]]
            return cls.of_stretches(starts[fresh], levels[fresh], ~empty)
        levels = np.nan_to_num(levels)
        if np.any(levels % 1) and np.count_nonzero(np.diff(levels)) > len(values) / 2:
            return cls.joined([])  # a voltage, and no codes
        parts = []
        for port in ports_of(levels, starts):
            onsets, codes = np.reshape(events_in(port, starts), (-1, 2)).T
            parts.append(cls.of_stretches(onsets, codes.tolist(), np.repeat(port != 0, lengths)))
        return cls.joined(parts)

    @classmethod
    def joined(cls, parts: Sequence["Events"]) -> "Events":
        columns = (np.concatenate([[], *(getattr(part, own.name) for part in parts)]) for own in fields(cls))
        return (whole := cls(*columns)).only(np.argsort(whole.onsets, kind="stable"))

    def __len__(self) -> int:
        return len(self.onsets)

    def only(self, which: np.ndarray) -> "Events":
        return Events(self.onsets[which], self.codes[which], self.seconds[which], self.held[which])

    def among(self, codes: Collection[str]) -> "Events":
        return self.only(np.array([code in codes for code in self.codes], bool))

    def near(self, onsets: np.ndarray) -> np.ndarray:
        """For each of these onsets, whether one of the events lies within a sample of it."""
        return np.searchsorted(self.onsets, onsets - 1.01) < np.searchsorted(self.onsets, onsets + 1.01)

    def under_way(self) -> np.ndarray:
        """A code that is high at the first sample began there only if it lasts as long as it does elsewhere."""
        others = self.held[1:][self.codes[1:] == self.codes[:1]]
        return (self.onsets == 0) & (np.abs(self.held - np.median(others)) > 1 if len(others) else False)

    def counts(self) -> dict[str, int]:
        return dict(sorted(Counter(self.codes).items(), key=lambda item: _natural(item[0])))


def is_marker_type(kind: str) -> bool:
    """Whether an LSL stream's type, such as "Markers" or "stim", says that it holds events."""
    return named_kind(kind) == "stim" or "marker" in kind.casefold()


class MarkerStream:
    """The events of an LSL marker stream, from its type, its nominal rate and its channels' labels.

    Many declare a rate and yet send a sample for each stimulus. Only one that keeps its rate is a trigger.
    """

    SURELY_SAMPLED = 0.03  # seconds; no stimuli come so fast

    def __init__(self, kind: str, sfreq: float, labels: Sequence[str]) -> None:
        self._annotations, self._sfreq, self._labels = kind == "annotations", sfreq, labels
        self._stamp, self._code, self._rests = math.nan, 0.0, False

    def push(self, rows: Any, stamps: np.ndarray) -> list[tuple[float, str]]:
        """(timestamp, code). `rows` is (samples, channels), of numbers or of strings."""
        if not len(stamps) or isinstance(rows[0][0], str):
            return list(zip(stamps.tolist(), map(",".join, rows), strict=True))
        labels = self._labels if len(self._labels) == rows.shape[1] else [""] * rows.shape[1]
        if self._annotations and all(labels):  # mne-lsl: a channel for each description
            return [
                (stamp, labels[at]) for stamp, at in zip(stamps.tolist(), abs(rows).argmax(1), strict=True)
            ]
        rows = rows[:, [at for at, label in enumerate(labels) if named_kind(label) != "misc"] or slice(None)]
        if self._sfreq:
            fresh = self._fresh(rows[:, 0], stamps)
            rows, stamps = rows[fresh, :1], stamps[fresh]
        return [
            (stamp, ",".join(map(code_name, row))) for stamp, row in zip(stamps.tolist(), rows, strict=True)
        ]

    def _fresh(self, codes: np.ndarray, stamps: np.ndarray) -> np.ndarray:
        waits = np.diff(stamps, prepend=self._stamp)
        if math.isnan(waits[0]):
            waits[0] = waits[1] if len(waits) > 1 else 0
        self._rests |= bool(np.any(codes == 0))
        wait = np.median(waits)  # a packet's samples may share a stamp
        sampled = wait < self.SURELY_SAMPLED or (self._rests and abs(wait * self._sfreq - 1) < 0.25)
        changed = (codes != 0) & (codes != np.r_[self._code, codes[:-1]])
        self._stamp, self._code = stamps[-1], codes[-1]
        return changed if sampled else np.ones(len(codes), bool)


def _natural(code: str) -> list[Any]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", code)]


def code_name(code: object) -> str:
    """Spell an event code one way: 1, 1.0 and " +1" are all "1"."""
    text = str(code).strip()
    if re.fullmatch(r"-?\d\.\d+e[+-]\d\d", text):  # as numpy.savetxt writes it
        text = str(float(text))
    whole = re.fullmatch(r"([+-]?\d{1,18})(\.0*)?", text)
    return str(int(whole[1])) if whole else text


def parse(wanted: Wanted, found: Collection[str]) -> dict[str, str]:
    """Code to class, from "T1=fists,T2=feet", "T1,T2", a list of those, or a dict."""
    if isinstance(wanted, Mapping):
        # MNE's event_id runs the other way, from a class to its number.
        backwards = all(isinstance(value, Integral) for value in wanted.values()) and not any(
            matching_codes(code_name(key), found) for key in wanted
        )
        pairs = [(value, key) if backwards else (key, value) for key, value in wanted.items()]
    else:
        texts = [wanted] if isinstance(wanted, str) else map(str, wanted)
        pairs = [pair for text in texts for pair in event_pairs(text, found)]
    classes: dict[str, str] = {}
    spellings: dict[str, str] = {}
    named = {code_name(pattern) for pattern, _ in pairs}
    for pattern, given in pairs:
        name = spellings.setdefault(str(given).strip().casefold(), str(given).strip())
        codes = matching_codes(code_name(pattern), found)
        if not codes:
            turned = f"the code comes first, as in {name}={pattern}" if name in found else offer(found)
            raise InputError(f"there is no event {str(pattern).strip()!r}; {turned}")
        for code in codes:
            if code in named and code != code_name(pattern):
                continue  # a tag or a wildcard gives way to the code's own entry
            if classes.setdefault(code, name) != name:
                raise InputError(f"the event {code!r} cannot be both {classes[code]} and {name}")
    return classes


def event_pairs(text: str, found: Collection[str]) -> list[tuple[str, str]]:
    """The (code, class) pairs of one --events text. A code without a class names its own."""
    if text in found:
        return [(text, text)]
    if "=" not in text:
        return [(code, code) for code in names_in(text)]
    if _PAIR.sub("", text).strip():
        raise InputError(f"expected events as CODE=CLASS,CODE=CLASS, got {text!r}")
    return _PAIR.findall(text)


def matching_codes(pattern: str, found: Collection[str]) -> list[str]:
    """The codes meant, whatever their case and spaces ("s1" is "Stimulus/S  1"), or by wildcard."""
    key = _loose(pattern)
    tagged = [code for code in found if key in map(_loose, [code, *code.split("/")])]
    return tagged or [code for code in found if fnmatchcase(_loose(code), key)]


def _loose(code: str) -> str:
    return "".join(unicodedata.normalize("NFKC", code).casefold().split()).rstrip(".")


def near_misses(chosen: Collection[str], found: Collection[str]) -> list[str]:
    """Codes that were not chosen and may be slips of the pen. Those that differ in a number are meant to."""
    stems = {re.sub(r"[\d\s,]", "", code) for code in chosen}
    others = [code for code in found if re.sub(r"[\d\s,]", "", code) not in stems]
    near = (other for code in list(chosen)[:20] for other in get_close_matches(code, others, cutoff=0.72))
    words = [_loose(code) for code in chosen if len(code) > 2]
    holding = (other for other in others if any(word in _loose(other) for word in words))
    return list(dict.fromkeys([*near, *holding]))[:6]


def is_blank(code: str) -> bool:
    """Whether a code is what a table or a spreadsheet writes where a value is missing."""
    return bool(re.fullmatch(r"n/a|nan|-?inf|#[A-Z/0]+[!?]", code))


def is_break(code: str) -> bool:
    """Whether a code marks a bad stretch, or a place where the recording was cut."""
    return bool(re.fullmatch(r"bad([_ ].*)?|(edge )?boundary|new segment/.*", code, re.IGNORECASE))


def offer(found: Collection[str]) -> str:
    if not found:
        return "no events were found: name their channel, stream or side-car file with --triggers"
    if list(found) == ["epoch"]:
        return "the epochs have no labels: name their file or array, such as data.trialinfo.1, with --labels"
    shown = [repr(code[:40]) for code in list(found)[:12]]
    return f"the events are {', '.join(shown)}" + (
        " and more (see `stream-uap info`)" if len(found) > 12 else ""
    )
