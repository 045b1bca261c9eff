"""What a file hides at first sight: keys among its codes, repeats, gaps, the order of its labels, other inputs."""

import mne
import numpy as np
import pandas as pd
import pytest
from scipy.signal import resample_poly

from stream_uap import InputError
from stream_uap.data.markers import Events
from stream_uap.data.readers import layout
from tests.data import made
from tests.data.made import (
    CODES,
    EEG,
    ONSETS,
    SFREQ,
    SIGNAL,
    STEPS,
    TIMES,
    TRIGGERS,
    assert_is_the_original,
    imported,
)

PULSES = np.convolve(TRIGGERS, np.ones(8, int))[STEPS]
LATCHED = np.r_[0, CODES][np.cumsum(TRIGGERS > 0)]
NOISE = np.random.default_rng(1).normal(0, 1, (len(SIGNAL), 3))


def with_trigger(values, **options):
    return imported({"x": SIGNAL, "trig": values, "fs": SFREQ}, **options)


def assert_on_their_samples(recording, trials=slice(None)):
    np.testing.assert_allclose(recording.signal[recording.onsets], SIGNAL[ONSETS[trials]], atol=0.01)
    assert recording.labels.tolist() == (CODES[trials] - 1).tolist()


@pytest.mark.parametrize("seed", range(12))
def test_keys_that_are_held_on_lower_lines(seed):
    rng, values = np.random.default_rng(seed), PULSES.copy()
    for start in rng.integers(0, len(values), 12):
        values[start : start + rng.integers(10, 200)] |= rng.choice([4, 16, 128])
    assert_is_the_original(with_trigger(values))


@pytest.mark.parametrize(
    ("levels", "codes"),
    [
        ([0, 2, 0, 1, 3, 0, 1, 3, 0, 2, 0], "2 1 3 1 3 2"),
        ([0, 2, 3, 2, 1, 2, 1, 3, 2, 3, 1], "2 3 2 1 2 1 3 2 3 1"),
        ([0, 1, 0, 8, 9, 8, 0, 9, 0, 255, 0], "1 8 1 9 255"),
        ([0, 8, 0, 1, 9, 1, 0, 3, 11, 3, 0], "8 1 8 3 11"),
    ],
    ids=["a cue after a fixation", "latched", "codes on the key's line", "a key within codes"],
)
def test_lines_that_switch_together_are_one_code(levels, codes):
    assert " ".join(Events.of_channel(np.repeat(levels, 10)).codes) == codes


@pytest.mark.parametrize("words", [False, True])
def test_repeats_of_a_latched_code_at_an_even_pace(tmp_path, words):
    labels, notes = np.array(["", "a", "b"])[LATCHED] if words else LATCHED, []
    path = made.csv(tmp_path / "a.csv", {"time": TIMES} | EEG | {"Label": labels})
    events = "a,b" if words else "1,2"
    assert_is_the_original(imported(path, events=events, onsets="last=1", note=notes.append))
    assert "4 repeat(s) were added" in notes[0]


def latched(codes, tail):
    """A file whose last code stays for `tail` samples after its last trial."""
    trig = np.r_[np.zeros(200), np.repeat(codes, 150), np.full(tail, codes[-1])]
    return {"x": SIGNAL[: len(trig)], "trig": trig, "fs": SFREQ}


@pytest.mark.parametrize(
    ("codes", "tail"),
    [([1, 2, 2, 1, 2, 1, 1, 1], 70), ([1, 2, 1, 2, 1, 2, 2, 2], 0), ([2, 2, 2, 2, 2, 1, 2, 2, 2], 500)],
    ids=["a tail", "no repeat before", "a long tail"],
)
def test_a_last_stretch_that_may_hide_repeats_is_asked_about(codes, tail):
    with pytest.raises(InputError, match=r"holds its last code for [\d.]+ trials.*--onsets last=N"):
        imported(latched(codes, tail))
    recording = imported(latched(codes, tail), onsets="last=3")
    assert recording.onsets.tolist() == ONSETS[: len(codes)].tolist()
    assert (1 + recording.labels).tolist() == codes
    with pytest.raises(InputError, match="holds its last code"):
        imported(latched(codes, tail), onsets="last=9")
    with pytest.raises(InputError, match=r"--onsets.*last=N"):
        imported(latched(codes, tail), onsets="last")


@pytest.mark.parametrize(
    ("codes", "tail"),
    [([2, 1, 2, 2, 1, 2, 2, 2], 0), ([2, 1, 2, 2, 1], 70), ([1, 2, 1], 70), ([1, 2] * 7, 900)],
)
def test_a_last_stretch_that_leaves_no_doubt(codes, tail):
    assert (1 + imported(latched(codes, tail)).labels).tolist() == codes


