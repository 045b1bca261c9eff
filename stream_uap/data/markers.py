"""A file's events, and the way from their codes to a task's classes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stream_uap.core.errors import InputError, names_in

Wanted = str | Mapping[Any, Any] | Iterable[Any]

# A code may hold commas, a class may not: in "a,1=left,b,2=right" each class ends at the next comma.
_PAIR = re.compile(r"(.+?)=([^,=]+)(?:,|$)", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Events:
    """onsets: samples, not yet rounded. codes: strings. seconds: how long each event lasts, or 0."""

    onsets: np.ndarray
    codes: np.ndarray
    seconds: np.ndarray

    @classmethod
    def at(cls, onsets: ArrayLike, codes: Iterable[Any], seconds: ArrayLike = 0.0) -> "Events":
        places = np.asarray(onsets, float)
        order = np.argsort(places, kind="stable")
        names = np.array([code_name(code) for code in codes], dtype=object)
        return cls(
            places[order], names[order], np.broadcast_to(np.asarray(seconds, float), order.shape)[order]
        )

    @classmethod
    def of_channel(cls, values: np.ndarray) -> "Events":
        """An event wherever a trigger channel takes a value other than 0, or, if mostly empty, any value."""
        empty = np.isnan(values)
        active = ~empty if empty.mean() > 0.5 else ~empty & (values != 0)
        onsets = np.flatnonzero(active & np.r_[True, values[1:] != values[:-1]])
        return cls.at(onsets, values[onsets])

    @classmethod
    def joined(cls, parts: Sequence["Events"]) -> "Events":
        columns = ([getattr(part, name) for part in parts] for name in ("onsets", "codes", "seconds"))
        return cls.at(*(np.concatenate([[], *column]) for column in columns))

    def __len__(self) -> int:
        return len(self.onsets)

    def only(self, which: np.ndarray) -> "Events":
        return Events(self.onsets[which], self.codes[which], self.seconds[which])

    def counts(self) -> dict[str, int]:
        return dict(sorted(Counter(self.codes).items(), key=lambda item: _natural(item[0])))


def _natural(code: str) -> list[Any]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", code)]


def code_name(code: object) -> str:
    """Spell an event code one way: 1, 1.0 and " +1" are all "1"."""
    text = str(code).strip()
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
            raise InputError(f"there is no event {str(pattern).strip()!r}; {offer(found)}")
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
    return list(dict.fromkeys(near))[:6]


def is_blank(code: str) -> bool:
    """Whether a code is what a table or a spreadsheet writes where a value is missing."""
    return bool(re.fullmatch(r"n/a|nan|-?inf|#[A-Z/0]+[!?]", code))


def offer(found: Collection[str]) -> str:
    if not found:
        return "no events were found: name their channel, stream or side-car file with --triggers"
    shown = [repr(code[:40]) for code in list(found)[:12]]
    return f"the events are {', '.join(shown)}" + " and more (see `stream-uap info`)" * (len(found) > 12)
