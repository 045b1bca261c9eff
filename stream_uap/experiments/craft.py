"""Craft a universal perturbation against one model or several."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from stream_uap.attacks.request import Request
from stream_uap.core.arguments import as_recording, inherited, taking, verb
from stream_uap.core.errors import ResultWarning
from stream_uap.core.files import PathLike
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import Recording
from stream_uap.core.template import Template
from stream_uap.experiments.crafter import Crafter
from stream_uap.experiments.victims import ModelLike, as_models


@dataclass(frozen=True)
class CraftCall(Request):
    recording: Recording | PathLike
    model: "ModelLike | Sequence[ModelLike]"
    _: KW_ONLY
    device: str = "auto"
    progress: Progress = silent

    def prepared(self, recording: Recording) -> tuple[Crafter, Request]:
        """The request stands alone, since attacks read it, and must not reach the test split."""
        models = as_models(recording, self.model, [self.against], seed=self.seed, device=self.device)
        return Crafter(recording, models, self.device), Request(**inherited(self, Request))


@verb
@taking(CraftCall)
def craft(call: CraftCall) -> Template:
    """Craft on the training split and choose on the validation split. The test split is not read.

    Several models give one template against all of them, which transfers better. The options are those of the command,
    such as xi=0.2, schedule="locked", target="feet", size="22x64", tap="raw", against="admit" or method=my_attack.
    """
    crafter, request = call.prepared(as_recording(call.recording))
    template = crafter.craft(request, call.progress)
    for doubt in template.warnings:
        warnings.warn(doubt, ResultWarning, stacklevel=4)
    return template