def test_repeats_of_a_latched_code_at_an_uneven_pace_are_asked_about():
    onsets = ONSETS + np.random.default_rng(0).integers(-15, 15, 20)
    latched = np.r_[0, CODES][np.searchsorted(onsets, STEPS, "right")]
    with pytest.raises(InputError, match=r"holds each code until the next.*--onsets changes"):
        with_trigger(latched)
    assert (
        with_trigger(latched, onsets="changes").onsets.tolist()
        == onsets[np.diff(CODES, prepend=0) != 0].tolist()
    )
    # With a code for rest between them, trials may last as long as they like.
    lengths = np.random.default_rng(0).choice([40, 80, 120], 20)
    during = (np.r_[0, ONSETS + lengths][np.cumsum(TRIGGERS > 0)] > STEPS) * 1
    assert_is_the_original(with_trigger(np.where(during, LATCHED, 9)))


@pytest.mark.parametrize("length", [3, 90])
def test_a_code_that_is_high_when_the_file_starts(tmp_path, length):
    values, notes = np.where(length > STEPS, 2, PULSES), []
    assert_is_the_original(with_trigger(values, note=notes.append))
    assert "dropped 1 trial(s) under way when the file starts" in notes
    assert_is_the_original(
        with_trigger(np.sign(values), labels=made.csv(tmp_path / "y.csv", {"label": CODES}))
    )
    assert with_trigger(np.where(STEPS < 8, 2, PULSES)).onsets.tolist() == [0, *ONSETS]


@pytest.mark.parametrize(("title", "header"), [("Trial No.", True), ("", True), ("trial", False)])
def test_sorted_labels_go_by_their_trial_numbers(tmp_path, title, header):
    table = pd.DataFrame({title: 1 + np.arange(20), "label": CODES}).sort_values("label")
    table.to_csv(path := tmp_path / "y.csv", index=False, header=header)
    assert_is_the_original(with_trigger(np.sign(PULSES), labels=path))


def test_labels_that_may_have_been_sorted_are_asked_about(tmp_path):
    path, shuffled = tmp_path / "y.csv", np.random.default_rng(0).permutation(20)
    for column in ({"trial": np.arange(20) % 7}, {"Nr": np.arange(20)}, {"trial": [np.nan, *range(1, 20)]}):
        pd.DataFrame(column | {"label": CODES}).sort_values("label").to_csv(path, index=False)
        with pytest.raises(InputError, match="may have been sorted"):
            with_trigger(np.sign(PULSES), labels=path)
    for column in ({"trial": np.arange(20) % 7}, {"picture": shuffled}):
        assert_is_the_original(
            with_trigger(np.sign(PULSES), labels=made.csv(path, column | {"label": CODES}))
        )


def test_a_counter_to_the_precision_of_an_edf_shows_a_gap(tmp_path):
    kept = np.r_[:330, 348 : len(SIGNAL)]
    columns = {name: own[kept] for name, own in (EEG | {"COUNTER": STEPS % 128 + 1e-9}).items()}
    events = made.csv(tmp_path / "e.csv", {"onset": ONSETS / SFREQ, "label": CODES})
    assert_on_their_samples(imported(made.edf(tmp_path / "a.edf", columns, step=0.007), triggers=events))
    # A side-car that was made from the file's own markers knows of no gap.
    path = made.edf(tmp_path / "a.edf", columns | {"MARKER": TRIGGERS[kept]}, step=0.007)
    made.csv(events, {"onset": np.flatnonzero(TRIGGERS[kept]) / SFREQ, "label": CODES})
    assert_on_their_samples(imported(path, triggers=events))


