"""Finding inputs, and writing outputs whole or not at all."""

import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import BinaryIO

from stream_uap.core.errors import InputError, RunError

PathLike = str | os.PathLike[str]

# How each kind of output begins; for an .npz, its header.
SIGNATURES = {
    **{kind: rb'.{,200}\{"kind":"%s"' % kind.encode() for kind in ("recording", "model", "template")},
    "log": rb'\{"type": ?"setting"',
    "table of results": rb'\{\s*"digest"',
    "audit": rb'\{".*"worst"',
}


def bundled(name: str) -> Path:
    """Where the bundled file of this name lies, whether or not it exists."""
    folder = "recordings" if name.endswith(".rec.npz") else "offline"
    return Path(str(files(f"stream_uap.{folder}"))) / name


def find(name: PathLike) -> Path:
    """Resolve an input. A bare name is looked up in the current folder, then in the bundle."""
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"expected a file's name, got a {type(name).__name__}")
    path = Path(name).expanduser()
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file")
    if path.exists():
        return path
    if os.fspath(name) == path.name and bundled(path.name).is_file():
        return bundled(path.name)
    raise InputError(f"{path} does not exist; check the name (`stream-uap info` lists the bundled files)")


def holds_other_than(kind: str, path: Path) -> bool:
    """Whether a file lies there that has something to lose, and that stream-uap did not write as this kind."""
    if not path.is_file() or not path.stat().st_size:
        return False
    with suppress(OSError, KeyError, zipfile.BadZipFile), path.open("rb") as file:
        start = file.read(2**20)
        if start.startswith(b"PK"):
            with zipfile.ZipFile(file) as members, members.open("header.npy") as header:
                start = header.read(512)
        return not re.match(SIGNATURES[kind], start, re.DOTALL)
    return True


def check_writable(path: PathLike, *, overwrite: bool, kind: str | None = None) -> Path:
    """Refuse an output that cannot be written. Call it before the long work as well.

    Give the `kind` wherever the user chooses the name: `overwrite` replaces only a file of that kind.
    """
    path = Path(path).expanduser()
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file to write")
    if kind and holds_other_than(kind, path):
        raise InputError(
            f"{path} exists and is no {kind} of stream-uap's, so it is never replaced; choose another name"
        )
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists; choose another name, or replace it with --overwrite")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {path.parent} does not exist; create it first")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: no permission to write in {path.parent}")
    return path


@contextmanager
def written_whole(path: PathLike, *, overwrite: bool, kind: str | None = None) -> Iterator[BinaryIO]:
    """Yield a temporary file that takes the name `path` only if the block succeeds."""
    path = check_writable(path, overwrite=overwrite, kind=kind)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        check_writable(path, overwrite=overwrite, kind=kind)
        partial.replace(path)
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)
