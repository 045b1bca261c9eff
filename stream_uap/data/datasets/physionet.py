"""PhysioNet's EEG Motor Movement/Imagery set, through MNE's loader."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from stream_uap.core.errors import InputError, RunError
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import Recording
from stream_uap.data.channels import IV_2A_CHANNELS
from stream_uap.data.importing.importer import import_recording

CREDIT = (
    "PhysioNet EEG Motor Movement/Imagery 1.0.0 (Schalk, McFarland, Hinterberger, Birbaumer, Wolpaw 2004; "
    "Goldberger et al. 2000), ODC-By 1.0"
)
FISTS_FEET = (5, 6, 9, 10, 13, 14)
LEFT_RIGHT = (3, 4, 7, 8, 11, 12)
SUBJECTS = 109


def reference_task(*, folder: Path | None = None, progress: Progress = silent) -> Recording:
    """Subject 1, both fists against both feet: runs 5, 6 and 9 train, 10 validates, 13 and 14 test."""
    return load(1, FISTS_FEET, folder=folder, progress=progress)


def load(
    subject: int,
    runs: Sequence[int] = FISTS_FEET,
    *,
    folder: Path | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Recording:
    """Runs of one subject, fetched unless `folder` or MNE_DATA has them. Options go to `import_recording`."""
    if not 1 <= subject <= SUBJECTS:
        raise InputError(f"PhysioNet has the subjects 1 to {SUBJECTS}, got {subject}")
    events = "T1=fists,T2=feet" if runs[0] in FISTS_FEET else "T1=left,T2=right"
    usual: dict[str, Any] = {
        "paradigm": "mi",
        "events": events,
        "channels": IV_2A_CHANNELS,
        "resample": 160,  # a few subjects were recorded at 128 Hz, and could not be pooled with the rest
        "source": f"{CREDIT}; subject {subject}",
    }
    return import_recording(_fetch(subject, runs, folder, progress), **usual | options)


def data_folder(key: str = "MNE_DATA") -> Path:
    """Where public sets are kept. MNE's settings are read, and never written."""
    from mne import get_config

    return Path(get_config(key) or get_config("MNE_DATA") or "~/mne_data").expanduser()


def _fetch(subject: int, runs: Sequence[int], folder: Path | None, progress: Progress) -> list[Path]:
    from mne.datasets import eegbci

    folder, paths = folder or data_folder("MNE_DATASETS_EEGBCI_PATH"), []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for done, run in enumerate(runs, 1):
            paths += eegbci.load_data(subject, [run], path=folder, update_path=False, verbose="error")
            progress("fetching PhysioNet", done, len(runs))
    except (OSError, ValueError) as error:
        raise RunError(
            f"cannot download PhysioNet's subject {subject} into {folder} ({type(error).__name__}); "
            "check the connection, or set MNE_DATA to a folder that holds MNE-eegbci-data"
        ) from error
    return list(map(Path, paths))
