"""The real recordings that the benchmarks share.

    python benchmarks/reference.py DATA FOLDER

writes them to FOLDER from the public files in DATA (see docs/development.md).
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

MI = "mi-1"
P300 = [f"p300-{subject}" for subject in (1, 2, 3, 4)]
WEAK_MI = [f"left-right-{subject}" for subject in (3, 4, 5)]
IV_2B = [f"2b-{subject}" for subject in (1, 4, 6, 7, 8)]
SSVEP = [f"ssvep-{subject}" for subject in range(1, 9)]


def main(data, folder):
    from stream_uap.data.datasets import physionet
    from stream_uap.data.importing.importer import import_recording

    folder.mkdir(exist_ok=True)
    recordings = {MI: physionet.reference_task(folder=data)}
    recordings |= {name: physionet.load(int(name[-1]), physionet.LEFT_RIGHT, folder=data) for name in WEAK_MI}
    for name, recording in recordings.items():
        # PhysioNet holds whole microvolts, which take a quarter of the space as integers.
        whole = np.rint(recording.signal * recording.gain).astype(np.int16)
        replace(recording, signal=whole, gain=1.0).save(folder / f"{name}.rec.npz", overwrite=True)
    for name in P300:
        path = data / "p300_gtec" / f"S{name[-1]}.mat"
        options = {"signal": "y", "triggers": "trig", "sfreq": 250, "events": "1=target,-1=other"}
        recording = import_recording(path, paradigm="p300", unit="uV", scaling=10, **options)
        recording.save(folder / f"{name}.rec.npz", overwrite=True)
    for name in IV_2B:
        recording = import_recording(
            sorted((data / "mi_bciiv2b").glob(f"B0{name[-1]}0*.mat")),
            paradigm="mi",
            events="1=left,2=right",
            sfreq=250,
            names="C3,Cz,C4",
            resample=125,
            split="train,train,validation,test,test",
            source="BCI Competition IV 2b (Leeb, Brunner, Müller-Putz, Schlögl, Pfurtscheller), a band-passed copy",
        )
        recording.save(folder / f"{name}.rec.npz", overwrite=True)
    for name in SSVEP:
        recording = import_recording(
            sorted((data / "ssvep_exo" / f"subject0{name[-1]}").glob("*_raw.fif")),
            paradigm="ssvep",
            events="2=13,4=17,3=21",
            split="train,test",
            source="SSVEP exoskeleton set (Kalunga, Chevallier, Barthélemy and others), CC0",
        )
        recording.save(folder / f"{name}.rec.npz", overwrite=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
