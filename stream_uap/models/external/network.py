"""A user's own classifier as a `Network`."""

import copy
import io
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from typing import Any, TypeVar

import msgspec
import torch
from torch import Tensor, nn

from stream_uap.core.errors import InputError, as_list
from stream_uap.core.model import Model
from stream_uap.core.own import Own, Ports
from stream_uap.models.external.onnx_file import OnnxFile
from stream_uap.models.external.program import Interpreter, Program
from stream_uap.models.external.pt2 import read_pt2
from stream_uap.models.external.torchscript import converted
from stream_uap.models.networks.network import Network

Inner = nn.Module | OnnxFile
Module = TypeVar("Module", bound=nn.Module)


def outputs_of(inner: Inner, x: Tensor) -> list[Tensor]:
    """The tensors that a classifier returns, alone or in a tuple or a dict."""
    if isinstance(inner, OnnxFile):
        return [torch.tensor(array, device=x.device) for array in inner(x.detach().cpu().numpy())]
    made: Any = inner(x.contiguous() if isinstance(inner, Interpreter) else x.contiguous().clone())
    several = made.values() if isinstance(made, Mapping) else as_list(made)
    return [one for one in several if isinstance(one, Tensor)]


class OwnNetwork(Network):
    """Nothing is known of its first layers, so its stem is the identity. An ONNX file passes no gradient."""

    learning_rate = 1e-3  # it starts trained
    capturable = False

    def __init__(self, inner: Inner, ports: Ports, name: str) -> None:
        super().__init__()
        self.inner, self.ports, self.name = inner, ports, name
        self.eval().requires_grad_(False)

    def stem(self, x: Tensor) -> Tensor:
        return x

    def head(self, x: Tensor) -> Tensor:
        scores = outputs_of(self.inner, self.ports.fed(x))[self.ports.index].float()
        is_due = x.requires_grad and torch.is_grad_enabled() and not isinstance(self.inner, OnnxFile)
        if is_due and not scores.requires_grad:
            raise InputError(
                f"{self.name} passes no gradient to its input; take detach() and no_grad() out of its forward, "
                "or craft against a substitute"
            )
        return self.ports.logits(scores, torch)

    def plain_forward(self, x: Tensor) -> Tensor:
        return self(x)

    def twins(self, x: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
        with torch.random.fork_rng([x.device] if x.is_cuda else []):
            first = self(x)
        return first, self(other)

    def stored(self) -> tuple[Own, Any]:
        """The `own` and `computation` of a model that holds this network."""
        if isinstance(self.inner, OnnxFile):
            return Own("onnx", self.ports), self.inner.graph
        if isinstance(self.inner, Interpreter):
            return Own("program", self.ports), msgspec.json.encode(self.inner.program)
        return Own("module", self.ports), self.inner


def own_network(model: Model) -> OwnNetwork:
    """The network of a model that was adopted, with the weights that its user gave."""
    assert model.own
    if model.own.kind == "onnx":
        return OwnNetwork(OnnxFile(model.computation), model.own.ports, model.arch)
    if model.own.kind == "module":
        return OwnNetwork(copied(model.computation), model.own.ports, model.arch)
    try:
        program = msgspec.json.decode(model.computation, type=Program)
        names = (*program.parameters, *program.buffers)
        tensors = {name: torch.tensor(model.weight(f"plain.inner.{name}")) for name in names}
        network = OwnNetwork(Interpreter(program, tensors), model.own.ports, model.arch)
        network(torch.zeros(1, model.task.n_channels, model.task.n_times))
    except (ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise InputError(f"the model's network is damaged; train it again ({first_line(error)})") from error
    return network


@torch.no_grad()
def copied(module: Module) -> Module:
    """A deep copy, also where weight norm has left a computed tensor on a layer."""
    held = (value for layer in module.modules() for value in (*vars(layer).values(), *layer.buffers()))
    computed = {id(t): t.detach().clone() for t in held if isinstance(t, Tensor) and not t.is_leaf}
    return copy.deepcopy(module, computed)


def exported(module: nn.Module, example: Tensor, *, any_size: bool) -> Interpreter:
    file, shapes = io.BytesIO(), ({0: torch.export.Dim.AUTO},) if any_size else None
    example, module = example.clone(memory_format=torch.contiguous_format), copied(module)
    with quiet():
        if isinstance(module, torch.jit.ScriptModule):
            program = converted(module, example)
        else:
            with _SettledWeights():
                program = torch.export.export(_OneInput(module), (example,), dynamic_shapes=shapes)
        torch.export.save(program, file)
    return read_pt2(file)


class _SettledWeights(torch.overrides.TorchFunctionMode):
    """Many EEG layers cap their weights with `weight.data = ...` in each call, which torch.export cannot follow.

    The calls before the export have capped them already, so the assignment is dropped.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__self__", None) is Tensor.data:
            return args[0].detach() if func.__name__ == "__get__" else None
        return func(*args, **kwargs or {})


class _OneInput(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: Tensor) -> list[Tensor]:
        return outputs_of(self.module, x)


@contextmanager
def quiet() -> Iterator[None]:
    """torch's exporter prints whole graphs when it fails."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def alike(ours: Tensor, theirs: Tensor, scale: Tensor | None = None) -> bool:
    """Whether two sets of scores differ by no more than rounding, for numbers of the size of `scale`."""
    size = float((theirs if scale is None else scale).abs().max())
    return ours.shape == theirs.shape and torch.allclose(ours, theirs, rtol=0, atol=1e-3 * size)


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__
