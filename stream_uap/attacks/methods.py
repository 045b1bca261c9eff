"""The attacks by name, and the one door through which any attack's proposal passes."""

import numpy as np
import torch
from torch import Tensor

from stream_uap.attacks.problem import Attack, Problem
from stream_uap.attacks.universal.deepfool import deepfool_uap
from stream_uap.attacks.universal.noise import clipped_noise
from stream_uap.attacks.universal.query import query
from stream_uap.attacks.universal.reject import trip_detector
from stream_uap.attacks.universal.square import square_wave
from stream_uap.attacks.universal.tlm import tlm
from stream_uap.core.errors import InputError
from stream_uap.models.external.network import first_line

ATTACKS: dict[str, Attack] = {
    "tlm": tlm,
    "deepfool": deepfool_uap,
    "query": query,
    "noise": clipped_noise,
    "reject": trip_detector,
    "square": square_wave,
}


def proposal(problem: Problem, rng: np.random.Generator) -> Tensor:
    """What the requested attack proposes, projected onto the limits."""
    method, name = problem.request.method, problem.request.name
    if isinstance(method, str):
        values = ATTACKS[method](problem, rng)
    else:
        try:
            made = (method() if isinstance(method, type) else method)(problem, rng)
            values = made if isinstance(made, Tensor) else np.array(made, np.float32)
        except Exception as error:  # the user's own code
            raise InputError(
                f"the attack {name} failed: {type(error).__name__}: {first_line(error)}"
            ) from error
    found = torch.as_tensor(values).detach()
    if found.shape != problem.shape or not found.isfinite().all():
        raise InputError(
            f"the attack {name} must give finite values of the shape {problem.shape}, got {tuple(found.shape)}"
        )
    return problem.project(found)
