"""Every defence against every attacker, with each defence's worst case chosen on validation data."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from stream_uap.attacks.request import Request
from stream_uap.core.arguments import as_recording, verb
from stream_uap.core.defence_names import Defences
from stream_uap.core.errors import choose, names_in
from stream_uap.core.files import PathLike
from stream_uap.core.model import Model
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import Recording
from stream_uap.core.schedule import SCHEDULES
from stream_uap.core.template import Template
from stream_uap.experiments.crafter import Crafter, noise_like
from stream_uap.experiments.evaluator import Evaluator
from stream_uap.experiments.findings import Audit, Cell, audit_warnings, worst_of
from stream_uap.experiments.results import AuditResult
from stream_uap.experiments.train import train
from stream_uap.experiments.victims import ModelLike, as_model

LIVE_SCHEDULES = tuple(name for name in SCHEDULES if name != "epoch")
SUBSTITUTES = {"eegnet": "shallow", "mnist": "fashion"}  # the others get the usual network for their data
SUBSTITUTE_STEPS = 400
STEPS = 120
QUIET = 0.4  # the share of its budget that an attacker spends to stay under a detector
MOST_VALIDATION_TRIALS = 1000
TRANSFER_ONLY = "an ONNX model is attacked by transfer only; an attacker who has its gradients will do more"


class Attacker(NamedTuple):
    kind: str
    template: Template
    defences: Sequence[str]


@verb
def audit(
    recording: Recording | PathLike,
    model: ModelLike,
    *,
    defences: Defences | None = None,
    xi: float | str | None = None,
    schedules: str | Iterable[str] | None = None,
    tap: str = "preprocessed",
    steps: int = STEPS,
    trials: int | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
) -> AuditResult:
    """Request each defence with noise, by transfer, unaware of it, quietly and aware of it, under each schedule.

    The worst attack is the one that leaves the lowest balanced accuracy on the validation split, with rejections
    counted as failures. Its score on the test split is the defence's result.
    """
    recording = as_recording(recording)
    model = as_model(recording, model, defences, seed=seed, device=device, progress=progress)
    names = model.pick(defences)
    chosen = [choose("live schedule", name, LIVE_SCHEDULES) for name in names_in(schedules or LIVE_SCHEDULES)]
    validation = Evaluator(
        recording, model, defences=names, split="validation", trials=MOST_VALIDATION_TRIALS, seed=seed
    )
    test = Evaluator(recording, model, defences=names, trials=trials, seed=seed)
    shop = Crafter(recording, model, device)
    xi = shop.normalised(model.task.kind.budget if xi is None else xi)
    attack = Request(xi=xi, tap=tap, steps=steps, seed=seed)
    arch = SUBSTITUTES.get(model.arch) if model.task.n_times >= 47 or model.task.bounds else None
    substitute = train(
        shop.recording,
        arch=arch,
        steps=SUBSTITUTE_STEPS,
        seed=seed + 1,
        device=device,
        progress=lambda _, *steps: progress("training a substitute", *steps),
    )

    grid: list[Cell] = []
    threats, total = (
        {},
        len(chosen) * (4 + sum(name != "none" for name in names) if model.has_gradients else 2),
    )
    attackers = (
        a for name in chosen for a in _attackers(shop, substitute, names, _scheduled(attack, name, model))
    )
    for done, (kind, template, facing) in enumerate(attackers):
        progress("auditing", done, total + 1)
        checked, scores = (rig.steady_score(template, facing)["defences"] for rig in (validation, test))
        for name in facing:
            stream = checked[name]["attacked"]
            # No universal attack does better than chance, except by luck or by getting trials rejected.
            chance = (1 - (stream["rejected"] or 0)) / len(model.task.classes)
            left = round(max(stream["balanced_accuracy"] or 0, chance), 6)
            grid.append(
                Cell(
                    defence=name,
                    attacker=kind,
                    schedule=template.schedule.name,
                    validation=left,
                    score=scores[name],
                )
            )
            threats[name, kind, template.schedule.name] = template.threat_model()
    progress("auditing", 1, 1)

    worst = {name: worst_of(cell for cell in grid if cell["defence"] == name) for name in names}
    undefended = Evaluator(recording, model, defences="none", trials=trials, seed=seed).score([None])
    reference = undefended["defences"]["none"]["clean"]["balanced_accuracy"] or 0.0
    found: Audit = {
        **undefended,
        "threat": f"each defence's worst attack on validation data, L∞ {attack.xi:g}, {attack.tap} tap",
        "defences": {name: cell["score"] for name, cell in worst.items()},
        "xi": xi,
        "worst": {
            name: {
                "attacker": cell["attacker"],
                "schedule": cell["schedule"],
                "threat": threats[name, cell["attacker"], cell["schedule"]],
            }
            for name, cell in worst.items()
        },
        "clean_cost": {
            name: reference - (cell["score"]["clean"]["balanced_accuracy"] or 0.0)
            for name, cell in worst.items()
        },
        "grid": grid,
        "warnings": audit_warnings(grid, len(model.task.classes))
        + [TRANSFER_ONLY] * (not model.has_gradients),
    }
    return AuditResult(found)


def _scheduled(attack: Request, schedule: str, model: Model) -> Request:
    """`inside` leaves a template of full length no room to move, so it gets half."""
    task = model.task
    return replace(
        attack,
        schedule=schedule,
        size=(task.n_channels, max(1, task.n_times // 2)) if schedule == "inside" else None,
    )


def _attackers(shop: Crafter, substitute: Model, names: Sequence[str], attack: Request) -> Iterator[Attacker]:
    if not shop.models[0].has_gradients:
        transfer = shop.facing(substitute).craft(attack)
        yield Attacker("noise", noise_like(transfer, seed=attack.seed), names)
        yield Attacker("transfer", transfer, names)
        return
    unaware = shop.craft(attack)
    yield Attacker("noise", noise_like(unaware, seed=attack.seed), names)
    yield Attacker("transfer", shop.facing(substitute).craft(attack), names)
    yield Attacker("unaware", unaware, names)
    yield Attacker("quiet", shop.craft(replace(attack, xi=QUIET * float(attack.xi))), names)
    for name in names:
        if name != "none":
            yield Attacker("aware", shop.craft(replace(attack, against=name)), [name])
