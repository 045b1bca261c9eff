"""Opens a user's classifier: a module, an import path with weights, or a file."""

import inspect
import os
import pickle
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from stream_uap.core.errors import InputError
from stream_uap.core.files import PathLike, find
from stream_uap.core.imports import imported
from stream_uap.core.task import Task
from stream_uap.models.external.network import Inner, copied, first_line, quiet
from stream_uap.models.external.onnx_file import OnnxFile
from stream_uap.models.external.pt2 import read_pt2

MOST_ONNX_BYTES = 2**31  # protobuf's limit
CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model")
UNPICKLE = "if you trust the file, add --unpickle, which runs any code in it"


def opened(
    source: Any, task: Task, *, weights: PathLike | None, arguments: Mapping[str, Any], unpickle: bool
) -> tuple[Inner, str]:
    """The classifier, as a copy on the CPU that may be changed, and its name."""
    is_path = isinstance(source, str) and bool(re.fullmatch(r"[\w.]+:[\w.]+", source))
    if isinstance(source, str | os.PathLike) and not is_path:
        path = find(source)
        if weights or arguments:
            raise InputError(f"{path} holds its own weights; --weights and --args go with MODULE:NAME")
        if path.suffix.casefold() in (".onnx", ".pt2"):
            return _graph(path), path.name
        if not unpickle:
            raise InputError(
                f"{path} is no .pt2 or .onnx file. For weights, use --from MODULE:NAME --weights {path.name};\n"
                f"for a whole pickled or TorchScript module, {UNPICKLE}"
            )
        source = _loaded(path, unpickle=True)
    module = imported(source) if is_path else getattr(source, "module_", source)  # skorch keeps it there
    if is_path and not isinstance(module, nn.Module):
        module = built(module, source, task, arguments)
    if not isinstance(module, nn.Module):
        raise InputError(
            f"the model must be a torch.nn.Module, MODULE:NAME, or a .pt2 or .onnx file, got a {type(module).__name__}"
        )
    module = copied(module).cpu().float()
    if weights:
        _load_weights(module, find(weights), unpickle=unpickle)
    return module.eval(), getattr(module, "original_name", type(module).__name__)


def _graph(path: Path) -> Inner:
    try:
        if path.suffix.casefold() == ".pt2":
            return read_pt2(path)
        if path.stat().st_size >= MOST_ONNX_BYTES:
            raise InputError("the limit for ONNX is 2 GiB")
        import onnx  # which takes a while, and few commands need

        return OnnxFile(onnx.load(path).SerializeToString())  # with the weights that lie beside it
    except Exception as error:  # ONNX's errors share no narrower base
        raise InputError(f"cannot use {path}: {first_line(error)}") from error


def built(
    build: Callable[..., Any], name: str, task: Task, arguments: Mapping[str, Any], /, **offered: Any
) -> Any:
    """Parameters with the usual names for a task and its sizes are filled in, and those that are `offered`."""
    sizes = dict.fromkeys(("n_chans", "n_channels"), task.n_channels) | {"n_times": task.n_times}
    sizes |= dict.fromkeys(("n_outputs", "n_classes", "num_classes"), len(task.classes))
    try:
        wanted = inspect.signature(build).parameters
        offered |= sizes | {"sfreq": task.sfreq, "task": task}
        known = {key: value for key, value in offered.items() if key in wanted}
        with torch.random.fork_rng([]):
            return build(**{**known, **arguments})
    except Exception as error:  # the user's own code
        raise InputError(
            f"cannot build {name}: {first_line(error)}; give its arguments defaults, or to a classifier --args"
        ) from error


def _loaded(path: Path, *, unpickle: bool) -> Any:
    try:
        if path.suffix.casefold() == ".safetensors":
            from safetensors.torch import load_file

            return load_file(path)
        if path.suffix.casefold() == ".npz":
            with np.load(path, allow_pickle=False) as arrays:
                return {name: torch.from_numpy(array) for name, array in arrays.items()}
        # With weights_only, torch's own reader builds tensors and plain containers, and imports nothing.
        with quiet():
            return torch.load(path, map_location="cpu", weights_only=not unpickle)
    except Exception as error:  # each format has its own, and a pickle can raise anything
        if not unpickle and (isinstance(error, pickle.UnpicklingError) or "TorchScript" in str(error)):
            raise InputError(f"{path} holds more than tensors, or is damaged; {UNPICKLE}") from error
        raise InputError(f"cannot read {path}: {first_line(error)}") from error


def _load_weights(module: nn.Module, path: Path, *, unpickle: bool) -> None:
    state = _loaded(path, unpickle=unpickle)
    if isinstance(state, Mapping):
        state = next((state[key] for key in CHECKPOINT_KEYS if isinstance(state.get(key), Mapping)), state)
    state = state.state_dict() if isinstance(state, nn.Module) else state
    if not isinstance(state, Mapping) or not any(isinstance(value, Tensor) for value in state.values()):
        raise InputError(f"{path} holds no state dict; save one with torch.save(module.state_dict(), FILE)")
    # DataParallel, torch.compile and Lightning put one name before every key.
    prefixes = {str(key).partition(".")[0] for key in state}
    if len(prefixes) == 1 and not hasattr(module, prefix := prefixes.pop()):
        state = {str(key).removeprefix(f"{prefix}."): value for key, value in state.items()}
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        reason = " ".join(str(error).split("\n")[1:2]).strip(" \t.")[:300]
        raise InputError(
            f"{path} does not fit {type(module).__name__}: {reason};\n"
            "check --args, and the channels, rate and --window that it was trained on"
        ) from error
