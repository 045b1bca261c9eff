import sys
import warnings
from importlib import import_module
from unittest.mock import MagicMock

import pytest

from stream_uap import load_recording


@pytest.fixture(scope="session")
def recording():
    return load_recording("p300.rec.npz")


@pytest.fixture(scope="session")
def braindecode():
    """Its models. PyPI's torchaudio needs CUDA, so a CPU torch gets a stand-in, which no model here calls."""
    with warnings.catch_warnings(action="ignore"):
        try:
            import_module("torchaudio")
        except OSError:
            names = ("torchaudio", "torchaudio.functional", "torchaudio.transforms")
            sys.modules.update(dict.fromkeys(names, MagicMock()))
        return import_module("braindecode.models")
