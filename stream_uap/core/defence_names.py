"""How people name defences: built-in names, MODULE:NAME or objects, joined by + or in a tuple to compose them."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from stream_uap.core.errors import InputError, names_in
from stream_uap.core.imports import imported

Defences = Any
"""A text such as "admit,mine:Notch+guard", a class or a module, or a list of those. A tuple in it composes."""


class UserDefence(NamedTuple):
    """source: a class, a function that builds the defence, or the defence itself."""

    name: str
    source: Any

    @property
    def part(self) -> str:
        return f"own-{self.name}"


def named_defences(defences: Defences | None) -> dict[str, tuple[str | UserDefence, ...]]:
    """For the name of each defence's row, its steps in the order in which a trial meets them."""
    if isinstance(defences, str):
        defences = names_in(defences)
    elif callable(defences):
        defences = [defences]
    elif not isinstance(defences, Iterable | None):
        raise InputError(f"defences must be names, MODULE:NAME or modules, got {defences!r}")
    rows = [_steps(one) for one in defences or ()]
    sources: dict[str, Any] = {}
    for step in (step for row in rows for step in row if isinstance(step, UserDefence)):
        if sources.setdefault(step.name, step.source) is not step.source:
            raise InputError(f"two defences are called {step.name}; give one of them another `name`")
    return {"+".join(step if isinstance(step, str) else step.name for step in row): row for row in rows}


def _steps(defence: Any) -> tuple[str | UserDefence, ...]:
    if isinstance(defence, tuple):
        return tuple(step for one in defence for step in _steps(one))
    if not isinstance(defence, str):
        return (_own(defence),)
    words = [word.strip() for word in defence.split("+")]
    return tuple(_own(imported(word)) if ":" in word else word.casefold() for word in words)


def _own(source: Any) -> UserDefence:
    if not callable(source):
        raise InputError(f"a defence must be a name, MODULE:NAME or a torch.nn.Module, got {source!r}")
    name = getattr(source, "name", None) or getattr(source, "__name__", type(source).__name__)
    if not re.fullmatch(r"[\w-]{1,40}", str(name), re.ASCII):
        raise InputError(
            f"a defence's name must be 1 to 40 letters, digits, _ or -, got {name!r}; set its `name`"
        )
    return UserDefence(str(name).casefold(), source)
