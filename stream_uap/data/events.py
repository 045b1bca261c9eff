"""From a file's event codes to a task's classes."""

import re
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from stream_uap.core.errors import InputError, names_in
from stream_uap.data.source import code_name

Wanted = str | Mapping[Any, Any] | Iterable[Any]

# A code may hold commas, a class may not: in "a,1=left,b,2=right" each class ends at the next comma.
_PAIR = re.compile(r"(.+?)=([^,=]+)(?:,|$)", re.DOTALL)


def parse(wanted: Wanted, found: Collection[str]) -> dict[str, str]:
    """Code to class, from "T1=fists,T2=feet", "T1,T2", a list of those, or a dict."""
    if isinstance(wanted, Mapping):
        # MNE's event_id runs the other way, from a class to its number.
        backwards = all(isinstance(value, int) for value in wanted.values()) and not any(
            _matches(code_name(key), found) for key in wanted
        )
        pairs = [(value, key) if backwards else (key, value) for key, value in wanted.items()]
    else:
        texts = [wanted] if isinstance(wanted, str) else map(str, wanted)
        pairs = [pair for text in texts for pair in _pairs(text, found)]
    classes: dict[str, str] = {}
    for pattern, name in pairs:
        codes = _matches(code_name(pattern), found)
        if not codes:
            raise InputError(f"there is no event {str(pattern).strip()!r}; {_offer(found)}")
        for code in codes:
            if classes.setdefault(code, str(name).strip()) != str(name).strip():
                raise InputError(f"the event {code!r} cannot be both {classes[code]} and {name}")
    return classes


def _pairs(text: str, found: Collection[str]) -> list[tuple[str, str]]:
    if text in found:
        return [(text, text)]
    if "=" not in text:
        return [(code, code) for code in names_in(text)]
    if _PAIR.sub("", text).strip():
        raise InputError(f"expected events as CODE=CLASS,CODE=CLASS, got {text!r}")
    return _PAIR.findall(text)


def _matches(pattern: str, found: Collection[str]) -> list[str]:
    """The codes that a user means: as typed, else loosely ("s1" is "Stimulus/S  1"), else by wildcard."""
    if pattern in found:
        return [pattern]
    key = _loose(pattern)
    return [code for code in found if key in (_loose(code), _loose(code.rpartition("/")[2]))] or [
        code for code in found if fnmatchcase(_loose(code), key)
    ]


def _loose(code: str) -> str:
    return "".join(code.casefold().split())


def _offer(found: Collection[str]) -> str:
    if not found:
        return "no events were found: name their channel, stream or side-car file with --triggers"
    shown = list(found)[:20]
    return f"the events are {', '.join(map(repr, shown))}" + " and more" * (len(found) > len(shown))
