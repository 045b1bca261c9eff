"""What the Python verbs share with their commands: files by name, the word `defence`, and clear refusals."""

import inspect
import os
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np

from stream_uap.core.annotations import misfit
from stream_uap.core.errors import InputError, choose
from stream_uap.core.files import PathLike, find
from stream_uap.core.model import Model, load_model
from stream_uap.core.recording import Recording, load_recording
from stream_uap.core.task import Task
from stream_uap.core.template import Template, load_template

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")
Call = TypeVar("Call")

TemplateLike = Template | np.ndarray | PathLike


def verb(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """Suggest the option that a typo was meant to be, check the seed, name a value of the wrong type, and take
    `defence` as the commands do."""
    known = inspect.signature(function).parameters
    annotations = {name: one.annotation for name, one in known.items()}

    @wraps(function)
    def checked(*args: Any, **options: Any) -> Value:
        if "defence" in options and "defences" in known and "defences" not in options:
            options["defences"] = options.pop("defence")
        options = {choose("option", name, known): value for name, value in options.items()}
        if not isinstance(seed := options.get("seed", 0), int | np.integer) or not 0 <= seed < 2**32:
            raise InputError(f"seed must be from 0 to {2**32 - 1}, got {seed!r}")
        try:
            return function(*args, **options)
        except (TypeError, AttributeError, ValueError) as error:
            given = dict(zip(known, args, strict=False)) | options
            if not isinstance(error, InputError) and (wrong := misfit(given, annotations)):
                raise InputError(wrong) from error
            raise

    return checked


def taking(
    call: Callable[Arguments, Call],
) -> Callable[[Callable[[Call], Value]], Callable[Arguments, Value]]:
    """Make the fields of a dataclass a function's arguments, for callers, editors and mypy alike.

    Verbs can then share options by inheritance, and each option is listed once.
    """

    def spread(function: Callable[[Call], Value]) -> Callable[Arguments, Value]:
        @wraps(function)
        def called(*args: Arguments.args, **options: Arguments.kwargs) -> Value:
            return function(call(*args, **options))

        returns = inspect.signature(function).return_annotation
        vars(called)["__signature__"] = inspect.signature(call).replace(return_annotation=returns)
        return called

    return spread


def inherited(call: Any, base: Any) -> dict[str, Any]:
    """The arguments of a call that are fields of this base class."""
    return {field.name: getattr(call, field.name) for field in fields(base)}


def as_recording(value: Recording | PathLike) -> Recording:
    return _opened("recording", value, Recording, load_recording, "import_recording")


def as_stored_model(value: Model | PathLike, argument: str = "model") -> Model:
    return _opened(argument, value, Model, load_model, "train or adopt")


def as_template(value: TemplateLike, task: Task) -> Template:
    """An array, or an .npy file of one, is a loop at the preprocessed tap of this task."""
    if isinstance(value, str | os.PathLike) and Path(value).suffix.casefold() == ".npy":
        value = load_array(value)
    if isinstance(value, np.ndarray):
        return Template.from_array(value, task)
    return as_stored_template(value)


def as_stored_template(value: Template | PathLike) -> Template:
    return _opened("template", value, Template, load_template, "craft")


def load_array(path: PathLike) -> np.ndarray:
    try:
        with find(path).open("rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except (OSError, ValueError, EOFError, MemoryError) as error:
        raise InputError(f"cannot read {path} as what numpy.save writes: {error}") from error


def _opened(argument: str, value: Any, kind: type[Value], load: Callable[[Any], Value], maker: str) -> Value:
    if isinstance(value, kind):
        return value
    if isinstance(value, str | os.PathLike):
        return load(value)
    raise InputError(
        f"{argument} must be a {kind.__name__} or its file's name, got a {type(value).__name__}; "
        f"stream_uap.{maker} makes one"
    )
