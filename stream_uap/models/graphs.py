"""CUDA graphs. These networks are so small that a GPU would otherwise spend its time waiting for Python."""

from collections.abc import Callable

import torch
from torch import Tensor

WARM_UP_CALLS = 3  # cuDNN and the optimiser allocate on their first calls, which cannot be captured


class Graphed:
    """Calls `step(tensor)`, and from the fourth call on replays its kernels with one launch.

    The step must keep its state in tensors that change in place, and never read one on the host.
    """

    def __init__(self, step: Callable[[Tensor], None], device: torch.device) -> None:
        self._step, self._device, self._calls = step, device, 0
        self._stream, self._graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()

    def __call__(self, argument: Tensor) -> None:
        self._calls += 1
        with torch.cuda.device(self._device):
            if self._calls <= WARM_UP_CALLS:
                self._stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self._stream):
                    self._step(argument)
                torch.cuda.current_stream().wait_stream(self._stream)
                return
            if self._calls == WARM_UP_CALLS + 1:
                self._argument = argument.clone()
                with torch.cuda.graph(self._graph, stream=self._stream):
                    self._step(self._argument)
            self._argument.copy_(argument)
            self._graph.replay()
