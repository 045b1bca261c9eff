"""The recent past of a stream, in bounded memory."""

import numpy as np


class History:
    """Holds the latest samples appended, and at least `length` before them. A gap makes it forget all."""

    def __init__(self, length: int, n_channels: int) -> None:
        self._length = length
        self._buffer = np.empty((2 * length, n_channels), np.float32)
        self._filled = self.stop = 0

    def __len__(self) -> int:
        return self._filled

    def clear(self) -> None:
        self._filled = 0

    def append(self, start: int, data: np.ndarray) -> None:
        if start != self.stop:
            self.clear()
        if self._filled + len(data) > len(self._buffer):
            kept = self.before(self.stop, self._length)
            if self._length + len(data) > len(self._buffer):
                self._buffer = np.empty((2 * self._length + len(data), data.shape[1]), np.float32)
            self._buffer[: len(kept)], self._filled = kept, len(kept)
        self._buffer[self._filled : self._filled + len(data)] = data
        self._filled, self.stop = self._filled + len(data), start + len(data)

    def before(self, index: int, length: int) -> np.ndarray:
        """A view of the `length` samples before this stream index, or of as many as it holds."""
        end = max(0, self._filled - (self.stop - index))
        return self._buffer[max(0, end - length) : end]
