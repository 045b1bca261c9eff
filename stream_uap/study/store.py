"""A study's folder. Each product is written whole under its job's key, so a kill loses only jobs in hand."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from stream_uap.core import archive
from stream_uap.core.errors import InputError
from stream_uap.core.files import PathLike, written_whole
from stream_uap.core.model import load_model
from stream_uap.core.score import DefenceScore
from stream_uap.core.template import Template, load_template
from stream_uap.study.design import StudyDesign
from stream_uap.study.plan import Job

MANIFEST, FAILURES = "study.json", "failed.txt"
SUFFIXES = {"victim": ".model.npz", "template": ".npz", "cell": ".json", "example": ".npz"}


class CellScore(msgspec.Struct):
    """One victim and defence under one attack, on one fold.

    detector: for the clean and the attacked stream, quantiles of the detector's score; above 1 it rejects.
    microvolts: what one unit of the budget is worth, at the raw tap.
    bounds: an audit's `lowest` and `proven`.
    """

    trials: int
    lost: int
    threat: str | None
    score: DefenceScore
    spr_db: float | None
    warnings: tuple[str, ...]
    detector: list[list[float]] = []
    microvolts: float | None = None
    bounds: dict[str, float] = {}


class _ExampleHeader(msgspec.Struct):
    example: dict[str, Any]


class Example(msgspec.Struct):
    """One test trial. Each array is (clean, attacked); `rebuilt` is empty without a reconstructor.

    microvolts: what one unit is worth, at the raw tap.
    """

    number: int
    label: int
    decisions: list[tuple[int, bool]]
    trial: np.ndarray
    rebuilt: np.ndarray
    features: np.ndarray
    microvolts: float | None = None

    def save(self, path: Path, *, overwrite: bool) -> None:
        header = msgspec.structs.asdict(self)
        arrays = {name: header.pop(name) for name in ("trial", "rebuilt", "features")}
        archive.write(path, "example", {"example": header}, arrays, overwrite=overwrite)


def raw_microvolts(template: Template) -> float | None:
    """What one unit of a template is worth, if figures are to show it in microvolts."""
    return template.known_microvolts if template.tap == "raw" else None


def _load_example(path: Path) -> Example:
    with archive.reading(path, "example", _ExampleHeader) as (header, arrays):
        pictures: dict[str, Any] = {name: arrays[name] for name in ("trial", "rebuilt", "features")}
        return Example(**header["example"], **pictures)


def _decoded(path: Path, kind: type) -> Any:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"cannot read {path} ({error}); run `stream-uap study` to make it") from error


def _write(path: Path, value: msgspec.Struct) -> None:
    with written_whole(path, overwrite=True) as file:
        file.write(msgspec.json.encode(value))


class Store:
    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder).expanduser().absolute()

    def check(self) -> None:
        """Refuse a place that holds anything but a study."""
        taken = self.folder.exists() and (not self.folder.is_dir() or any(self.folder.glob("[!.]*")))
        if taken and not (self.folder / MANIFEST).is_file():
            raise InputError(f"{self.folder} exists and is not a study's folder; choose another with --out")

    def begin(self, design: StudyDesign) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            _write(self.folder / MANIFEST, design)
            (self.folder / FAILURES).unlink(missing_ok=True)
            for kind in SUFFIXES:
                (self.folder / f"{kind}s").mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(
                f"cannot write in {self.folder}: {error.strerror}; choose another --out"
            ) from error

    def design(self) -> StudyDesign:
        return _decoded(self.folder / MANIFEST, StudyDesign)

    def path(self, job: Job) -> Path:
        return self.folder / f"{job.kind}s" / (job.key + SUFFIXES[job.kind])

    def load(self, job: Job) -> Any:
        if job.kind == "cell":
            return _decoded(self.path(job), CellScore)
        loaders = {"victim": load_model, "template": load_template, "example": _load_example}
        return loaders[job.kind](self.path(job))

    def get(self, job: Job) -> Any:
        """The job's product, or None if it is missing or damaged and so has to be made."""
        with suppress(InputError):
            return self.load(job)

    def has(self, job: Job) -> bool:
        """Of an archive, only the directory and the header are read, which shows whether it was cut short."""
        if job.kind == "cell":
            return self.get(job) is not None
        with suppress(InputError):
            return archive.kind_of(self.path(job)) is not None
        return False

    def load_needed(self, job: Job) -> Any:
        """A product that proves damaged is dropped, so that the next run makes it again."""
        if not self.path(job).exists():
            raise InputError(f"its {job.kind} failed")
        try:
            return self.load(job)
        except InputError:
            self.path(job).unlink(missing_ok=True)
            raise

    def keep(self, job: Job, product: Any) -> None:
        if job.kind == "cell":
            _write(self.path(job), product)
        else:
            product.save(self.path(job), overwrite=True)

    def note_failure(self, line: str) -> None:
        with (self.folder / FAILURES).open("a", encoding="utf-8") as file:
            print(line, file=file)
