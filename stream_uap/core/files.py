"""Finding inputs, and writing outputs whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import BinaryIO

from stream_uap.core.errors import InputError, RunError

PathLike = str | os.PathLike[str]


def bundled(name: str) -> Path:
    """Where the bundled file of this name lies, whether or not it exists."""
    folder = "recordings" if name.endswith(".rec.npz") else "offline"
    return Path(str(files(f"stream_uap.{folder}"))) / name


def find(name: PathLike) -> Path:
    """Resolve an input. A bare name is looked up in the current folder, then in the bundle."""
    path = Path(name).expanduser()
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file")
    if path.exists():
        return path
    if os.fspath(name) == path.name and bundled(path.name).is_file():
        return bundled(path.name)
    raise InputError(f"{path} does not exist; check the name (`stream-uap info` lists the bundled files)")


def check_writable(path: PathLike, *, overwrite: bool) -> Path:
    """Refuse an output that cannot be written. Call it before the long work as well."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file to write")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists; choose another name, or replace it with --overwrite")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {path.parent} does not exist; create it first")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: no permission to write in {path.parent}")
    return path


@contextmanager
def written_whole(path: PathLike, *, overwrite: bool) -> Iterator[BinaryIO]:
    """Yield a temporary file that takes the name `path` only if the block succeeds."""
    path = check_writable(path, overwrite=overwrite)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        check_writable(path, overwrite=overwrite)
        partial.replace(path)
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)
