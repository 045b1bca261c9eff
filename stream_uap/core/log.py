"""A run's events as JSON lines."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec

from stream_uap.core.errors import RunError
from stream_uap.core.files import PathLike, check_writable
from stream_uap.core.outcome import Event


@contextmanager
def logging_to(path: PathLike | None, *, overwrite: bool = False) -> Iterator[Callable[[Event], None]]:
    """Yield a function that logs one event. Lines reach the disk whole and at once, so a killed run keeps its trials."""
    if path is None:
        yield lambda event: None
        return
    path = check_writable(path, overwrite=overwrite)
    file = None

    def write(event: Event) -> None:
        nonlocal file
        line = msgspec.json.encode(event) + b"\n"
        try:
            # Opened late, so that a run which never starts leaves nothing behind and replaces nothing.
            file = file or path.open("wb", buffering=0)
            written = file.write(line)
            if written < len(line):
                file.truncate(file.tell() - written)
                raise OSError("the disk is full")
        except OSError as error:
            raise RunError(f"cannot write the log {path}: {error.strerror or error}") from error

    try:
        yield write
    finally:
        if file:
            file.close()
