"""Another program's samples and markers, fed by hand."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_uap.core.chunk import UNLABELLED, Cue
from stream_uap.core.errors import InputError
from stream_uap.data import samples
from stream_uap.data.markers import Events
from stream_uap.data.readers.source import Source, reader_of
from stream_uap.data.triggers import Trigger
from stream_uap.live.headset.adaptor import Adaptor, MarkerLabels, SourceLayout
from stream_uap.live.headset.clocks import SenderClock
from stream_uap.live.headset.regular import Resampler
from stream_uap.live.transport import wire
from tests.live.kit import TASK

SECONDS, EPOCH = 12, 5000.0
TIMES = np.arange(1.5, 11, 0.73)


def signal(sfreq):
    return 20 * np.random.default_rng(0).standard_normal((round(SECONDS * sfreq), 4))


def adapt(sfreq=100, size=10, *, late=0.0, stamps=None, keep=slice(None), data=None, times=TIMES, **own):
    """Gives the samples and cues as the classifier gets them, and all that was said."""
    data = signal(sfreq) if data is None else data
    truth = EPOCH + np.arange(len(data)) / sfreq
    data, stamps, truth = data[keep], (truth if stamps is None else stamps)[keep], truth[keep]
    said, layout = [], SourceLayout(sfreq, 4, [2, 0, 1], own.pop("stated", None), own.pop("trigger", None))
    adaptor = Adaptor(
        TASK, layout, MarkerLabels(TASK, own.pop("events", None), said.append), said.append, **own
    )
    markers = [(EPOCH + time, TASK.classes[at % 3]) for at, time in enumerate(times)]
    chunks, trials = [], 0
    for low in range(0, len(data), size):
        while markers and markers[0][0] + late <= truth[low : low + size][-1]:
            adaptor.mark(*markers.pop(0))
        for chunk in adaptor.push(data[low : low + size], stamps[low : low + size]):
            chunks += wire.decode(wire.encode(chunk, trials, 3), [0, 1, 2, UNLABELLED])
            trials = adaptor.trials
    return (
        np.concatenate([chunk.data for chunk in chunks]),
        [cue for chunk in chunks for cue in chunk.cues],
        said,
    )


CUES = [Cue(at, round(100 * time), at % 3) for at, time in enumerate(TIMES)]


def jittery(sfreq, packet=12, seed=0):
    """As when a sender lets LSL stamp each packet as it is pushed."""
    count = round(SECONDS * sfreq)
    delays = np.random.default_rng(seed).exponential(0.004, count // packet + 1)
    return EPOCH + np.arange(count) / sfreq + np.repeat(delays, packet)[:count]


@given(st.sampled_from([100, 64, 256, 1000]), st.integers(3, 700))
def test_chunking_changes_no_sample_and_no_onset_even_with_jitter_and_gaps(sfreq, size):
    keep = np.r_[: 4 * sfreq, round(4.3 * sfreq) : 7 * sfreq, 9 * sfreq : SECONDS * sfreq]
    runs = [adapt(sfreq, each, stamps=jittery(sfreq), keep=keep, late=-1) for each in (size, 10**6)]
    assert np.array_equal(runs[0][0], runs[1][0], equal_nan=True) and runs[0][1] == runs[1][1]
    assert np.isnan(runs[0][0]).any() and len(runs[0][1]) > 8


@pytest.mark.parametrize("sfreq", [100, 160, 512])
@pytest.mark.parametrize("late", [-2, 0, 0.4])
def test_a_marker_lands_on_its_sample_whenever_it_comes(sfreq, late):
    assert adapt(sfreq, 7, late=late)[1:] == (CUES, [])


def test_a_marker_that_comes_after_its_trial_leaves_its_number_unused():
    _, cues, said = adapt(late=0.8, stated="uV")
    assert not cues and said == ["a marker came after its trial, or out of order; such trials count as lost"]
    assert [cue.number for cue in adapt(times=[2, 2, 3])[1]] == [0, 2]


def test_markers_from_before_the_stream_are_no_trials():
    assert adapt(times=[-3, 2])[1:] == ([Cue(0, 200, 1)], [])


UNIX = 1.7e9


@pytest.mark.parametrize(
    ("samples", "markers", "error"),
    [
        (0, 0, 0),
        (UNIX, 0, 0),
        (0, UNIX, 0),
        (UNIX, UNIX, 0),
        (-EPOCH, 0, 0.002),
        (-EPOCH, -EPOCH, 0),
        (-EPOCH, UNIX, 0.002),
    ],
)
def test_markers_on_another_clock_are_moved_onto_the_samples(samples, markers, error):
    """Each clock is given by how far it is ahead of LSL's."""
    clocks, rng = [SenderClock(), SenderClock()], np.random.default_rng(0)
    for time in EPOCH + np.arange(50) / 25:
        for clock, ahead in zip(clocks, (samples, markers), strict=True):
            clock.hear(time + ahead, time + rng.exponential(0.01))
    assert clocks[1].to(clocks[0], UNIX) == pytest.approx(samples - markers, abs=error, rel=0)


