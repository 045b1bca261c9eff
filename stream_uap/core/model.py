"""A trained victim with its defences, as plain arrays. Opening one needs no torch."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from stream_uap.core import archive
from stream_uap.core.errors import InputError, names_in
from stream_uap.core.files import PathLike
from stream_uap.core.own import Own
from stream_uap.core.task import Task


class _Header(msgspec.Struct):
    task: Task
    arch: str
    defences: tuple[str, ...]
    simulated: bool
    settings: dict[str, Any]
    validation: dict[str, float | None]
    seen: tuple[str, ...]
    own: Own | None = None
    amplitude: float | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """
    weights: "part.parameter" to array. Defences share parts, such as the reconstructor.
    graphs: for each defence, its ONNX graph, which names these weights instead of repeating them.
        It is empty where ONNX cannot express a user's classifier, which then runs in torch.
    validation: each defence's clean balanced accuracy on the validation split.
    seen: digests of the runs it was trained and validated on.
    amplitude: that of its training data (see `core.amplitude`); None for images and in version 1.
    own, computation: for a user's own classifier, its kind, and its program, ONNX graph or module.
    """

    task: Task
    arch: str
    defences: tuple[str, ...]
    weights: Mapping[str, np.ndarray]
    graphs: Mapping[str, bytes]
    simulated: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    validation: dict[str, float | None] = field(default_factory=dict)
    seen: tuple[str, ...] = ()
    own: Own | None = None
    computation: Any = None
    amplitude: float | None = None

    def __repr__(self) -> str:
        return f"<Model: {self.arch} for {self.task.paradigm}, defences {', '.join(self.defences)}>"

    @cached_property
    def digest(self) -> str:
        return archive.digest(*(self.weights[name] for name in sorted(self.weights)), *self._stored.values())

    @property
    def has_gradients(self) -> bool:
        return not (self.own and self.own.kind == "onnx")

    @property
    def _stored(self) -> dict[str, np.ndarray]:
        plain = isinstance(self.computation, bytes)
        return {"computation": np.frombuffer(self.computation, np.uint8)} if plain else {}

    def weight(self, name: str) -> np.ndarray:
        if name not in self.weights:
            raise InputError(f"the model is damaged: it lacks the weight {name}; copy it or train it again")
        return self.weights[name]

    def pick(self, defences: str | Iterable[str] | None) -> list[str]:
        """The named defences, or all that this model holds."""
        wanted = [name.casefold() for name in names_in(defences or ())] or list(self.defences)
        if missing := [name for name in wanted if name not in self.defences]:
            raise InputError(
                f"the model holds no defence {missing[0]!r}; choose from {', '.join(self.defences)}, "
                "or train it with --defence"
            )
        return wanted

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        if self.own and self.own.kind == "module":
            raise InputError(
                f"{self.arch} cannot be saved, since torch.export cannot capture it; use it from Python, "
                "or export it to ONNX"
            )
        header = {
            item.name: getattr(self, item.name)
            for item in fields(self)
            if item.name in _Header.__struct_fields__
        }
        arrays = {f"weights.{name}": array for name, array in self.weights.items()}
        arrays |= {f"graphs.{name}": np.frombuffer(graph, np.uint8) for name, graph in self.graphs.items()}
        archive.write(path, "model", header, arrays | self._stored, overwrite=overwrite)


def load_model(path: PathLike) -> Model:
    """Open a file that `stream-uap train` wrote, or a bundled one such as "mi.model.npz"."""

    def build(text: bytes, arrays: archive.Arrays) -> Model:
        header = msgspec.json.decode(text, type=_Header)
        weights = {key.removeprefix("weights."): arrays[key] for key in arrays if key.startswith("weights.")}
        graphs = {name: arrays[f"graphs.{name}"].tobytes() for name in header.defences}
        computation = arrays["computation"].tobytes() if header.own else None
        if not header.defences or (header.own and header.own.kind == "module"):
            raise ValueError("it holds no network")
        return Model(
            weights=weights, graphs=graphs, computation=computation, **msgspec.structs.asdict(header)
        )

    return archive.read(path, "model", build)
