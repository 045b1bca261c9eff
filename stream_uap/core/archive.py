"""Artifacts on disk: an .npz of plain arrays and one JSON header. Nothing is pickled."""

import hashlib
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from stream_uap.core.errors import InputError
from stream_uap.core.files import PathLike, find, written_whole

FORMAT_VERSION = 1
MAX_BYTES = 16 * 2**30
MADE_BY = {"recording": "import", "model": "train", "template": "craft"}

Value = TypeVar("Value")
Arrays = Mapping[str, np.ndarray]


class _Envelope(msgspec.Struct):
    kind: str
    format_version: int


def digest(*arrays: np.ndarray) -> str:
    """A short fingerprint, by which one artifact names the data or the model it was made from."""
    state = hashlib.sha256()
    for array in arrays:
        state.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return state.hexdigest()[:16]


def write(
    path: PathLike,
    kind: str,
    header: Mapping[str, Any],
    arrays: Arrays,
    *,
    overwrite: bool,
    compress: bool = True,
) -> None:
    text = msgspec.json.encode({"kind": kind, "format_version": FORMAT_VERSION, **header})
    save: Callable[..., None] = np.savez_compressed if compress else np.savez
    with written_whole(path, overwrite=overwrite) as file:
        save(file, allow_pickle=False, header=np.array(text), **arrays)


def kind_of(path: PathLike) -> str:
    """Say whether a file holds a recording, a model or a template, without reading its arrays."""
    with _opened(find(path)) as (kind, _, _):
        return kind


def read(path: PathLike, kind: str, build: Callable[[bytes, Arrays], Value]) -> Value:
    """Open an artifact of this kind, and hand its JSON header and its arrays to `build`."""
    path = find(path)
    with _opened(path) as (found, header, arrays):
        if found == kind:
            return build(header, arrays)
    raise InputError(f"{path} is a {found}, but a {kind} is needed; `stream-uap {MADE_BY[kind]}` makes one")


@contextmanager
def _opened(path: Path) -> Iterator[tuple[str, bytes, Arrays]]:
    foreign = "it is not a stream-uap file; for a recording in another format, run `stream-uap import` first"
    try:
        with path.open("rb") as file:
            if not b"PK\x03\x04".startswith(file.read(4)):
                raise InputError(foreign)
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                assert arrays.zip is not None
                declared = sum(member.file_size for member in arrays.zip.infolist())
                if declared > MAX_BYTES:
                    raise InputError(
                        f"it declares {declared / 2**30:.0f} GiB; the limit is {MAX_BYTES >> 30} GiB"
                    )
                if "header" not in arrays:
                    raise InputError(foreign)
                header = bytes(arrays["header"].item())
                envelope = msgspec.json.decode(header, type=_Envelope)
                if envelope.format_version > FORMAT_VERSION:
                    raise InputError(f"it has format version {envelope.format_version}; upgrade stream-uap")
                yield envelope.kind, header, arrays
    except (InputError, msgspec.ValidationError) as error:
        raise InputError(f"cannot use {path}: {error}") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, MemoryError) as error:
        raise InputError(f"{path} is truncated or damaged ({error}); copy it or make it again") from error
