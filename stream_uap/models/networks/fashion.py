"""The thesis's classifier for Fashion-MNIST (its Table 4.4)."""

from torch import Tensor, nn

from stream_uap.models.networks.mnist import as_image
from stream_uap.models.networks.network import Network, check_length


class FashionCNN(Network):
    learning_rate = 2e-3

    def __init__(self, n_channels: int, n_times: int, n_classes: int) -> None:
        super().__init__()
        check_length("the Fashion-MNIST CNN", min(n_channels, n_times), 18)
        rows, columns = (((size - 2) // 2 - 2) // 2 - 2 for size in (n_channels, n_times))
        self.front = nn.Identity()
        self.head = nn.Sequential(
            *(nn.Conv2d(1, 32, 3), nn.MaxPool2d(2), nn.ReLU(), nn.Dropout(0.25)),
            *(nn.Conv2d(32, 64, 3), nn.MaxPool2d(2), nn.ReLU(), nn.Dropout(0.25)),
            *(nn.Conv2d(64, 128, 3), nn.ReLU(), nn.Dropout(0.4), nn.Flatten()),
            *(nn.Linear(128 * rows * columns, 128), nn.ReLU(), nn.Dropout(0.3)),
            nn.Linear(128, n_classes),
        )

    def stem(self, x: Tensor) -> Tensor:
        return as_image(x)
