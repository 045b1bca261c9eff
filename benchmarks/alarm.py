"""The canceller's alarm: false alarms on clean recordings, and its delay after a loop starts.

python benchmarks/alarm.py false FILE...
python benchmarks/alarm.py delay RECORDING MODEL
"""

import sys
import warnings

import msgspec
import numpy as np
from scipy import fft

import stream_uap
from stream_uap.core.errors import ResultWarning
from stream_uap.core.jammer import Jammer
from stream_uap.core.paradigms import PARADIGMS
from stream_uap.core.preprocess import Preprocessor
from stream_uap.data.importing.importer import playable
from stream_uap.defences.cancel import recolour
from stream_uap.defences.cancel.stream import Canceller


def false_alarm(recording, paradigm):
    """Whether the alarm sounds if the first third stands in for training data and a trial ends every 2 s."""
    settings = {key: getattr(PARADIGMS[paradigm], key) for key in ("window", "band", "scaling", "clip")}
    band = (settings["band"][0], min(settings["band"][1], 0.4 * recording.task.sfreq))
    task = msgspec.structs.replace(recording.task, paradigm=paradigm, **settings | {"band": band})
    chunks = list(map(Preprocessor(task).push, recording.chunks("all", task.samples(2))))
    stream = np.nan_to_num(np.concatenate([chunk.data for chunk in chunks]))
    n = max(2, len(stream) // 3)
    usual = recolour.covariances(fft.rfft(stream[:n], axis=0), n, task)
    canceller = Canceller(
        task, {"usual_trial": np.zeros((task.n_channels, task.n_times), np.float32), "usual_bands": usual}
    )
    for chunk in chunks:
        canceller.push(chunk)
        if chunk.stop >= task.n_times:
            canceller.clean(stream[chunk.stop - task.n_times : chunk.stop].T, chunk.stop)
    return canceller.first_alarm is not None


def false_alarms(paths):
    files = seconds = alarms = 0
    for path in paths:
        try:
            recording = playable(path, note=lambda text: None)
        except stream_uap.InputError as error:
            print(f"skipped: {error}")
            continue
        if recording.task.sfreq < 100:
            print(f"skipped: {path} is sampled at {recording.task.sfreq:g} Hz")
            continue
        files, seconds = files + 1, seconds + len(recording.signal) / recording.task.sfreq
        for paradigm in ("mi", "p300"):
            if false_alarm(recording, paradigm):
                alarms += 1
                print(f"FALSE ALARM: {path}, preprocessed as {paradigm}")
    print(
        f"{alarms} false alarms in {files} files, {seconds / 60:.0f} minutes, each preprocessed as mi and as p300"
    )


def delays(recording, model):
    recording, model = stream_uap.load_recording(recording), stream_uap.load_model(model)
    task = model.task
    for name, options in (
        ("TLM", {}),
        ("TLM aware of cancel", {"against": "cancel"}),
        ("TLM, raw tap", {"tap": "raw"}),
    ):
        template, found = stream_uap.craft(recording, model, **options), []
        for seed, start in enumerate(range(0, 50, 10)):
            clean, late = Preprocessor(task), Preprocessor(task)
            jammer = Jammer(template, ch_names=task.ch_names, sfreq=task.sfreq, seed=seed)
            canceller = Canceller(task, model.state("cancel"))
            for chunk in recording.chunks("test", task.samples(1)):
                on = chunk.start >= task.samples(start)
                if template.tap == "raw":
                    canceller.push(late.push(jammer.push(chunk) if on else chunk))
                else:
                    twins = clean.push(chunk), jammer.push(chunk)
                    canceller.push(twins[on])
                if canceller.first_alarm:
                    break
            found.append(canceller.first_alarm and round(canceller.first_alarm / task.sfreq - start, 1))
        print(f"{name}: seconds to the alarm for loops that start 0-40 s into the test split: {found}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ResultWarning)
    false_alarms(sys.argv[2:]) if sys.argv[1] == "false" else delays(*sys.argv[2:])
