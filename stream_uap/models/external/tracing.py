"""The one use of torch's deprecated ONNX exporter. Its successor would add seconds to every `train`."""

import io
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import onnx
import torch
from torch import Tensor, nn

OPSET = 17
STDOUT = 1


def traced(module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str]) -> onnx.ModelProto:
    """The module's graph, whose inputs are these and then its weights, under their own names."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), _stdout_closed():
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            opset_version=OPSET,
            do_constant_folding=False,
            keep_initializers_as_inputs=True,  # or it merges weights that happen to be equal
            dynamo=False,
        )
    return onnx.load_from_string(buffer.getvalue())


@contextmanager
def _stdout_closed() -> Iterator[None]:
    """A failing export prints its whole graph from C++, which would spoil --json."""
    kept, nowhere = os.dup(STDOUT), os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(nowhere, STDOUT)
        yield
    finally:
        os.dup2(kept, STDOUT)
        os.close(kept)
        os.close(nowhere)
