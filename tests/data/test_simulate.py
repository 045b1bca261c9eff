import numpy as np
import pytest
from scipy.signal import welch

from stream_uap import InputError
from stream_uap.data.simulate import simulate


@pytest.mark.parametrize(("paradigm", "megabytes"), [("mi", 4.0), ("p300", 0.5), ("ern", 0.8)])
def test_the_defaults_fit_the_bundle(tmp_path, paradigm, megabytes):
    recording = simulate(paradigm)
    recording.save(tmp_path / "a.rec.npz")
    assert (tmp_path / "a.rec.npz").stat().st_size < megabytes * 1e6
    assert recording.simulated
    assert len(recording.labels_of("test")) >= 200
    assert len(recording.labels_of("all")) == len(recording.onsets)


def test_a_seed_repeats_and_any_shape_can_be_had():
    first, again, other = (
        simulate("ern", n_channels=56, sfreq=200, trials=12, seed=seed) for seed in (1, 1, 2)
    )
    assert (first.task.n_channels, first.task.n_times, len(first.onsets)) == (56, 260, 12)
    assert first.runs == again.runs != other.runs
    with pytest.raises(InputError, match="mi, p300, ern, ssvep"):
        simulate("image")


def test_imagery_suppresses_the_rhythm_of_the_other_side_over_a_falling_spectrum():
    recording = simulate("mi", trials=160)
    trials = recording.signal[recording.onsets[:, None] + np.arange(64, 448)].astype(float)
    hz, power = welch(trials, 128, nperseg=128, axis=1)
    c3, c4 = (power[:, 9:14, recording.task.ch_names.index(name)].mean(1) for name in ("C3", "C4"))
    assert np.median((c3 / c4)[recording.labels == 0]) > 1.5 * np.median((c3 / c4)[recording.labels == 1])
    assert power[:, hz == 2].mean() > 3 * power[:, hz == 6].mean() / 2 > 6 * power[:, hz == 40].mean()


def test_one_flash_in_six_evokes_a_p300():
    recording = simulate("p300")
    at_pz = recording.signal[recording.onsets + 46, recording.task.ch_names.index("Pz")] * recording.gain
    assert np.mean(recording.labels == 0) == pytest.approx(1 / 6)
    assert at_pz[recording.labels == 0].mean() > at_pz[recording.labels == 1].mean() + 4
