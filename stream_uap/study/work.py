"""What a worker does with a job. It is handed all that it needs, and touches no disk."""

import threading
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from stream_uap.attacks.request import Request
from stream_uap.core.defence_names import named_defences
from stream_uap.core.errors import InputError, ResultWarning, RunError
from stream_uap.core.jammer import Jammer
from stream_uap.core.model import Model
from stream_uap.core.recording import Recording
from stream_uap.core.template import Template
from stream_uap.experiments.audit.attackers import Attackers, Scope
from stream_uap.experiments.audit.run import audit
from stream_uap.experiments.crafter import Crafter, noise_like
from stream_uap.experiments.evaluate import evaluate
from stream_uap.experiments.evaluator import Evaluator
from stream_uap.experiments.per_input import attack
from stream_uap.experiments.results import ScoreResult
from stream_uap.models.training.device import one_thread
from stream_uap.study import folds, probes
from stream_uap.study.design import errors_of
from stream_uap.study.own import OwnWork
from stream_uap.study.own_code import importable
from stream_uap.study.plan import Job
from stream_uap.study.store import CellScore, raw_microvolts
from stream_uap.study.victims import victim

# Torch's random state is global, so a worker with several threads must still take its jobs one at a time.
_turn = threading.Lock()
_latest: dict[str, Any] = {}


def perform(
    jobs: Sequence[Job], inputs: Sequence[Any], own: OwnWork, device: str, recordings: Sequence[Recording]
) -> Any:
    """The products of a job and of those that share its attack, or a RunError that says why there are none.

    Sums differ in their last bits with the number of threads, so every job runs on one, wherever it runs.
    """
    with _turn, one_thread(), importable(own.code):
        try:
            recording = _fold(jobs[0], device, recordings)
            if jobs[0].kind == "victim":
                return [victim(recording, jobs[0].options, inputs[0] if inputs else None, own, device)]
            inputs = [
                made.with_code(need.options["defences"]) if need.kind == "victim" else made
                for need, made in zip(jobs[0].needs, inputs, strict=True)
            ]
            if "per_input" in jobs[0].options:
                return _attacked(jobs, recording, inputs, device)
            if "audit" in jobs[0].options:
                return _audited(jobs, recording, inputs[0], device)
            return [_perform(jobs[0], recording, inputs, device)]
        except (InputError, RunError) as error:
            return RunError(str(error))
        except Exception as error:  # whatever it is, the other cells go on
            return RunError(f"{type(error).__name__}: {error}")


def _fold(job: Job, device: str, recordings: Sequence[Recording]) -> Recording:
    # Jobs come fold by fold, so the latest fold is the only one worth its memory.
    if _latest.get("fold") != (fold := (job.fold, job.subjects, device)):
        _latest.clear()
        _latest.update(recording=_split(job, recordings), fold=fold)
    return _latest["recording"]


def _perform(job: Job, recording: Recording, inputs: Sequence[Any], device: str) -> Any:
    if job.kind == "template":
        if "crafter" not in _latest or _latest["crafter"].task != inputs[0].task:
            _latest["crafter"] = Crafter(recording, inputs[0], device)
        return _latest["crafter"].facing(inputs[0]).craft(Request(**job.options))
    model, template = inputs[0], inputs[1] if len(inputs) > 1 else None
    if template and job.options["matched"]:
        template = noise_like(template, seed=job.options["seed"])
    if job.kind == "example":
        example = probes.example(*_rigged(recording, model, template, job.options))
        return msgspec.structs.replace(example, microvolts=template and raw_microvolts(template))
    return _score(recording, model, template, job.options)


def _split(job: Job, recordings: Sequence[Recording]) -> Recording:
    if job.fold.protocol == "cross":
        return folds.cross_subject(recordings, job.subjects[1])
    return (
        folds.within_subject(recordings[0], job.fold.block)
        if job.fold.protocol == "within"
        else recordings[0]
    )


def _scoring(options: dict[str, Any]) -> dict[str, Any]:
    return {"trials": options.get("test_trials"), "seed": options["seed"]}


def _rigged(
    recording: Recording, model: Model, template: Template | None, options: dict[str, Any]
) -> tuple[Evaluator, Jammer | None]:
    rig = Evaluator(recording, model, defences=[options["defence"]], **_scoring(options))
    if template is None:
        return rig, None
    return rig, rig.jammer(
        template,
        template.schedule.changed(options["play"], options["offset"], **errors_of(options)),
        options["gain"],
    )


def _score(
    recording: Recording, model: Model, template: Template | None, options: dict[str, Any]
) -> CellScore:
    defence, play = options["defence"], {}
    if template:
        play = (
            {"schedule": options["play"]}
            | {name: options[name] for name in ("offset", "gain", "placements")}
            | errors_of(options)
        )
    summary = evaluate(recording, model, template, defences=[defence], **_scoring(options), **play)
    detector = []
    if template and probes.detects(model, defence):
        scores = probes.detector_scores(*_rigged(recording, model, template, options))
        detector = [np.quantile(own, probes.QUANTILES).round(5).tolist() for own in scores]
    if not template:
        return _cell(summary, defence, ())
    return msgspec.structs.replace(
        _cell(summary, defence, template.warnings), detector=detector, microvolts=raw_microvolts(template)
    )


def _attacked(
    jobs: Sequence[Job], recording: Recording, models: Sequence[Model], device: str
) -> list[CellScore]:
    options, defences = jobs[0].options, [job.options["defence"] for job in jobs]
    source = models[1] if len(models) > 1 else None
    if source and source.task.measured:  # on other people's data, but its units mean the same
        source = replace(source, task=msgspec.structs.replace(source.task, scaling=models[0].task.scaling))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ResultWarning)
        summary = attack(
            recording,
            models[0],
            source=source,
            defences=defences,
            device=device,
            **_scoring(options),
            **options["per_input"],
        )
    doubts = tuple(str(own.message) for own in caught if own.category is ResultWarning)
    return [_cell(summary, defence, doubts) for defence in defences]


def _audited(jobs: Sequence[Job], recording: Recording, model: Model, device: str) -> list[CellScore]:
    options, victim_key = jobs[0].options, jobs[0].needs[0].key

    def attackers_for(recording: Recording, model: Model, scope: Scope) -> Attackers:
        """Each defence is a job, but those that one worker gets share a substitute and the unaware templates."""
        if _latest.get("audited") != (victim_key, scope):
            _latest.update(attackers=Attackers(recording, model, scope), audited=(victim_key, scope))
        return _latest["attackers"]

    found = audit(
        recording,
        model,
        defences=[options["defence"]],
        device=device,
        workers=0,
        attackers_for=attackers_for,
        **_scoring(options),
        **options["audit"],
    )
    cells = []
    for tier in (job.options["tier"] for job in jobs):
        shown = found["tiers"].get(tier, found)
        ((name, score),) = shown["defences"].items()
        score, threat = (
            (score | {"asr": None}, None) if tier == "clean" else (score, shown["worst"][name]["threat"])
        )
        doubts = tuple(found["warnings"]) if tier == "live" else ()
        cells.append(CellScore(found["trials"], found["lost"], threat, score, None, doubts, []))
    return cells


def _cell(summary: ScoreResult, defence: str, doubts: tuple[str, ...]) -> CellScore:
    (name,) = named_defences([defence])
    score = summary.get("over_placements", summary["defences"])[name]
    doubts += tuple(doubt for doubt in summary.get("warnings", ()) if doubt.startswith(f"{name} "))
    return CellScore(
        summary["trials"], summary["lost"], summary["threat"], score, summary["spr_db"], doubts, []
    )
