"""Collecting a signal of any length in little memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile, gettempdir
from typing import IO, Any

import numpy as np

from stream_uap.core.archive import BLOCK_BYTES, check_size
from stream_uap.core.errors import RunError


class DiskBuffer:
    """Rows of float32 in a temporary file, which `array` reads if it is short and maps if it is long."""

    def __init__(self, file: IO[Any], n_columns: int) -> None:
        self._file, self._n_columns = file, n_columns
        self.n_rows = 0

    def add(self, rows: np.ndarray) -> None:
        self.n_rows += len(rows)
        check_size(4 * self.n_rows * self._n_columns, "the signal")
        try:
            self._file.write(np.ascontiguousarray(rows, np.float32).reshape(-1).view(np.uint8).data)
            self._file.flush()
        except OSError as error:
            raise RunError(
                f"cannot write to {gettempdir()}: {error.strerror}; set TMPDIR to a folder with more room"
            ) from error

    def array(self, *, mapped: bool = False) -> np.ndarray:
        shape = (self.n_rows, self._n_columns)
        if self._file.tell() > (0 if mapped else BLOCK_BYTES):
            return np.memmap(self._file, np.float32, "r", shape=shape)
        self._file.seek(0)
        return np.fromfile(self._file, np.float32).reshape(shape)


@contextmanager
def disk_buffer(n_columns: int) -> Iterator[DiskBuffer]:
    with TemporaryFile() as file:
        yield DiskBuffer(file, n_columns)
