"""The defences, attacks, networks and model files of the user's that a recipe names."""

import hashlib
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import nn

from stream_uap.core.errors import InputError
from stream_uap.core.imports import imported
from stream_uap.defences.catalogue import steps_of
from stream_uap.study.design import is_file
from stream_uap.study.own_code import Code, code_of, importable
from stream_uap.study.plan import fingerprint

DEFENCE_AXES, NETWORK_AXES = ("defence", "against"), ("network", "substitute")
OWN_AXES = (*DEFENCE_AXES, *NETWORK_AXES, "method", "penalty")


@dataclass
class OwnWork:
    """folders: where modules and files are looked for.

    digests, names: for each as the recipe writes it, a hash of its source or its files, and what tables call it.
    """

    folders: Sequence[Path] = ()
    code: Code = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)

    def file(self, name: str) -> Path:
        for folder in self.folders:
            if (path := folder / Path(name).expanduser()).is_file():
                return path
        raise InputError(f"there is no {name} in {' or '.join(map(str, self.folders))}")

    def add_file(self, name: str) -> None:
        if name not in self.digests:
            with self.file(name).open("rb") as file:
                self.digests[name] = hashlib.file_digest(file, "sha256").hexdigest()[:20]


def gather(
    cases: Iterable[Mapping[str, list[Any]]], folders: Sequence[Path], built_in: Iterable[str]
) -> OwnWork:
    """Read and import all that these cases name as MODULE:NAME. No name in `built_in` is given to a user's work."""
    written = {
        (axis, value): None for case in cases for axis in OWN_AXES for value in case.get(axis, ()) if value
    }
    named = [(axis, value) for axis, value in written if ":" in value and not is_file(value)]
    own = OwnWork(list(dict.fromkeys(folder.absolute() for folder in folders)))
    for _, value in named:
        own.code |= _code(value, own.folders)
    with importable(own.code):
        steps_of([value for axis, value in named if axis in DEFENCE_AXES])  # refuses two of one name
        for axis, value in named:
            own.names[value] = next(iter(steps_of([value]))) if axis in DEFENCE_AXES else _name(axis, value)
            own.digests[value] = _digest(value, own.folders)
    taken = Counter(name.casefold() for name in (*set(built_in), *own.names.values()))
    own.names = {value: name for value, name in own.names.items() if taken[name.casefold()] == 1}
    return own


def _references(value: str) -> list[str]:
    return [word for word in value.split("+") if ":" in word]


def _code(value: str, folders: Sequence[Path]) -> Code:
    return {name: source for word in _references(value) for name, source in code_of(word, folders).items()}


def _name(axis: str, value: str) -> str:
    if isinstance(imported(value), nn.Module) and axis in NETWORK_AXES:
        raise InputError(
            f"{value} is a finished network, which may have seen the test data; name its class, "
            "which is trained on each fold, or save it as a file"
        )
    return value.rpartition(":")[2]


def _digest(value: str, folders: Sequence[Path]) -> str:
    """Of the local modules behind it, or of every module in the installed package that holds it."""
    code = _code(value, folders)
    texts = [code[name].text for name in sorted(code)]
    for package in (word.partition(":")[0].partition(".")[0] for word in _references(value)):
        if package not in code:
            module = sys.modules[package]
            files = [
                path for folder in getattr(module, "__path__", ()) for path in Path(folder).rglob("*.py")
            ]
            texts += [path.read_bytes() for path in sorted(files) or [Path(module.__file__ or "")]]
    return fingerprint(texts)
