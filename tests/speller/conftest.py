import pytest

import stream_uap
from stream_uap.data.simulate.speller import simulate_speller
from tests.live.conftest import rig  # noqa: F401

XI = 0.5


@pytest.fixture(scope="session")
def speller():
    return simulate_speller(("QUICK", "JU", "HELP"), rounds=15)


@pytest.fixture(scope="session")
def model(speller):
    with pytest.warns(stream_uap.ResultWarning, match=r"forge this user's whole response.*below about 0\.4"):
        return stream_uap.train(speller, defences="witness", steps=150, robust_xi=XI, device="cpu")


@pytest.fixture(scope="session")
def hijacker(speller, model):
    return stream_uap.craft(speller, model, speller=True, xi=XI, steps=40, device="cpu")
