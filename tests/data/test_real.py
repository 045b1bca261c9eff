"""The public recordings and format samples, against MNE and pyxdf."""

import json
import shlex
from pathlib import Path

import mne
import numpy as np
import pytest
import pyxdf

from stream_uap import import_recording
from stream_uap.data.datasets import physionet, public
from stream_uap.data.importing.importer import playable
from stream_uap.data.splits import IN_ORDER

FILES = {
    "MNE-eegbci-data/**/S001R06.edf": (160, 30),
    "p300_gtec/S1.mat": (250, 1200),
    "p300_bi2012/*.npz": (128, 768),
    "p300_muse/*45_13.csv": (256, 197),
    "formats/bdf/test.bdf": (256, 40),
    "formats/bdf/test_bdf_stim_channel.bdf": (500, 9),
    "formats/brainvision/testbva.vhdr": (200, 16),
    "formats/brainvision/test_NO.vhdr": (5000, 0),
    "formats/eeglab/test_raw.set": (128, 154),
    "formats/fif/*.fif": (5000, 0),
    "formats/gdf/*.gdf": (150, 0),
    "formats/openbci/*": (250, 0),
    "formats/muse/*": (pytest.approx(1, abs=0.02), 0),
    "formats/xdf/*MISwitch*": (256, 83 + 556),
    "formats/xdf/*P300*": (256, 40 + 34),
    "formats/xdf/test.xdf": (1000, 0),
    "formats/xdf/minimal.xdf": (10, 9),
    "formats/xdf/clock_resets.xdf": (100, 175),
    "formats/xdf/empty_streams.xdf": (1, 1),
}


def counts(recording):
    return [len(recording.labels_of(split)) for split in IN_ORDER]


@pytest.mark.parametrize("pattern", FILES)
def test_every_file_opens_and_plays(cli, real_data, pattern):
    (path,) = real_data.glob(pattern)
    facts = json.loads(cli("info", path, "--json")[1])
    assert (facts["sfreq"], sum(facts["events"].values())) == FILES[pattern]
    recording = playable(path)
    played = sum(len(chunk.data) for chunk in recording.chunks("test"))
    assert played / recording.task.sfreq == pytest.approx(facts["seconds"], abs=0.01)


@pytest.mark.parametrize(
    "pattern",
    [
        name
        for name, (_, n) in FILES.items()
        if n and name.endswith(("df", "vhdr", "set")) and "xdf" not in name
    ],
)
def test_signal_and_onsets_agree_with_mne(real_data, pattern):
    (path,) = real_data.glob(pattern)
    raw = mne.io.read_raw(path, verbose="error").rename_channels(lambda name: name.strip("."))
    events = (
        mne.find_events(raw, verbose="error")
        if "stim" in raw
        else mne.events_from_annotations(raw, verbose="error")[0]
    )
    recording = import_recording(path, paradigm="p300", events="*=any", window=(0, 0.02), split="test")
    np.testing.assert_allclose(
        recording.signal, raw.get_data(list(recording.task.ch_names)).T * 1e6, rtol=1e-6
    )
    assert recording.onsets.tolist() == events[:, 0].tolist()


def test_signal_and_onsets_agree_with_pyxdf(real_data):
    (path,) = real_data.glob("formats/xdf/*MISwitch*")
    eeg, markers, _ = pyxdf.load_xdf(path)[0]
    recording = import_recording(path, paradigm="mi", events="switch,3,0,2=a,switch,3,1,2=b", split="test")
    times = markers["time_stamps"][
        np.isin(np.ravel(markers["time_series"]), ["switch,3,0,2", "switch,3,1,2"])
    ]
    assert np.array_equal(recording.signal, eeg["time_series"])
    np.testing.assert_allclose(eeg["time_stamps"][recording.onsets], times, rtol=0, atol=0.51 / 256)


def test_the_reference_tasks(real_data, monkeypatch):
    monkeypatch.setenv("MNE_DATA", str(real_data))
    mi = physionet.reference_task()
    assert (counts(mi), mi.task.classes, mi.span, mi.task.n_channels) == (
        [45, 15, 30],
        ("fists", "feet"),
        (0.5, 4),
        22,
    )
    p300 = import_recording(real_data / "p300_gtec/S1.mat", events="-1=other,1=target")
    assert (counts(p300), p300.task.paradigm) == ([720, 109, 360], "p300")


def test_a_speller_with_a_value_for_each_sample(real_data):
    options = {"triggers": "Flashing", "labels": "StimulusType", "events": "1,0", "split": "test"}
    recording = import_recording(real_data / "p300_bcic2_iib/AAS010R01.mat", sfreq=240, **options)
    assert (len(recording.signal), np.bincount(recording.labels).tolist()) == (26328, [90, 450])


def test_the_command_that_info_suggests_for_a_speller_spells_its_word(real_data, cli):
    suggestion = cli("info", real_data / "p300_bcic2_iib/AAS010R01.mat", "--sfreq", 240)[2]
    code, out, _ = cli(*shlex.split(suggestion.partition("stream-uap ")[2]), "--json")
    assert (code, "".join(json.loads(out)["speller"]["meant"].values())) == (0, "CAT")


@pytest.mark.parametrize("name", ["mnist", "fashion-mnist"])
def test_the_image_sets_match_their_digests(real_data, name):
    folder = real_data / name if name == "mnist" else Path("/usr/share/datasets", name)
    if not folder.is_dir():
        pytest.skip("needs Debian's package dataset-fashion-mnist")
    recording = public.fetch(name, folder=folder, mirror="file:///nowhere")
    assert counts(recording) == [50_000, 10_000, 10_000]
