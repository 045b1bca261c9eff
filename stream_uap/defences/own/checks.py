"""Tries a user's defence on real trials: what it does, and whether it would decide live as it does offline."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from stream_uap.core.errors import InputError, RunError
from stream_uap.core.model import OwnStep
from stream_uap.defences.defence import Defence, trials_in
from stream_uap.defences.own.step import OwnDefence
from stream_uap.models.external.network import alike, first_line

MOST_VOTES = 1000
MOST_MEMORY_SECONDS = 600


@contextmanager
def blamed(name: str) -> Iterator[None]:
    """Turn a failure in the user's own code into a line that names their defence."""
    try:
        yield
    except (InputError, RunError) as error:
        raise type(error)(f"the defence {name}: {error}") from error
    except Exception as error:
        raise InputError(f"the defence {name} failed: {type(error).__name__}: {first_line(error)}") from error


def outputs(step: Defence, x: Tensor, key: int = 0) -> Tensor:
    """All that a step makes of these trials, as one row for each: `push`, `forward` and any detector's score."""
    with torch.random.fork_rng([]), torch.no_grad():
        torch.default_generator.manual_seed(key)
        made = step(step.stream_surrogate(x, torch.zeros_like(x[:1])))
    trials, *scores = [made] if isinstance(made, Tensor) else made
    if trials.shape != x.shape or [score.shape for score in scores] not in ([], [x.shape[:1]]):
        got = " and ".join(str(tuple(one.shape)) for one in (trials, *scores))
        raise InputError(
            f"it must give trials of the shape {tuple(x.shape)}, and may add a score for each; got {got}"
        )
    return torch.column_stack((trials.flatten(1), *scores))


def examine(defence: Defence, x: Tensor) -> OwnStep:
    if not (1 <= defence.votes <= MOST_VOTES and 0 <= defence.memory <= MOST_MEMORY_SECONDS):
        raise InputError(
            f"votes must be from 1 to {MOST_VOTES}, and memory from 0 to {MOST_MEMORY_SECONDS} seconds"
        )
    if defence.does("push"):
        _check_chunking(defence, x.mT.flatten(0, 1).numpy())
    step = OwnDefence(deepcopy(defence), OwnStep(stored=False))
    made = outputs(step, x)
    if not made.isfinite().all():
        raise InputError("it gives values that are not numbers")
    if not alike(outputs(step, x), made):
        raise InputError(
            "it treats the same trial otherwise each time, so twin trials could not be compared; draw random numbers "
            "in `forward` with torch (torch.randn_like), and keep any state in `push`"
        )
    random = not torch.equal(outputs(step, x, key=1), made)
    if not random and not alike(outputs(step, x[-1:]), made[-1:], made):
        raise InputError("it treats a trial otherwise in each batch, but live they come one at a time")
    return OwnStep(
        stored=False, gradients=_has_gradients(step, x), random=random, votes=defence.votes if random else 1
    )


def _check_chunking(defence: Defence, samples: np.ndarray) -> None:
    whole, stream = np.asarray(deepcopy(defence).push(samples.copy())), deepcopy(defence)
    if whole.shape != samples.shape:
        raise InputError(f"push must give a sample for each sample, {samples.shape}; got {whole.shape}")
    pieces = [
        np.array(stream.push(piece.copy())) for piece in np.split(samples, (1, 8, len(samples) // 2 + 8))
    ]
    if not np.allclose(np.concatenate(pieces), whole, atol=1e-4, equal_nan=True):
        raise InputError(
            "push gives other samples when the stream comes in other chunks, so live would differ from offline; "
            "carry its state from one call to the next, and use no later sample"
        )


def _has_gradients(step: OwnDefence, x: Tensor) -> bool:
    """Rounding passes zeros, and NumPy none at all."""
    x = x.clone().requires_grad_()
    try:
        with torch.random.fork_rng([]), torch.enable_grad():
            made = trials_in(step(x))
            (gradient,) = torch.autograd.grad(made, x, torch.randn_like(made))
    except RuntimeError:
        return False
    return bool(gradient.any() and gradient.isfinite().all())
