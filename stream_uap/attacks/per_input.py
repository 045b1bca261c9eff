"""The ADMIT thesis's attacks, which craft a perturbation for each input. None of them clips EEG.

Each takes the victim's logits as a function, a batch of inputs, and the class that each input should leave.
"""

import math
import os
import warnings
from collections.abc import Callable
from types import ModuleType

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from stream_uap.attacks.universal.deepfool import deepfool as deepfool_step
from stream_uap.attacks.victim import Victim
from stream_uap.core.errors import InputError

Logits = Callable[[Tensor, Tensor], Tensor]
"""The logits of a batch, given also the class that each input should leave."""
Bounds = tuple[float, float] | None

BIM_REACH = 2.5  # all steps together could cross the budget this many times
CW_SEARCHES = 5
DRAWS = 4
REJECTION_LOGITS = 100.0
WARY_FROM, WARY_LOGITS = 0.8, 4.0  # a gentle slope before the threshold keeps signed steps from zigzagging


def through(victim: Victim) -> Logits:
    """A whole defence as one classifier, whose answer leaves the label only if the input is also accepted.

    A randomised one is averaged over fresh draws. A rejection lifts the label's logit above the rest.
    The inputs begin `victim.lead` samples early, and an attack cannot move those.
    """
    draws = DRAWS if victim.noisy else 1

    def logits_of(x: Tensor, labels: Tensor) -> Tensor:
        x = torch.cat((x[..., : victim.lead].detach(), x[..., victim.lead :]), -1).repeat(draws, 1, 1)
        logits, excess = victim.head(victim.stem(x))
        logits = logits.unflatten(0, (draws, -1)).mean(0)
        if excess is None:
            return logits
        excess = excess.unflatten(0, (draws, -1)).mean(0)
        lifted = _others(logits, labels).amax(1) + REJECTION_LOGITS * (excess - 1)
        wary = logits + WARY_LOGITS * (excess[:, None] - WARY_FROM).relu()
        return torch.where(_own(logits, labels), wary.maximum(lifted[:, None]), logits)

    return logits_of


def _own(logits: Tensor, labels: Tensor) -> Tensor:
    return one_hot(labels, logits.shape[1]).bool()


def _others(logits: Tensor, labels: Tensor) -> Tensor:
    return logits.masked_fill(_own(logits, labels), -torch.inf)


def _clipped(x: Tensor, bounds: Bounds) -> Tensor:
    return x.clamp(*bounds) if bounds else x


def _log_odds(logits: Tensor, classes: Tensor) -> Tensor:
    """log p / (1 - p). Its gradient points as that of p does, but does not underflow near 0 or 1."""
    return logits.gather(1, classes[:, None])[:, 0] - _others(logits, classes).logsumexp(1)


