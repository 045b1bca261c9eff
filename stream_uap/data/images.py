"""MNIST-style idx files as a stream: a channel is an image's row, and a sample its column."""

import gzip
import math
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from stream_uap.core.archive import check_size
from stream_uap.core.errors import InputError
from stream_uap.core.recording import Recording, Run, Split
from stream_uap.core.task import Task
from stream_uap.data.markers import Wanted, parse
from stream_uap.data.splits import IN_ORDER, SHARES, runs_over

IMAGES_A_SECOND = 5
Labelled = tuple[np.ndarray, np.ndarray]


def is_idx(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(("ubyte", ".idx", ".idx1", ".idx3"))


def read_idx(path: Path) -> np.ndarray:
    """Labels (n,) or images (n, rows, columns), as bytes."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            magic = file.read(4)
            if magic not in (b"\0\0\x08\x01", b"\0\0\x08\x03"):
                raise InputError(f"{path} is not an idx file of labels or images; if gzipped, name it .gz")
            shape = np.frombuffer(file.read(4 * magic[3]), ">u4", magic[3]).tolist()
            check_size(math.prod(shape), str(path))
            return np.frombuffer(file.read(math.prod(shape) + 1), np.uint8).reshape(shape)
    except InputError:
        raise
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(f"{path} is truncated or damaged ({error}); download it again") from error


def from_idx(
    paths: Sequence[Path], *, events: Wanted | None = None, split: Split | None = None, source: str = ""
) -> Recording:
    """One pair of files is split in order. Of two pairs, t10k tests and the other's last sixth validates."""
    arrays = [(_tests(path), read_idx(path)) for path in paths]
    groups = [[array for tests, array in arrays if tests == wanted] for wanted in (False, True)]
    (images, labels), *test = map(_pair, filter(None, groups))
    if split:
        parts = {split: (images, labels)}
    else:
        cuts = [len(labels) - len(labels) // 6] if test else [round(share * len(labels)) for share in SHARES]
        pieces = zip(np.split(images, cuts), np.split(labels, cuts), strict=True)
        parts = dict(zip(IN_ORDER, [*pieces, *test], strict=True))
    codes = [str(code) for code in np.unique(np.concatenate([part[1] for part in parts.values()]))]
    classes = parse(events or codes, codes)
    names = list(dict.fromkeys(classes.values()))
    index = np.array([names.index(classes[str(code)]) if str(code) in classes else -1 for code in range(256)])
    for name, (images, labels) in parts.items():
        wanted = index[labels] >= 0
        parts[name] = images[wanted], index[labels][wanted]
    return _recording(parts, names, source or paths[0].name)


def labels_beside(path: Path) -> list[Path]:
    """A file of images with its labels, which lie beside it under the like name."""
    name = path.name.replace("images", "labels").replace("idx3", "idx1")
    return list(dict.fromkeys([path, path.with_name(name) if path.with_name(name).is_file() else path]))


def _tests(path: Path) -> bool:
    return "t10k" in path.name.lower() or "test" in path.name.lower()


def _pair(arrays: list[np.ndarray]) -> Labelled:
    arrays.sort(key=lambda array: -array.ndim)
    if [array.ndim for array in arrays] != [3, 1] or len(arrays[0]) != len(arrays[1]):
        raise InputError(
            "idx files come in pairs, images and as many labels, and the test pair has t10k or test in its "
            f"names; got a set of the shapes {', '.join(str(array.shape) for array in arrays)}"
        )
    return arrays[0], arrays[1]


def _recording(parts: Mapping[Split, Labelled], classes: Sequence[str], source: str) -> Recording:
    if len({images.shape[1:] for images, _ in parts.values()}) > 1:
        raise InputError("the training and test images differ in size; use the files of one data set")
    labels = np.concatenate([labels for _, labels in parts.values()])
    rows, columns = next(iter(parts.values()))[0].shape[1:]
    # One blank column after each image makes a looping template of an image's width visit every phase.
    step = columns + 1
    frames = np.zeros((len(labels), step, rows), np.uint8)
    stretches, first = [], 0
    for split, (images, _) in parts.items():
        if not len(images):
            raise InputError(f"there are too few images to fill the {split} split")
        frames[first : first + len(images), :columns] = images.transpose(0, 2, 1)
        stretches.append(Run(split, first * step, (first + len(images)) * step, split))
        first += len(images)
    signal, sfreq = frames.reshape(-1, rows), step * IMAGES_A_SECOND
    ch_names = [f"row{row}" for row in range(rows)]
    task = Task.of("image", ch_names=ch_names, sfreq=sfreq, classes=classes, window=(0.0, columns / sfreq))
    onsets = step * np.arange(len(labels))
    return Recording(task, signal, onsets, labels, runs_over(signal, stretches), source=source, gain=1 / 255)


def subset(recording: Recording, *, train: int, validation: int, test: int) -> Recording:
    """The first images of each split."""
    parts = {}
    for split, count in zip(IN_ORDER, (train, validation, test), strict=True):
        (run,) = recording.runs_of(split)
        trials = recording.trials_in(run)
        columns = recording.onsets[trials][:count, None] + np.arange(recording.task.n_times)
        parts[split] = recording.signal[columns].transpose(0, 2, 1), recording.labels[trials][:count]
    return _recording(parts, recording.task.classes, recording.source)
