"""Craft a universal perturbation against one model or several."""

import warnings
from collections.abc import Sequence
from typing import Any

from stream_uap.attacks.request import Request
from stream_uap.core.arguments import as_recording, options_of, verb
from stream_uap.core.errors import ResultWarning
from stream_uap.core.files import PathLike
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import Recording
from stream_uap.core.template import Template
from stream_uap.experiments.crafter import Crafter
from stream_uap.experiments.victims import ModelLike, as_models


@verb
@options_of(Request)
def craft(
    recording: Recording | PathLike,
    model: "ModelLike | Sequence[ModelLike]",
    *,
    device: str = "auto",
    progress: Progress = silent,
    **options: Any,
) -> Template:
    """Craft on the training split and choose on the validation split. The test split is not read.

    Several models give one template against all of them, which transfers better. `options` are those of the command,
    such as xi=0.2, schedule="locked", target="feet", size="22x64", tap="raw", against="admit" or method=my_attack.
    """
    recording, request = as_recording(recording), Request.of(options)
    models = as_models(recording, model, [request.against], seed=request.seed, device=device)
    template = Crafter(recording, models, device).craft(request, progress)
    for doubt in template.warnings:
        warnings.warn(doubt, ResultWarning, stacklevel=3)
    return template
