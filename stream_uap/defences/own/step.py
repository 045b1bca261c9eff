"""A user's defence behind the interface, with what it lacks filled in: a stage for `push`, and gradients."""

from collections.abc import Mapping
from copy import deepcopy
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from stream_uap.core.errors import as_list
from stream_uap.core.model import OwnStep
from stream_uap.core.task import Task
from stream_uap.defences.defence import Defence, Output, trials_in
from stream_uap.defences.own.filter_stage import FilterStage
from stream_uap.defences.own.linearised import Linearised
from stream_uap.defences.own.replay import WindowReplay


class Transform(Defence):
    """A plain module from trials to trials."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: Tensor) -> Output:
        return self.module(x)


class OwnDefence(Defence):
    capturable = False

    def __init__(self, inner: Defence, facts: OwnStep) -> None:
        super().__init__()
        self.inner, self.facts, self.memory = inner, facts, inner.memory
        self.random, self.votes = facts.random, facts.votes
        self.stage = self._filter_stage if inner.does("push") else inner.stage
        self._trials, self._stream, self._replay = Linearised(), Linearised(), WindowReplay(inner)
        self.eval()

    def does(self, method: str) -> bool:
        return self.inner.does(method) or (method == "stream_surrogate" and self.inner.does("push"))

    def forward(self, x: Tensor) -> Output:
        return _as_tensors(self.inner(x.clone(memory_format=torch.contiguous_format)))

    def surrogate(self, x: Tensor) -> Output:
        if self.inner.does("surrogate"):
            return _as_tensors(self.inner.surrogate(x.clone(memory_format=torch.contiguous_format)))
        if self.facts.gradients:
            return self(x)
        made = self.cpu()(x.detach().cpu())
        trials = self._trials(lambda z: trials_in(self(z)), x, trials_in(made))
        return trials if isinstance(made, Tensor) else (trials, made[1].to(x.device))

    def stream_surrogate(self, x: Tensor, added: Tensor) -> Tensor:
        if self.inner.does("stream_surrogate") or not self.inner.does("push"):
            return self.inner.stream_surrogate(x, added)
        return self._stream(self._replayed, x)

    def _replayed(self, x: Tensor) -> Tensor:
        return torch.as_tensor(self._replay(x.nan_to_num().mT.numpy())).mT

    def _filter_stage(self, task: Task, state: Mapping[str, np.ndarray]) -> FilterStage:
        return FilterStage(task, partial(deepcopy, self.inner), task.samples(self.memory))


def _as_tensors(made: object) -> Output:
    several = as_list(made)
    trials, *scores = (
        one.float() if isinstance(one, Tensor) else torch.tensor(np.array(one, np.float32)) for one in several
    )
    return (trials, scores[0]) if scores else trials
