"""Public sets, from local files in their real layouts and from a local server."""

import functools
import http.server
import json
import threading
import warnings

import numpy as np
import pytest
from scipy.io import savemat

from stream_uap import InputError
from stream_uap.data.datasets import catalogue, physionet, public
from tests.data import made


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A server of four small idx files, which the catalogue takes for MNIST."""
    (served := tmp_path / "served").mkdir()
    rng = np.random.default_rng(0)
    arrays = [
        rng.integers(0, 256, (60, 28, 28)),
        np.arange(60) % 10,
        rng.integers(0, 256, (10, 28, 28)),
        np.arange(10),
    ]
    paths = [made.idx(served / name, array) for name, array in zip(public.IDX_FILES, arrays, strict=True)]
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        digests = tuple(public._digest(path.read_bytes()) for path in paths)
        monkeypatch.setitem(
            catalogue.IMAGE_SETS, "mnist", catalogue.IMAGE_SETS["mnist"]._replace(url=url, digests=digests)
        )
        monkeypatch.setenv("MNE_DATA", str(tmp_path / "kept"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield served
        server.shutdown()


def test_a_download_is_checked_and_kept(cli, mirror, tmp_path):
    last = mirror / public.IDX_FILES[-1]
    whole = last.read_bytes()
    made.idx(last, np.zeros(10))
    code, _, err = cli("download", "mnist")
    assert (code, "did not give the published file" in err) == (1, True)
    assert not (tmp_path / "kept/mnist" / last.name).exists()
    last.unlink()
    assert "404" in cli("download", "mnist")[2]
    last.write_bytes(whole)
    (mirror / public.IDX_FILES[0]).unlink()
    assert json.loads(cli("download", "MNIST", "--json")[1])["splits"]["test"]["trials"] == 10
    assert (tmp_path / "mnist.rec.npz").exists()


def test_names_are_listed_and_checked(cli):
    assert all(name in cli("download")[1] for name in catalogue.SETS)
    assert json.loads(cli("download", "--json")[1])["sets"].keys() > catalogue.SETS.keys()
    assert "did you mean 'physionet'" in cli("download", "physio-net")[2]
    assert "1 to 109" in cli("download", "physionet", "--subject", 110)[2]


def test_kaggle_ern(tmp_path):
    (tmp_path / "train").mkdir()
    rng, lines = np.random.default_rng(0), ["IdFeedBack,Prediction"]
    labels = rng.integers(0, 2, (2, 5, 6))
    for subject, sessions in zip((2, 6), labels, strict=True):
        for session, own in enumerate(sessions, 1):
            name, steps = f"S{subject:02}_Sess{session:02}", np.arange(2400)
            table = np.column_stack(
                (steps / 200, rng.normal(300, 10, (2400, 3)), (steps % 300 == 299) & (steps < 1900))
            )
            header = "Time,Fp1,Cz,EOG,FeedBackEvent"
            np.savetxt(tmp_path / f"train/Data_{name}.csv", table, "%g", ",", header=header, comments="")
            lines += [f"{name}_FB{number:03},{label}" for number, label in enumerate(own, 1)]
    (tmp_path / "TrainLabels.csv").write_text("\n".join(lines))
    recording = public.fetch("kaggle-ern", subject=6, folder=tmp_path)
    assert recording.labels.tolist() == labels[1].ravel().tolist()
    task = recording.task
    assert (task.ch_names, task.sfreq, task.n_times, task.classes) == (
        ("Fp1", "Cz"),
        200,
        260,
        ("error", "correct"),
    )
    with pytest.raises(InputError, match=r"\[2, 6\], not of 1"):
        public.fetch("kaggle-ern", subject=1, folder=tmp_path)


@pytest.fixture
def moabb_file(tmp_path, monkeypatch):
    """Where MOABB keeps a download. Any attempt at one fails the test."""
    with warnings.catch_warnings(action="ignore"):
        download = pytest.importorskip("moabb.datasets.download")
    monkeypatch.delenv("MOABB_DOWNLOAD_PROVIDER", raising=False)
    monkeypatch.setenv("_MNE_FAKE_HOME_DIR", str(tmp_path))
    monkeypatch.setattr("socket.socket.connect", lambda *args: pytest.fail("tried to download"))
    monkeypatch.setattr("socket.getaddrinfo", lambda *args: pytest.fail("tried to download"))

    def place(sign, url):
        path = download._sanitize_path(download._normalize_destination(url, tmp_path / f"MNE-{sign}-data"))
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    return place


def test_iv2a_trials_start_at_the_cue(tmp_path, moabb_file):
    from moabb.datasets.bnci.base import BNCI_URL

    rng = np.random.default_rng(0)
    for session in "TE":
        runs = [
            {
                "X": rng.normal(0, 10, (8500, 25)),
                "trial": 251 + 2000 * np.arange(4),
                "y": [1, 2, 3, 4],
                "fs": 250,
                "classes": np.array(["left hand", "right hand", "feet", "tongue"], object),
                "artifacts": np.zeros(4),
                "gender": "female",
                "age": 22,
            }
            for _ in range(2)
        ]
        savemat(moabb_file("bnci", f"{BNCI_URL}001-2014/A01{session}.mat"), {"data": np.array(runs, object)})
    recording = public.fetch("iv2a", folder=tmp_path)
    assert (recording.task.n_channels, recording.task.sfreq, recording.span) == (22, 128, (0.5, 4.0))
    assert recording.task.classes == ("left", "right", "feet", "tongue")
    assert recording.onsets[:2].tolist() == [3 * 128, 11 * 128]
    assert recording.labels.tolist() == [0, 1, 2, 3] * 4
    assert not (tmp_path / ".mne/mne-python.json").exists()


def test_epfl_p300(tmp_path, moabb_file):
    from moabb.datasets.epfl import EPFLP300_URL

    packed = moabb_file("epflp300", f"{EPFLP300_URL}subject1.zip")
    packed.touch()
    rng = np.random.default_rng(0)
    for session in (1, 2, 3):
        (folder := packed.parent / f"subject1/session{session}").mkdir(parents=True)
        data = np.hstack((rng.normal(0, 10, (34, 4 * 2048)), np.zeros((34, 9))))
        events = [[2006, 1, 1, 10, 0, 0.4 * flash] for flash in range(6)]
        savemat(
            folder / "eeg_1.mat", {"data": data, "stimuli": np.arange(1, 7), "events": events, "target": 3}
        )
    recording = public.fetch("epfl-p300", folder=tmp_path)
    assert (recording.task.n_channels, recording.task.n_times) == (32, 256)
    assert [recording.task.classes[label] for label in recording.labels_of("test")].index("target") == 2


@pytest.fixture
def moabb_set(moabb_file, monkeypatch):
    """Lists a set of the subjects 5 and 6, which has a licence, among MOABB's."""
    from moabb.datasets import base, utils

    def add(interval):
        class Made(base.BaseDataset):
            def __init__(self, accept=False):
                self.accept = accept
                super().__init__([5, 6], 1, {"Target": 1, "NonTarget": 2}, "Made", interval, "p300")

            def _get_single_subject_data(self, subject):
                if not self.accept:
                    raise AttributeError("set accept=True when instantiating the dataset")
                raw = made.raw()
                raw.annotations.rename({"1": "Target", "2": "NonTarget"})
                return {"0": {"0": raw}}

            def data_path(self, *args, **options):
                return []

        monkeypatch.setattr(utils, "dataset_list", [Made])

    return add


@pytest.mark.parametrize(("interval", "window"), [([-0.2, 0.8], (0, 0.8)), ([0, 0.496], (0, 0.496))])
def test_a_moabb_trial_starts_at_its_stimulus_and_stays_in_the_interval(
    tmp_path, moabb_set, interval, window
):
    moabb_set(interval)
    with pytest.raises(InputError, match="add --accept"):
        public.fetch("moabb:Made", folder=tmp_path)
    recording = public.fetch("moabb:Made", folder=tmp_path, accept=True, split="test")
    made.assert_is_the_original(recording)
    assert recording.task.window == pytest.approx(window)
    assert recording.source.endswith("subject 5")


def test_physionets_slower_subjects_get_the_rate_of_the_rest(monkeypatch):
    raw = made.raw()
    raw.annotations.rename({"1": "T1", "2": "T2"})
    monkeypatch.setattr(physionet, "_fetch", lambda *args: [raw])
    assert physionet.load(88, channels="Cz", window=(0, 1)).task.sfreq == 160
