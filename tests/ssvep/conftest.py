import pytest

import stream_uap
from tests.live.conftest import rig  # noqa: F401


@pytest.fixture(scope="session")
def recording():
    return stream_uap.load_recording("ssvep.rec.npz")


@pytest.fixture(scope="session")
def model(recording):
    return stream_uap.train(recording, defences="robust,guard,cancel", device="cpu")
