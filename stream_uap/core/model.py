"""A trained victim with its defences, as plain arrays. Opening one needs no torch."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from stream_uap.core import archive
from stream_uap.core.defence_names import Defences, UserDefence, named_defences
from stream_uap.core.errors import InputError, ResultWarning
from stream_uap.core.files import PathLike
from stream_uap.core.migrations import upgraded_from_1
from stream_uap.core.own import Own
from stream_uap.core.speller.evidence import Testimony
from stream_uap.core.task import Task


class OwnStep(msgspec.Struct, frozen=True):
    """What a model file knows of a user's defence.

    stored: whether the file holds its computation. If not, its code must be named again wherever it runs.
    gradients: whether gradients pass through it.
    random: whether it draws random numbers, and `votes`, how many draws decide a trial.
    """

    stored: bool
    gradients: bool = True
    random: bool = False
    votes: int = 1


class _ModelHeader(msgspec.Struct):
    task: Task
    arch: str
    defences: tuple[str, ...]
    simulated: bool
    settings: dict[str, Any]
    validation: dict[str, float | None]
    seen: tuple[str, ...]
    own: Own | None = None
    amplitude: float | None = None
    parts: dict[str, tuple[str, ...]] = {}
    own_steps: dict[str, OwnStep] = {}


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """
    parts: for each defence, the steps that a trial meets and then its classifier. Defences share parts.
    weights: "part.parameter" to array.
    graphs: for each defence, its ONNX graph, which names these weights instead of repeating them.
        It is empty where ONNX cannot express a user's classifier or defence, which then runs in torch.
    validation: each defence's clean balanced accuracy on the validation split.
    seen: the data it was trained and validated on, as `core.leaks` recognises it.
    amplitude: that of its training data (see `core.amplitude`); None for images and in version 1.
    own, computation: for a user's own classifier, its kind, and its program, ONNX graph or module.
    own_steps, programs: the parts that are a user's own defences, and those that are stored, as data.
    code: for each that is not stored, what makes it. No file holds or names this.
    """

    task: Task
    arch: str
    parts: Mapping[str, tuple[str, ...]]
    weights: dict[str, np.ndarray]
    graphs: Mapping[str, bytes]
    simulated: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    validation: dict[str, float | None] = field(default_factory=dict)
    seen: tuple[str, ...] = ()
    own: Own | None = None
    computation: Any = None
    amplitude: float | None = None
    own_steps: dict[str, OwnStep] = field(default_factory=dict)
    programs: dict[str, bytes] = field(default_factory=dict)
    code: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Model: {self.arch} for {self.task.paradigm}, defences {', '.join(self.defences)}>"

    @property
    def defences(self) -> tuple[str, ...]:
        return tuple(self.parts)

    @cached_property
    def digest(self) -> str:
        return archive.digest(*(self.weights[name] for name in sorted(self.weights)), *self._stored.values())

    @property
    def false_rejects(self) -> dict[str, float]:
        """For each defence with ADMIT's detector, the share of clean trials that it was set to reject."""
        share = self.settings.get("false_rejects")
        return {name: share for name, parts in self.parts.items() if share and "reconstructor" in parts}

    @property
    def has_gradients(self) -> bool:
        return not (self.own and self.own.kind == "onnx")

    @property
    def _stored(self) -> dict[str, np.ndarray]:
        stored = {f"programs.{name}": program for name, program in self.programs.items()}
        if isinstance(self.computation, bytes):
            stored["computation"] = self.computation
        return {name: np.frombuffer(content, np.uint8) for name, content in stored.items()}

    def state(self, part: str) -> dict[str, np.ndarray]:
        """One part's weights, by their own names."""
        names = (name.partition(".") for name in self.weights)
        return {name: self.weights[f"{part}.{name}"] for owner, _, name in names if owner == part}

    def weight(self, name: str) -> np.ndarray:
        if name not in self.weights:
            raise InputError(f"the model is damaged: it lacks the weight {name}; copy it or train it again")
        return self.weights[name]

    def with_code(self, defences: Defences | None) -> "Model":
        """This model, able to run those of the named defences that need their user's code."""
        steps = (step for steps in named_defences(defences).values() for step in steps)
        code = {step.part: step.source for step in steps if isinstance(step, UserDefence)}
        return replace(self, code={**self.code, **code}) if code else self

    def pick(self, defences: Defences | None) -> list[str]:
        """The names of these defences, or of all that this model can run."""
        wanted = list(named_defences(defences))
        if missing := [name for name in wanted if name not in self.parts]:
            raise InputError(
                f"the model holds no defence {missing[0]!r}; choose from {', '.join(self.defences)}, "
                "or train it with --defence"
            )
        code = self.with_code(defences).code
        absent = {part for part, step in self.own_steps.items() if not step.stored and part not in code}
        needy = [name for name in wanted or self.parts if absent.intersection(self.parts[name])]
        for name in needy:
            reason = (
                f"the defence {name} runs your own code, which no model file names; give it as MODULE:NAME"
            )
            if wanted:
                raise InputError(reason)
            warnings.warn(f"{reason} in --defence. It is left out", ResultWarning, stacklevel=2)
        return [name for name in wanted or self.parts if name not in needy]

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        if self.own and self.own.kind == "module":
            raise InputError(
                f"{self.arch} cannot be saved, since torch.export cannot capture it; use it from Python, "
                "or export it to ONNX"
            )
        header = {name: getattr(self, name) for name in _ModelHeader.__struct_fields__}
        arrays = {f"weights.{name}": array for name, array in self.weights.items()}
        arrays |= {f"graphs.{name}": np.frombuffer(graph, np.uint8) for name, graph in self.graphs.items()}
        archive.write(path, "model", header, arrays | self._stored, overwrite=overwrite)


def load_model(path: PathLike) -> Model:
    """Open a file that `stream-uap train` wrote, or a bundled one such as "mi.model.npz"."""
    with archive.reading(path, "model", _ModelHeader) as (header, arrays):
        defences, own = header.pop("defences"), header["own"]
        if not defences or (own and own.kind == "module"):
            raise ValueError("it holds no network")
        weights = {key.removeprefix("weights."): arrays[key] for key in arrays if key.startswith("weights.")}
        if "witness.weights" in weights:  # its leads are optional, and cautious by default
            weights.setdefault("witness.leads", np.array([*Testimony._field_defaults.values()], np.float32))
        graphs = {name: arrays[f"graphs.{name}"].tobytes() for name in defences}
        if not header["parts"]:
            header["parts"], graphs = upgraded_from_1(header["task"], graphs)
        if tuple(header["parts"]) != defences or not all(header["parts"].values()):
            raise ValueError("its defences lack their parts")
        stored = (name for name, step in header["own_steps"].items() if step.stored)
        programs = {name: arrays[f"programs.{name}"].tobytes() for name in stored}
        computation = arrays["computation"].tobytes() if own else None
        return Model(weights=weights, graphs=graphs, programs=programs, computation=computation, **header)
