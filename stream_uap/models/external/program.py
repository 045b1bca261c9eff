"""A user's network as data: a list of PyTorch's tensor operators, and the module that steps through it.

No name in a program is imported or evaluated, so a model file can hold one and still be safe to open.
"""

import operator
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, Literal

import msgspec
import torch
from torch import Tensor, nn

from stream_uap.core.errors import InputError, as_list

CONSTANTS = (torch.dtype, torch.layout, torch.memory_format)
ON_SIZES = ("add", "sub", "mul", "truediv", "floordiv", "mod", "neg", "eq", "ne", "lt", "le", "gt", "ge")
# The other private operators skip their bounds checks, or belong to one device.
PRIVATE = {"_to_copy", "_softmax", "_log_softmax", "_weight_norm", "_native_batch_norm_legit_no_training"}
PRIVATE |= {"_fft_r2c", "_fft_c2r", "_fft_c2c", "_adaptive_avg_pool2d", "_conj", "__and__", "__or__"}


class Argument(msgspec.Struct, frozen=True, array_like=True):
    """A plain value, an earlier result by name, a constant of torch such as a dtype, or a list of arguments."""

    kind: Literal["plain", "float", "complex", "result", "torch", "device", "list"]
    value: Any = None
    items: tuple["Argument", ...] = ()


class Step(msgspec.Struct, frozen=True, array_like=True):
    operator: str
    positional: tuple[Argument, ...]
    named: dict[str, Argument]
    results: tuple[str, ...]


class Program(msgspec.Struct, frozen=True):
    """
    shape: of the input; None for an axis of any length.
    parameters, buffers: the names of the tensors that training changes, and of the others.
    """

    input: str
    shape: tuple[int | None, ...]
    dtype: str
    parameters: tuple[str, ...]
    buffers: tuple[str, ...]
    steps: tuple[Step, ...]
    outputs: tuple[str, ...]


def alias(source: Argument, *results: str) -> Step:
    return Step("same", (source,), {}, results)


def _renorm(x: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    norms = torch.linalg.vector_norm(x, p, [axis for axis in range(x.ndim) if axis != dim % x.ndim], True)
    return x * torch.where(norms > maxnorm, maxnorm / (norms + 1e-7), 1.0)


# Forms that ONNX can express. Most EEG networks cap their weights with renorm.
REWRITTEN: dict[str, Callable[..., Any]] = {
    "sym_size.int": lambda x, dim: int(x.shape[dim]),
    "renorm.default": _renorm,
    "_unsafe_view.default": torch.reshape,
    "view.default": torch.reshape,  # whether a view exists depends on the device's strides
    "mT.default": lambda x: x.transpose(-2, -1),
    "alias.default": lambda x: x,
    "lift_fresh_copy.default": torch.clone,
    "same": lambda x: x,
}


@cache
def operator_for(name: str) -> Callable[..., Any]:
    """Only arithmetic on tensors and on their sizes: no script builtin, no other library's operator, no file."""
    if name in REWRITTEN:
        return REWRITTEN[name]
    if name in ON_SIZES:
        return getattr(operator, name)
    base, _, overload = name.partition(".")
    public = base.isidentifier() and (base in PRIVATE or not base.startswith("_")) and base != "from_file"
    if public and is_tensor_operator(base, overload):
        return getattr(getattr(torch.ops.aten, base), overload)
    raise InputError(f"it uses {name}, which is not one of PyTorch's own tensor operators")


def is_tensor_operator(base: str, overload: str) -> bool:
    """TorchScript's builtins, such as `save`, stand beside the tensor operators but have no kernel."""
    try:
        torch.library.get_kernel(getattr(getattr(torch.ops.aten, base), overload), "CPU")
    except (AttributeError, RuntimeError, ValueError):
        return False
    return True


def _constant(name: str) -> Any:
    if not isinstance(found := vars(torch).get(name), CONSTANTS):
        raise InputError(f"it names torch.{name}, which is no dtype or layout")
    return found


def _value(argument: Argument, results: Mapping[str, Any], device: torch.device) -> Any:
    match argument.kind:
        case "result":
            return results[argument.value]
        case "list":
            return [_value(item, results, device) for item in argument.items]
        case "float":
            return float(argument.value)  # JSON has no infinity
        case "complex":
            return complex(argument.value)
        case "torch":
            return _constant(argument.value)
        case "device":
            return device
    return argument.value


class Interpreter(nn.Module):
    """Runs a program on a batch of any size. In training, dropout is on and batch norms keep their statistics."""

    def __init__(self, program: Program, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.program = program
        for name in program.parameters:
            self.register_parameter(name, nn.Parameter(tensors[name]))
        for name in program.buffers:
            self.register_buffer(name, tensors[name])
        for step in program.steps:
            operator_for(step.operator)
        self._in_place = any(step.operator.partition(".")[0].endswith("_") for step in program.steps)
        self._vectorises = True

    def forward(self, x: Tensor) -> list[Tensor]:
        shape, count = self.program.shape, int(x.shape[0])
        sizes = zip(shape[1:], x.shape[1:], strict=True)
        if x.ndim != len(shape) or any(n not in (None, m) for n, m in sizes):
            raise InputError(f"it was exported for {shape_text(shape)}")
        x, size = x.to(_constant(self.program.dtype)), shape[0] or count
        if size == count:
            return self._run(x)
        # The export fixed the size of a batch, so trials go through in groups of that size.
        groups = torch.cat((x, *[x[:1]] * (-count % size)))
        if len(groups) == size:
            return [output[:count] for output in self._run(groups)]
        return [output.flatten(0, 1)[:count] for output in self._run_each(groups.unflatten(0, (-1, size)))]

    def _run_each(self, groups: Tensor) -> list[Tensor]:
        if self._vectorises:
            try:
                return torch.vmap(self._run, randomness="different")(groups)
            except (RuntimeError, UserWarning):  # recurrent layers have no batching rule
                self._vectorises = False
        return [torch.stack(outputs) for outputs in zip(*map(self._run, groups), strict=True)]

    def _run(self, x: Tensor) -> list[Tensor]:
        results: dict[str, Any] = {**self._parameters, **self._buffers, self.program.input: x}
        if self._in_place:
            results = {name: tensor.clone() for name, tensor in results.items()}
        for step in self.program.steps:
            positional = [_value(argument, results, x.device) for argument in step.positional]
            named = {name: _value(argument, results, x.device) for name, argument in step.named.items()}
            if self.training and step.operator.endswith("dropout.default") and len(positional) == 3:
                positional[2] = True
            made = operator_for(step.operator)(*positional, **named)
            results.update(zip(step.results, as_list(made), strict=False))
        return [results[name] for name in self.program.outputs]


def shape_text(shape: tuple[int | None, ...]) -> str:
    return f"({', '.join(['batch', *(str(n or 'any') for n in shape[1:])])})"
