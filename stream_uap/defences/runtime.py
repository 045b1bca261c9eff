"""Runs a stored model's defences in ONNX Runtime, without torch; only a user's network that ONNX lacks needs it.

Trials go through one at a time, offline too, so that no decision can depend on what shared its batch.
"""

from collections.abc import Callable, Iterable
from functools import cache, partial

import numpy as np

from stream_uap.core.errors import InputError
from stream_uap.core.lane import Decoder
from stream_uap.core.model import Model
from stream_uap.core.outcome import Decision
from stream_uap.defences.catalogue import USUAL, defence_for
from stream_uap.defences.nullify import draw_mask
from stream_uap.models.external.onnx_file import Graph, OnnxFile

SHARED_FROM = 1024  # a graph holds weights of fewer values than this, and only names the others

Run = Callable[[dict[str, np.ndarray]], list[np.ndarray]]


class Session:
    """One defence's graph. Its masks are keyed by seed and onset, so twin trials get the same one."""

    def __init__(self, model: Model, defence: str, seed: int) -> None:
        spec, graph = defence_for(defence, model.task), model.graphs[defence]
        try:
            self._seed, self._percent = seed, model.settings["nullify"] if spec.mask else None
            self._run = _in_onnx(model, graph, spec.parts) if graph else _in_torch(model, defence)
            self.decide(np.zeros((model.task.n_channels, model.task.n_times), np.float32), 0)
        except Exception as error:  # its errors share no narrower base
            cause = str(error).partition("\n")[0]
            raise InputError(f"the model's defence {defence} is damaged; train it again ({cause})") from error

    def run(self, trial: np.ndarray, onset: int) -> tuple[np.ndarray, float]:
        """The logits, and the excess that is above 1 for a rejected trial."""
        feed = {"trial": trial[None]}
        if self._percent:
            mask = draw_mask(np.random.default_rng((self._seed, onset)), trial.shape, self._percent)
            feed["mask"] = mask[None].astype(np.float32)
        logits, excess = self._run(feed)
        return logits[0], excess.item()

    def decide(self, trial: np.ndarray, onset: int) -> Decision:
        logits, excess = self.run(trial, onset)
        return Decision(int(logits.argmax()), excess <= 1)


def _in_onnx(model: Model, graph: bytes, parts: list[str]) -> Run:
    named = {
        name: array
        for name, array in model.weights.items()
        if array.size >= SHARED_FROM and name.partition(".")[0] in parts and name.encode() in graph
    }
    ours = Graph(graph, named)
    if model.has_gradients:
        return lambda feed: ours.session.run(("logits", "excess"), feed)
    assert model.own
    theirs, ports = OnnxFile(model.computation), model.own.ports

    def run(feed: dict[str, np.ndarray]) -> list[np.ndarray]:
        trial, excess = ours.session.run(("logits", "excess"), feed)
        return [ports.logits(theirs(ports.fed(trial))[ports.index].astype(np.float32), np), excess]

    return run


def _in_torch(model: Model, defence: str) -> Run:
    from stream_uap.defences.defended import restore

    return restore(model, defence).on_arrays


def decoders(
    model: Model, defences: str | Iterable[str] | None = None, *, seed: int = 0
) -> dict[str, Decoder]:
    """The named defences, or all of the model's, ready for a `Lane`."""
    specs = {name: defence_for(name, model.task) for name in model.pick(defences)}
    decide = cache(lambda name: Session(model, name, seed).decide)
    ready = {name: Decoder(decide(name)) for name in specs}
    if cancelling := [name for name, spec in specs.items() if spec.cancel]:
        from stream_uap.defences.cancel import Canceller  # SciPy's FFT takes a while to import

        canceller = partial(Canceller, model.task, *map(model.weight, USUAL))
        ready |= {name: Decoder(decide("none"), canceller, decide(name)) for name in cancelling}
    return ready
