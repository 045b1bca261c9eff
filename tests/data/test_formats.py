import mne
import numpy as np
import pytest
from scipy.io import savemat

from stream_uap import InputError, import_recording, load_recording
from stream_uap.data.importing.importer import playable
from tests.data import made
from tests.data.made import (
    CODES,
    NAMES,
    ONSETS,
    OPTIONS,
    SFREQ,
    SIGNAL,
    TIMES,
    TRIGGERS,
    assert_is_the_original,
)


@pytest.mark.parametrize("name", ["a.edf", "a.set", "a_raw.fif"])
def test_files_that_mne_reads(tmp_path, name):
    path = tmp_path / name
    if name.endswith(".fif"):
        made.raw(first_samp=777).save(path, verbose="error")
    else:
        made.raw().export(path, verbose="error")
    recording = import_recording(path, **OPTIONS)
    assert_is_the_original(recording, atol=0.01)
    assert recording.task.ch_names == tuple(NAMES)


def test_a_unit_that_the_file_already_states_changes_nothing(tmp_path):
    made.raw().export(tmp_path / "a.edf", verbose="error")
    assert_is_the_original(import_recording(tmp_path / "a.edf", unit="µV", **OPTIONS), atol=0.01)


def test_a_stim_channel_and_mnes_event_id():
    info = mne.create_info([*NAMES, "STI 014"], SFREQ, ["eeg"] * 3 + ["stim"])
    held = TRIGGERS + np.roll(TRIGGERS, 1) + np.roll(TRIGGERS, 2)
    raw = mne.io.RawArray(np.vstack((SIGNAL.T * 1e-6, held)), info, first_samp=50, verbose="error")
    recording = import_recording(raw, **OPTIONS | {"events": {"target": 1, "other": 2}})
    assert_is_the_original(recording)
    assert recording.task.classes == ("target", "other")
    with pytest.raises(InputError, match="give the answer away"):
        import_recording(raw, channels="Cz,STI 014", **OPTIONS)


@pytest.mark.parametrize(
    ("arrays", "hints"),
    [
        ({"y": SIGNAL, "trig": TRIGGERS, "fs": SFREQ}, {}),
        ({"EEG": {"data": SIGNAL.T * 1e-6, "srate": SFREQ, "marks": TRIGGERS}}, {}),
        ({"all": np.vstack((SIGNAL.T, TRIGGERS))}, {"sfreq": SFREQ}),
        (
            {"cnt": SIGNAL, "mrk": {"pos": ONSETS + 1, "y": CODES}, "fs": SFREQ},
            {"triggers": "mrk.pos", "labels": "mrk.y"},
        ),
        ({"a": -SIGNAL, "b": SIGNAL, "t": TRIGGERS}, {"signal": "b", "sfreq": SFREQ}),
    ],
)
def test_matlab(tmp_path, arrays, hints):
    savemat(tmp_path / "a.mat", arrays)
    assert_is_the_original(import_recording(tmp_path / "a.mat", **hints, **OPTIONS))


def test_numpy_with_a_description_beside_it(tmp_path):
    np.savez(tmp_path / "a.npz", data=SIGNAL, events=np.column_stack((ONSETS, 0 * ONSETS, CODES)))
    (tmp_path / "a.yml").write_text("acquisition:\n  samplingrate: 128\n  sensors: [Fz, Cz, Pz]\n")
    recording = import_recording(tmp_path / "a.npz", **OPTIONS)
    assert_is_the_original(recording)
    assert recording.task.ch_names == tuple(NAMES)


def test_what_arrays_leave_open_is_asked_for():
    with pytest.raises(InputError, match="--sfreq"):
        import_recording({"y": SIGNAL, "trig": TRIGGERS}, **OPTIONS)
    with pytest.raises(InputError, match="--signal one of a, b"):
        import_recording({"a": SIGNAL, "b": SIGNAL, "trig": TRIGGERS}, sfreq=SFREQ, **OPTIONS)
    with pytest.raises(InputError, match="choose one with --triggers"):
        import_recording({"y": SIGNAL, "a": TRIGGERS, "b": np.roll(TRIGGERS, 9)}, sfreq=SFREQ, **OPTIONS)


@pytest.mark.parametrize("name", ["a.npz", "a.npy"])
def test_nothing_is_unpickled(tmp_path, name):
    (np.savez if name.endswith("z") else np.save)(tmp_path / name, np.array([{}, {}]))
    with pytest.raises(InputError, match="pickled"):
        import_recording(tmp_path / name, **OPTIONS)


