"""What a file holds, as plain data: the object that `stream-uap info --json` prints."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from stream_uap.core import archive
from stream_uap.core.errors import InputError
from stream_uap.core.files import bundled
from stream_uap.core.recording import Recording, load_recording
from stream_uap.core.speller.words import meant_in
from stream_uap.core.task import Task
from stream_uap.data import images
from stream_uap.data.importing.suggest import suggested
from stream_uap.data.importing.trials import codes_in
from stream_uap.data.readers.opening import open_source
from stream_uap.data.readers.source import Hints, Source
from stream_uap.data.splits import IN_ORDER

_OF_MODEL = "arch defences validation settings simulated amplitude"
_OF_TEMPLATE = "method budget schedule tap layout target against settings simulated warnings"

Facts = dict[str, Any]


def describe(path: Path, hints: Hints) -> Facts:
    if archive.is_ours(path):
        return {"file": str(path), **_of_artifact(path)}
    if path.suffix == ".jsonl":
        raise InputError(
            f"{path} looks like a log; `stream-uap report` and `stream-uap dashboard --log` read those"
        )
    if images.is_idx(path):
        array = images.read_idx(path)
        codes, counts = np.unique(array if array.ndim == 1 else [], return_counts=True)
        events = dict(zip(map(str, codes), counts.tolist(), strict=True))
        return {"file": str(path), "kind": "idx", "shape": array.shape, "events": events}
    return of_sources([open_source(path, hints)]) | {"file": str(path)}


def bundle() -> list[Facts]:
    paths = [*bundled("any.rec.npz").parent.glob("*.rec.npz"), *bundled("any.npz").parent.glob("*.npz")]
    return [{"file": path.name, **_of_artifact(path)} for path in sorted(paths, key=lambda path: path.name)]


def _of_artifact(path: Path) -> Facts:
    from stream_uap.core.model import load_model  # `import` needs neither
    from stream_uap.core.template import load_template

    match kind := archive.kind_of(path):
        case "recording":
            return of_recording(load_recording(path))
        case "model":
            model = load_model(path)
            own = {name: getattr(model, name) for name in _OF_MODEL.split()}
            weights = sum(array.size for array in model.weights.values())
            return {"kind": kind, **_of_task(model.task), **own, "weights": weights}
        case "template":
            template = load_template(path)
            own = msgspec.to_builtins({name: getattr(template, name) for name in _OF_TEMPLATE.split()})
            own["microvolts"] = template.known_microvolts
            shape = {"shape": template.values.shape, "norm": template.size, "threat": template.threat_model()}
            return {"kind": kind, **_of_task(template.task), **own, **shape}
    raise InputError(f"{path} holds a {kind}, which this version does not know; upgrade stream-uap")


def _of_task(task: Task) -> Facts:
    facts = msgspec.to_builtins(task)
    return facts | {
        "n_channels": task.n_channels,
        "n_times": task.n_times,
        "preprocessing": task.describe_preprocessing(),
    }


def of_recording(recording: Recording) -> Facts:
    task = recording.task
    splits: dict[str, Facts] = {}
    for split in IN_ORDER:
        if runs := [run for run in recording.runs if run.split == split]:
            labels = recording.labels_of(split)
            counts = np.bincount(labels[labels >= 0], minlength=len(task.classes)).tolist()
            splits[split] = {
                "trials": len(labels),
                "classes": dict(zip(task.classes, counts, strict=True)),
                "seconds": sum(run.stop - run.start for run in runs) / task.sfreq,
                "runs": [run.name for run in runs],
            }
    return {
        "kind": "recording",
        **_of_task(task),
        "unit": "uV" if task.unit_known and not task.kind.image else None,
        "seconds": len(recording.signal) / task.sfreq,
        "trials": sum(split["trials"] for split in splits.values()),
        "splits": splits,
        "span": recording.span,
        **({"speller": _of_speller(recording, splits)} if recording.speller else {}),
        "simulated": recording.simulated,
        "source": recording.source,
    }


def _of_speller(recording: Recording, splits: Iterable[str]) -> Facts:
    assert recording.speller
    grid = recording.speller.grid
    meant = {split: meant_in(recording, split) for split in splits}
    return {"grid": list(grid.rows), "codes": grid.codes, "repeats": recording.speller.rounds, "meant": meant}


def of_sources(sources: Sequence[Source]) -> Facts:
    """The first file's channels, and the events of all. `suggested` holds options for `import`."""
    first, codes = sources[0], codes_in(sources)
    n_samples = sum(source.n_samples for source in sources)
    tracks = dict.fromkeys(name for source in sources for name in source.tracks)
    notes = [*first.notes, *filter(None, [first.unit.note])]
    if first.rivals:
        notes.append(f"--signal chooses among {', '.join(first.rivals[:20])}")
    return {
        "file": f"{first.name} and {len(sources) - 1} more" if sources[1:] else first.name,
        "kind": "epochs" if first.cut else "signal",
        "format": first.format,
        "sfreq": first.sfreq,
        "n_samples": n_samples,
        "seconds": first.sfreq and n_samples / first.sfreq,
        "n_times": first.cut and first.cut.n_times,
        "n_channels": len(first.ch_names),
        "ch_names": list(first.ch_names),
        "ch_types": list(first.kinds),
        "unit": first.unit.name,
        "unit_known": first.unit.known,
        "spread": first.size,
        "spread_uv": first.size * first.unit.microvolts if first.unit.known else None,
        "events": codes,
        "tracks": {name: codes_in(sources, name) for name in tracks},
        "simulated": first.simulated,
        "notes": notes,
        "suggested": suggested(sources),
    }
