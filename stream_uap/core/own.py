"""A user's own classifier as a model file holds it: how it is fed, how it is read, and its computation as data."""

import math
from typing import Any, Literal, TypeVar

import msgspec

from stream_uap.core.errors import InputError, choose

Array = TypeVar("Array", bound=Any)  # NumPy's or torch's

# Batch, channels, times and axes of length 1, the most usual first.
LAYOUTS = ("bct", "b1ct", "bct1", "bc1t", "btc", "b1tc", "btc1", "bt1c")
OUTPUTS = ("logits", "probabilities")
SMALLEST_PROBABILITY = 1e-37


class Ports(msgspec.Struct, frozen=True):
    """
    gain: multiplies the normalised trial on its way in.
    output: log-probabilities count as logits.
    index: which of several outputs holds the scores.
    """

    layout: str = "bct"
    gain: float = 1.0
    output: str = "logits"
    index: int = 0

    def __post_init__(self) -> None:
        choose("layout", self.layout, LAYOUTS)
        choose("output", self.output, OUTPUTS)
        if not 0 < self.gain < math.inf:
            raise InputError(f"the input gain must be above 0, got {self.gain:g}")

    def fed(self, x: Array) -> Array:
        """(batch, channels, times) as the classifier takes it."""
        x = x if self.gain == 1 else x * self.gain
        if self.layout.index("t") < self.layout.index("c"):
            x = x.swapaxes(1, 2)
        return x[tuple(None if axis == "1" else slice(None) for axis in self.layout)]

    def logits(self, scores: Array, xp: Any) -> Array:
        """(batch, classes). Dense predictions are averaged over time, and a lone score is the second class's."""
        scores = scores.reshape(scores.shape[0], scores.shape[1] if scores.ndim > 1 else 1, -1).mean(2)
        if scores.shape[1] == 1:
            scores = xp.concatenate((0 * scores if self.output == "logits" else 1 - scores, scores), 1)
        return scores if self.output == "logits" else xp.log(scores + SMALLEST_PROBABILITY)


class Own(msgspec.Struct, frozen=True):
    """kind: a torch `program` (see `models.program`), an `onnx` graph, or a `module` that lives in memory only."""

    kind: Literal["program", "onnx", "module"]
    ports: Ports = Ports()
