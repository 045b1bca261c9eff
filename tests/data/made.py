"""A small recording with known contents, and writers that save it in each format."""

import gzip
import socket
import struct
from datetime import UTC, datetime

import mne
import numpy as np

from stream_uap import import_recording

SFREQ = 128
NAMES = ["Fz", "Cz", "Pz"]
ONSETS = 200 + 150 * np.arange(20)
CODES = np.tile([1, 2, 2, 1, 2], 4)
SIGNAL = np.random.default_rng(0).normal(0, 10, (3456, 3)).round(2)
TRIGGERS = np.bincount(ONSETS, CODES, len(SIGNAL)).astype(int)
STEPS = np.arange(len(SIGNAL))
TIMES = 1000 + STEPS / SFREQ
EEG = dict(zip(NAMES, SIGNAL.T, strict=True))
OPTIONS = {"paradigm": "p300", "events": "1=target,2=other", "split": "test"}


def imported(files, **options):
    return import_recording(files, **OPTIONS | options)


def raw(signal=SIGNAL, *, first_samp=0):
    info = mne.create_info(NAMES, SFREQ, "eeg")
    made = mne.io.RawArray(signal.T * 1e-6, info, first_samp=first_samp, verbose="error")
    return made.set_annotations(mne.Annotations(ONSETS / SFREQ, 0, CODES.astype(str)))


def table(keep=slice(None), *, markers=True):
    rows = np.column_stack((TIMES, SIGNAL, TRIGGERS))[keep]
    lines = [f"{t:.4f},{a},{b},{c}" + f",{code:.0f}" * markers for t, a, b, c, code in rows]
    return "\n".join(["timestamps,Fz,Cz,Pz" + ",Marker" * markers, *lines]) + "\n"


def xdf(path, *streams, recorded_at=None):
    """Each stream is (name, type, rate, stamps, values[, labels]), of strings or of floats named NAMES.

    recorded_at: (Unix time, LSL's) at which LabRecorder began it on this machine, and then measured noisy offsets.
    """

    def chunk(tag, body):
        return b"\x04" + struct.pack("<IH", len(body) + 2, tag) + body

    date = origin = ""
    if recorded_at:
        date = f"<datetime>{datetime.fromtimestamp(int(recorded_at[0]), UTC):%Y-%m-%dT%H:%M:%S%z}</datetime>"
        origin = f"<hostname>{socket.gethostname()}</hostname><created_at>{recorded_at[1]}</created_at>"
    parts = [b"XDF:", chunk(1, f"<info><version>1.0</version>{date}</info>".encode())]
    for number, (name, kind, sfreq, stamps, values, *named) in enumerate(streams, 1):
        labels = named[0] if named else NAMES
        text = isinstance(values[0], str)
        channels = "".join(
            f"<channel><label>{label}</label><unit>microvolts</unit></channel>" for label in labels
        )
        header = (
            f"<info><name>{name}</name>{origin}<type>{kind}</type><nominal_srate>{sfreq}</nominal_srate>"
            f"<channel_count>{1 if text else len(labels)}</channel_count>"
            f"<channel_format>{'string' if text else 'double64'}</channel_format>"
            f"<desc>{'' if text else f'<channels>{channels}</channels>'}</desc></info>"
        )
        cells = [
            bytes([1, len(v.encode())]) + v.encode() if text else v.astype("<f8").tobytes() for v in values
        ]
        rows = b"".join(b"\x08" + struct.pack("<d", t) + cell for t, cell in zip(stamps, cells, strict=True))
        own = struct.pack("<I", number)
        parts += [
            chunk(2, own + header.encode()),
            chunk(3, own + b"\x04" + struct.pack("<I", len(stamps)) + rows),
        ]
        for late in (5, 10, 15) if recorded_at else ():
            parts.append(chunk(4, own + struct.pack("<dd", recorded_at[1] + late, number * late * 1e-7)))
    path.write_bytes(b"".join(parts))
    return path


def edf(path, columns, *, marks=(), starts=None, unit="uV", step=0.01):
    """EDF, or BDF by the suffix. `marks` are (seconds, bytes), and `starts` each second's time, for EDF+D."""
    bdf, seconds = path.suffix == ".bdf", len(next(iter(columns.values()))) // SFREQ
    width, plus = (3 if bdf else 2), bool(marks) or starts is not None
    most = 2 ** (8 * width - 1) - 1
    steps = {name: step if np.any(values % 1) else 1 for name, values in columns.items()}
    signals = [
        (name, "", unit, f"{-most * own:.8g}"[:8], f"{most * own:.8g}"[:8], -most, most, "", SFREQ, "")
        for name, own in steps.items()
    ]
    if plus:
        signals.append(("EDF Annotations", "", "", -1, 1, -32768, 32767, "", 64, ""))
    form = "" if not plus else "EDF+C" if starts is None else "EDF+D"
    cells = [("0", 8), ("", 160), ("01.01.20", 8), ("00.00.00", 8), (256 * (1 + len(signals)), 8), (form, 44)]
    cells += [(seconds, 8), (1, 8), (len(signals), 4)]
    sizes = (16, 80, 8, 8, 8, 8, 8, 80, 8, 32)
    cells += [(signal[at], size) for at, size in enumerate(sizes) for signal in signals]
    parts = ["".join(str(value).ljust(size) for value, size in cells).encode()]
    for second, start in enumerate(range(seconds) if starts is None else starts):
        for name, values in columns.items():
            whole = np.rint(values[second * SFREQ :][:SFREQ] / steps[name]).astype("<i4")
            parts.append(whole.view("u1").reshape(-1, 4)[:, :width].tobytes())
        own = [b"+%.7f\x14%s\x14\0" % mark for mark in marks if start <= mark[0] < start + 1]
        parts.append(b"".join([b"+%.7f\x14\x14\0" % start, *own]).ljust(128, b"\0") if plus else b"")
    path.write_bytes(b"".join(parts))
    return path


def csv(path, columns, *, above="", separator=","):
    """A dict of columns by title, or a list of them for a table without a header."""
    header = [] if isinstance(columns, list) else [separator.join(columns)]
    values = columns if isinstance(columns, list) else columns.values()
    rows = (
        separator.join(map(str, row))
        for row in zip(*(np.asarray(own).tolist() for own in values), strict=True)
    )
    path.write_text(above + "\n".join([*header, *rows]) + "\n")
    return path


def idx(path, array):
    data = (
        bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.astype("u1").tobytes()
    )
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def assert_is_the_original(recording, *, atol=1e-3):
    np.testing.assert_allclose(recording.signal[: len(SIGNAL)], SIGNAL, atol=atol)
    assert recording.onsets.tolist() == ONSETS.tolist()
    assert recording.labels.tolist() == (CODES - 1).tolist()
    assert recording.task.sfreq == SFREQ
