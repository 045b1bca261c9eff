import numpy as np
import pytest
from hypothesis import given, settings
from scipy import fft

from stream_uap.core.jammer import Jammer
from stream_uap.core.schedule import Schedule
from stream_uap.core.template import Budget, Template
from stream_uap.defences.cancel import recolour
from stream_uap.defences.cancel.repeats import _correlations
from stream_uap.defences.cancel.stream import Canceller
from tests.tiny import TASK, chunked, cuts, noise, through

ONSETS = list(range(100, 5800, 137))
EEG = noise(6000) / 10
USUAL = {
    "usual_trial": np.zeros((4, 80), np.float32),
    "usual_bands": recolour.covariances(fft.rfft(noise(6000, seed=1) / 10, axis=0), 6000, TASK),
}


def jammed(schedule, xi=1.5):
    parts = 3 if schedule == "rotate" else 1
    values = xi * np.sign(noise(80 * parts, seed=2).T)
    template = Template(values, TASK, Budget(xi), Schedule(schedule, parts=parts), "raw", microvolts=1.0)
    return through(Jammer(template, ch_names=TASK.ch_names, sfreq=100), chunked(EEG, [6000], ONSETS))


def run(stream, sizes=(50,)):
    canceller, stops, trials = Canceller(TASK, USUAL), [onset + 90 for onset in ONSETS], []
    for chunk in chunked(stream, sizes, ONSETS):
        canceller.push(chunk)
        canceller.work_ahead()
        trials += [
            canceller.clean(stream[stop - 80 : stop].T, stop)
            for stop in stops
            if chunk.start < stop <= chunk.stop
        ]
    return np.stack(trials), canceller


def windows(stream):
    return np.stack([stream[onset + 10 : onset + 90].T for onset in ONSETS])


@pytest.mark.parametrize(
    ("schedule", "most"),
    [("loop", 0.05), ("locked", 0.05), ("flip", 0.3), ("bursts", 0.35), ("rotate", 0.35), ("drift", 0.4)],
)
def test_most_of_an_attacks_power_is_removed(schedule, most):
    stream = jammed(schedule)
    left, added = (
        np.square(trials - windows(EEG))[20:].mean() for trials in (run(stream)[0], windows(stream))
    )
    assert left < most * added


def test_clean_trials_pass_untouched():
    trials, canceller = run(EEG)
    np.testing.assert_array_equal(trials, windows(EEG))
    assert canceller.first_alarm is None


@settings(max_examples=6)
@given(cuts)
def test_chunking_changes_nothing(sizes):
    stream = jammed("bursts")[:2000]
    (ours, first), (whole, second) = run(stream, sizes), run(stream, [2000])
    np.testing.assert_array_equal(ours, whole)
    assert first.first_alarm == second.first_alarm is not None


def test_later_samples_change_nothing():
    stream = jammed("loop")
    other = np.concatenate((stream[: ONSETS[20] + 90], EEG[ONSETS[20] + 90 :]))
    np.testing.assert_array_equal(run(stream, [6000])[0][:21], run(other, [6000])[0][:21])


def test_the_alarm_comes_within_ten_seconds_of_a_loop_and_ends_after_it():
    _, canceller = run(np.concatenate((EEG[:1500], jammed("loop", 0.7)[1500:2700], EEG[2700:])))
    assert 1500 < canceller.first_alarm <= 2500 and not canceller.alarm


def test_hum_and_a_steady_flicker_raise_no_alarm():
    time = np.arange(6000)[:, None] / 100
    tones = 3 * np.sin(2 * np.pi * 40 * time) + sum(
        np.sin(2 * np.pi * 6.25 * k * time) / k for k in (1, 2, 3)
    )
    assert run(EEG + tones.astype(np.float32))[1].first_alarm is None


def test_memory_is_bounded_and_survives_gaps_and_nans():
    import tracemalloc

    canceller, damaged = Canceller(TASK, USUAL), EEG.copy()
    damaged[100:200] = np.nan
    tracemalloc.start()
    for lap in range(8):
        for chunk in chunked(damaged, [500]):
            canceller.push(chunk._replace(start=chunk.start + 6100 * lap))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < EEG.nbytes and np.isfinite(canceller.clean(EEG[-80:].T, 6100 * 7 + 6000)).all()


@pytest.mark.parametrize(("samples", "piece"), [(9, 2), (225, 31), (1000, 64)])
def test_matching_by_fft_gives_the_plain_products(samples, piece):
    rng = np.random.default_rng(0)
    signal, pieces = (rng.standard_normal(shape, np.float32) for shape in ((samples, 3), (4, piece, 3)))
    plain = [[np.vdot(one, signal[at : at + piece]) for at in range(samples - piece + 1)] for one in pieces]
    np.testing.assert_allclose(_correlations(signal, pieces), plain, atol=1e-4)
