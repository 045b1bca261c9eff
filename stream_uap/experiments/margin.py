"""A model's safety margin: the smallest budget at which a universal perturbation breaks it."""

import math
from dataclasses import dataclass, replace

from stream_uap.core.arguments import as_recording, taking, verb
from stream_uap.core.errors import InputError
from stream_uap.core.microvolts import Xi
from stream_uap.core.template import Template
from stream_uap.experiments.craft import CraftCall
from stream_uap.experiments.evaluator import Evaluator
from stream_uap.experiments.results import MarginResult, ScoreResult

NEAR_CHANCE = 0.05
RANGE = 2**8  # the largest budget tried over the smallest
BISECTIONS = 7  # leaves the margin within 5%


@dataclass(frozen=True, kw_only=True)
class MarginCall(CraftCall):
    broken_at: float | None = None
    most: Xi | None = None


@verb
@taking(MarginCall)
def margin(call: MarginCall) -> MarginResult:
    """Bisect for the budget that takes validation balanced accuracy to `broken_at`, then score it on the test split.

    This is an upper bound on the true margin, since a better attack may need less.

    broken_at: 5 points above chance if None.
    most: the largest budget to try, such as 0.5 or "5uV"; if None, 1 in L∞ or the L2 norm of a trial of ones.
    The rest are as for `craft`. The defence under attack is `against`, and with several models the first is judged.
    """
    recording, most, progress = as_recording(call.recording), call.most, call.progress
    crafter, request = call.prepared(recording)
    task, victim = crafter.task, crafter.models[0]
    broken_at = 1 / len(task.classes) + NEAR_CHANCE if call.broken_at is None else call.broken_at
    if most is None:
        most = math.sqrt(task.n_channels * task.n_times) if request.norm.casefold() == "l2" else 1.0
    most = crafter.normalised(most)
    if not (0 < broken_at < 1 and 0 < most < math.inf):
        raise InputError(
            f"expected broken_at between 0 and 1 and most above 0, got {broken_at:g} and {most:g}"
        )
    validation = Evaluator(
        recording, victim, defences=[request.against], split="validation", trials=1000, seed=request.seed
    )
    (clean,) = validation.score([None])["defences"].values()
    if (accuracy := clean["clean"]["balanced_accuracy"] or 0) <= broken_at:
        raise InputError(
            f"the model's clean validation accuracy, {accuracy:.2f}, is already at or under {broken_at:.2f}"
        )

    tried: list[tuple[float, float]] = []

    def attempt(xi: float) -> tuple[Template, bool]:
        progress("searching for the margin", len(tried), BISECTIONS + 1)
        template = crafter.craft(replace(request, xi=xi))
        (score,) = validation.steady_score(template)["defences"].values()
        tried.append((xi, score["attacked"]["balanced_accuracy"] or 0.0))
        return template, tried[-1][1] <= broken_at

    low, (best, breaks) = most / RANGE, attempt(most)
    for _ in range(BISECTIONS if breaks else 0):
        template, broke = attempt(math.sqrt(low * best.budget.xi))
        low, best = (low, template) if broke else (template.budget.xi, best)
    progress("searching for the margin", 1, 1)
    xi = best.budget.xi if breaks else None
    test = Evaluator(recording, victim, defences=[request.against], seed=request.seed)
    return MarginResult(
        xi=xi,
        xi_microvolts=xi and best.known_microvolts and xi * best.known_microvolts,
        broken_at=broken_at,
        tried=sorted(tried),
        test=ScoreResult(test.score([test.jammer(best)])),
    )
