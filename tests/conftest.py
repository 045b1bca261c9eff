import os
from pathlib import Path

import pytest
from hypothesis import settings

# The tests' networks are tiny, and on a busy machine torch's threads spend most of their time waiting for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public recordings that docs/development.md describes."""
    folder = os.environ.get("STREAM_UAP_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs real recordings: set STREAM_UAP_DATA to their folder")
    return Path(folder).resolve()


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in this process, in an empty folder; gives (exit code, stdout, stderr)."""
    from stream_uap.cli.main import main

    monkeypatch.chdir(tmp_path)

    def run(*args):
        code = 0
        try:
            main([str(arg) for arg in args])
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def tiny_recording():
    from tests import tiny

    return tiny.recording()


@pytest.fixture(scope="session")
def tiny_model(tiny_recording):
    """EEGNet with every defence; trained just long enough to decode the tiny recording."""
    import stream_uap
    from stream_uap.defences.catalogue import DEFENCES

    return stream_uap.train(tiny_recording, defences=list(DEFENCES), steps=150, robust_xi=0.4, device="cpu")
