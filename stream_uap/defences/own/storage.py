"""Keeps a user's defence in a model: whole, as data, if torch.export can capture it, and otherwise what it learnt."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from stream_uap.core.errors import InputError
from stream_uap.core.model import Model, OwnStep
from stream_uap.core.task import Task
from stream_uap.defences.defence import Defence
from stream_uap.defences.own.checks import blamed, examine, outputs
from stream_uap.defences.own.step import OwnDefence, Transform
from stream_uap.models.external.files import built
from stream_uap.models.external.network import alike, copied, exported
from stream_uap.models.external.program import Interpreter, Program

# Plain attributes, which a state dict leaves out, are stored under the name of their kind.
ATTRIBUTES: dict[str, Any] = {"tensor": Tensor, "array": np.ndarray, "number": int | float | np.number}
STATE = "inner.module."


class Kept(NamedTuple):
    facts: OwnStep
    weights: dict[str, np.ndarray]
    program: bytes | None


def new_defence(name: str, source: Any, task: Task) -> Defence:
    """A copy that may be changed, from a class, a function that builds the defence, or the defence itself."""
    made = source if isinstance(source, nn.Module) else built(source, name, task, {})
    if not isinstance(made, nn.Module):
        raise InputError(f"it must be a torch.nn.Module or a stream_uap.Defence, got a {type(made).__name__}")
    made = copied(made).cpu().eval()
    return made if isinstance(made, Defence) else Transform(made)


def keep(name: str, source: Any, defence: Defence, task: Task, x: Tensor) -> Kept:
    """`defence` has been fitted, and `x` are trials to try it on."""
    facts = examine(defence, x)
    step = OwnDefence(defence, facts)
    expected = outputs(step, x)
    if not (step.stage or defence.does("surrogate")):
        for any_size in (True, False):
            with suppress(Exception):  # the exporter's errors share no narrower base
                program = exported(step, x[: 3 if any_size else 1], any_size=any_size)
                stored = OwnDefence(Transform(program), msgspec.structs.replace(facts, stored=True))
                if alike(outputs(stored, x), expected):
                    return Kept(
                        stored.facts, _arrays(stored.state_dict()), msgspec.json.encode(program.program)
                    )
    attributes = {
        f"{kind}.{key}": value
        for key, value in vars(defence).items()
        for kind, types in ATTRIBUTES.items()
        if isinstance(value, types) and key != "training"
    }
    weights = _arrays({f"state.{key}": value for key, value in defence.state_dict().items()} | attributes)
    with suppress(Exception):  # whatever the missing state causes in the user's code
        if alike(
            outputs(OwnDefence(_refilled(new_defence(name, source, task), weights), facts), x), expected
        ):
            return Kept(facts, weights, None)
    raise InputError(
        "it cannot be made again from what a model file holds; keep what `fit` learns in arrays, tensors or numbers, "
        "or in modules that the constructor makes"
    )


def restored_step(model: Model, part: str) -> Defence:
    facts, weights, name = model.own_steps[part], model.state(part), part.removeprefix("own-")
    with blamed(name):
        if not facts.stored:
            return OwnDefence(_refilled(new_defence(name, model.code[part], model.task), weights), facts)
        tensors = {key.removeprefix(STATE): torch.tensor(array) for key, array in weights.items()}
        return OwnDefence(
            Transform(Interpreter(msgspec.json.decode(model.programs[part], type=Program), tensors)), facts
        )


def _arrays(values: Mapping[str, Any]) -> dict[str, np.ndarray]:
    arrays = {
        key: np.array(one.detach().numpy() if isinstance(one, Tensor) else one) for key, one in values.items()
    }
    return {key: array for key, array in arrays.items() if not array.dtype.hasobject}


def _refilled(defence: Defence, weights: Mapping[str, np.ndarray]) -> Defence:
    for key, array in weights.items():
        kind, *path, name = key.split(".")
        owner = defence.get_submodule(".".join(path))
        value = array.item() if kind == "number" else array.copy() if kind == "array" else torch.tensor(array)
        is_parameter = isinstance(getattr(owner, name, None), nn.Parameter)
        setattr(
            owner, name, nn.Parameter(torch.tensor(array), requires_grad=False) if is_parameter else value
        )
    return defence
