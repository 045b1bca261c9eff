"""The two ways in which a call can fail, and the one way in which it warns."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from typing import Any


class InputError(ValueError):
    """The caller's file or option is wrong. The command line exits with 2."""


class RunError(RuntimeError):
    """The input was fine, but the run could not finish. The command line exits with 1."""


class ResultWarning(UserWarning):
    """The call succeeded, but its result is probably not what the caller hoped for."""


def choose(what: str, value: str, choices: Collection[str]) -> str:
    """Return the choice that `value` names, whatever its case, or refuse with the valid ones."""
    if value in choices:
        return value
    by_folded = {choice.casefold(): choice for choice in choices}
    folded = str(value).strip().casefold()
    if folded in by_folded:
        return by_folded[folded]
    near = [one for one in by_folded if folded and one.startswith(folded)]
    near += get_close_matches(folded, by_folded, n=1)
    hint = f" (did you mean {by_folded[near[0]]!r}?)" if near else ""
    raise InputError(f"unknown {what} {value!r}{hint}; choose from {', '.join(choices)}")


def as_list(given: Any) -> list[Any]:
    """One thing, or a list or tuple of them."""
    return list(given) if isinstance(given, list | tuple) else [given]


def names_in(value: str | Iterable[str]) -> list[str]:
    """Accept a list of names as a list or as the command line's "a,b"."""
    parts = value.split(",") if isinstance(value, str) else value
    return list(dict.fromkeys(part.strip() for part in parts if part.strip()))
