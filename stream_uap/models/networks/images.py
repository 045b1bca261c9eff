"""The thesis's classifiers for MNIST (its Table 4.1, with dropout while it trains) and Fashion-MNIST (Table 4.4)."""

from torch import Tensor, nn

from stream_uap.models.networks.network import Network, check_length


class ImageCNN(Network):
    learning_rate = 2e-3
    front = nn.Identity()

    def stem(self, x: Tensor) -> Tensor:
        return as_image(x)


class MnistCNN(ImageCNN):
    def __init__(self, n_channels: int, n_times: int, n_classes: int) -> None:
        super().__init__()
        check_length("the MNIST CNN", min(n_channels, n_times), 6)
        self.head = nn.Sequential(
            nn.Conv2d(1, 32, 3),
            nn.ReLU(),
            nn.Conv2d(32, 64, 3),
            nn.MaxPool2d(2),
            nn.ReLU(),
            nn.Dropout(0.25),
            nn.Flatten(),
            nn.Linear(64 * (n_channels // 2 - 2) * (n_times // 2 - 2), 128),
            nn.ReLU(),
            nn.Dropout(0.5),
            nn.Linear(128, n_classes),
        )


class FashionCNN(ImageCNN):
    def __init__(self, n_channels: int, n_times: int, n_classes: int) -> None:
        super().__init__()
        check_length("the Fashion-MNIST CNN", min(n_channels, n_times), 18)
        rows, columns = (((size - 2) // 2 - 2) // 2 - 2 for size in (n_channels, n_times))
        self.head = nn.Sequential(
            *(nn.Conv2d(1, 32, 3), nn.MaxPool2d(2), nn.ReLU(), nn.Dropout(0.25)),
            *(nn.Conv2d(32, 64, 3), nn.MaxPool2d(2), nn.ReLU(), nn.Dropout(0.25)),
            *(nn.Conv2d(64, 128, 3), nn.ReLU(), nn.Dropout(0.4), nn.Flatten()),
            *(nn.Linear(128 * rows * columns, 128), nn.ReLU(), nn.Dropout(0.3)),
            nn.Linear(128, n_classes),
        )


def as_image(x: Tensor) -> Tensor:
    """(batch, rows, columns) as one map, with the strides that make every later layer run channels-last."""
    return x.contiguous()[..., None].permute(0, 3, 1, 2)
