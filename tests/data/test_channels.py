"""Only EEG is trained on, and the files that people have open."""

import json

import mne
import numpy as np
import pybv
import pytest
from scipy.io import savemat

from stream_uap import InputError
from stream_uap.data.channels import kinds_of
from tests.data import made
from tests.data.made import (
    CODES,
    EEG,
    NAMES,
    ONSETS,
    SFREQ,
    SIGNAL,
    STEPS,
    TIMES,
    TRIGGERS,
    assert_is_the_original,
    imported,
)

NOISE = np.random.default_rng(1).normal(0, 10, len(SIGNAL)).round(2)
MARKS = [(at / SFREQ, b"%d" % code) for at, code in zip(ONSETS, CODES, strict=True)]
HEADSET = {"COUNTER": STEPS % 128, "INTERPOLATED": 0 * STEPS, **EEG, "RAW_CQ": np.rint(NOISE) + 500}
HEADSET |= {"CQ_Fz": 1 + STEPS // 500 % 4, "MarkerValueInt": TRIGGERS, "MARKER_HARDWARE": 0 * STEPS}


@pytest.mark.parametrize(
    ("eeg", "others"),
    [
        (
            "Fc5.,T7,FCC3h,Fpz,Iz,PPO9h,AFF1,TP10,FT9,Oz",
            "Photo,Heart_Rate,sec,Frame,Elapsed Time,TRG,EXG1,Ch9",
        ),
        (
            "EEG C3-Ref,Cz,EEG Fp1-A2,RAW_TP9,EEG.AF3,EEG 007,EEG-0",
            "SaO2 X9,POL DC01,CQ.AF3,Alpha_TP9,EEG.Battery",
        ),
        ("A1,B32,C3,H7,E128", "GSR1,Erg1,Status"),
        ("ch1,ch2,ch3,Cz", "Photo"),
        ("EXG Channel 0,left ear", "Accel Channel 0,Sample Index,Marker Channel,EOG"),
    ],
)
def test_names_as_evidence(eeg, others):
    names = [*eeg.split(","), *others.split(",")]
    assert [name for name, kind in zip(names, kinds_of(names), strict=True) if kind == "eeg"] == eeg.split(
        ","
    )


def test_a_headsets_edf(tmp_path):
    assert_is_the_original(imported(made.edf(tmp_path / "a.edf", HEADSET)), atol=0.01)


def test_a_headsets_table_at_its_stated_rate(tmp_path):
    columns = {"Timestamp": 1.6e9 + STEPS / 127.1} | {f"EEG.{name}": own for name, own in HEADSET.items()}
    columns |= {"POW.Fz.Alpha": np.where(STEPS % 16, "", NOISE.astype(str)), "MarkerType": np.sign(TRIGGERS)}
    path = made.csv(tmp_path / "a.csv", columns, above="title:x, sampling rate:eeg_128;mot_64, version:2\n")
    assert_is_the_original(imported(path, triggers="EEG.MarkerValueInt"))


def test_a_headsets_xdf(tmp_path):
    columns = {"Timestamp": 1.7e9 + TIMES, "Counter": STEPS % 128, "Interpolate": STEPS % 997 == 0, **EEG}
    rows = np.column_stack((1.7e9 + ONSETS, CODES, 1.7e9 + ONSETS))
    amplifier = ("amp", "EEG", SFREQ, TIMES, np.column_stack(list(columns.values())), list(columns))
    markers = ("cues", "Markers", 0, TIMES[ONSETS], rows, ["MarkerTime", "MarkerValue", "CurrentTime"])
    assert_is_the_original(imported(made.xdf(tmp_path / "a.xdf", amplifier, markers)))


def test_edf_labels_that_state_a_type_and_a_note_in_latin_1(tmp_path):
    columns = dict(zip(["EEG Fz-Ref", "Cz", "EEG Pz-Ref"], SIGNAL.T, strict=True)) | {"SaO2 X9": NOISE}
    path = made.edf(tmp_path / "a.edf", columns, marks=[(0.5, b"d\xe9but"), (0.7, "fini à".encode()), *MARKS])
    assert_is_the_original(imported(path), atol=0.01)
    assert len(imported(path, events="fini à").onsets) == 1


def brainvision(folder, name):
    data, events = np.column_stack((SIGNAL, NOISE, -NOISE)).T * 1e-6, np.column_stack((ONSETS, CODES))
    names = [*NAMES, "C4", "A1"]
    pybv.write_brainvision(
        data=data, sfreq=SFREQ, ch_names=names, fname_base=name, folder_out=folder, events=events
    )
    return folder / f"{name}.vhdr"


def test_bids_states_the_types_and_the_bad_channels(tmp_path):
    columns = {
        "name": [*NAMES, "C4", "A1"],
        "type": ["EEG"] * 4 + ["HEOG"],
        "status": ["good"] * 3 + ["bad", "n/a"],
    }
    made.csv(tmp_path / "sub-1_channels.tsv", columns, separator="\t")
    assert_is_the_original(imported(brainvision(tmp_path, "sub-1_eeg"), events="S1,S2"))


def test_renamed_brainvision_files(tmp_path):
    brainvision(tmp_path, "old")
    for path in list(tmp_path.iterdir()):
        path.rename(path.with_stem("new"))
    with pytest.raises(InputError, match=r"names other files.*old\.eeg"):
        imported(tmp_path / "new.vhdr", events="S1,S2")


def test_a_table_without_a_header(tmp_path):
    columns = [STEPS % 256, *SIGNAL.T, 0 * STEPS + 192, 1.7e9 + TIMES, TRIGGERS]
    assert_is_the_original(imported(made.csv(tmp_path / "a.csv", columns, separator="\t")))
    path = made.csv(tmp_path / "a.csv", [*columns, NOISE / 1000, -NOISE / 800], separator="\t")
    with pytest.raises(InputError, match=r"ch2,ch3,ch4 are \d+ times larger than ch8,ch9.*--channels"):
        imported(path)
    assert_is_the_original(imported(path, channels="ch2,ch3,ch4"))


def test_what_counts_or_takes_few_values_is_not_eeg_whatever_its_name():
    names, data = [*NAMES, "C3", "C4", "TRG"], np.column_stack((SIGNAL, STEPS, np.sign(NOISE), 0 * STEPS))
    assert_is_the_original(imported({"x": data, "ch_names": names, "trig": TRIGGERS, "fs": SFREQ}))


def test_bci2000(tmp_path):
    body = "[ State Vector Definition ]\r\nStimulusCode 16 0 0 0\r\n[ Parameter Definition ]\r\n"
    body += f"Source int SamplingRate= {SFREQ}\r\n\r\n"
    head = "BCI2000V= 1.1 HeaderLen= {:04} SourceCh= 3 StatevectorLen= 2 DataFormat= int16\r\n" + body
    rows = np.rint(np.column_stack((SIGNAL, TRIGGERS))).astype("<i2")
    (tmp_path / "a.dat").write_bytes(head.format(len(head.format(0))).encode() + rows.tobytes())
    assert_is_the_original(imported(tmp_path / "a.dat"), atol=0.5)


def windows(recording):
    return recording.signal[
        recording.onsets[:, None] + recording.task.delay + np.arange(recording.task.n_times)
    ]


def test_a_fieldtrip_structure(tmp_path):
    trials, cells = SIGNAL[ONSETS[:, None] + np.arange(-32, 96)], np.empty((2, 20), object)
    for at, trial in enumerate(trials):
        cells[:, at] = trial.T, np.arange(-32, 96) / SFREQ
    fields = {"trial": cells[0], "time": cells[1], "trialinfo": CODES[:, None] * 1.0, "fsample": SFREQ}
    savemat(tmp_path / "a.mat", {"data": fields | {"label": np.array(NAMES, object)}})
    recording = imported(tmp_path / "a.mat")
    np.testing.assert_allclose(windows(recording), trials, atol=1e-3)
    assert (recording.task.window, recording.task.ch_names) == ((-0.25, 0.75), tuple(NAMES))
    assert recording.labels.tolist() == (CODES - 1).tolist()


def test_epochs_with_more_channels_than_samples():
    data = np.random.default_rng(0).normal(0, 10, (20, 64, 50))
    found = {"X": data, "y": CODES, "fs": SFREQ}
    recording = imported(found | {"ch_names": [f"E{row}" for row in range(64)]})
    np.testing.assert_allclose(windows(recording), data.mT, atol=1e-3)
    with pytest.raises(InputError, match="or the reverse; list the channels with --names"):
        imported(found)


def test_matlab_7_3(tmp_path):
    import h5py

    with h5py.File(path := tmp_path / "a.mat", "w", userblock_size=512) as file:
        for name, values in {"y": SIGNAL, "trig": TRIGGERS[:, None], "fs": [[SFREQ]]}.items():
            file.create_dataset(name, data=np.array(values, float).T).attrs["MATLAB_class"] = np.bytes_(
                "double"
            )
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert_is_the_original(imported(path))


def test_what_mne_needs_for_ordinary_files_comes_with_a_plain_install(pytestconfig):
    required = (pytestconfig.rootpath / "pyproject.toml").read_text().partition("optional-dependencies")[0]
    assert all(f'"{name}>' in required for name in ("pymatreader", "defusedxml"))


def test_a_description_of_nested_aliases_is_refused(tmp_path):
    np.savez(tmp_path / "a.npz", y=SIGNAL)
    lines = [f"a{at}: &a{at} [{', '.join([f'*a{at - 1}'] * 9)}]" for at in range(1, 12)]
    (tmp_path / "a.yml").write_text("\n".join(["a0: &a0 [x]", *lines]))
    with pytest.raises(InputError, match="aliases"):
        imported(tmp_path / "a.npz")


def test_info_suggests_no_nonsense(cli, tmp_path):
    states = {"Flashing": np.sign(TRIGGERS), "StimulusType": TRIGGERS == 1, "Phase": 1 + STEPS // 300 % 3}
    savemat(tmp_path / "a.mat", {"signal": SIGNAL, "fs": SFREQ, **states})
    suggested = json.loads(cli("info", "a.mat", "--json")[1])["suggested"]
    assert (suggested["triggers"], suggested["events"]) == ("NAME", "CODE=CLASS")
    cues = ["Trial Started", "ssvep,12", "Trial Started", "ssvep,15"] * 2
    markers = ("cues", "Markers", 0, TIMES[::432], cues)
    made.xdf(tmp_path / "a.xdf", markers, ("amp", "EEG", SFREQ, TIMES, SIGNAL))
    suggested = json.loads(cli("info", "a.xdf", "--json")[1])["suggested"]
    assert suggested["paradigm"] in ("NAME", "ssvep") and "Trial" not in suggested["events"]
    raw = made.raw().set_annotations(mne.Annotations([2, 8, 14, 20], 0, ["1", "2"] * 2))
    raw.rename_channels(dict(zip(NAMES, ["O1", "Oz", "POz"], strict=True))).save(
        tmp_path / "b_raw.fif", verbose="error"
    )
    assert json.loads(cli("info", "b_raw.fif", "--json")[1])["suggested"]["paradigm"] != "mi"
