"""What the Python verbs share with their commands: files by name, the word `defence`, and clear refusals."""

import inspect
import os
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from stream_uap.core.errors import InputError, choose
from stream_uap.core.model import Model, load_model
from stream_uap.core.recording import Recording, load_recording
from stream_uap.core.template import Template, load_template

LOADERS = {
    "recording": load_recording,
    "template": load_template,
    "model": load_model,
    "source": load_model,
    "start": load_model,
}
OWN_MODEL_VERBS = ("adopt", "craft", "evaluate", "audit")  # these also take a user's classifier


@cache
def as_verb(function: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(function)
    names = signature.parameters
    is_open = any(own.kind is own.VAR_KEYWORD for own in names.values())

    @wraps(function)
    def verb(*args: Any, **options: Any) -> Any:
        if "defence" in options and "defences" in names and "defences" not in options:
            options["defences"] = options.pop("defence")
        if not is_open:
            options = {choose("option", name, names): value for name, value in options.items()}
        if not 0 <= options.get("seed", 0) < 2**32:
            raise InputError(f"seed must be from 0 to {2**32 - 1}, got {options['seed']}")
        call = signature.bind(*args, **options)
        for name in LOADERS.keys() & call.arguments.keys():
            call.arguments[name] = _opened(function.__name__, name, call.arguments[name])
        return function(*call.args, **call.kwargs)

    verb.__module__ = "stream_uap"  # where pickle finds it, for a pool of processes
    return verb


def _opened(verb: str, name: str, value: Any) -> Any:
    if name == "model" and verb in ("craft", "margin") and isinstance(value, list | tuple):
        return [_opened(verb, name, one) for one in value]
    if (
        name in ("model", "source")
        and verb in OWN_MODEL_VERBS
        and not isinstance(value, Recording | Template)
    ):
        return value
    if isinstance(value, str | os.PathLike):
        return LOADERS[name](value)
    kind = {"recording": Recording, "template": Template}.get(name, Model)
    if isinstance(value, kind) or (value is None and name not in ("recording", "model")):
        return value
    maker = {Recording: "import_recording", Template: "craft", Model: "train or adopt"}[kind]
    raise InputError(
        f"{name} must be a {kind.__name__} or its file's name, got a {type(value).__name__}; "
        f"stream_uap.{maker} makes one"
    )
