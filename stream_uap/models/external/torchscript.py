"""The one use of a private part of torch: no public call converts TorchScript and keeps its gradients."""

import torch
from torch import Tensor


def converted(module: torch.jit.ScriptModule, example: Tensor) -> torch.export.ExportedProgram:
    """Should a release of torch drop the converter, this fails as any export can, and the user is told to use ONNX."""
    from torch._export.converter import TS2EPConverter

    return TS2EPConverter(module, (example,)).convert()