def markers(times=TIMES):
    return "cues", "Markers", 0, times[ONSETS], [f"go left, {code}" for code in CODES]


def test_xdf_with_jitter_and_markers_that_hold_commas(tmp_path):
    jittered = TIMES + np.random.default_rng(1).normal(0, 0.004, len(TIMES))
    path = made.xdf(tmp_path / "a.xdf", markers(), ("amp", "EEG", SFREQ, jittered, SIGNAL))
    recording = import_recording(path, **OPTIONS | {"events": "go left, 1=target,go left, 2=other"})
    assert_is_the_original(recording)
    assert recording.task.ch_names == tuple(NAMES)


def test_xdf_with_a_dropped_packet_loses_one_trial_and_shifts_none(tmp_path):
    keep = np.r_[:1000, 1012 : len(SIGNAL)]
    path = made.xdf(tmp_path / "a.xdf", markers(), ("amp", "EEG", SFREQ, TIMES[keep], SIGNAL[keep]))
    recording = import_recording(path, **OPTIONS | {"events": "*1=target,*2=other"})
    assert recording.onsets.tolist() == [onset for onset in ONSETS if onset != 950]
    np.testing.assert_allclose(recording.signal[keep], SIGNAL[keep], atol=1e-3)


def test_xdf_with_two_amplifiers_asks_which(tmp_path):
    path = made.xdf(
        tmp_path / "a.xdf", ("a", "EEG", SFREQ, TIMES, -SIGNAL), ("b", "EEG", SFREQ, TIMES, SIGNAL), markers()
    )
    options = OPTIONS | {"events": "*1=target,*2=other"}
    with pytest.raises(InputError, match="one of a, b"):
        import_recording(path, **options)
    assert_is_the_original(import_recording(path, signal="b", **options))


def epochs(tmin, tmax):
    events = np.column_stack((ONSETS, 0 * ONSETS, CODES))
    return mne.Epochs(
        made.raw(), events, {"target": 1, "other": 2}, tmin, tmax, baseline=None, verbose="error"
    )


def windows(recording):
    return recording.signal[
        recording.onsets[:, None] + recording.task.delay + np.arange(recording.task.n_times)
    ]


@pytest.mark.parametrize("tmin", [-0.25, 0, 0.5])
def test_epochs_keep_their_values_and_their_place_after_the_event(tmp_path, tmin):
    cut = epochs(tmin, tmin + 0.5)
    cut.copy().load_data().save(tmp_path / "a-epo.fif", verbose="error")
    for given in (cut, tmp_path / "a-epo.fif"):
        recording = import_recording(given, paradigm="p300")
        assert recording.task.window[0] == tmin
        np.testing.assert_allclose(
            windows(recording), cut.get_data(verbose="error").transpose(0, 2, 1) * 1e6, atol=1e-3
        )
        assert [recording.task.classes[label] for label in recording.labels_of("all")] == [
            ["target", "other"][code - 1] for code in CODES
        ]
        assert [len(recording.labels_of(split)) for split in ("train", "validation", "test")] == [12, 2, 6]
    assert len(playable(tmp_path / "a-epo.fif").labels_of("test")) == 20
    with pytest.raises(InputError, match="keep --window within"):
        import_recording(cut, window=(tmin, tmin + 1))


def test_epochs_that_overlap_another_split_are_dropped():
    assert len(import_recording(epochs(0, 1.5), paradigm="p300").onsets) == 18


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1), (2, 1, 0)])
def test_an_array_of_epochs_sorted_by_class_has_every_class_in_every_split(axes):
    trials = SIGNAL[ONSETS[:, None] + np.arange(128)]
    found = {"X": trials.transpose(axes), "y": np.repeat([0, 1], 10), "fs": SFREQ}
    recording = import_recording(found, paradigm="mi", window=(0.5, 1.5))
    np.testing.assert_allclose(windows(recording), trials, atol=1e-3)
    assert [np.bincount(recording.labels_of(split)).tolist() for split in ("train", "test")] == [
        [6, 6],
        [3, 3],
    ]


def rows(header, *columns):
    return "\n".join(
        [*filter(None, [header]), *("\t".join(map(str, row)) for row in zip(*columns, strict=True))]
    )


