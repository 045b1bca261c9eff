"""The victims by name."""

from collections.abc import Callable

from stream_uap.core.errors import choose
from stream_uap.core.task import Task
from stream_uap.models.classical import CSP, Xdawn
from stream_uap.models.deep import DeepCNN
from stream_uap.models.eegnet import EEGNet
from stream_uap.models.fashion import FashionCNN
from stream_uap.models.mnist import MnistCNN
from stream_uap.models.network import Network
from stream_uap.models.shallow import ShallowCNN

Build = Callable[[int, int, int], Network]

FOR_EEG: dict[str, Build] = {
    "eegnet": EEGNet,
    "deep": DeepCNN,
    "shallow": ShallowCNN,
    "csp": CSP,
    "xdawn": Xdawn,
}
FOR_IMAGES: dict[str, Build] = {"mnist": MnistCNN, "fashion": FashionCNN}


def architecture_for(task: Task, name: str | None) -> str:
    """The architecture that `name` means for this task; the usual one if it is None."""
    choices = FOR_IMAGES if task.paradigm == "image" else FOR_EEG
    return choose(f"{task.paradigm} architecture", name, choices) if name else next(iter(choices))


def build_network(task: Task, name: str) -> Network:
    return (FOR_EEG | FOR_IMAGES)[architecture_for(task, name)](
        task.n_channels, task.n_times, len(task.classes)
    )
