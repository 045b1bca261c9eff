"""Other people's programs, for the nodes to read: `senders.py KIND NAME`, in a folder that holds r.rec.npz."""

import os
import sys
import time

import numpy as np

from stream_uap import load_recording

kind, name = sys.argv[1:]
recording = load_recording("r.rec.npz")
task, signal = recording.task, recording.signal


def player():
    """mne-lsl: volts, twice the rate, annotations, and channels that are no EEG."""
    import mne
    from mne_lsl.player import PlayerLSL

    info = mne.create_info([*task.ch_names, "eye"], task.sfreq, ["eeg"] * 3 + ["eog"])
    raw = mne.io.RawArray(1e-6 * np.c_[signal, signal[:, 0]].T, info, verbose="error")
    raw.resample(2 * task.sfreq, verbose="error")
    raw.set_annotations(
        mne.Annotations(recording.onsets / task.sfreq, 0, np.array(task.classes)[recording.labels])
    )
    with PlayerLSL(raw, 16, name=name):
        print("ready", flush=True)
        time.sleep(600)


def plain():
    """pylsl, at five times the speed: uneven chunks, other channels, and markers now early and now late."""
    import pylsl

    info = pylsl.StreamInfo(name, "EEG", 5, task.sfreq, "float32", f"id-{os.getpid()}")
    info.set_channel_labels(["AUX", "c4", "Fp1", "C3.", "CZ"])
    outlet = pylsl.StreamOutlet(info)
    markers = pylsl.StreamOutlet(pylsl.StreamInfo(f"{name.split()[0]}-marks", "Markers", 1, 0, kind, name))
    print("ready", flush=True)
    outlet.wait_for_consumers(600)
    rows, rng, origin, low = signal[:, [0, 2, 0, 0, 1]], np.random.default_rng(0), pylsl.local_clock(), 0
    trials = zip(recording.onsets, recording.labels, strict=True)
    due = [(onset + (5 if at % 2 else -20), onset, label) for at, (onset, label) in enumerate(trials)]
    while low < len(rows):
        high = min(len(rows), low + rng.integers(1, 12))
        outlet.push_chunk(rows[low:high], origin + (high - 1) / task.sfreq)
        while due and due[0][0] < high:
            _, onset, label = due.pop(0)
            markers.push_sample(
                [str(label + 1) if kind == "string" else label + 1], origin + onset / task.sfreq
            )
        time.sleep((high - low) / task.sfreq / 5)
        low = high
    time.sleep(600)


def muse():
    """muse-lsl's habits: Unix time, siblings of one name and id, and a lost packet.

    Its markers are on LSL's clock, and claim a rate. It freezes at the end.
    """
    import pylsl

    def outlet(kind, labels, sfreq):
        info = pylsl.StreamInfo(name, kind, len(labels), sfreq, "float32", "Muse00:55")
        info.set_channel_labels(labels)
        info.set_channel_units("microvolts" if kind == "EEG" else "g")
        return pylsl.StreamOutlet(info)

    outlets = [outlet("ACC", list("XYZ"), 52), outlet("EEG", [*task.ch_names, "Right AUX"], task.sfreq)]
    markers = pylsl.StreamOutlet(pylsl.StreamInfo(f"{name.split()[0]}-marks", "Markers", 1, 10, "int32", "m"))
    print("ready", flush=True)
    outlets[1].wait_for_consumers(600)
    origin, unix = pylsl.local_clock(), time.time() - pylsl.local_clock()
    for onset, label in zip(recording.onsets, recording.labels, strict=True):
        markers.push_sample([label + 1], origin + onset / task.sfreq)
    for low in range(0, len(signal), 12):
        time.sleep(max(0, origin + (low + 12) / task.sfreq - pylsl.local_clock()))
        if np.isfinite(packet := signal[low : low + 12]).all():
            stamps = origin + unix + (low + np.arange(len(packet))) / task.sfreq
            outlets[1].push_chunk(packet[:, [0, 1, 2, 0]], stamps.tolist())
    print(origin + unix, flush=True)
    time.sleep(600)


def speller():
    """A marker stream for the labels and another for the codes, all sent ahead, at five times the speed."""
    import pylsl

    info = pylsl.StreamInfo(name, "EEG", task.n_channels, task.sfreq, "float32", "speller")
    info.set_channel_labels(list(task.ch_names))
    outlet, origin = pylsl.StreamOutlet(info), pylsl.local_clock()
    marks, codes = (
        pylsl.StreamOutlet(pylsl.StreamInfo(f"{name.split()[0]}-{role}", "Markers", 1, 0, "int32", role))
        for role in ("marks", "codes")
    )
    print("ready", flush=True)
    outlet.wait_for_consumers(600)
    for onset, label, code in zip(recording.onsets, recording.labels, recording.speller.codes, strict=True):
        marks.push_sample([1 - label], origin + onset / task.sfreq)
        codes.push_sample([code], origin + onset / task.sfreq)
    for low in range(0, len(signal), 16):
        time.sleep(16 / task.sfreq / 5)
        outlet.push_chunk(signal[low : low + 16], origin + (low + 15) / task.sfreq)
    time.sleep(600)


{"player": player, "muse": muse, "speller": speller}.get(kind, plain)()
