"""Artifacts on disk: an .npz of plain arrays and one JSON header. Nothing is pickled."""

import hashlib
import math
import mmap
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
from numpy.lib import format as npy

from stream_uap.core.errors import InputError
from stream_uap.core.files import PathLike, find, written_whole

FORMAT_VERSION = 2
MAX_BYTES = 16 * 2**30
MAPPED_BYTES = 2**27  # a longer signal is mapped from its file instead of read
BLOCK_BYTES = 2**24
MADE_BY = {"recording": "import", "model": "train", "template": "craft"}

Arrays = Mapping[str, np.ndarray]


class _Envelope(msgspec.Struct):
    kind: str
    format_version: int


def check_size(n_bytes: int, what: str) -> None:
    if n_bytes > MAX_BYTES:
        raise InputError(f"{what} declares {n_bytes / 2**30:.0f} GiB; the limit is {MAX_BYTES >> 30} GiB")


def release(array: np.ndarray) -> None:
    """Give back the memory that a mapped array's pages take. They are read again when they are needed."""
    owner: Any = array
    while isinstance(owner, np.ndarray) and not owner.flags.writeable:
        owner = owner.base
    if isinstance(owner, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        owner.madvise(mmap.MADV_DONTNEED)


def blocks_of(array: np.ndarray) -> Iterator[np.ndarray]:
    """Contiguous blocks of rows. Going through a mapped array this way takes one block's memory."""
    array = np.atleast_1d(array)
    step = max(1, BLOCK_BYTES // max(1, array[:1].nbytes))
    for start in range(0, len(array), step):
        yield np.ascontiguousarray(array[start : start + step])
        release(array)


def _bytes_of(array: np.ndarray) -> Iterator[memoryview]:
    return (block.reshape(-1).view(np.uint8).data for block in blocks_of(array))


def digest(*arrays: np.ndarray) -> str:
    """A short fingerprint, by which one artifact names the data or the model it was made from."""
    state = hashlib.sha256()
    for array in arrays:
        for block in _bytes_of(array):
            state.update(block)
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
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    # As numpy.savez, which would leave all of a mapped array in memory.
    with (
        written_whole(path, overwrite=overwrite, kind=kind) as file,
        zipfile.ZipFile(file, "w", method) as members,
    ):
        for name, values in {"header": text, **arrays}.items():
            array = np.asarray(values)
            with members.open(f"{name}.npy", "w", force_zip64=True) as member:
                layout = npy.header_data_from_array_1_0(array) | {"fortran_order": False}
                npy.write_array_header_1_0(member, layout)
                member.writelines(_bytes_of(array))


def is_ours(path: Path) -> bool:
    """Whether a file is meant as an artifact, damaged or not, rather than somebody's arrays."""
    if not zipfile.is_zipfile(path):
        return path.name.endswith((".rec.npz", ".model.npz"))
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as members:
        if "header.npy" not in members.namelist():
            return False
        with members.open("header.npy") as header:
            return b'{"kind":' in header.read(256)
    return True


def kind_of(path: PathLike) -> str:
    """Say whether a file holds a recording, a model or a template, without reading its arrays."""
    with _opened(find(path)) as (kind, _, _):
        return kind


@contextmanager
def reading(
    path: PathLike, kind: str, schema: type[msgspec.Struct]
) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """An artifact's header, with the fields of `schema`, and its arrays. An error in the block blames the file."""
    path = find(path)
    with _opened(path) as (found, header, arrays):
        if found == kind:
            yield msgspec.structs.asdict(msgspec.json.decode(header, type=schema)), arrays
            return
    raise InputError(f"{path} is a {found}, but a {kind} is needed; `stream-uap {MADE_BY[kind]}` makes one")


class Members(Arrays):
    """The arrays of an .npz, each read when it is asked for. A large one that is not deflated is mapped."""

    def __init__(self, members: zipfile.ZipFile, file: BinaryIO, what: str) -> None:
        self._zip, self._file, self._what = members, file, what
        self._infos = {info.filename.removesuffix(".npy"): info for info in members.infolist()}
        check_size(sum(info.file_size for info in self._infos.values()), what)

    def __iter__(self) -> Iterator[str]:
        return iter(self._infos)

    def __len__(self) -> int:
        return len(self._infos)

    def __contains__(self, name: object) -> bool:
        return name in self._infos

    def __getitem__(self, name: str) -> np.ndarray:
        info = self._infos[name]
        with self._zip.open(info) as member:
            is_1_0 = npy.read_magic(member) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_1_0 else npy.read_array_header_2_0
            shape, fortran, dtype = read_header(member)
            size, skipped = math.prod(shape) * dtype.itemsize, member.tell()
            check_size(size, self._what)
            if info.compress_type or dtype.hasobject or not MAPPED_BYTES < size == info.file_size - skipped:
                member.seek(0)
                return npy.read_array(member, allow_pickle=False)
            while member.read(BLOCK_BYTES):  # to the end, where the checksum is compared
                pass
        self._file.seek(info.header_offset + 26)  # the lengths of the name and extras that precede the data
        offset = info.header_offset + 30 + sum(struct.unpack("<HH", self._file.read(4))) + skipped
        return np.asarray(np.memmap(self._file, dtype, "r", offset, shape, "F" if fortran else "C"))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[str, bytes, Arrays]]:
    foreign = (
        "it is not a stream-uap file; for a recording in another format, run `stream-uap import` first "
        "(in Python, stream_uap.import_recording)"
    )
    try:
        with path.open("rb") as file:
            if not b"PK\x03\x04".startswith(file.read(4)):
                raise InputError(foreign)
            with zipfile.ZipFile(file) as members:
                arrays = Members(members, file, "it")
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
