"""The rigs that latency.py measures ours against, one process for each role: RIG ROLE FOLDER.

`floor` is a bare pylsl relay that decides nothing. `peer` does our job with mne-lsl as it comes and eager
PyTorch. `tuned` is the same with mne-lsl's background threads, which fight over the GIL, made one loop.
All are fed by a bare pylsl sender, which is cheaper than mne-lsl's player and stamps each push.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

from stream_uap import load_model, load_recording, load_template

CHUNK = 10
POLL_SECONDS = 0.001  # mne-lsl's default
EXTRA = {"STI": "stim", "sent": "misc", "ends_trial": "misc"}


def outlet_for(name, task):
    import pylsl

    info = pylsl.StreamInfo(name, "EEG", task.n_channels + len(EXTRA), task.sfreq, pylsl.cf_double64, name)
    info.set_channel_labels([*task.ch_names, *EXTRA])
    info.set_channel_types(["eeg"] * task.n_channels + list(EXTRA.values()))
    info.set_channel_units(["microvolts"] * task.n_channels + ["none"] * len(EXTRA))
    return pylsl.StreamOutlet(info)


def inlet_for(name):
    import pylsl

    inlet = pylsl.StreamInlet(pylsl.resolve_byprop("name", name)[0], as_numpy=True)
    inlet.open_stream()
    return inlet


def report(seconds):
    print(json.dumps({"latency_ms": 1000 * seconds}), flush=True)


def send(folder):
    import pylsl

    recording = load_recording(folder / "bench.rec.npz")
    task = recording.task
    rows = np.column_stack((recording.signal * recording.gain, np.zeros((len(recording.signal), len(EXTRA)))))
    rows[recording.onsets, -3] = 1
    rows[recording.onsets + task.delay + task.n_times - 1, -1] = 1
    outlet = outlet_for("bench-clean", task)
    outlet.wait_for_consumers(60)
    origin = pylsl.local_clock()
    for start in range(0, len(rows), CHUNK):
        due = origin + (start + CHUNK) / task.sfreq
        time.sleep(max(0, due - pylsl.local_clock()))
        rows[start : start + CHUNK, -2] = pylsl.local_clock()
        outlet.push_chunk(rows[start : start + CHUNK], due)


def floor_jam(folder):
    outlet, inlet = (
        outlet_for("bench-jammed", load_template(folder / "bench.npz").task),
        inlet_for("bench-clean"),
    )
    while True:
        rows, stamps = inlet.pull_chunk(60, min_samples=1)
        outlet.push_chunk(rows, stamps[-1])


def floor_classify(folder):
    import pylsl

    inlet = inlet_for("bench-jammed")
    while True:
        rows, _ = inlet.pull_chunk(60, min_samples=1)
        now = pylsl.local_clock()
        for sent in rows[rows[:, -1] > 0, -2]:
            report(now - sent)


def mne_stream(name, task, *, filtered, delay):
    from mne_lsl.stream import StreamLSL

    stream = StreamLSL(bufsize=4, name=name).connect(acquisition_delay=delay, timeout=60)
    return stream.filter(*task.band, picks="eeg") if filtered else stream


def peer_jam(folder, delay):
    template = load_template(folder / "bench.npz")
    task, values, played = template.task, template.values.T, 0
    outlet = outlet_for("bench-jammed", task)

    def relay(data, stamps, info):
        nonlocal played
        rows = data.copy()
        rows[:, : task.n_channels] += values[(played + np.arange(len(rows))) % len(values)]
        played += len(rows)
        outlet.push_chunk(rows, stamps[-1])
        return data, stamps

    # A callback runs inside mne-lsl's own acquisition, which spares a second polling loop.
    stream = mne_stream("bench-clean", task, filtered=True, delay=delay)
    stream.add_callback(relay)
    if delay:
        time.sleep(3600)
    while True:
        stream.acquire()
        time.sleep(POLL_SECONDS)


def peer_classify(folder, delay):
    import pylsl
    import torch
    from mne_lsl.stream import EpochsStream

    from stream_uap.defences.restore import restore

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    model = load_model(folder / "bench.model.npz")
    task, network = model.task, restore(model).network
    lanes = []
    for name in ("bench-clean", "bench-jammed"):
        stream = mne_stream(name, task, filtered=name == "bench-clean", delay=delay)
        epochs = EpochsStream(
            stream,
            8,
            1,
            "STI",
            tmin=task.window[0],
            tmax=task.window[1],
            baseline=None,
            picks=[*task.ch_names, "sent"],
        )
        lanes.append((stream, epochs.connect(acquisition_delay=delay)))
    first_twins = set()
    while True:
        idle = True
        for stream, epochs in lanes:
            if delay is None:
                stream.acquire()
                if stream.n_new_samples:
                    epochs.acquire()
                    stream.get_data(0.01, picks=[0])  # marks the samples as read
            for epoch in epochs.get_data(n_epochs=epochs.n_new_epochs) if epochs.n_new_epochs else ():
                trial, sent = epoch[:-1, : task.n_times], epoch[-1, task.n_times - 1]
                trial = (trial / trial.std(axis=1, keepdims=True).clip(1e-6)).astype(np.float32)
                network.plain_forward(torch.from_numpy(trial)[None]).argmax().item()
                first_twins ^= {sent}
                if sent not in first_twins:
                    report(pylsl.local_clock() - sent)
                idle = False
        if idle:
            time.sleep(POLL_SECONDS)


if __name__ == "__main__":
    rig, role, folder = *sys.argv[1:3], Path(sys.argv[3])
    if role == "replay":
        send(folder)
    elif rig == "floor":
        (floor_jam if role == "jam" else floor_classify)(folder)
    else:
        (peer_jam if role == "jam" else peer_classify)(folder, POLL_SECONDS if rig == "peer" else None)
