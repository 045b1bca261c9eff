"""What a verb takes as its victim: a model, its file, or a user's own classifier."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from stream_uap.core.arguments import as_stored_model
from stream_uap.core.defence_names import Defences
from stream_uap.core.errors import as_list
from stream_uap.core.files import PathLike
from stream_uap.core.model import Model
from stream_uap.core.recording import Recording
from stream_uap.core.template import Template

if TYPE_CHECKING:
    from torch import nn

ModelLike: TypeAlias = "Model | nn.Module | PathLike"


def as_model(recording: Recording, model: ModelLike, defences: Defences | None, **training: Any) -> Model:
    """A model with the code of these defences. A user's classifier gets the recording's own preprocessing."""
    is_ours = isinstance(model, str | os.PathLike) and os.fspath(model).endswith(".npz")
    if is_ours or isinstance(model, Model | Recording | Template):
        return as_stored_model(model).with_code(defences)  # type: ignore[arg-type]
    from stream_uap.experiments.adopt import adopt  # a stored model needs no torch

    return adopt(recording, model, defences=defences or "none", **training)


def as_models(
    recording: Recording,
    models: "ModelLike | Sequence[ModelLike]",
    defences: Defences | None,
    **training: Any,
) -> list[Model]:
    several = as_list(models)
    return [as_model(recording, one, defences, **training) for one in several]
