"""What a worker does with a job. It is handed all that it needs, and touches no disk."""

import threading
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec

from stream_uap.attacks.request import Request
from stream_uap.core.defence_names import named_defences
from stream_uap.core.errors import InputError, ResultWarning, RunError
from stream_uap.core.jammer import Jammer
from stream_uap.core.model import Model
from stream_uap.core.recording import Recording
from stream_uap.core.template import Template
from stream_uap.defences.restore import restore
from stream_uap.experiments.audit.attackers import Attackers, Scope
from stream_uap.experiments.audit.run import audit
from stream_uap.experiments.crafter import Crafter, noise_like
from stream_uap.experiments.evaluate import evaluate
from stream_uap.experiments.evaluator import Evaluator
from stream_uap.experiments.per_input import attack
from stream_uap.experiments.results import AuditResult, ScoreResult, bounds_of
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
            job = jobs[0]
            recording = _fold(job, device, recordings)
            if job.kind == "victim":
                return [victim(recording, job.options, inputs[0] if inputs else None, own, device)]
            inputs = [
                made.with_code(need.options["defences"]) if need.kind == "victim" else made
                for need, made in zip(job.needs, inputs, strict=True)
            ]
            if job.kind == "template":
                return [_crafted(job, recording, inputs[0], device)]
            if "per_input" in job.options:
                return _attacked(jobs, recording, inputs, device)
            if "audit" in job.options:
                return _audited(jobs, recording, inputs[0], device)
            return [_played(job, recording, *inputs)]
        except (InputError, RunError) as error:
            return RunError(str(error))
        except Exception as error:  # whatever it is, the other cells go on
            return RunError(f"{type(error).__name__}: {error}")


def _fold(job: Job, device: str, recordings: Sequence[Recording]) -> Recording:
    # Jobs come fold by fold, so the latest fold is the only one worth its memory.
    if _latest.get("fold") != (fold := (job.fold, job.subjects, device)):
        _latest.clear()
        recording = recordings[0]
        if job.fold.protocol == "cross":
            recording = folds.cross_subject(recordings, job.subjects[1])
        elif job.fold.protocol == "within":
            recording = folds.within_subject(recording, job.fold.block)
        _latest.update(recording=recording, fold=fold)
    return _latest["recording"]


def _crafted(job: Job, recording: Recording, model: Model, device: str) -> Template:
    if "crafter" not in _latest or _latest["crafter"].task != model.task:
        _latest["crafter"] = Crafter(recording, model, device)
    return _latest["crafter"].facing(model).craft(Request(**job.options))


def _scoring(options: dict[str, Any]) -> dict[str, Any]:
    return {"defences": [options["defence"]], "trials": options.get("test_trials"), "seed": options["seed"]}


def _played(job: Job, recording: Recording, model: Model, template: Template | None = None) -> Any:
    """A cell's score, or an example."""
    options, defence, scoring = job.options, job.options["defence"], _scoring(job.options)
    if template is None:
        return _cell(evaluate(recording, model, **scoring), defence, ())
    if options["matched"]:
        template = noise_like(template, seed=options["seed"])
    play = {"offset": options["offset"]} | errors_of(options)

    def rigged() -> tuple[Evaluator, Jammer]:
        rig = Evaluator(recording, model, **scoring)
        return rig, rig.jammer(template, template.schedule.changed(options["play"], **play), options["gain"])

    if job.kind == "example":
        return probes.example(*rigged(), raw_microvolts(template))
    more = {"schedule": options["play"], "gain": options["gain"], "placements": options["placements"]}
    cell = _cell(evaluate(recording, model, template, **scoring, **play, **more), defence, template.warnings)
    cell.microvolts = raw_microvolts(template)
    if restore(model, defence).detects():
        cell.detector = probes.detector_quantiles(*rigged())
    return cell


def _attacked(
    jobs: Sequence[Job], recording: Recording, models: Sequence[Model], device: str
) -> list[CellScore]:
    options, defences = jobs[0].options, [job.options["defence"] for job in jobs]
    asked = _scoring(options) | options["per_input"] | {"defences": defences}
    source = models[1] if len(models) > 1 else None
    if source and source.task.measured:  # on other people's data, but its units mean the same
        source = replace(source, task=msgspec.structs.replace(source.task, scaling=models[0].task.scaling))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ResultWarning)
        summary = attack(recording, models[0], source=source, device=device, **asked)
    doubts = tuple(str(own.message) for own in caught if own.category is ResultWarning)
    return [_cell(summary, defence, doubts) for defence in defences]


def _audited(jobs: Sequence[Job], recording: Recording, model: Model, device: str) -> list[CellScore]:
    options, victim_key = jobs[0].options, jobs[0].needs[0].key

    def attackers_for(recording: Recording, model: Model, scope: Scope) -> Attackers:
        """Each defence is a job, but those that one worker gets share a substitute and the unaware templates."""
        if _latest.get("audited") != (victim_key, scope):
            _latest.update(attackers=Attackers(recording, model, scope), audited=(victim_key, scope))
        return _latest["attackers"]

    asked = _scoring(options) | options["audit"]
    found = audit(recording, model, device=device, workers=0, attackers_for=attackers_for, **asked)
    return [_tier_cell(found, job.options["tier"]) for job in jobs]


def _tier_cell(found: AuditResult, tier: str) -> CellScore:
    shown = found["tiers"].get(tier, found)
    ((name, score),) = shown["defences"].items()
    if tier == "clean":
        return CellScore(found["trials"], found["lost"], None, score | {"asr": None}, None, ())
    if tier != "live":  # the attackers who hear a speller's codes belong to no tier
        score = {key: value for key, value in score.items() if key != "speller"}
    threat, doubts = shown["worst"][name]["threat"], tuple(found["warnings"]) if tier == "live" else ()
    bounds = bounds_of(found, name, tier)
    return CellScore(found["trials"], found["lost"], threat, score, None, doubts, bounds=bounds)


def _cell(summary: ScoreResult, defence: str, doubts: tuple[str, ...]) -> CellScore:
    (name,) = named_defences([defence])
    score = summary.get("over_placements", summary["defences"])[name]
    doubts += tuple(doubt for doubt in summary.get("warnings", ()) if doubt.startswith(f"{name} "))
    return CellScore(summary["trials"], summary["lost"], summary["threat"], score, summary["spr_db"], doubts)
