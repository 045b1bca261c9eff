"""A small recording with known contents, and writers that save it in each format."""

import gzip
import struct

import mne
import numpy as np

SFREQ = 128
NAMES = ["Fz", "Cz", "Pz"]
ONSETS = 200 + 150 * np.arange(20)
CODES = np.tile([1, 2, 2, 1, 2], 4)
SIGNAL = np.random.default_rng(0).normal(0, 10, (3400, 3)).round(2)
TRIGGERS = np.bincount(ONSETS, CODES, len(SIGNAL)).astype(int)
TIMES = 1000 + np.arange(len(SIGNAL)) / SFREQ
OPTIONS = {"paradigm": "p300", "events": "1=target,2=other", "split": "test"}


def raw(signal=SIGNAL, *, first_samp=0):
    info = mne.create_info(NAMES, SFREQ, "eeg")
    made = mne.io.RawArray(signal.T * 1e-6, info, first_samp=first_samp, verbose="error")
    return made.set_annotations(mne.Annotations(ONSETS / SFREQ, 0, CODES.astype(str)))


def table(keep=slice(None), *, markers=True):
    rows = np.column_stack((TIMES, SIGNAL, TRIGGERS))[keep]
    lines = [f"{t:.4f},{a},{b},{c}" + f",{code:.0f}" * markers for t, a, b, c, code in rows]
    return "\n".join(["timestamps,Fz,Cz,Pz" + ",Marker" * markers, *lines]) + "\n"


def xdf(path, *streams):
    """Each stream is (name, type, rate, stamps, values), of strings or of floats named NAMES."""

    def chunk(tag, body):
        return b"\x04" + struct.pack("<IH", len(body) + 2, tag) + body

    parts = [b"XDF:", chunk(1, b"<info><version>1.0</version></info>")]
    for number, (name, kind, sfreq, stamps, values) in enumerate(streams, 1):
        text = isinstance(values[0], str)
        channels = "".join(
            f"<channel><label>{label}</label><unit>microvolts</unit></channel>" for label in NAMES
        )
        header = (
            f"<info><name>{name}</name><type>{kind}</type><nominal_srate>{sfreq}</nominal_srate>"
            f"<channel_count>{1 if text else len(NAMES)}</channel_count>"
            f"<channel_format>{'string' if text else 'float32'}</channel_format>"
            f"<desc>{'' if text else f'<channels>{channels}</channels>'}</desc></info>"
        )
        cells = [
            bytes([1, len(v.encode())]) + v.encode() if text else v.astype("<f4").tobytes() for v in values
        ]
        rows = b"".join(b"\x08" + struct.pack("<d", t) + cell for t, cell in zip(stamps, cells, strict=True))
        own = struct.pack("<I", number)
        parts += [
            chunk(2, own + header.encode()),
            chunk(3, own + b"\x04" + struct.pack("<I", len(stamps)) + rows),
        ]
    path.write_bytes(b"".join(parts))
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
