"""A recording with planted events comes back with every trial on its sample, or is refused."""

import mne
import numpy as np
import pytest
from scipy.io import savemat

from stream_uap import InputError, import_recording
from tests.data import made
from tests.data.made import NAMES, SFREQ

SECONDS, WINDOW, CASES = 20, 16, 25
UNITS = {"uV": 1, "mV": 1e-3, "V": 1e-6, "counts": 44.7}


class Planted:
    """A session in its true time: which samples were stored, and what else the recorder wrote."""

    def __init__(self, rng, *, whole_seconds=False, gaps=True):
        self.rng, n = rng, SECONDS * SFREQ
        self.signal = rng.normal(0, 10, (n, 3)).round(2)
        self.onsets = 100 + np.cumsum(rng.integers(60, 150, 15))
        self.codes = rng.permutation(np.arange(15) % 2 + 1)
        stored = np.ones(n, bool)
        for start in rng.integers(200, n - 400, rng.integers(3) if gaps else 0):
            start, length = (
                (start // SFREQ * SFREQ, SFREQ) if whole_seconds else (start, rng.integers(1, 100))
            )
            stored[start : start + length] = False
        self.steps = np.flatnonzero(stored)
        self.whole = np.array([stored[at : at + WINDOW].all() for at in self.onsets])
        self.unit = rng.choice(list(UNITS))
        self.eeg = self.signal[self.steps] * UNITS[self.unit]
        # A pulse that began in a gap was never recorded.
        pulses = np.bincount(self.onsets, self.codes * stored[self.onsets], n)
        self.triggers = np.convolve(pulses, np.ones(rng.integers(1, 6)))[self.steps].astype(int)
        self.start = rng.choice([0, 7.5, 4321, 1.7e9])
        self.times = self.start + self.steps / SFREQ

    def columns(self, *axes):
        count, rng = len(self.steps), self.rng
        extra = {
            "Photo": rng.normal(0, 10, count).round(2),
            "Battery": 90 - self.steps // 900,
            "Q": rng.integers(3, 5, count),
        }
        columns = dict(zip(NAMES, self.eeg.T, strict=True))
        columns |= {name: own for name, own in extra.items() if rng.random() < 0.5}
        for axis in axes:
            counter = rng.choice([0, 1, 15]) + self.steps
            columns[axis] = self.times if axis == "time" else counter % rng.choice([256, 10**6])
        return columns

    def with_events(self, folder, columns):
        """Adds a trigger column, or gives the options that name a side-car."""
        how = self.rng.choice(["column", "labels", "onset", "onset_ms", "latency", "clock"])
        if how == "column":
            columns["Marker"] = self.triggers
            return {}
        if how == "labels":
            columns["Marker"] = 9 * np.sign(self.triggers)
            listed = {"trial": np.arange(15), "label": self.codes, "latency": self.rng.random(15)}
            return {"labels": made.csv(folder / "labels.csv", listed)}
        seconds = self.onsets / SFREQ
        if how == "clock" and "time" in columns:
            table = {"timestamp": self.start + seconds}
        else:
            table = (
                {"onset_ms": seconds * 1000}
                if how == "onset_ms"
                else {how.replace("clock", "onset"): seconds}
            )
        return {"triggers": made.csv(folder / "events.tsv", table | {"label": self.codes}, separator="\t")}


def table(rng, folder):
    planted = Planted(rng)
    columns = planted.columns(*[["time"], ["Counter"], ["time", "Counter"]][rng.integers(3)])
    options = planted.with_events(folder, columns) | ({} if "time" in columns else {"sfreq": SFREQ})
    return planted, made.csv(folder / "a.csv", columns, separator=rng.choice(list(",;\t "))), options


def arrays(rng, folder):
    planted = Planted(rng)
    columns = planted.columns(rng.choice(["time", "Counter"]))
    options = planted.with_events(folder, columns)
    found = {"data": np.array(list(columns.values())), "ch_names": list(columns), "fs": SFREQ}
    path = folder / rng.choice(["a.mat", "a.npz"])
    savemat(path, found) if path.suffix == ".mat" else np.savez(path, **found)
    return planted, path, options


def edf(rng, folder):
    planted = Planted(rng, whole_seconds=True)
    planted.eeg = planted.signal[planted.steps]
    marks = [(at / SFREQ, b"%d" % code) for at, code in zip(planted.onsets, planted.codes, strict=True)]
    starts, unit = planted.steps[::SFREQ] / SFREQ, rng.choice(["uV", "mV", ""])
    return planted, made.edf(folder / "a.edf", planted.columns(), marks=marks, starts=starts, unit=unit), {}


def bdf(rng, folder):
    planted = Planted(rng, gaps=False)
    planted.eeg = planted.signal
    status = planted.triggers | rng.choice([0, 0xFF00, 0x1CFF00])
    return planted, made.edf(folder / "a.bdf", planted.columns() | {"Status": status}, step=1e-4), {}


def fif(rng, folder):
    planted = Planted(rng, gaps=False)
    columns = planted.columns("Counter")
    options = planted.with_events(folder, columns)
    info = mne.create_info(
        list(columns),
        SFREQ,
        ["eeg" if name in NAMES else "stim" if name == "Marker" else "misc" for name in columns],
    )
    raw = mne.io.RawArray(np.array(list(columns.values())), info, rng.integers(1000), verbose="error")
    raw.save(folder / "a_raw.fif", overwrite=True, verbose="error")
    return planted, folder / "a_raw.fif", options


def xdf(rng, folder):
    planted = Planted(rng)
    columns = planted.columns(*["Counter"][: rng.integers(2)])
    amplifier = ("amp", "EEG", SFREQ, planted.times, np.column_stack(list(columns.values())), list(columns))
    times = planted.start + planted.onsets / SFREQ
    markers = ("cues", "Markers", rng.choice([0, 10]), times, planted.codes[:, None], ["code"])
    return planted, made.xdf(folder / "a.xdf", amplifier, markers), {}


@pytest.mark.parametrize("write", [table, arrays, edf, bdf, fif, xdf])
def test_every_trial_is_on_its_sample_or_the_file_is_refused(tmp_path, write):
    refused = 0
    for seed in range(CASES):
        planted, path, options = write(np.random.default_rng(seed), tmp_path)
        try:
            recording = import_recording(path, window=(0, WINDOW / SFREQ), **made.OPTIONS | options)
        except InputError as error:
            assert "--" in str(error), seed
            refused += 1
            continue
        found = recording.signal[recording.onsets[:, None] + np.arange(WINDOW)]
        expected = planted.signal[planted.onsets[planted.whole, None] + np.arange(WINDOW)]
        assert found.shape == expected.shape, seed
        np.testing.assert_allclose(
            found / found.std(), expected / expected.std(), atol=0.01, err_msg=f"seed {seed}"
        )
        assert recording.labels.tolist() == (planted.codes[planted.whole] - 1).tolist(), seed
    assert refused <= CASES / 4
