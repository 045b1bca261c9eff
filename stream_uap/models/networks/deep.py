"""DeepCNN (Schirrmeister et al., 2017), as the attack paper's authors configured it."""

from torch import Tensor, nn

from stream_uap.models.networks.network import Network, check_length, merged


class DeepCNN(Network):
    learning_rate = 1e-3

    def __init__(self, n_channels: int, n_times: int, n_classes: int) -> None:
        super().__init__()
        check_length("DeepCNN", n_times, 76)
        self.front = nn.Sequential(
            nn.Conv2d(1, 25, (1, 5)), nn.Conv2d(25, 25, (n_channels, 1)), nn.BatchNorm2d(25)
        )
        self.head = nn.Sequential()
        for maps in (25, 50, 100, 200):
            if maps > 25:
                self.head.extend([nn.Conv2d(maps // 2, maps, (1, 5)), nn.BatchNorm2d(maps)])
            # ELU is monotonic, so pooling before it gives the paper's result for half the work.
            self.head.extend([nn.MaxPool2d((1, 2)), nn.ELU(), nn.Dropout2d(0.5)])
            n_times = (n_times - 4) // 2
        self.head.extend([nn.Flatten(), nn.Linear(200 * n_times, n_classes)])

    def stem(self, x: Tensor) -> Tensor:
        return merged(x, *self.front)

    def max_norms(self) -> list[tuple[Tensor, float]]:
        convolutions = [(layer.weight, 2.0) for layer in self.modules() if isinstance(layer, nn.Conv2d)]
        return [*convolutions, (self.head[-1].weight, 0.5)]
