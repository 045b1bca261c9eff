import numpy as np
import pytest

from stream_uap.defences.own.replay import WindowReplay

WINDOWS = np.random.default_rng(0).normal(size=(8, 20, 4)).astype(np.float32)
widths = []


class Slew:
    def __init__(self):
        self.level = np.zeros(4)

    def push(self, samples):
        widths.append(samples.shape[1])
        for sample in samples:
            sample[:] = self.level = self.level + (sample - self.level).clip(-0.5, 0.5)
        return samples


class Average:
    def push(self, samples):
        return samples - samples.mean(1, keepdims=True)


class Mixer:
    def push(self, samples):
        return samples @ np.tri(4)


class Blanker:
    """Its channels touch each other only at an artefact."""

    def push(self, samples):
        return samples * (np.abs(samples).max(1, keepdims=True) < 10)


@pytest.mark.parametrize("kind", [Slew, Average, Mixer, Blanker])
def test_each_window_comes_out_as_from_a_filter_of_its_own(kind):
    replay, spiked = WindowReplay(kind()), WINDOWS.copy()
    spiked[3, 5, 0] = 50
    for windows in (WINDOWS, spiked, WINDOWS[:1]):
        expected = np.array([kind().push(window.copy()) for window in windows], np.float32)
        np.testing.assert_array_equal(replay(windows), expected)


def test_a_filter_of_separate_channels_gets_a_batch_at_once():
    (replay := WindowReplay(Slew()))(WINDOWS)
    widths.clear()
    replay(WINDOWS)
    assert sorted(widths) == [4, 8 * 4]
