import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy.signal import butter, sosfilt, sosfilt_zi

from stream_uap.core.chunk import Chunk
from stream_uap.core.epocher import Epocher
from stream_uap.core.preprocess import Preprocessor, settling_samples
from tests.tiny import TASK, chunked, cuts, noise, through

scalings = st.sampled_from(["running", "ems", "none", 10.0])


@given(cuts, scalings, st.booleans())
def test_preprocessing_does_not_depend_on_chunking(sizes, scaling, damaged):
    task, data = replace(TASK, scaling=scaling), noise(700)
    if damaged:
        data[190:230, 1], data[0, 2] = np.nan, np.inf
    whole = through(Preprocessor(task), chunked(data, [700]))
    np.testing.assert_array_equal(through(Preprocessor(task), chunked(data, sizes)), whole)
    np.testing.assert_array_equal(np.isfinite(whole), np.isfinite(data))


@given(st.integers(1, 699), scalings)
def test_preprocessing_does_not_look_ahead(now, scaling):
    task, data = replace(TASK, scaling=scaling), noise(700)
    other = np.concatenate((data[:now], 50 * data[now:]))
    first, second = (through(Preprocessor(task), chunked(x, [700])) for x in (data, other))
    np.testing.assert_array_equal(first[:now], second[:now])


def test_running_scaler_matches_its_definition():
    data = noise(2500) * np.linspace(1, 3, 2500, dtype=np.float32)[:, None]
    sos = butter(4, TASK.band, "bandpass", fs=100, output="sos")
    filtered = sosfilt(sos, data, axis=0, zi=sosfilt_zi(sos)[:, :, None] * data[0])[0]
    rms = np.sqrt(np.square(filtered).reshape(25, 100, 4).mean(1))
    expected = (filtered[2000:2100] / np.median(rms[5:20], axis=0)).clip(-5, 5)
    np.testing.assert_allclose(
        through(Preprocessor(TASK), chunked(data, [64]))[2000:2100], expected, atol=1e-5
    )


def test_offset_transient_and_flat_channel_leave_the_rest_alone():
    data = noise(4000)
    dirty = data + np.float32(3e4)
    dirty[:300, :3] += 5e6 * noise(300, 3, seed=1)
    dirty[:, 3] = 7
    clean, cleaned = (through(Preprocessor(TASK), chunked(x, [4000])) for x in (data, dirty))
    np.testing.assert_allclose(cleaned[2500:, :3], clean[2500:, :3], atol=0.01)
    assert np.abs(cleaned[:, 3]).max() < 1e-3


def test_a_late_preprocessor_comes_to_the_same_values():
    data, settled = noise(4000), 333 + settling_samples(TASK)
    early, late = (through(Preprocessor(TASK), chunked(data, [50], start=start)) for start in (0, 333))
    np.testing.assert_allclose(late[settled - 333 :], early[settled:], atol=1e-5)


def test_each_run_starts_afresh():
    data, stage = noise(300), Preprocessor(TASK)
    np.testing.assert_array_equal(stage.push(Chunk(0, data, 0)).data, stage.push(Chunk(300, data, 300)).data)


@given(cuts, st.sampled_from([(0.1, 0.9), (-0.3, 0.4), (-0.5, -0.1), (2, 2.5)]))
def test_overlapping_trials_are_cut_whatever_the_chunking(sizes, window):
    task, data, onsets = replace(TASK, window=window), noise(900), [60, 70, 71, 300, 640]
    epocher = Epocher(task)
    found = [trial for chunk in chunked(data, sizes, onsets) for trial in epocher.push(chunk)]
    assert [cue.onset for cue, _ in found] == onsets
    for cue, trial in found:
        np.testing.assert_array_equal(trial, data[cue.onset + task.delay :][: task.n_times].T)


@pytest.mark.parametrize("damage", ["gap", "nan"])
def test_damage_costs_only_the_trials_that_it_touches(damage):
    data, epocher = noise(500), Epocher(TASK)
    if damage == "nan":
        data[155, 0] = np.nan
    chunks = [c for c in chunked(data, [10], [0, 100, 200, 300]) if damage == "nan" or c.start != 150]
    found = [trial for chunk in chunks for _, trial in epocher.push(chunk)]
    assert [trial is None for trial in found] == [False, True, False, False]
    np.testing.assert_array_equal(found[2], data[210:290].T)
