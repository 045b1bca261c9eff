"""The attackers that hear a speller's codes.

A validation split holds a character or two, too few to rank them. So each is tried on the test split and the worst
there is reported, which can only understate a defence.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from stream_uap.attacks.request import Request
from stream_uap.attacks.speller import CANCEL_EFFORT
from stream_uap.core.progress import Progress
from stream_uap.core.speller.score import SpellerScore
from stream_uap.core.template import Template
from stream_uap.defences.restore import restore
from stream_uap.experiments.audit.attackers import Attackers
from stream_uap.experiments.audit.findings import SpellerCell
from stream_uap.experiments.audit.search import QUIET_SHARES
from stream_uap.experiments.speller import usual_decoys
from stream_uap.experiments.spelling import score_every_character
from stream_uap.models.training.device import one_thread

ATTEMPTS = 32  # of the attacker's characters, at least


def speller_cells(attackers: Attackers, defences: Sequence[str], progress: Progress) -> list[SpellerCell]:
    scope, cells = attackers.scope, []
    own = {name: template for name, template in scope.templates.items() if template.schedule.spells}
    for done, defence in enumerate(defences):
        progress("hijacking the speller", done, len(defences))
        test = attackers.test(defence)
        with one_thread():
            for attacker, template in [*_templates(attackers, defence), *own.items()]:
                score = score_every_character(test, test.jammer(template), most=ATTEMPTS)[defence]
                cells.append(
                    SpellerCell(
                        defence=defence,
                        attacker=attacker,
                        decodes=bool(template.schedule.listens or template.reaction),
                        threat=template.threat_model(),
                        score=score,
                    )
                )
    progress("hijacking the speller", len(defences), len(defences))
    return cells


def _templates(attackers: Attackers, defence: str) -> Iterator[tuple[str, Template]]:
    scope, model, speller = attackers.scope, attackers.model, attackers.recording.speller
    assert speller
    victim, half = restore(model, defence), usual_decoys(speller.grid)
    aims: list[tuple[str, int | None]] = [("hijack", 0), ("deny", half)]
    if victim.has_witness:
        aims += [("hijack", half), ("hide", half)]
    if speller.rounds > 1:
        aims.append(("cancel", None))
    is_open = model.has_gradients or (victim.has_witness and victim.bare)
    for tap in scope.taps:
        unaware = Request(speller=True, xi=scope.xi, tap=tap, steps=scope.steps, seed=scope.seed)
        craft = partial(attackers.craft, transfer=not model.has_gradients)
        yield "unaware" if model.has_gradients else "transfer", craft(unaware)
        for aim, decoys in dict.fromkeys(aims) if is_open and defence != "none" else ():
            steps = scope.steps * (CANCEL_EFFORT if aim == "cancel" else 1)
            yield (
                "aware",
                attackers.craft(replace(unaware, against=defence, aim=aim, decoys=decoys, steps=steps)),
            )
        for share in (
            () if victim.bare else QUIET_SHARES
        ):  # a gate or a detector may let a quieter attack through
            yield "quiet", craft(replace(unaware, xi=share * scope.xi))


def worst_for(defence: str, cells: Sequence[SpellerCell]) -> SpellerScore:
    """Under the attacker who hijacks most, the one who leaves least right, and the best who hears only the codes."""

    def harm(cell: SpellerCell) -> tuple[float, float]:
        attacked = cell["score"]["attacked"]
        return attacked["hijacked"] or 0.0, -(attacked["right"] or 0.0)

    own = [cell for cell in cells if cell["defence"] == defence]
    hijacker, denier = max(own, key=harm), max(own, key=lambda cell: harm(cell)[::-1])
    deaf = max((cell for cell in own if not cell["decodes"]), key=harm)
    return {
        **hijacker["score"],
        "threat": hijacker["threat"],
        "denied": denier["score"]["attacked"],
        "denied_by": denier["threat"],
        "codes_only": deaf["score"]["attacked"],
        "codes_only_by": deaf["threat"],
    }
