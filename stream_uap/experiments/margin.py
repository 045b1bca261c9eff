"""A model's safety margin: the smallest budget at which a universal perturbation breaks it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from stream_uap.attacks.request import Request
from stream_uap.core.arguments import as_recording, options_of, verb
from stream_uap.core.errors import InputError
from stream_uap.core.files import PathLike
from stream_uap.core.microvolts import Xi
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import Recording
from stream_uap.core.template import Template
from stream_uap.experiments.crafter import Crafter
from stream_uap.experiments.evaluator import Evaluator
from stream_uap.experiments.results import MarginResult, ScoreResult
from stream_uap.experiments.victims import ModelLike, as_models

NEAR_CHANCE = 0.05
RANGE = 2**8  # the largest budget tried over the smallest
BISECTIONS = 7  # leaves the margin within 5%


@verb
@options_of(Request)
def margin(
    recording: Recording | PathLike,
    model: "ModelLike | Sequence[ModelLike]",
    *,
    broken_at: float | None = None,
    most: Xi | None = None,
    device: str = "auto",
    progress: Progress = silent,
    **options: Any,
) -> MarginResult:
    """Bisect for the budget that takes validation balanced accuracy to `broken_at`, then score it on the test split.

    This is an upper bound on the true margin, since a better attack may need less.

    broken_at: 5 points above chance if None.
    most: the largest budget to try, such as 0.5 or "5uV"; if None, 1 in L∞ or the L2 norm of a trial of ones.
    options: as for `craft`. The defence under attack is `against`, and with several models the first is judged.
    """
    recording, request = as_recording(recording), Request.of(options)
    crafter = Crafter(
        recording, as_models(recording, model, [request.against], seed=request.seed, device=device), device
    )
    task, victim = crafter.task, crafter.models[0]
    broken_at = 1 / len(task.classes) + NEAR_CHANCE if broken_at is None else broken_at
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
