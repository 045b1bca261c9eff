import numpy as np
import pytest
from sklearn.datasets import load_digits

from stream_uap import train
from stream_uap.data.images import from_idx
from stream_uap.data.simulate import simulate


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    """scikit-learn's 8 x 8 digits, which train in a moment."""
    folder, data = tmp_path_factory.mktemp("digits"), load_digits()
    for name, array in (("images", data.images * 15), ("labels", data.target)):
        head = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        (folder / f"{name}-ubyte").write_bytes(head + array.astype(np.uint8).tobytes())
    return from_idx(sorted(folder.iterdir()))


@pytest.fixture(scope="session")
def digit_model(digits):
    return train(digits, defences="admit,admit-random", steps=100, device="cpu")


@pytest.fixture(scope="session")
def eeg():
    return simulate("p300", n_channels=4, trials=400)


@pytest.fixture(scope="session")
def eeg_model(eeg):
    return train(eeg, steps=60, device="cpu")
