"""Switches a BCI off through its own detector. The other aware attacks stay under that, and so never find this."""

import numpy as np
import torch
from torch import Tensor

from stream_uap.attacks.problem import Problem
from stream_uap.core.errors import InputError

STEPS = 40
SURE_EXCESS = 2.0  # a trial that is this far over the threshold needs no more of the budget


def trip_detector(problem: Problem, rng: np.random.Generator) -> Tensor:
    """Signed steps up the detector's score. They start from loud noise, since an error is flat around zero."""
    if not problem.batches.detects:
        raise InputError("the method reject needs a defence that rejects trials, such as --against admit")
    amplitude, steps = problem.limits.amplitude, problem.request.steps or STEPS
    values, velocity = problem.project(amplitude * rng.choice((-1, 1), problem.shape)), problem.zeros()
    for step in range(steps):
        responses = problem.respond(values.requires_grad_())[1]
        excess = torch.cat([one.excess for one in responses if one.excess is not None])
        if not excess.requires_grad:
            break
        (gradient,) = torch.autograd.grad(excess.clamp(max=SURE_EXCESS).mean(), values)
        velocity = 0.8 * velocity + gradient.nan_to_num()
        values = problem.project(values.detach() + amplitude * (1 - step / steps) * velocity.sign())
    return values
