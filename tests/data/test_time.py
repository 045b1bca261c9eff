"""Every trial lands on its own sample, or the file is refused with the option that settles it."""

import datetime as dt
import sys
import time

import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from stream_uap import InputError
from stream_uap.data.markers import Events, MarkerStream
from stream_uap.data.triggers import Trigger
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

KEPT = np.r_[:340, 349 : len(SIGNAL)]  # nine samples are lost between two trials


def held(length):
    return sum(np.roll(TRIGGERS, shift) for shift in range(length))


def test_the_pauses_of_edf_plus_d(tmp_path):
    starts = np.arange(27) + 2.5 * (np.arange(27) >= 5) + 60 * (np.arange(27) >= 12)
    marks = [
        (starts[at // SFREQ] + at % SFREQ / SFREQ, b"%d" % code)
        for at, code in zip(ONSETS, CODES, strict=True)
    ]
    recording = imported(made.edf(tmp_path / "a.edf", EEG, marks=marks, starts=starts), window=(0, 0.05))
    np.testing.assert_allclose(recording.signal[recording.onsets], SIGNAL[ONSETS], atol=0.01)
    assert recording.labels.tolist() == (CODES - 1).tolist()


@pytest.mark.parametrize("counter", [700 + STEPS, STEPS % 256, (63000 + STEPS) % 2**16, 2**26 + STEPS])
def test_a_counter_shows_a_gap_without_a_clock(tmp_path, counter):
    path = made.csv(tmp_path / "a.csv", {name: own[KEPT] for name, own in (EEG | {"N": counter}).items()})
    events = made.csv(tmp_path / "e.csv", {"onset": ONSETS / SFREQ, "label": CODES})
    recording = imported(path, sfreq=SFREQ, triggers=events)
    assert recording.onsets.tolist() == ONSETS.tolist()
    np.testing.assert_allclose(recording.signal[KEPT], SIGNAL[KEPT], atol=1e-3)


def test_a_row_number_does_not_hide_the_clocks_gap(tmp_path):
    columns = {name: own[KEPT] for name, own in ({"time": TIMES} | EEG | {"Marker": TRIGGERS}).items()}
    recording = imported(made.csv(tmp_path / "a.csv", {"": np.arange(len(KEPT))} | columns))
    assert recording.onsets.tolist() == ONSETS.tolist()


@pytest.mark.parametrize(
    ("axis", "events", "reading"),
    [
        ({"Sample": 15 + STEPS}, {"Latency": 15 + ONSETS}, "counter"),
        ({"time": 12 + STEPS / SFREQ}, {"onset": ONSETS / SFREQ}, "s"),
        ({}, {"latency": ONSETS * 1000 / SFREQ}, "ms"),
    ],
)
def test_onsets_that_can_be_read_in_two_ways_are_asked_about(tmp_path, axis, events, reading):
    path = made.csv(tmp_path / "a.csv", EEG | axis)
    options = {"sfreq": SFREQ, "triggers": made.csv(tmp_path / "a.csve", events | {"Event": CODES})}
    with pytest.raises(InputError, match=f"--onsets.* {reading}"):
        imported(path, **options)
    assert_is_the_original(imported(path, onsets=reading, **options))


def test_a_latency_in_seconds(tmp_path):
    events = made.csv(
        tmp_path / "e.csv", {"latency": ONSETS / SFREQ, "type": CODES, "timestamp": 1.6e9 + ONSETS}
    )
    assert_is_the_original(imported(made.raw(), triggers=events))


def dates(seconds):
    return [
        (dt.datetime(2024, 3, 1, 23, 59, 50) + dt.timedelta(seconds=own)).isoformat(timespec="microseconds")
        for own in seconds
    ]


@pytest.mark.parametrize(
    ("title", "clock"),
    [
        ("time (min)", lambda seconds: seconds / 60),
        ("time_us", lambda seconds: np.rint(seconds * 1e6)),
        ("time", lambda seconds: np.rint(seconds * 1e6)),
        ("Date", lambda seconds: 45352.5 + seconds / 86400),
        ("timestamp", lambda seconds: np.rint(1.7e12 + seconds * 1e3)),
        ("timestamp", dates),
        ("Elapsed Time", lambda seconds: seconds),
    ],
)
def test_a_clock_in_signal_and_side_car_alike(tmp_path, title, clock):
    path = made.csv(tmp_path / "a.csv", {title: clock(STEPS / SFREQ)} | EEG)
    events = made.csv(tmp_path / "e.csv", {title: clock(ONSETS / SFREQ), "marker": CODES})
    assert_is_the_original(imported(path, triggers=events))


def test_a_rate_that_the_clock_contradicts_is_refused(tmp_path):
    path = made.csv(tmp_path / "a.csv", {"time": TIMES} | EEG | {"Marker": TRIGGERS})
    with pytest.raises(InputError, match="run at 128 Hz, not at 250"):
        imported(path, sfreq=250)
    with pytest.raises(InputError, match="--sfreq"):
        imported(made.csv(tmp_path / "a.csv", {"time": STEPS / SFREQ / 60} | EEG | {"Marker": TRIGGERS}))


def test_a_time_that_starts_anew_with_each_trial_is_no_clock(tmp_path):
    path = made.csv(tmp_path / "a.csv", {"time": STEPS % 150 / SFREQ} | EEG | {"Marker": TRIGGERS})
    assert_is_the_original(imported(path, sfreq=SFREQ))


def test_a_response_box_on_biosemis_upper_lines(tmp_path):
    status = 0x10FF00 | held(4)
    status[(STEPS > 1700) & (STEPS % 170 < 60)] &= ~0x200
    assert_is_the_original(imported(made.edf(tmp_path / "a.bdf", EEG | {"Status": status}, step=1e-4)))
    recording = imported(
        made.edf(tmp_path / "a.bdf", EEG | {"Status": 300 * held(4)}, step=1e-4), events="300,600"
    )
    assert_is_the_original(recording)


@pytest.mark.parametrize(
    ("values", "events"),
    [
        ([0, 1, 3, 3, 3, 2, 0], {1: "3"}),
        ([0, 1, 1, 9, 9, 1, 1, 0], {1: "1", 3: "9"}),
        ([0, 1, 1, 3, 2, 2, 0], {1: "1", 3: "2"}),
        ([0, 3, 1, 0, 0, 1, 3, 0], {1: "3", 2: "1", 5: "1", 6: "3"}),
    ],
)
def test_a_trigger_is_read_when_its_lines_have_settled(values, events):
    found = Events.of_channel(np.array(values))
    assert dict(zip(found.onsets, found.codes, strict=True)) == events


@given(st.lists(st.sampled_from([0, 0, 1, 2, 3, np.nan]), min_size=1, max_size=40), st.integers(1, 9))
def test_chunks_change_no_trigger(values, size):
    trigger, values = Trigger(), np.array(values, float)
    pieces = [
        event for low in range(0, len(values), size) for event in trigger.push(values[low : low + size])
    ]
    assert pieces == Trigger().push(values)


def test_codes_that_share_a_row(tmp_path):
    cells = np.full(len(SIGNAL), "", object)
    cells[ONSETS] = [f"{768 + code}:32779" if at % 3 == 0 else 768 + code for at, code in enumerate(CODES)]
    path = made.csv(
        tmp_path / "a.csv", {"Time:128Hz": TIMES, "Epoch": STEPS // 32} | EEG | {"Event Id": cells}
    )
    assert_is_the_original(imported(path, events="769,770"))


@pytest.mark.parametrize("rate", [1, 10, SFREQ])
def test_markers_that_declare_a_rate_keep_their_repeats(tmp_path, rate):
    markers = ("cues", "Markers", rate, TIMES[ONSETS], CODES[:, None], ["code"])
    assert_is_the_original(
        imported(made.xdf(tmp_path / "a.xdf", markers, ("amp", "EEG", SFREQ, TIMES, SIGNAL)))
    )


@pytest.mark.parametrize("size", [1, 7, len(SIGNAL)])
def test_a_marker_stream_that_keeps_its_rate_is_a_trigger(size):
    stream, rows = MarkerStream("stim", SFREQ, []), held(5)[:, None]
    found = [
        one for low in STEPS[::size] for one in stream.push(rows[low : low + size], TIMES[low : low + size])
    ]
    assert found == list(zip(TIMES[ONSETS], map(str, CODES), strict=True))


def test_markers_on_another_clock_are_refused(tmp_path):
    markers = ("cues", "Markers", 0, TIMES[ONSETS], list(map(str, CODES)))
    with pytest.raises(InputError, match=r"1\.7e\+09 s, so their clocks are apart"):
        imported(made.xdf(tmp_path / "a.xdf", markers, ("amp", "EEG", SFREQ, 1.7e9 + TIMES, SIGNAL)))


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the two clocks drift apart")
@pytest.mark.parametrize("on_unix", [{"amp"}, {"cues"}, {"amp", "cues"}])
def test_unix_time_is_placed_on_the_machine_that_recorded_it_until_that_sleeps(tmp_path, on_unix):
    def recorded(slept):
        unix, lsl = time.time() - slept, time.monotonic()
        cues, amp = ((unix if name in on_unix else lsl) + TIMES - TIMES[0] for name in ("cues", "amp"))
        streams = (
            ("cues", "Markers", 0, cues[ONSETS], list(map(str, CODES))),
            ("amp", "EEG", SFREQ, amp, SIGNAL),
        )
        return made.xdf(tmp_path / "a.xdf", *streams, recorded_at=(unix, lsl))

    assert imported(recorded(0)).onsets.tolist() == ONSETS.tolist()
    if len(on_unix) == 1:
        with pytest.raises(InputError, match="clocks are apart"):
            imported(recorded(20))


def test_trials_a_sample_apart_are_refused():
    raw = made.raw().set_annotations(mne.Annotations(np.arange(40) / SFREQ, 0, ["1", "2"] * 20))
    with pytest.raises(InputError, match="ms apart"):
        imported(raw)


WORDS = np.array(["left", "right"])[CODES - 1]
LABELS = {
    "series": lambda path: pd.Series(CODES).to_csv(path),
    "series of words": lambda path: pd.Series(WORDS).to_csv(path),
    "named series": lambda path: pd.Series(WORDS, name="hand").to_csv(path),
    "series without index": lambda path: pd.Series(CODES).to_csv(path, index=False),
    "numbered rows": lambda path: made.csv(path, [np.arange(1, 21), WORDS]),
    "reaction times": lambda path: made.csv(path, {"hand": WORDS, "latency": np.linspace(0.3, 0.9, 20)}),
    "other onsets": lambda path: made.csv(path, {"onset": np.arange(20), "label": CODES}),
}


@pytest.mark.parametrize("how", LABELS)
def test_labels_never_move_an_onset(tmp_path, how):
    LABELS[how](path := tmp_path / "labels.csv")
    events = "left,right" if "left" in path.read_text() else "1,2"
    found = {"y": SIGNAL, "trig": 7 * (TRIGGERS > 0), "fs": SFREQ}
    assert_is_the_original(imported(found, labels=path, events=events))


@pytest.mark.parametrize(
    ("columns", "title"),
    [
        ({"fixation_onset": ONSETS / SFREQ - 0.4, "cue_onset": ONSETS / SFREQ, "label": CODES}, "onset"),
        ({"onset": ONSETS / SFREQ, "hand": CODES, "correct": CODES[::-1]}, "label"),
    ],
)
def test_two_columns_that_could_be_meant_are_asked_about(tmp_path, columns, title):
    with pytest.raises(InputError, match=f"head the right column `{title}`"):
        imported(made.raw(), triggers=made.csv(tmp_path / "e.csv", columns))


def test_codes_as_numpy_writes_them(tmp_path):
    np.savetxt(tmp_path / "a.csv", np.column_stack((TIMES, SIGNAL, TRIGGERS)), header="time Fz Cz Pz Marker")
    assert_is_the_original(imported(tmp_path / "a.csv"))


def test_row_numbers_are_no_onsets(tmp_path):
    LABELS["numbered rows"](path := tmp_path / "labels.csv")
    with pytest.raises(InputError, match="counts its rows; give the file after --labels"):
        imported(made.raw(), triggers=path, events="left,right")


def test_a_label_for_each_sample_is_read_at_each_onset(tmp_path):
    states = {"Flashing": held(12) > 0, "StimulusType": held(20) == 1, "Phase": 1 + STEPS // 1000 % 3}
    options = {"sfreq": SFREQ, "labels": "StimulusType", "events": "1=target,0=other"}
    savemat(path := tmp_path / "a.mat", {"signal": SIGNAL, **states})
    assert_is_the_original(imported(path, triggers="Flashing", **options))
    with pytest.raises(InputError, match="say with --triggers which"):
        imported(path, **options)
    path = made.csv(tmp_path / "a.csv", EEG | {name: own.astype(int) for name, own in states.items()})
    assert_is_the_original(imported(path, triggers="Flashing", **options))


def test_naming_the_triggers_keeps_the_bad_marks(tmp_path):
    raw = made.raw().set_annotations(mne.Annotations([2], [0.1], ["BAD_blink"]))
    events = made.csv(tmp_path / "e.csv", {"sample": ONSETS, "label": CODES})
    assert imported(raw, triggers=events).onsets.tolist() == ONSETS[1:].tolist()


def test_mnes_event_file_is_read_and_found_by_its_name(tmp_path):
    made.raw(first_samp=500).set_annotations(None).save(path := tmp_path / "s1_raw.fif", verbose="error")
    mne.write_events(
        tmp_path / "s1-eve.fif", np.column_stack((500 + ONSETS, 0 * ONSETS, CODES)), verbose="error"
    )
    assert_is_the_original(imported(path))
    assert_is_the_original(
        imported(path, triggers=(tmp_path / "s1-eve.fif").rename(tmp_path / "other-eve.fif"))
    )


@pytest.mark.parametrize("kind", ["n/a", "stimulus"])
def test_bids_events_whose_codes_are_in_value(tmp_path, kind):
    made.raw().set_annotations(None).save(path := tmp_path / "sub-1_eeg.fif", verbose="error")
    columns = {"onset": ["n/a", *ONSETS / SFREQ], "duration": ["n/a"] * 21, "trial_type": [kind] * 21}
    made.csv(tmp_path / "sub-1_events.tsv", columns | {"value": [1, *CODES]}, separator="\t")
    assert_is_the_original(imported(path))


def test_bids_events_without_rows_leave_the_files_own(tmp_path):
    made.raw().save(path := tmp_path / "sub-1_eeg.fif", verbose="error")
    (tmp_path / "sub-1_events.tsv").write_text("onset\tduration\ttrial_type\n")
    assert_is_the_original(imported(path))


@pytest.mark.parametrize("first", [150, 1500])
def test_rows_that_gain_a_marker_cell(tmp_path, first):
    lines = made.table(markers=False).splitlines()
    lines[1 + first :] = [
        f"{line},{code}" for line, code in zip(lines[1 + first :], TRIGGERS[first:], strict=True)
    ]
    (tmp_path / "a.csv").write_text("\n".join(lines) + "\n")
    assert imported(tmp_path / "a.csv").onsets.tolist() == ONSETS[first <= ONSETS].tolist()
