"""ShallowCNN (Schirrmeister et al., 2017), as the attack paper's authors configured it."""

from torch import Tensor, nn

from stream_uap.models.networks.network import Network, check_length, merged


class LogPower(nn.Module):
    """log(mean(x²)) over windows of `length` samples."""

    def __init__(self, length: int, stride: int) -> None:
        super().__init__()
        self.pool = nn.AvgPool2d((1, length), (1, stride))

    def forward(self, x: Tensor) -> Tensor:
        return self.pool(x * x).clamp(min=1e-7).log()


class ShallowCNN(Network):
    learning_rate = 1e-3

    def __init__(self, n_channels: int, n_times: int, n_classes: int) -> None:
        super().__init__()
        check_length("ShallowCNN", n_times, 47)
        self.front = nn.Sequential(
            nn.Conv2d(1, 40, (1, 13)), nn.Conv2d(40, 40, (n_channels, 1), bias=False), nn.BatchNorm2d(40)
        )
        self.head = nn.Sequential(
            LogPower(35, 7),
            nn.Dropout2d(0.5),
            nn.Flatten(),
            nn.Linear(40 * ((n_times - 47) // 7 + 1), n_classes),
        )

    def stem(self, x: Tensor) -> Tensor:
        return merged(x, *self.front)

    def max_norms(self) -> list[tuple[Tensor, float]]:
        return [(self.front[0].weight, 2.0), (self.front[1].weight, 2.0), (self.head[-1].weight, 0.5)]