@pytest.mark.parametrize(
    "text",
    [
        rows("onset\tduration\ttrial_type", ONSETS / SFREQ, ["n/a"] * 20, CODES),
        rows("Sample\tLabel", ONSETS, CODES),
        rows("type\tlatency", CODES, ONSETS + 1),
        rows("onset_ms\tcode", ONSETS / SFREQ * 1000, CODES),
        rows("timestamp\tmarker", TIMES[ONSETS], CODES),
        rows("", ONSETS, 0 * ONSETS, CODES),
        rows("", ONSETS / SFREQ, CODES).replace("\t", ";").replace(".", ","),
    ],
    ids=["bids", "samples", "eeglab", "ms", "clock", "mne", "bare"],
)
def test_side_car_onsets(tmp_path, text):
    (tmp_path / "a.csv").write_text(made.table(markers=False))
    (tmp_path / "events.txt").write_text(text)
    assert_is_the_original(import_recording(tmp_path / "a.csv", triggers=tmp_path / "events.txt", **OPTIONS))


@pytest.mark.parametrize("header", ["", "Label"])
@pytest.mark.parametrize("words", [["1", "2"], ["rare one", "common"]])
def test_side_car_labels(tmp_path, header, words):
    found = {"y": SIGNAL, "trig": 7 * (TRIGGERS > 0) + 9 * (np.arange(len(SIGNAL)) == 5), "fs": SFREQ}
    path = tmp_path / "labels.csv"
    path.write_text(rows(header, [words[code - 1] for code in CODES]))
    assert_is_the_original(import_recording(found, labels=path, **OPTIONS | {"events": words}))
    path.write_text(rows(header, CODES[1:]))
    with pytest.raises(InputError, match=r"19 labels.*7 x20"):
        import_recording(found, labels=path, **OPTIONS)


@pytest.mark.parametrize(
    ("head", "row"),
    [
        ("label ", "{}"),
        ("sep=,\nlabel", "{}"),
        ("Oddball report\n\nlabel", "{}"),
        ("label,remarks", "{},checked"),
        ("label,", "{},"),
        ("file,label\nb_FB001,rare\na_FB001 ,rare", "a_FB002,{}"),
    ],
)
def test_side_car_labels_as_people_save_them(tmp_path, head, row):
    made.raw().save(tmp_path / "a.fif", verbose="error")
    words = [["rare", "common"][code - 1] for code in CODES][head.startswith("file") :]
    (tmp_path / "labels.csv").write_text("\n".join([head, *map(row.format, words)]))
    options = OPTIONS | {"events": "rare,common", "labels": tmp_path / "labels.csv"}
    assert_is_the_original(import_recording(tmp_path / "a.fif", **options))


def test_a_missing_label_is_reported(tmp_path):
    (tmp_path / "events.tsv").write_text(rows("sample\tlabel", ONSETS, ["#DIV/0!", "", *CODES[2:]]))
    notes = []
    recording = import_recording(made.raw(), triggers=tmp_path / "events.tsv", note=notes.append, **OPTIONS)
    assert recording.onsets.tolist() == ONSETS[2:].tolist()
    assert "not trials, since their label is missing: '#DIV/0!' x1, 'n/a' x1" in notes


def test_samples_under_the_name_of_seconds_are_refused(tmp_path):
    (tmp_path / "events.tsv").write_text(rows("onset\tlabel", ONSETS, CODES))
    with pytest.raises(InputError, match="outside it; say what they count with --onsets s, ms, samples"):
        import_recording(made.raw(), triggers=tmp_path / "events.tsv", **OPTIONS)


def test_bids_events_are_found_beside_the_file(tmp_path):
    made.raw().set_annotations(None).save(tmp_path / "sub-1_eeg.fif", verbose="error")
    (tmp_path / "sub-1_events.tsv").write_text(
        rows("onset\tduration\ttrial_type", ONSETS / SFREQ, [0] * 20, CODES)
    )
    assert_is_the_original(import_recording(tmp_path / "sub-1_eeg.fif", **OPTIONS))


def test_any_file_is_playable_with_events_or_without(tmp_path):
    (tmp_path / "a.csv").write_text(made.table())
    (tmp_path / "b.csv").write_text(made.table(markers=False))
    playable(tmp_path / "a.csv").save(tmp_path / "a.rec.npz")
    assert_is_the_original(playable(tmp_path / "a.rec.npz"))
    chunks = list(playable(tmp_path / "b.csv").chunks("test"))
    np.testing.assert_allclose(np.concatenate([chunk.data for chunk in chunks]), SIGNAL, atol=1e-3)
    assert not any(chunk.cues for chunk in chunks)


def test_load_recording_points_to_the_importer(tmp_path):
    (tmp_path / "a.csv").write_text(made.table())
    for given in (made.raw(), tmp_path / "a.csv"):
        with pytest.raises(InputError, match=r"stream_uap\.import_recording"):
            load_recording(given)
