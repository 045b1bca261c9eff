"""Attack and defend EEG brain-computer interfaces, offline and on a live stream."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# A name goes here, for editors and type checkers, and in _HOMES.
if TYPE_CHECKING:
    from stream_uap.attacks.problem import Problem as Problem
    from stream_uap.core.errors import InputError as InputError
    from stream_uap.core.errors import ResultWarning as ResultWarning
    from stream_uap.core.errors import RunError as RunError
    from stream_uap.core.model import Model as Model
    from stream_uap.core.model import load_model as load_model
    from stream_uap.core.recording import Recording as Recording
    from stream_uap.core.recording import load_recording as load_recording
    from stream_uap.core.stage import StreamStage as StreamStage
    from stream_uap.core.task import Task as Task
    from stream_uap.core.template import Template as Template
    from stream_uap.core.template import load_template as load_template
    from stream_uap.data.importing.importer import import_recording as import_recording
    from stream_uap.defences.defence import Defence as Defence
    from stream_uap.defences.training import Training as Training
    from stream_uap.experiments.adopt import adopt as adopt
    from stream_uap.experiments.audit import audit as audit
    from stream_uap.experiments.craft import craft as craft
    from stream_uap.experiments.crafter import noise_like as noise_like
    from stream_uap.experiments.evaluate import evaluate as evaluate
    from stream_uap.experiments.margin import margin as margin
    from stream_uap.experiments.offsets import offsets as offsets
    from stream_uap.experiments.per_input import attack as attack
    from stream_uap.experiments.results import AuditResult as AuditResult
    from stream_uap.experiments.results import MarginResult as MarginResult
    from stream_uap.experiments.results import OffsetsResult as OffsetsResult
    from stream_uap.experiments.results import ScoreResult as ScoreResult
    from stream_uap.experiments.train import train as train
    from stream_uap.report.write import write_report as write_report
    from stream_uap.study.run import run_study as run_study
    from stream_uap.study.tally import Study as Study

# Resolved on first use: torch alone takes over a second to import, and most commands never need it.
_HOMES = {
    "InputError": "core.errors",
    "RunError": "core.errors",
    "ResultWarning": "core.errors",
    "Decoder": "live.decoder",
    "TrialDecision": "live.decoder",
    "Model": "core.model",
    "Recording": "core.recording",
    "Task": "core.task",
    "Template": "core.template",
    "Defence": "defences.defence",
    "Training": "defences.training",
    "StreamStage": "core.stage",
    "Problem": "attacks.problem",
    "import_recording": "data.importing.importer",
    "load_model": "core.model",
    "load_recording": "core.recording",
    "load_template": "core.template",
    "train": "experiments.train",
    "adopt": "experiments.adopt",
    "craft": "experiments.craft",
    "evaluate": "experiments.evaluate",
    "audit": "experiments.audit",
    "margin": "experiments.margin",
    "offsets": "experiments.offsets",
    "noise_like": "experiments.crafter",
    "attack": "experiments.per_input",
    "ScoreResult": "experiments.results",
    "AuditResult": "experiments.results",
    "MarginResult": "experiments.results",
    "OffsetsResult": "experiments.results",
    "Study": "study.tally",
    "run_study": "study.run",
    "write_report": "report.write",
}

if not TYPE_CHECKING:  # or a checker would take any misspelt name for one of these
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
