import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_uap import InputError, import_recording
from stream_uap.data import samples
from stream_uap.data.markers import parse
from stream_uap.data.timeline import Timeline
from tests.data import made
from tests.data.made import ONSETS, OPTIONS, SFREQ, SIGNAL, TRIGGERS, assert_is_the_original


def imported(signal, **options):
    notes = []
    found = {"y": signal, "trig": TRIGGERS[: len(signal)], "fs": SFREQ}
    return import_recording(found, note=notes.append, **OPTIONS | options), "\n".join(notes)


@pytest.mark.parametrize("scale", [1, 1e-3, 1e-6])
def test_the_unit_is_told_through_an_offset_and_a_transient(scale):
    dirty = SIGNAL + 5e4 + 5e6 * np.exp(-np.arange(len(SIGNAL)) / 20)[:, None]
    recording, notes = imported(dirty * scale)
    np.testing.assert_allclose(recording.signal, dirty, rtol=1e-6)
    assert ("taken as" in notes) == (scale != 1)


def test_microvolts_passed_off_as_volts():
    assert_is_the_original(import_recording(made.raw(SIGNAL * 1e6), **OPTIONS))


def test_trials_with_nan_or_past_the_end_are_dropped_and_counted():
    signal = SIGNAL[:3100].copy()
    signal[327, 1], signal[478:500], signal[660, 0] = np.nan, np.nan, np.inf
    recording, notes = imported(signal)
    assert recording.onsets.tolist() == [onset for onset in ONSETS if onset not in (200, 650, 3050)]
    assert "dropped 1 trial(s) cut off" in notes
    assert "dropped 2 trial(s) with missing samples" in notes


def test_an_empty_channel_is_left_out_and_a_flat_one_is_kept():
    recording, notes = imported(SIGNAL * [1, 0, np.nan], names="Fz,Cz,Pz")
    assert recording.task.ch_names == ("Fz", "Cz")
    assert len(recording.onsets) == len(ONSETS)
    assert "flat, but kept: Cz" in notes
    assert "mostly NaN in the array: Pz" in notes
    with pytest.raises(InputError, match=r"no trial is left \(20 with missing"):
        imported(SIGNAL * [1, 0, np.nan], channels="ch3")


def test_bad_marks_and_double_events():
    raw = made.raw()
    raw.info["bads"] = ["Cz"]
    raw.annotations.append(
        [2, 3, 500 / SFREQ, 650 / SFREQ], [0.1, 0, 0, 0], ["BAD_blink", "boundary", "2", "2"]
    )
    recording = import_recording(raw, **OPTIONS)
    assert recording.task.ch_names == ("Fz", "Pz")
    assert recording.onsets.tolist() == [500, *ONSETS[4:]]


def test_a_misspelt_event_is_pointed_out():
    raw, notes = made.raw(), []
    raw.annotations.rename({"1": "target"}).append(1, 0, "traget")
    import_recording(raw, note=notes.append, **OPTIONS | {"events": "target,2"})
    assert "not trials, though spelt much like them: 'traget' x1" in notes


def test_a_tag_or_a_wildcard_gives_way_to_a_codes_own_entry():
    found = ["go", "go/late", "go/early", "stop"]
    assert parse("go=a,go/late=b", found) == {"go": "a", "go/early": "a", "go/late": "b"}
    assert parse("stop=a,*=b", found) == {"stop": "a"} | dict.fromkeys(found[:3], "b")


def test_channels_match_by_name_across_files():
    other = (
        made.raw(SIGNAL[::-1])
        .reorder_channels(["Pz", "Fz", "Cz"])
        .rename_channels(lambda name: name.upper() + ".")
    )
    recording = import_recording(
        [made.raw(), other], **OPTIONS | {"split": "train,test", "channels": "cz,FZ"}
    )
    np.testing.assert_allclose(recording.signal, np.vstack((SIGNAL, SIGNAL[::-1]))[:, [1, 0]], atol=1e-3)


@pytest.mark.parametrize(
    ("sfreq", "asked", "rate"), [(1000, None, 250), (2048, None, 256), (250, 128, 128), (128, 200, 200)]
)
def test_resampling_keeps_time_and_size_and_lets_no_offset_or_alias_in(monkeypatch, sfreq, asked, rate):
    monkeypatch.setattr(samples, "BLOCK_VALUES", 3000)
    times = np.arange(10 * sfreq + 3) / sfreq
    alias = np.sin(2 * np.pi * 0.45 * sfreq * times) * (rate < sfreq)
    signal = 6e4 + 10 * np.sin(2 * np.pi * 12 * times) + 10 * alias
    raw = mne.io.RawArray(signal[None] * 1e-6, mne.create_info(["Cz"], sfreq, "eeg"), verbose="error")
    recording = import_recording(
        raw.set_annotations(mne.Annotations([2, 5], 0, ["1", "2"])), resample=asked, **OPTIONS
    )
    expected = 6e4 + 10 * np.sin(2 * np.pi * 12 * np.arange(10 * rate) / rate)
    np.testing.assert_allclose(recording.signal[20 : 10 * rate - 20, 0], expected[20:-20], atol=0.05, rtol=0)
    assert (recording.task.sfreq, recording.onsets.tolist()) == (rate, [2 * rate, 5 * rate])


def test_resampling_spreads_a_nan_no_further_than_its_filter():
    signal = SIGNAL.copy()
    signal[1000, 0] = np.nan
    recording, _ = imported(signal, resample=100)
    assert np.argwhere(np.isnan(recording.signal)).tolist() == [[at, 0] for at in range(774, 790)]


def stamps_of(kind, seed):
    rng, steps = np.random.default_rng(seed), np.arange(12_000)
    times = steps / 256.03
    match kind:
        case "jittered":
            times += rng.normal(0, 0.004, len(times))
        case "packets":
            times = times[steps // 12 * 12] + rng.exponential(0.003, 1000).repeat(12)
        case "stalls":
            for start in rng.integers(0, 11_000, 5):
                times[start : start + 100] = times[start + 100]
    return np.round(1.6e9 + times, 3)


KINDS = st.sampled_from(["clean", "jittered", "packets", "stalls"])


@given(KINDS, st.integers(0, 1000))
def test_jitter_is_never_taken_for_a_gap(kind, seed):
    timeline = Timeline.of(stamps_of(kind, seed))
    assert (timeline.sfreq, len(timeline), timeline.notes) == (256, 12_000, ())


@given(KINDS.filter(lambda kind: kind != "stalls"), st.integers(50, 900), st.integers(2, 40))
def test_lost_packets_are_found_through_jitter(kind, packet, count):
    stamps = np.delete(stamps_of(kind, packet), np.s_[12 * packet : 12 * (packet + count)])
    steps = np.diff(Timeline.of(stamps).places)
    assert np.flatnonzero(steps > 1).tolist() == [12 * packet - 1]
    assert abs(steps.max() - 1 - 12 * count) <= (0 if kind == "clean" else 5)
