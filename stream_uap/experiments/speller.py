"""What `craft --speller` does."""

import time
from collections.abc import Sequence
from dataclasses import fields, replace

import msgspec
import numpy as np
import torch

from stream_uap.attacks.request import Request, limits_for
from stream_uap.attacks.speller import Aim, SpellerAttack
from stream_uap.attacks.steering import KnownWitness, SteeringAttack
from stream_uap.core.defence_names import Defences
from stream_uap.core.errors import InputError, choose
from stream_uap.core.leaks import seen_in
from stream_uap.core.model import Model
from stream_uap.core.progress import Progress
from stream_uap.core.recording import Recording
from stream_uap.core.schedule import SPELLER, Schedule
from stream_uap.core.speller.grid import Grid, needed
from stream_uap.core.speller.jamming import ROLES
from stream_uap.core.template import Template
from stream_uap.defences.defended import Defended
from stream_uap.defences.restore import differentiable, restore
from stream_uap.defences.speller.filters import BLOCKS, Flashes, keen_filter
from stream_uap.defences.speller.witness import MOST_FLASHES, Witness
from stream_uap.models.training.device import seeded
from stream_uap.models.training.trials import Trials

AIMS = {
    "hijack": "speller hijack",
    "hide": "hidden speller hijack",
    "deny": "speller denial",
    "cancel": "speller hijack that decodes and cancels the user",
}
LISTENS = 1  # round; the jammer then decodes the user anew at every flash
OPTIONS = {"speller", "aim", "decoys", "repeats", "xi", "against", "tap", "offset", "steps", "seed"}
OPTIONS |= {"channels", "channel_invariant"}


def speller_template(
    recording: Recording,
    models: Sequence[Model],
    train: Trials,
    request: Request,
    progress: Progress,
) -> Template:
    """The best of the aims that the request leaves open."""
    grid = needed(recording.grid, "--speller")
    assert recording.speller
    for field in fields(request):
        if field.name not in OPTIONS and getattr(request, field.name) != field.default:
            raise InputError(
                f"--speller has its own method and schedule; leave out --{field.name.replace('_', '-')}"
            )
    limits = limits_for(request, train.task, train.microvolts, train.device)
    schedule = Schedule(SPELLER, request.offset, parts=len(ROLES))
    limits = replace(
        limits, form=replace(limits.form, columns=len(ROLES) * limits.form.columns, schedule=schedule)
    )
    victims = [_victim(model, request.against, train.device) for model in models]
    aims = _aims(request, grid, request.repeats or recording.speller.rounds, victims[0].has_witness)
    with seeded(request.seed, train.device):
        started = time.perf_counter()
        rng, plan = np.random.default_rng(request.seed), None
        if aims[0].listens and (witness := _only_witness(victims)):
            best, schedule = aims[0], Schedule(SPELLER, request.offset)
            steering = SteeringAttack(witness, train, grid, limits, best.rounds, rng)
            plan, rate = steering.craft(request.steps, progress)
            is_used = np.abs(plan.waves).max((0, 2)) > 0
            values = np.outer(is_used, np.full(train.task.n_times, limits.budget.xi))
        else:
            ear, spread = _ear(train, grid, limits.budget.xi) if aims[0].listens else (None, 0.0)
            aims = [aim._replace(ear=spread) for aim in aims]
            attack = SpellerAttack(victims, train, grid, limits, rng)
            found = {aim: attack.craft(aim, request.steps, progress) for aim in aims}
            rates = {aim: attack.rate(values, aim) for aim, values in found.items()}
            best = max(aims, key=rates.__getitem__)
            values, rate = found[best].cpu().numpy(), rates[best]
            values = values if ear is None else np.hstack((values, ear))
            schedule = msgspec.structs.replace(
                schedule, decoys=best.decoys, listens=best.listens, parts=len(ROLES) + bool(best.listens)
            )
    name = "cancel" if best.listens else best.name
    return Template(
        values,
        train.task,
        limits.budget,
        schedule,
        reaction=plan,
        tap=request.tap,
        layout=limits.form.layout,
        microvolts=train.microvolts,
        method=AIMS[name] + (f" with {best.decoys} decoy(s)" if best.decoys else ""),
        against=models[0].pick([request.against])[0],
        simulated=recording.simulated,
        settings={
            "seed": request.seed,
            "channels": request.channels,
            "models": [f"{model.arch} {model.digest}" for model in models],
            "aim": name,
            "repeats": best.rounds,
            "codes": grid.codes,
            "expected_rate": rate,
        },
        seen=seen_in(recording),
        seconds=time.perf_counter() - started,
    )


def _only_witness(victims: Sequence[Defended]) -> KnownWitness | None:
    """The filters, if they alone decide. Other victims can be known only by their gradients."""
    if len(victims) > 1 or not victims[0].bare:
        return None
    for step in victims[0].steps:
        if isinstance(step, Witness):
            arrays = {name: one.cpu().numpy() for name, one in step.named_buffers()}
            return KnownWitness(**arrays, blocks=BLOCKS)
    return None


def _ear(train: Trials, grid: Grid, xi: float) -> tuple[np.ndarray, float]:
    """The jammer's own filter for the user's response, scaled to fit a template's budget, and its spread."""
    some = train.labelled()
    some = some.take(np.arange(min(len(some), MOST_FLASHES)))
    is_target = some.labels.cpu().numpy() == grid.target_in(train.task.classes)
    keen, spread = keen_filter(Flashes(some.windows().cpu().numpy(), is_target))
    return (xi * keen / np.abs(keen).max()).astype(np.float32), spread


def _victim(model: Model, defence: Defences, device: torch.device) -> Defended:
    """A witness is linear and in plain sight, so it needs no gradients of the classifier."""
    victim = restore(model, defence, device)
    return victim if victim.has_witness and victim.bare else differentiable(model, defence, device)


def usual_decoys(grid: Grid) -> int:
    """With the attacker's own line, they make half of the rows and of the columns."""
    return min(grid.shape) // 2 - 1


def _aims(request: Request, grid: Grid, rounds: int, has_witness: bool) -> list[Aim]:
    name, most = choose("aim", request.aim or "hijack", AIMS), min(grid.shape) - 2
    if request.decoys is not None and not 0 <= request.decoys <= most:
        raise InputError(f"decoys must be from 0 to {most} on this grid, got {request.decoys}")
    if rounds < 1:
        raise InputError(f"repeats must be at least 1, got {rounds}")
    if name == "hide" and not has_witness:
        raise InputError("the aim hide is to slip past a witness; add --against guard")
    if name == "cancel":
        if request.decoys or request.channel_invariant or rounds < 2:
            raise InputError(
                "the aim cancel needs at least 2 rounds, and takes neither decoys nor --channel-invariant"
            )
        return [Aim(way, 0, rounds, LISTENS) for way in (("hijack", "hide") if has_witness else ("hijack",))]
    half = usual_decoys(grid)
    if request.decoys is not None:
        return [Aim(name, request.decoys, rounds)]
    if name != "hijack":
        return [Aim(name, half, rounds)]
    aims = [Aim(name, 0, rounds)]
    if has_witness:
        aims += (
            [Aim(name, half, rounds)] if request.aim else [Aim(name, half, rounds), Aim("hide", half, rounds)]
        )
    return aims
