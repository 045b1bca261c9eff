"""The verb `audit`: checks what is asked, shares the work out among the cores, and sums up."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import loky
import numpy as np

from stream_uap.attacks.request import Request
from stream_uap.core.arguments import TemplateLike, as_recording, as_template, verb
from stream_uap.core.defence_names import Defences
from stream_uap.core.errors import InputError, as_list, choose, names_in
from stream_uap.core.files import PathLike
from stream_uap.core.microvolts import Xi
from stream_uap.core.model import Model
from stream_uap.core.progress import Progress, silent
from stream_uap.core.rates import balanced_interval
from stream_uap.core.recording import Recording
from stream_uap.core.schedule import SCHEDULES
from stream_uap.core.score import reject_warnings
from stream_uap.core.template import TAPS, Budget, Template
from stream_uap.experiments.audit.attackers import USUAL_STEPS, Attackers, Scope
from stream_uap.experiments.audit.crew import Crew
from stream_uap.experiments.audit.findings import (
    LIVE_TIERS,
    TIERS,
    Audit,
    Cell,
    Tier,
    Worst,
    audit_warnings,
    left_by,
    worst_of,
)
from stream_uap.experiments.audit.search import grid_of
from stream_uap.experiments.audit.speller import speller_cells, worst_for
from stream_uap.experiments.budget import budget_on
from stream_uap.experiments.evaluator import Evaluator
from stream_uap.experiments.floor import proven_floor
from stream_uap.experiments.results import AuditResult
from stream_uap.experiments.victims import ModelLike, as_model
from stream_uap.models.training.device import pick_device

LIVE_SCHEDULES = tuple(name for name in SCHEDULES if name != "epoch")
WORTH_A_PROCESS = 60  # steps; a shorter audit ends before a worker has started
NO_GRADIENTS = (
    "an ONNX model is attacked by queries and by transfer; an attacker who has its gradients may do more"
)

AttackLike = str | Callable[..., Any]


@verb
def audit(
    recording: Recording | PathLike,
    model: ModelLike,
    *,
    defences: Defences | None = None,
    xi: Xi | None = None,
    schedules: str | Iterable[str] | None = None,
    tap: str | None = None,
    tiers: str | Iterable[str] | None = None,
    attacks: AttackLike | Sequence[AttackLike] = (),
    templates: TemplateLike | Sequence[TemplateLike] | Mapping[str, TemplateLike] = (),
    steps: int = USUAL_STEPS,
    trials: int | None = None,
    seed: int = 0,
    device: str = "auto",
    workers: int | None = None,
    progress: Progress = silent,
    attackers_for: Callable[[Recording, Model, Scope], Attackers] = Attackers,
) -> AuditResult:
    """Find the worst attack on each defence: among templates, among reactive jammers, and on each trial by itself.

    The worst is the one that leaves the lowest balanced accuracy on validation data, with rejections counted as
    failures. Its score on the test split is the result.

    schedules, tap, tiers: try only these; all by default.
    attacks, templates: your own, which join the built-in ones.
    steps: for a template. The other attackers' effort grows with it.
    workers: processes beside this one; by default one for each further core, up to two in all for each defence.
    attackers_for: lets a study's audits of one victim share their substitute and templates.
    """
    recording = as_recording(recording)
    model = as_model(recording, model, defences, seed=seed, device=device, progress=progress)
    names, task = model.pick(defences), model.task
    undefended = Evaluator(recording, model, defences="none", trials=trials, seed=seed)
    usual_tiers = [name for name in TIERS if name != "reactive" or not task.kind.image]
    scope = Scope(
        xi=Budget(budget_on(recording, task, task.kind.budget if xi is None else xi)).xi,
        taps=[choose("tap", tap, TAPS)] if tap else TAPS[: 1 if task.kind.image else 2],
        schedules=[
            choose("live schedule", name, LIVE_SCHEDULES) for name in names_in(schedules or LIVE_SCHEDULES)
        ],
        tiers=[
            choose("tier", name.replace("-", "_"), usual_tiers) for name in names_in(tiers or usual_tiers)
        ],
        attacks=[Request(method=one).method for one in as_list(attacks)],
        templates=_named(templates, model),
        steps=Request(steps=steps).steps or USUAL_STEPS,
        trials=trials,
        seed=seed,
        device=device,
    )
    if not set(scope.tiers) & set(LIVE_TIERS) or (
        (scope.attacks or scope.templates) and "template" not in scope.tiers
    ):
        raise InputError("an audit needs the tier template or reactive, and your own attacks need the first")
    attackers = attackers_for(recording, model, scope)
    microvolts = attackers.crafter.train.microvolts
    for name, template in scope.templates.items():
        try:
            undefended.jammer(template)  # refuses a misfit or a leak now, rather than after the others' work
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
        _check_budget(name, template, scope.xi, microvolts)
    with Crew(attackers, _worker_count(workers, model, scope, len(names))) as crew:
        grid = grid_of(crew, names, progress)

    clean, labels = undefended.score([None]), undefended.recording.labels_of("test")[: undefended.count]
    reference = clean["defences"]["none"]["clean"]["balanced_accuracy"] or 0.0
    live = _tier([cell for cell in grid if cell["tier"] in LIVE_TIERS], labels)
    taps = "either tap" if len(scope.taps) > 1 else f"{scope.taps[0]} tap"
    size = f" ({scope.xi * microvolts:.2g} µV)" if microvolts and recording.task.unit_known else ""
    found: Audit = {
        **clean,
        "threat": f"each defence's worst live attack, chosen on validation data; {Budget(scope.xi)}{size}, {taps}",
        "xi": scope.xi,
        **live,
        "tiers": {
            name: _tier([cell for cell in grid if cell["tier"] == name], labels) for name in scope.tiers
        },
        "clean_cost": {
            name: reference - (score["clean"]["balanced_accuracy"] or 0.0)
            for name, score in live["defences"].items()
        },
        "grid": grid,
        "warnings": [
            *audit_warnings(grid, len(task.classes)),
            *reject_warnings(live["defences"], model.false_rejects, clean["trials"]),
            *([] if model.has_gradients else [NO_GRADIENTS]),
        ],
    }
    if recording.speller and "template" in scope.tiers:
        found["speller_grid"] = cells = speller_cells(attackers, names, progress)
        found["defences"] = {
            name: {**score, "speller": worst_for(name, cells)} for name, score in live["defences"].items()
        }
    floors = {name: proven_floor(recording, model, name, scope.xi, trials=trials) for name in names}
    if proven := {name: floor for name, floor in floors.items() if floor}:
        found["proven"] = proven
    return AuditResult(found)


def _named(templates: Any, model: Model) -> dict[str, Template]:
    """By the names of their rows."""
    if not isinstance(templates, Mapping):
        several = as_list(templates)
        names = [
            Path(one).name if isinstance(one, str | os.PathLike) else f"template {n}"
            for n, one in enumerate(several, 1)
        ]
        if len(set(names)) < len(names):
            raise InputError("two templates have the same file name; rename one")
        templates = dict(zip(names, several, strict=True))
    return {name: as_template(one, model.task) for name, one in templates.items()}


def _check_budget(name: str, template: Template, xi: float, microvolts: float | None) -> None:
    peak = float(np.abs(template.values).max())
    if template.tap == "raw" and template.microvolts and microvolts:
        peak *= template.microvolts / microvolts
    if peak > xi * (1 + 1e-5):
        raise InputError(
            f"{name} reaches {peak:.3g}, over the audit's budget of {xi:g}; scale it down, or raise --xi"
        )


def _worker_count(asked: int | None, model: Model, scope: Scope, n_defences: int) -> int:
    """More than two processes for each defence would mostly wait, and each takes its memory."""
    if asked is None:
        # A user's code may not be importable in another process.
        own_code = model.code or scope.attacks or (model.own and model.own.kind == "module")
        alone = own_code or scope.steps < WORTH_A_PROCESS or pick_device(scope.device).type != "cpu"
        asked = 0 if alone else loky.cpu_count() - 1
    return min(asked, 2 * n_defences - 1)


def _tier(cells: Sequence[Cell], labels: np.ndarray) -> Tier:
    names = dict.fromkeys(cell["defence"] for cell in cells)
    worst = {name: worst_of(cell for cell in cells if cell["defence"] == name) for name in names}
    counts = np.bincount(labels[labels >= 0]).tolist()
    return {
        "defences": {name: cell["score"] for name, cell in worst.items()},
        "worst": {name: _attack_in(cell) for name, cell in worst.items()},
        "intervals": {
            name: balanced_interval(cell["score"]["attacked"]["balanced_accuracy"] or 0.0, counts)
            for name, cell in worst.items()
        },
        "lowest": {name: min(left_by(cell) for cell in cells if cell["defence"] == name) for name in names},
    }


def _attack_in(cell: Cell) -> Worst:
    return Worst(
        tier=cell["tier"],
        attacker=cell["attacker"],
        schedule=cell["schedule"],
        tap=cell["tap"],
        threat=cell["threat"],
    )