def test_samples_that_come_late_on_the_markers_clock_move_no_marker():
    late, prompt = SenderClock(), SenderClock()
    late.hear(EPOCH, EPOCH + 8)
    prompt.hear(EPOCH, EPOCH)
    assert prompt.to(late, UNIX) == 0


@pytest.mark.parametrize("ratio", [Fraction(25, 64), Fraction(1, 4), Fraction(8, 5), Fraction(125, 128)])
def test_resampling_gives_what_import_gives(ratio):
    data, resampler = signal(100) + 5e4, Resampler(ratio)
    live = np.concatenate([resampler.push(part) for part in np.array_split(data, 300)])
    source = Source(
        name="",
        format="",
        ch_names=(),
        kinds=(),
        sfreq=100,
        n_samples=1200,
        read=reader_of(data),
        tracks={},
    )
    imported = np.concatenate(list(samples.blocks(source, range(4), 1.0, ratio)))
    assert len(imported) - len(live) <= 8 * max(1, ratio) + 1
    np.testing.assert_allclose(live, imported[: len(live)], atol=0.01)


@pytest.mark.parametrize("gap", [1, 12, 90])
def test_dropped_samples_become_nan_and_shift_nothing(gap):
    data, cues, said = adapt(keep=np.r_[:400, 400 + gap : 1200])
    expected = signal(100)[:, [2, 0, 1]].astype(np.float32)
    expected[400 : 400 + gap] = np.nan
    assert np.array_equal(data, expected, equal_nan=True) and cues == CUES and "dropped" in said[0]


@pytest.mark.parametrize(
    ("sfreq", "packet", "every"), [(100, 10, 3), (100, 1, 5), (100, 12, 2), (100, 12, 20)]
)
def test_steady_loss_from_the_very_start_is_filled_and_shifts_nothing(sfreq, packet, every):
    kept = np.arange(1200) // packet % every != 1
    data, cues, said = adapt(sfreq, keep=kept)
    expected = np.where(kept[:, None], signal(100)[:, [2, 0, 1]], np.nan).astype(np.float32)
    # In the first second, heavy loss cannot yet be told from loss that jitter hides.
    assert np.array_equal(data[150:], expected[150 : len(data)], equal_nan=True) and len(data) > 1150
    assert cues == CUES and "dropped" in said[0]


def test_steady_loss_that_jitter_hides_leaves_no_sample_to_be_scored():
    packets = np.arange(3000) // 10
    bunched = EPOCH + (10 * packets + 9) / 250 + np.random.default_rng(0).uniform(0, 0.02, 300)[packets]
    assert np.isfinite(adapt(250, stamps=bunched)[0]).all()
    data, _, said = adapt(250, stamps=bunched, keep=packets % 3 != 2)
    assert len(data) and np.isnan(data).all() and "dropped" in said[0]


def test_a_source_whose_stamps_start_again_leaves_a_gap():
    stamps = EPOCH + np.r_[:800, :400] / 100
    data, _, _ = adapt(stamps=stamps, times=[])
    assert np.isnan(data[:, 0]).nonzero()[0].tolist() == list(range(800, 900))


def test_the_stamp_that_lsl_puts_in_place_of_a_first_zero_is_no_gap():
    stamps = EPOCH + np.arange(1200) / 100
    stamps[0] += 3000
    assert adapt(size=1, stamps=stamps)[1:] == (CUES, [])


def test_a_long_pause_is_shortened_and_markers_still_find_their_samples():
    data, cues, _ = adapt(keep=np.r_[:400, 700:1200])
    assert len(data) == 1000 and cues[-1].number == len(TIMES) - 1
    for cue in cues:
        assert np.array_equal(data[cue.onset], signal(100)[CUES[cue.number][1], [2, 0, 1]].astype(np.float32))


