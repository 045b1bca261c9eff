"""CUDA graphs. These networks are so small that a GPU would otherwise spend its time waiting for Python."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

WARM_UP_CALLS = 2  # cuDNN and the optimiser allocate on their first calls, which cannot be captured


class Graphed:
    """Calls `step(*tensors)`, and after the first few calls replays its kernels with one launch.

    The step must keep its state in tensors that change in place, and never read one on the host.
    """

    def __init__(self, step: Callable[..., None], device: torch.device) -> None:
        self._step, self._device, self._calls = step, device, 0
        self._stream, self._graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()
        self._arguments: list[Tensor] = []

    def __call__(self, *arguments: Tensor) -> None:
        self._calls += 1
        with torch.cuda.device(self._device):
            if self._calls <= WARM_UP_CALLS:
                with self._aside():
                    self._step(*arguments)
                return
            if not self._arguments:
                self._arguments = [argument.clone() for argument in arguments]
                # Not torch.cuda.graph(), which empties the allocator's cache each time.
                with self._aside():
                    self._graph.capture_begin(capture_error_mode="thread_local")
                    self._step(*self._arguments)
                    self._graph.capture_end()
            for captured, argument in zip(self._arguments, arguments, strict=True):
                captured.copy_(argument)
            self._graph.replay()

    @contextmanager
    def _aside(self) -> Iterator[None]:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            yield
        torch.cuda.current_stream().wait_stream(self._stream)
