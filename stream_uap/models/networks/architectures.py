"""The victims by name."""

from contextlib import AbstractContextManager, nullcontext

from stream_uap.core.errors import choose
from stream_uap.core.task import Task
from stream_uap.models.networks.cca import CCA, FilterBankCCA
from stream_uap.models.networks.classical import CSP, Xdawn
from stream_uap.models.networks.deep import DeepCNN
from stream_uap.models.networks.eegnet import EEGNet
from stream_uap.models.networks.images import FashionCNN, MnistCNN
from stream_uap.models.networks.linear import Linear
from stream_uap.models.networks.network import Network
from stream_uap.models.networks.shallow import ShallowCNN
from stream_uap.models.training.device import one_thread

ARCHITECTURES: dict[str, type[Network]] = {
    "eegnet": EEGNet,
    "deep": DeepCNN,
    "shallow": ShallowCNN,
    "csp": CSP,
    "xdawn": Xdawn,
    "linear": Linear,
    "cca": CCA,
    "fbcca": FilterBankCCA,
    "mnist": MnistCNN,
    "fashion": FashionCNN,
}
LARGE = ("deep", "mnist", "fashion")


def architecture_for(task: Task, name: str | None) -> str:
    """The architecture that `name` means for this task; the usual one if it is None."""
    victims = task.kind.victims
    return choose(f"{task.paradigm} architecture", name, victims) if name else victims[0]


def build_network(task: Task, name: str) -> Network:
    return ARCHITECTURES[architecture_for(task, name)].for_task(task)


def threads_for(name: str) -> AbstractContextManager[None]:
    """The small victims gain nothing from a second thread, and on a busy machine they lose by it."""
    return nullcontext() if name in LARGE or name not in ARCHITECTURES else one_thread()
