"""A run's events as JSON lines."""

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

from stream_uap.core.errors import InputError, RunError
from stream_uap.core.files import PathLike, check_writable
from stream_uap.core.outcome import Event, Outcome, Setting


@contextmanager
def logging_to(path: PathLike | None, *, overwrite: bool = False) -> Iterator[Callable[[Event], None]]:
    """Yield a function that logs one event. Lines are written whole and at once, so a killed run keeps its trials."""
    if path is None:
        yield lambda event: None
        return
    path = check_writable(path, overwrite=overwrite, kind="log")
    file, closing = None, ExitStack()

    def write(event: Event) -> None:
        nonlocal file
        line = msgspec.json.encode(event) + b"\n"
        try:
            # Opened late, so that a run which never starts leaves nothing behind and replaces nothing.
            file = file or closing.enter_context(path.open("wb", buffering=0))
            written = file.write(line)
            if written < len(line):
                file.truncate(file.seek(-written, os.SEEK_CUR))
                raise OSError("the disk is full")
        except OSError as error:
            raise RunError(f"cannot write the log {path}: {error.strerror or error}") from error

    with closing:
        yield write


def read_log(path: Path) -> Generator[Event, None, None]:
    """A log's events, of which the first is its `Setting`. A broken last line is still being written."""
    decoder, setting, number = msgspec.json.Decoder(Event), None, 1
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):  # noqa: B007
                try:
                    event = decoder.decode(line)
                except msgspec.DecodeError:
                    if line.strip() and line.endswith("\n"):
                        raise
                    continue
                _check(event, setting := setting or event)
                yield event
        if not setting:
            raise ValueError("it holds no event")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path} is not what --log writes (line {number}: {error})") from error


def _check(event: Event, first: Event) -> None:
    if not isinstance(first, Setting) or not (first.classes and first.defences):
        raise ValueError("expected a run's setting")
    if isinstance(event, Setting) and (event.classes, event.defences) != (first.classes, first.defences):
        raise ValueError("expected the classes and defences of the first line")
    if isinstance(event, Outcome):
        for decisions in (event.clean, event.clean if event.attacked is None else event.attacked):
            known = all(0 <= decision.predicted < len(first.classes) for decision in decisions.values())
            if not known or decisions.keys() != set(first.defences):
                raise ValueError("expected one of the classes from each defence")
