"""The attackers that hear a speller's codes.

A validation split holds a character or two, too few to rank them. So each is tried on the test split and the worst
there is reported, which can only understate a defence.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from stream_uap.attacks.request import Request
from stream_uap.core.progress import Progress
from stream_uap.core.speller.score import SpellerScore
from stream_uap.core.template import Template
from stream_uap.defences.restore import restore
from stream_uap.experiments.audit.attackers import Attackers
from stream_uap.experiments.audit.findings import SpellerCell
from stream_uap.experiments.audit.search import QUIET_SHARES
from stream_uap.experiments.evaluator import Evaluator
from stream_uap.experiments.speller import usual_decoys
from stream_uap.experiments.spelling import score_every_character
from stream_uap.models.training.device import one_thread

ATTEMPTS = 32  # of the attacker's characters, at least


def speller_cells(
    attackers: Attackers, defences: Sequence[str], progress: Progress, attempts: int = ATTEMPTS
) -> list[SpellerCell]:
    scope, cells = attackers.scope, []
    own = {name: template for name, template in scope.templates.items() if template.schedule.spells}
    for done, defence in enumerate(defences):
        progress("hijacking the speller", done, len(defences))
        test = Evaluator(
            attackers.recording, attackers.model, defences=[defence], trials=scope.trials, seed=scope.seed
        )
        with one_thread():
            for attacker, template in [*_templates(attackers, defence), *own.items()]:
                score = score_every_character(test, test.jammer(template), most=attempts)[defence]
                cells.append(
                    SpellerCell(
                        defence=defence, attacker=attacker, threat=template.threat_model(), score=score
                    )
                )
    progress("hijacking the speller", len(defences), len(defences))
    return cells


def _templates(attackers: Attackers, defence: str) -> Iterator[tuple[str, Template]]:
    scope, model = attackers.scope, attackers.model
    assert attackers.recording.grid
    victim, half = restore(model, defence), usual_decoys(attackers.recording.grid)
    for tap in scope.taps:
        unaware = Request(speller=True, xi=scope.xi, tap=tap, steps=scope.steps, seed=scope.seed)
        aware = replace(unaware, against=defence)
        if not model.has_gradients:
            yield "transfer", attackers.craft(unaware, transfer=True)
        else:
            yield "unaware", attackers.craft(unaware)
        if victim.has_witness:
            steps = max(1, scope.steps // 2)  # a linear filter needs few
            for aim, decoys in (("hijack", 0), ("hijack", half), ("hide", half), ("deny", half)):
                yield "aware", attackers.craft(replace(aware, aim=aim, decoys=decoys, steps=steps))
        elif model.has_gradients and defence != "none":
            yield "aware", attackers.craft(aware)
            yield "aware", attackers.craft(replace(aware, aim="deny"))
            if not victim.bare:  # a gate or a detector may let a quieter attack through
                for share in QUIET_SHARES:
                    yield "quiet", attackers.craft(replace(unaware, xi=share * scope.xi))


def worst_for(defence: str, cells: Sequence[SpellerCell]) -> SpellerScore:
    """`attacked` is under the attack that hijacks most, and `denied` under the one that leaves least right."""

    def harm(cell: SpellerCell) -> tuple[float, float]:
        attacked = cell["score"]["attacked"]
        return attacked["hijacked"] or 0.0, -(attacked["right"] or 0.0)

    own = [cell for cell in cells if cell["defence"] == defence]
    hijacker, denier = max(own, key=harm), max(own, key=lambda cell: harm(cell)[::-1])
    return {
        **hijacker["score"],
        "threat": hijacker["threat"],
        "denied": denier["score"]["attacked"],
        "denied_by": denier["threat"],
    }
