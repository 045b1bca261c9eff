"""Public data sets by name."""

import hashlib
import re
import zlib
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from stream_uap.core.errors import InputError, RunError, choose
from stream_uap.core.files import written_whole
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import Recording
from stream_uap.data.datasets import moabb_sets, physionet
from stream_uap.data.datasets.catalogue import IMAGE_SETS, MOABB_SETS, SETS, ImageSet
from stream_uap.data.importing.importer import import_recording

IDX_FILES = [
    f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")
]
MOST_BYTES = 64 * 2**20  # of one idx file, packed or not
TIMEOUT_SECONDS = 30


def fetch(
    name: str,
    *,
    subject: int | None = None,
    folder: Path | None = None,
    mirror: str | None = None,
    accept: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Recording:
    """A public set as a recording; its files are fetched unless `folder`, or else MNE_DATA, has them.

    `name` is in `catalogue.SETS`, or "moabb:" and a MOABB class. `accept` accepts its licence.
    Options go to `import_recording`.
    """
    name = name if name.casefold().startswith("moabb:") else choose("data set", name, SETS)
    options["progress"] = progress
    if name in IMAGE_SETS:
        if subject is not None:
            raise InputError(f"{name} has no subjects; leave out --subject")
        found = IMAGE_SETS[name]
        usual: dict[str, Any] = {"events": dict(enumerate(found.classes)), "source": found.credit}
        return import_recording(_idx_files(name, found, folder, mirror, progress), **usual | options)
    if mirror:
        raise InputError(f"--mirror serves {' and '.join(IMAGE_SETS)}; put the files of {name} in --folder")
    if name == "kaggle-ern":
        return _kaggle(folder, subject, **options)
    if name.startswith("physionet"):
        runs = physionet.FISTS_FEET if name == "physionet" else physionet.LEFT_RIGHT
        return physionet.load(1 if subject is None else subject, runs, folder=folder, **options)
    title, usual = MOABB_SETS.get(name) or (name.partition(":")[2], {})
    return moabb_sets.load(title, subject, folder or physionet.data_folder(), accept, **usual | options)


def _idx_files(
    name: str, found: ImageSet, folder: Path | None, mirror: str | None, progress: Progress
) -> list[Path]:
    home = (folder or physionet.data_folder()) / name
    shelves = [home, folder] if folder else [home, Path("/usr/share/datasets", name)]
    paths = []
    for file, digest in zip(IDX_FILES, found.digests, strict=True):
        kept = (shelf / file for shelf in shelves if (shelf / file).is_file())
        path = next((path for path in kept if _digest(path.read_bytes()) == digest), None)
        if path is None:
            if (home / file).exists():
                raise InputError(
                    f"{home / file} is damaged or not {name}'s; remove it, and it is fetched again"
                )
            path = _download(f"{(mirror or found.url).rstrip('/')}/{file}", home / file, digest, progress)
        paths.append(path)
    return paths


def _digest(packed: bytes) -> str | None:
    """Of the content, because every mirror packs it differently."""
    try:
        return hashlib.sha256(zlib.decompressobj(wbits=31).decompress(packed, MOST_BYTES)).hexdigest()[:32]
    except zlib.error:
        return None


def _download(url: str, path: Path, digest: str, progress: Progress) -> Path:
    packed = bytearray()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with urlopen(url, timeout=TIMEOUT_SECONDS) as reply:
            total = int(reply.headers.get("Content-Length") or MOST_BYTES)
            while len(packed) < MOST_BYTES and (block := reply.read(2**16)):
                packed += block
                progress(f"fetching {path.name}", len(packed), total)
    except (OSError, HTTPException, ValueError) as error:
        raise RunError(
            f"cannot fetch {url} ({error}); try again, use --mirror, or put the file in {path.parent}"
        ) from error
    if _digest(bytes(packed)) != digest:
        raise RunError(f"{url} did not give the published file; try again, or use --mirror")
    with written_whole(path, overwrite=False) as file:
        file.write(packed)
    return path


def _kaggle(folder: Path | None, subject: int | None, **options: Any) -> Recording:
    """Kaggle wants a login, so this only reads the unpacked download."""
    sessions: dict[int, dict[str, Path]] = {}
    for path in sorted(folder.rglob("Data_S*_Sess*.csv")) if folder else ():
        if match := re.fullmatch(r"Data_S(\d+)_Sess\d+\.csv", path.name):
            sessions.setdefault(int(match[1]), {})[path.name] = path
    labels = next(folder.rglob("TrainLabels.csv"), None) if folder else None
    if not sessions or not labels:
        raise InputError(
            "download and unpack kaggle.com/c/inria-bci-challenge, and name with --folder the folder "
            "that holds TrainLabels.csv and train/Data_S02_Sess01.csv"
        )
    listed = set(map(int, re.findall(rb"S(\d+)_Sess", labels.read_bytes())))
    known = sorted(listed & set(sessions))
    subject = known[0] if subject is None and known else subject
    if subject not in known:
        raise InputError(f"{folder} has signals and labels of the subjects {known}, not of {subject}")
    usual: dict[str, Any] = {
        "paradigm": "ern",
        "labels": labels,
        "events": "0=error,1=correct",
        "source": f"BCI Challenge at NER 2015 (Perrin et al. 2012), from Kaggle; subject {subject}",
    }
    return import_recording([path for _, path in sorted(sessions[subject].items())], **usual | options)
