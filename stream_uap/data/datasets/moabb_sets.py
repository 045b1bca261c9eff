"""The sets that MOABB loads."""

import inspect
import os
import warnings
from pathlib import Path
from typing import Any
from unittest import mock

from stream_uap.core.errors import InputError, RunError, choose
from stream_uap.core.paradigms import MI, P300
from stream_uap.core.recording import Recording
from stream_uap.data.importing.importer import import_recording

_PARADIGMS = {"imagery": MI, "p300": P300}
_CLASSES = {"Target": "target", "NonTarget": "other", "left_hand": "left", "right_hand": "right"}


def load(title: str, subject: int | None, folder: Path, accept: bool, **options: Any) -> Recording:
    from mne import use_log_level

    # MOABB warns of much that is no concern of the user's. Without MNE_DATA it writes to MNE's settings.
    with (
        warnings.catch_warnings(action="ignore"),
        use_log_level("error"),
        mock.patch.dict(os.environ, MNE_DATA=str(folder)),
    ):
        dataset = _dataset(title, accept)
        subject = dataset.subject_list[0] if subject is None else subject
        raws = _runs(dataset, subject, folder)
    kind, (start, end) = _PARADIGMS[dataset.paradigm], dataset.interval
    # MOABB moves each annotation to the start of the set's interval. For imagery, one after 0 is the cue.
    early = start if kind.evoked else min(0, start)
    for raw in raws:
        ours = [code in dataset.event_id for code in raw.annotations.description]
        raw.annotations.onset[ours] -= int(early * raw.info["sfreq"]) / raw.info["sfreq"]
        raw.annotations.duration[ours] += early
    assert kind.window
    low, high = max(kind.window[0], early), min(kind.window[1], end - start + early)
    present = {code for raw in raws for code in raw.annotations.description}
    usual: dict[str, Any] = {
        "paradigm": kind.name,
        "window": (low, high) if high - low > 0.4 else (early, end - start + early),
        "triggers": "annotations",  # the stim channel may mark the trial's start, before the cue
        "events": {code: _CLASSES.get(code, code) for code in dataset.event_id if code in present},
        "source": f"{dataset.code} (doi:{dataset.doi}) through MOABB; subject {subject}",
    }
    return import_recording(raws, **usual | options)


def _dataset(title: str, accept: bool) -> Any:
    try:
        from moabb.datasets.utils import dataset_list
    except ImportError as error:
        raise InputError("this set comes through MOABB: pip install 'stream-uap[moabb]'") from error
    kinds = {kind.__name__: kind for kind in dataset_list}
    kind = kinds[choose("MOABB set", title, kinds)]
    dataset = kind(accept=accept) if "accept" in inspect.signature(kind.__init__).parameters else kind()
    if dataset.paradigm not in _PARADIGMS:
        raise InputError(
            f"{title} is of the paradigm {dataset.paradigm}; choose from {', '.join(_PARADIGMS)}"
        )
    return dataset


def _runs(dataset: Any, subject: int, folder: Path) -> list[Any]:
    from mne import get_config

    title, setting = type(dataset).__name__, "MOABB_DOWNLOAD_PROVIDER"
    if subject not in dataset.subject_list:
        raise InputError(
            f"{title} has the subjects {', '.join(map(str, dataset.subject_list))}, not {subject}"
        )
    # MOABB's default asks its mirror even for files that are here, so that comes second.
    for provider in [get_config(setting)] if get_config(setting) else ["upstream", "auto"]:
        os.environ[setting] = provider
        try:
            folder.mkdir(parents=True, exist_ok=True)
            raws = [raw for runs in dataset.get_data([subject])[subject].values() for raw in runs.values()]
            return [raw for raw in raws if set(raw.annotations.description) & set(dataset.event_id)]
        except Exception as error:
            if "accept=True" in (cause := " ".join(str(error).split())):
                raise InputError(
                    f"{title} has a licence; read it in MOABB's documentation, and add --accept"
                ) from error
    raise RunError(f"MOABB could not load {title} into {folder} ({cause[:160]}); check the connection")
