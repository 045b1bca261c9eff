"""Attack and defend EEG brain-computer interfaces, offline and on a live stream."""

from importlib import import_module
from typing import Any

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
    "run_study": "study.run",
    "write_report": "report.write",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
