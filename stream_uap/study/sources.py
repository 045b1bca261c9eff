"""A recipe's data sets, as one recording for each subject."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from stream_uap.core import amplitude, archive, leaks
from stream_uap.core.errors import InputError, as_list, choose
from stream_uap.core.files import bundled
from stream_uap.core.progress import Progress
from stream_uap.core.recording import Recording
from stream_uap.data.datasets.catalogue import IMAGE_SETS, SETS
from stream_uap.data.datasets.public import fetch
from stream_uap.data.importing.importer import import_recording
from stream_uap.data.simulate import simulate
from stream_uap.data.splits import IN_ORDER
from stream_uap.study.design import DataSet
from stream_uap.study.plan import fingerprint
from stream_uap.study.recipe import Data, within


def load_all(
    written: Mapping[str, Data], home: Path, folder: Path | None, progress: Progress
) -> tuple[dict[str, DataSet], dict[str, Recording]]:
    """The data sets by name, and their recordings by digest. Files lie in `folder`, or else in `home`."""
    sets: dict[str, DataSet] = {}
    recordings: dict[str, Recording] = {}
    for name, data in written.items():  # a missing file is found before any download
        with within(f"data.{name}"):
            _paths(data, folder or home)
    for name, data in written.items():
        subjects: dict[str, Recording] = {}
        notes: list[str] = []
        seen: dict[str, tuple[str, ...]] = {}
        with within(f"data.{name}"):
            for subject, recording in _subjects(data, home, folder, notes.append):
                with within(f"subject {subject}"):
                    subjects[subject] = _beside(recording, subjects)
                    _refuse_shared(subjects[subject], seen)
                    seen[subject] = leaks.seen_in(subjects[subject], IN_ORDER)
                progress(f"loading {name}", len(subjects), len(data.files or data.subjects))
        digests = {subject: _digest(own) for subject, own in subjects.items()}
        recordings |= {digests[subject]: own for subject, own in subjects.items()}
        first, simulated = next(iter(subjects.values())), any(own.simulated for own in subjects.values())
        credit = first.source.partition("; subject")[0]
        credit = "stream-uap's simulator" if data.source == "simulated" else credit
        grid = first.grid if all(own.grid for own in subjects.values()) else None
        sets[name] = DataSet(first.task, digests, credit, simulated, list(dict.fromkeys(notes)), grid)
    return sets, recordings


def _subjects(
    data: Data, home: Path, folder: Path | None, note: Callable[[str], None]
) -> Iterator[tuple[str, Recording]]:
    source = data.source
    if not source.startswith("moabb:"):
        source = choose("source", source, ["files", "simulated", *SETS])
    fetching = {"name": source, "folder": folder, "note": note}
    loader, ours = (simulate, {}) if source == "simulated" else (fetch, fetching)
    if source in IMAGE_SETS:
        yield "1", _called(fetch, data.options, **fetching)
    elif not (data.files if source == "files" else data.subjects):
        example = 'files = { anna = "anna.rec.npz" }' if source == "files" else "subjects = [1, 2]"
        raise InputError(f"name its subjects, as in {example}")
    elif source == "files":
        for subject, paths in _paths(data, folder or home).items():
            yield subject, _called(import_recording, data.options, files=paths, note=note)
    else:
        for number in dict.fromkeys(data.subjects):
            yield str(number), _called(loader, data.options, subject=number, **ours)


def _paths(data: Data, folder: Path) -> dict[str, list[Path]]:
    return {
        subject: [_located(name, folder) for name in as_list(names)] for subject, names in data.files.items()
    }


def _located(name: str, folder: Path) -> Path:
    path = folder / Path(name).expanduser()
    if not path.exists() and not (path := bundled(name)).is_file():
        raise InputError(
            f"there is no {name} in {folder.absolute()}; give the folder that holds it with --data"
        )
    return path


def _called(loader: Callable[..., Recording], options: Mapping[str, Any], **ours: Any) -> Recording:
    """Call a loader with a recipe's options. `fetch` passes them on to the importer."""
    known = set(inspect.signature(import_recording if loader is fetch else loader).parameters)
    known -= {*ours, "files", "progress"}
    given = {
        choose("option", name, sorted(known)): tuple(value) if isinstance(value, list) else value
        for name, value in options.items()
    }
    try:
        return loader(**given, **ours)
    except (TypeError, AttributeError) as error:
        raise InputError(f"its options are incomplete or of a wrong type: {error}") from error


def _beside(recording: Recording, others: Mapping[str, Recording]) -> Recording:
    """The recording with the first subject's channels, classes and preprocessing, but its own amplitude."""
    task = next(iter(others.values()), recording).task
    task = msgspec.structs.replace(task, unit_known=recording.task.unit_known)
    return amplitude.remeasured(recording.seen_as(task, user="the first subject"))


def _refuse_shared(recording: Recording, seen: Mapping[str, tuple[str, ...]]) -> None:
    if seen and leaks.first_seen(recording, IN_ORDER, [entry for own in seen.values() for entry in own]):
        others = [name for name, own in seen.items() if leaks.first_seen(recording, IN_ORDER, own)] or seen
        raise InputError(
            f"it shares samples with subject {', '.join(others)}, which would leak into its test; remove one"
        )


def _digest(recording: Recording) -> str:
    speller = recording.speller
    flashes = (speller.onsets, speller.codes, speller.characters) if speller else ()
    arrays = archive.digest(recording.signal, recording.onsets, recording.labels, *flashes)
    runs = [(run.start, run.stop, run.split) for run in recording.runs]
    task = msgspec.to_builtins(recording.task)
    del task["measured"], task["unit_known"]  # they change no result, and older study folders lack them
    if speller:
        task["grid"] = speller.grid
    return fingerprint(task, arrays, runs, recording.gain, recording.span, recording.simulated)
