"""A stream filter: takes out the alpha band, where templates against motor imagery put their power."""

import numpy as np
from scipy import signal

import stream_uap


class Notch(stream_uap.Defence):
    def __init__(self, sfreq, n_channels, hertz=10.0):
        super().__init__()
        self.b, self.a = signal.iirnotch(hertz, Q=3, fs=sfreq)
        self.state = np.zeros((2, n_channels))

    def push(self, samples):
        filtered, self.state = signal.lfilter(self.b, self.a, samples, axis=0, zi=self.state)
        return filtered