@pytest.mark.parametrize("seed", range(3))
def test_jitter_and_a_stall_are_no_gap(seed):
    stamps = jittery(100, 4, seed)
    stamps[600:680] = stamps[680]
    data, cues, _ = adapt(stamps=stamps)
    assert len(data) == 1200 and np.isfinite(data).all()
    calm = [(cue, truth) for cue, truth in zip(cues, CUES, strict=True) if not 600 <= truth[1] < 900]
    assert max(abs(cue.onset - truth[1]) for cue, truth in calm) <= 1


def test_a_sender_that_runs_slower_than_it_says_has_no_gap_and_is_marked_rightly():
    data, cues, _ = adapt(stamps=EPOCH + 1.07 * np.arange(1200) / 100, times=1.07 * TIMES, late=-1)
    assert len(data) == 1200 and cues == CUES


@pytest.mark.parametrize(
    ("factor", "own", "notes"),
    [(1e-6, {"stated": "V"}, 0), (1e-6, {}, 1), (1e-6, {"stated": "uV"}, 1), (1e-3, {"unit": "mv"}, 0)],
)
def test_every_unit_ends_as_microvolts(factor, own, notes):
    data, _, said = adapt(data=factor * signal(100), **own)
    np.testing.assert_allclose(data, signal(100)[:, [2, 0, 1]], rtol=1e-5)
    assert len(said) == notes


@pytest.mark.parametrize(("seconds", "factor"), [(0.6, 0), (8, 0), (0.6, 3000)])
def test_zeros_or_a_transient_at_the_start_do_not_decide_the_unit(seconds, factor):
    volts, start = 1e-6 * signal(100), round(100 * seconds)
    volts[:start] *= factor
    data, _, said = adapt(data=volts)
    np.testing.assert_allclose(data[start:], signal(100)[start:, [2, 0, 1]], rtol=1e-5)
    assert "taken as V" in said[0]


@given(st.integers(1, 50))
def test_a_trigger_channel_marks_each_step_once(size):
    data = signal(200)
    data[:, 3] = 0
    data[:5, 3] = 7
    data[300:320, 3], data[320:330, 3], data[900, 3], data[1000, 3] = 7, 8, 9, 7
    _, cues, said = adapt(200, size, data=data, times=[], trigger=3, events="7=feet,8=8")
    assert cues == [Cue(0, 150, 2), Cue(1, 160, UNLABELLED), Cue(2, 500, 2)] and said == [
        "the marker '9' is not a trial"
    ]


@pytest.mark.parametrize("size", [1, 37])
@pytest.mark.parametrize("key", [4, 128, 512])
def test_a_key_that_is_held_changes_no_code(key, size):
    data, onsets = signal(100), 100 + 50 * np.arange(20)
    codes = np.tile([1, 2, 2, 3], 5)
    data[:, 3] = np.convolve(np.bincount(onsets, codes), np.ones(8)).tolist() + [0] * 142
    for start, stop in ((330, 480), (604, 630), (700, 754), (820, 1020)):
        data[start:stop, 3] += key
    cues = adapt(100, size, data=data, times=[], trigger=3, events="1=left,2=right,3=feet")[1]
    imported = Events.of_channel(data[:, 3]).among(["1", "2", "3"])
    assert [cue.onset for cue in cues] == onsets.tolist() == imported.onsets.tolist()
    assert [cue.label + 1 for cue in cues] == codes.tolist()


def test_no_line_of_latched_codes_is_taken_for_a_key():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        codes = np.r_[0, *(1 + rng.permutation(12) for _ in range(3))]
        fresh = np.flatnonzero(np.diff(codes)) + 1
        assert Trigger().push(np.repeat(codes, 10)) == list(zip(10 * fresh, codes[fresh], strict=True))


def test_without_markers_windows_slide_and_numbers_can_continue():
    _, cues, _ = adapt(256, times=[], hop=0.5, start=1000, trials=7)
    assert cues == [Cue(7 + at, 1000 + 50 * at, UNLABELLED) for at in range(24)]


def test_markers_are_named_as_in_import():
    labels = MarkerLabels(TASK, "switch,3,0=left,S1=right,2.0=Feet", lambda text: None)
    assert [labels.of(code) for code in ("switch,3,0", "Stimulus/S  1", 2, "left")] == [0, 1, 2, None]
    assert [MarkerLabels(TASK, "*=left,2=feet", print).of(code) for code in (1, 2)] == [0, 2]
    with pytest.raises(InputError, match="unknown class 'hands'"):
        MarkerLabels(TASK, "1=hands", print)
