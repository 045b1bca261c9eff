"""The one training loop: Adam, a moving average of the weights, and early stopping on validation loss."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from stream_uap.core.errors import RunError
from stream_uap.core.progress import Progress, silent
from stream_uap.models.networks.network import Network
from stream_uap.models.networks.solved import Solved
from stream_uap.models.training.cuda_graphs import Graphed
from stream_uap.models.training.trials import Trials

VALIDATION_WINDOWS = (128, 4096)
MOST_SOLVED_TRIALS = 8192

Alter = Callable[[Tensor, Tensor], Tensor]
"""Changes a batch of training windows, given them and the indices of their trials."""


@dataclass(frozen=True)
class Plan:
    """At most `steps` steps, checked every `check_every`; stop after `patience` checks that bring no gain."""

    steps: int
    batch: int = 32
    check_every: int = 50
    patience: int = 8
    fewest: int = 0  # steps before the first check
    cooling: int = 0  # the last steps, over which the learning rate falls to zero
    most_rate: float = math.inf  # of a classifier's learning

    @classmethod
    def for_trials(cls, trials: Trials, steps: int | None = None) -> "Plan":
        image = trials.task.kind.image
        batch = (64 if image else 32) * (2 if len(trials) > 4096 else 1)
        epoch = math.ceil(len(trials) / batch)
        steps = steps or max(1500, (12 if image else 30) * epoch)
        # Given too few steps to get anywhere at its paradigm's rate, a classifier may learn faster.
        rate = max(trials.task.kind.learning_rate or math.inf, 1.5 / steps)
        return cls(steps, batch, check_every=min(steps, max(50, epoch // 2)), most_rate=rate)


def minimise(
    module: nn.Module,
    loss: Callable[[Tensor], Tensor],
    validate: Callable[[nn.Module], float],
    *,
    trials: Trials,
    plan: Plan,
    learning_rate: float,
    job: str,
    progress: Progress = silent,
) -> None:
    """Lower `loss(indices of a batch)`, and leave `module` frozen at the average that validated best."""
    average = copy.deepcopy(module).eval().requires_grad_(False)
    live, averaged = (
        [t for t in m.state_dict().values() if t.is_floating_point()] for m in (module, average)
    )
    on_gpu = trials.device.type == "cuda"
    rate = torch.tensor(learning_rate, device=trials.device)  # a CUDA graph would not see a number change
    optimiser = torch.optim.Adam(module.train().parameters(), rate, fused=True, capturable=on_gpu)
    age = torch.zeros((), device=trials.device)

    def step(index: Tensor) -> None:
        optimiser.zero_grad()
        loss(index).backward()
        optimiser.step()
        if isinstance(module, Network):
            module.constrain()
        # The average reaches back a quarter of the steps so far, and at most to the last check.
        reach = age.add_(0.25).clamp(1, plan.check_every)
        for mean, weight in zip(averaged, live, strict=True):
            mean.addcdiv_(weight - mean, reach)

    run = Graphed(step, trials.device) if on_gpu and getattr(module, "capturable", True) else step
    best, best_state, stale = math.inf, None, 0
    for done in range(0, plan.steps, plan.check_every):
        progress(job, done, plan.steps)
        count = min(plan.check_every, plan.steps - done)
        for step_number, index in enumerate(_batches(len(trials), count, plan.batch, trials.device), done):
            if (left := plan.steps - step_number) < plan.cooling:
                rate.fill_(learning_rate * left / plan.cooling)
            run(index)
        if done + count < min(plan.fewest, plan.steps):
            continue
        score = validate(average)
        if score < best:
            best, best_state, stale = score, copy.deepcopy(average.state_dict()), 0
        elif (stale := stale + 1) >= plan.patience:
            break
    progress(job, plan.steps, plan.steps)
    if best_state is None:
        raise RunError(
            f"{job} failed: the validation loss is not a number; check the recording's units and scaling"
        )
    module.load_state_dict(best_state)
    module.eval().requires_grad_(False)


def _batches(n: int, count: int, size: int, device: torch.device) -> Tensor:
    passes = [torch.randperm(n, device=device) for _ in range(math.ceil(count * size / n))]
    return torch.cat(passes)[: count * size].view(count, size)


def class_weights(trials: Trials) -> Tensor:
    """Inverse class shares, as in the attack paper."""
    return 1 / torch.bincount(trials.labels, minlength=len(trials.task.classes)).clamp(min=1).float()


def validation_windows(validation: Trials) -> Trials:
    fewest, most = VALIDATION_WINDOWS
    return validation.spread(min(most, max(fewest, len(validation))))


@torch.no_grad()
def in_batches(function: Callable[[Tensor], Tensor], trials: Trials) -> Tensor:
    size = 1024 if trials.device.type == "cuda" else 128
    return torch.cat([function(trials.windows(starts)) for starts in trials.starts.split(size)])


def fit(
    network: Network,
    train: Trials,
    validation: Trials,
    *,
    plan: Plan,
    alter: Alter = lambda x, index: x,
    job: str = "training",
    progress: Progress = silent,
) -> None:
    """Train a victim on random crops, with class weights."""
    validation = validation_windows(validation)
    if isinstance(network, Solved):
        # Several crops of each trial, where there are few, steady the covariances.
        count = min(MOST_SOLVED_TRIALS, max(len(train), 256 if train.slack.any() else 0))
        index = _batches(len(train), 1, count, train.device)[0]
        x = alter(train.crops(index), index)
        network.eval().requires_grad_(False).solve(x, train.labels[index], validation)
        return
    weights, validation_weights = class_weights(train), class_weights(validation)

    def loss(index: Tensor) -> Tensor:
        return cross_entropy(network(alter(train.crops(index), index)), train.labels[index], weights)

    def validate(average: nn.Module) -> float:
        return float(cross_entropy(in_batches(average, validation), validation.labels, validation_weights))

    rate = min(network.learning_rate, plan.most_rate)
    minimise(network, loss, validate, trials=train, plan=plan, learning_rate=rate, job=job, progress=progress)
