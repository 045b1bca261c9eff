"""What a defence is given to train with."""

from dataclasses import dataclass, field
from typing import Any

from stream_uap.core.errors import InputError
from stream_uap.core.microvolts import Xi, split_budget
from stream_uap.core.progress import Progress
from stream_uap.core.speller.grid import Grid
from stream_uap.core.task import Task
from stream_uap.defences.admit.masks import DEFAULT_PERCENT, check_percent
from stream_uap.models.external.network import OwnNetwork, copied
from stream_uap.models.networks.architectures import build_network
from stream_uap.models.networks.network import Network
from stream_uap.models.networks.solved import Solved
from stream_uap.models.training.fit import Alter, Plan, fit
from stream_uap.models.training.trials import Trials


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """Those of `train`, which explains them."""

    nullify: tuple[float, float] = DEFAULT_PERCENT
    false_rejects: float = 0.01
    robust_xi: Xi | None = None
    steps: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_percent(self.nullify)
        split_budget(self.robust_xi or 0)
        if not 0 < self.false_rejects < 1:
            raise InputError(f"false_rejects must be between 0 and 1, got {self.false_rejects:g}")
        if self.steps is not None and self.steps < 1:
            raise InputError(f"steps must be at least 1, got {self.steps}")


@dataclass
class Training:
    """
    train, validation: the labelled trials of these splits. `.windows()` and `.labels` give them as tensors.
    classifier: the undefended one, trained and frozen.
    settings: the options of `train`, for the model's header. A defence notes here what it settled on.
    own: a user's classifier, from which every retrained one starts.
    grid: a speller's.
    """

    train: Trials
    validation: Trials
    arch: str
    plan: Plan
    settings: dict[str, Any]
    progress: Progress
    own: OwnNetwork | None = None
    grid: Grid | None = None
    job: str = "training"
    classifier: Network = field(init=False)

    @property
    def task(self) -> Task:
        return self.train.task

    def untrained(self) -> Network:
        """A classifier to train: a new one of the same architecture, or a copy of the user's own."""
        if self.own and not list(self.own.parameters()):
            raise InputError(
                "a defence that retrains the classifier needs the PyTorch model, not ONNX or TorchScript; "
                "nullify-test, reconstruct and cancel do not"
            )
        network = copied(self.own).requires_grad_() if self.own else build_network(self.task, self.arch)
        if isinstance(network, Solved):
            network.budget = self.settings["robust_xi"]
        return network.to(self.train.device)

    def fitted(self, alter: Alter = lambda x, index: x) -> Network:
        """A classifier trained as the undefended one is, on `alter(trials, their indices)`."""
        network = self.untrained()
        fit(
            network,
            self.train,
            self.validation,
            plan=self.plan,
            alter=alter,
            job=self.job,
            progress=self.progress,
        )
        return network