@pytest.mark.parametrize(
    "clock",
    [
        {"timestamp": np.floor(1.7e9 + 0.3 + STEPS / SFREQ)},
        {"Time": np.array([f"10:15:{step // SFREQ:02}" for step in STEPS])},
        {"TIME_STAMP_s": STEPS // SFREQ, "COUNTER": STEPS % 128},
    ],
    ids=["unix", "time of day", "beside a counter that wraps"],
)
def test_whole_seconds_show_gaps(tmp_path, clock):
    kept = np.r_[:1000, 1030:2000, 2300 : len(SIGNAL)]
    path = made.csv(tmp_path / "a.csv", {name: own[kept] for name, own in (clock | EEG).items()})
    events = made.csv(tmp_path / "e.csv", {"onset": ONSETS / SFREQ, "label": CODES})
    recording = imported(path, sfreq=SFREQ, triggers=events)
    assert len(recording.onsets) >= 13
    assert_on_their_samples(recording, np.isin(ONSETS, recording.onsets))


def test_whole_seconds_with_late_packets_and_drift_show_none(tmp_path):
    late = np.repeat(np.random.default_rng(0).uniform(0, 0.05, len(SIGNAL) // 8), 8)
    clock = np.floor(1.7e9 + (STEPS // 8 * 8) / 127.8 + late)
    path = made.csv(tmp_path / "a.csv", {"timestamp": clock} | EEG | {"Marker": TRIGGERS})
    assert_is_the_original(imported(path, sfreq=SFREQ))


def test_side_car_seconds_follow_whole_seconds_that_drift(tmp_path):
    path = made.csv(tmp_path / "a.csv", {"timestamp": np.floor(1.7e9 + STEPS / 124)} | EEG)
    events = made.csv(tmp_path / "e.csv", {"onset": ONSETS / 124, "label": CODES})
    np.testing.assert_allclose(imported(path, sfreq=SFREQ, triggers=events).onsets, ONSETS, atol=4)


def test_openvibe_dates_its_events(tmp_path):
    ids, dates = np.full((2, len(SIGNAL)), "", object)
    for at, code in zip(ONSETS, CODES, strict=True):
        both = code == 1
        ids[at // 32 * 32] = f"32779:{code}" if both else code
        dates[at // 32 * 32] = f"{TIMES[at - 5]}:{TIMES[at]}" if both else TIMES[at]
    columns = {"Time:128Hz": TIMES, "Epoch": STEPS // 32} | EEG | {"Event Id": ids, "Event Date": dates}
    assert_is_the_original(imported(made.csv(tmp_path / "a.csv", columns)))


SCALP = SIGNAL[:, :1] + np.column_stack((SIGNAL, 5 * NOISE[:, :2])) / 2


@pytest.mark.parametrize(
    ("others", "how"),
    [
        ([*np.zeros((4, len(SIGNAL))), SCALP[:, 0] + NOISE[:, 2]], "ch10 lie apart from"),
        ([NOISE[:, 2] + 60.0 * np.convolve(TRIGGERS == 2, np.ones(30))[STEPS]], "ch6 jump, unlike"),
        ([10 * NOISE[:, 2], 8 * NOISE[:, 2] + 1], "ch6,ch7 have nothing in common with"),
    ],
    ids=["beyond other columns", "a photodiode", "two axes of a sensor"],
)
def test_nameless_inputs_of_the_size_of_eeg_are_asked_about(others, how):
    found = {"x": np.column_stack((SCALP, *others)), "trig": TRIGGERS, "fs": SFREQ}
    with pytest.raises(InputError, match=f"{how} ch1,ch2,ch3,ch4,ch5; say which"):
        imported(found)
    assert imported(found, channels="ch1,ch2").task.n_channels == 2


def test_a_loose_electrode_among_the_others_is_kept():
    found = {"x": np.insert(SCALP, 2, 10 * NOISE[:, 2], 1), "trig": TRIGGERS, "fs": SFREQ}
    assert imported(found).task.n_channels == 6


def test_an_edf_of_several_rates_with_two_labels_alike(tmp_path):
    from edfio import Edf, EdfAnnotation, EdfSignal

    slow = resample_poly(SIGNAL[:, 1], 1, 4).repeat(2)
    signals = [
        (SIGNAL[:, 0], 128, "T8-P8"),
        (SIGNAL[:, 2], 128, "T8-P8"),
        (5e3 + slow, 64, "Cz"),
        (PULSES[::2] * 1.0, 64, "Marker"),
    ]
    own = [EdfSignal(values, rate, label=label, physical_dimension="uV") for values, rate, label in signals]
    Edf(own, annotations=[EdfAnnotation(1.6, 0.1, "BAD_pop@@Cz")]).write(path := tmp_path / "a.edf")
    recording, raw = imported(path), mne.io.read_raw(path, preload=True, verbose="error")
    assert list(recording.task.ch_names) == raw.ch_names[:3]
    assert recording.onsets.tolist() == ONSETS[1:].tolist()
    np.testing.assert_allclose(recording.signal[32:-32], 1e6 * raw.get_data()[:3, 32:-32].T, atol=0.5)


@pytest.mark.parametrize("damage", [lambda row: "1,2\n3,0", lambda row: f"{row},{row},0"])
def test_rows_whose_cells_add_up_to_whole_ones_are_refused(tmp_path, monkeypatch, damage):
    monkeypatch.setattr(layout, "BLOCK_CHARACTERS", 50_000)
    rows = made.table().split("\n")
    rows[2000] = damage(rows[2000])
    (tmp_path / "a.csv").write_text("\n".join(rows))
    with pytest.raises(InputError, match="line 2001"):
        imported(tmp_path / "a.csv")