def _ascent(logits_of: Logits, x: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """How far the best other class leads, and the sign of the cross-entropy's gradient."""
    x = x.detach().requires_grad_()
    logits = logits_of(x, labels)
    (gradient,) = torch.autograd.grad(_log_odds(logits, labels).sum(), x)
    lead = _others(logits, labels).amax(1) - logits.gather(1, labels[:, None])[:, 0]
    return lead.detach(), -gradient.sign()


def fgsm(logits_of: Logits, x: Tensor, labels: Tensor, bounds: Bounds, *, xi: float) -> Tensor:
    """x + xi sign(∇ loss) (Goodfellow, Shlens and Szegedy, 2015)."""
    return _clipped(x + xi * _ascent(logits_of, x, labels)[1], bounds)


def bim(
    logits_of: Logits,
    x: Tensor,
    labels: Tensor,
    bounds: Bounds,
    *,
    xi: float,
    steps: int,
    enough: float = math.inf,
) -> Tensor:
    """Small FGSM steps that stay within xi of x (Kurakin, Goodfellow and Bengio, 2017); keeps the best.

    An input gets no more steps once another class leads by `enough` logits.
    """
    best, best_lead = x.clone(), x.new_full((len(x),), -torch.inf)
    point, active = x, torch.arange(len(x), device=x.device)
    for _ in range(steps + 1):
        lead, direction = _ascent(logits_of, point, labels[active])
        better = lead > best_lead[active]
        best[active[better]], best_lead[active[better]] = point[better], lead[better]
        point = (point + BIM_REACH * xi / steps * direction).clamp(x[active] - xi, x[active] + xi)
        point, active = _clipped(point, bounds)[~(lead >= enough)], active[~(lead >= enough)]
        if not len(active):
            break
    return best


def jsma(logits_of: Logits, x: Tensor, labels: Tensor, bounds: Bounds, *, xi: float, share: float) -> Tensor:
    """Move the two most salient features by xi, until the class changes or `share` of them have moved.

    Saliency is what a move within the bounds adds to the runner-up's probability (Papernot et al., 2016).
    The probabilities sum to 1, so such a move always takes as much from the other classes.
    """
    result, free = x.flatten(1).clone(), torch.ones_like(x).flatten(1)
    with torch.no_grad():
        targets = _others(logits_of(x, labels), labels).argmax(1)
    active, allowed = torch.arange(len(x), device=x.device), int(share * result.shape[1])
    for moved in range(0, allowed, 2):
        point = result[active].requires_grad_()
        logits = logits_of(point.unflatten(1, x.shape[1:]), labels[active])
        (gain,) = torch.autograd.grad(_log_odds(logits, targets[active]).sum(), point)
        point, unfooled = point.detach(), logits.argmax(1) == labels[active]
        move = (_clipped(point + xi * gain.sign(), bounds) - point) * free[active]
        saliency, features = (gain * move).topk(min(2, allowed - moved))
        chosen = torch.zeros_like(point).scatter_(1, features, ((saliency > 0) & unfooled[:, None]).float())
        result[active] = point + chosen * move
        free[active] -= chosen
        if not len(active := active[chosen.any(1)]):
            break
    return result.view(x.shape)


def deepfool(
    logits_of: Logits, x: Tensor, labels: Tensor, bounds: Bounds, *, overshoot: float, steps: int
) -> Tensor:
    """Just across the nearest boundary (Moosavi-Dezfooli, Fawzi and Frossard, 2016)."""
    step = deepfool_step(
        lambda point: logits_of(_clipped(point, bounds), labels),
        x,
        labels=labels,
        overshoot=overshoot,
        steps=steps,
    )
    return _clipped(x + step, bounds)


def carlini_wagner(
    logits_of: Logits, x: Tensor, labels: Tensor, bounds: Bounds, *, confidence: float, steps: int
) -> Tensor:
    """The nearest input in L2 that is wrong by `confidence` logits (Carlini and Wagner, 2017).

    Foolbox does the search. Where it finds no such input, it looks for one that is merely wrong.
    """
    foolbox = load_foolbox()
    # It searches in tanh space. A signal gets a box so wide that tanh is nearly straight, and steps to match;
    # an image needs long steps, to lift its black pixels off the flat end.
    reach = 4 * max(1.0, float(x.abs().max()))
    box, stepsize = (bounds, 0.1) if bounds else ((-reach, reach), 0.01 / reach)
    module = torch.nn.Module().eval()
    module.forward = lambda point: logits_of(point, labels)
    search = foolbox.attacks.L2CarliniWagnerAttack(
        CW_SEARCHES, steps, stepsize, confidence, initial_const=1.0, abort_early=False
    )
    found = search.run(foolbox.PyTorchModel(module, box, device=x.device), x, labels).detach()
    if (failed := ~found.flatten(1).any(1)).any():  # it marks a failure with zeros
        rest = x[failed]
        found[failed] = (
            carlini_wagner(logits_of, rest, labels[failed], bounds, confidence=0, steps=steps)
            if confidence
            else rest
        )
    return found


def load_foolbox() -> ModuleType:
    os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")  # its model zoo fails to import where git is missing
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            import foolbox
    except ModuleNotFoundError as error:
        raise InputError("the method cw needs Foolbox; run: pip install 'stream-uap[attacks]'") from error
    return foolbox
