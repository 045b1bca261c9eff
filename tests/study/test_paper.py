"""The paper's three recipes, through the real loaders, on noise in small files of the real layouts."""

import os
import warnings

import numpy as np
import pytest
from scipy.io import savemat

from stream_uap.report.of_study import section_of
from stream_uap.report.table import records
from stream_uap.report.write import read_report, write_report
from stream_uap.study.run import run_study

# All runs on one fold. Unless this is set, only P300 runs every table, with EEGNet wherever one names no network.
EVERY_NETWORK = "STREAM_UAP_EVERY_NETWORK" in os.environ


def moabb_path(folder, sign, url):
    from moabb.datasets import download

    path = download._sanitize_path(download._normalize_destination(url, folder / f"MNE-{sign}-data"))
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_iv2a(folder, subject, rng):
    from moabb.datasets.bnci.base import BNCI_URL

    classes = np.array(["left hand", "right hand", "feet", "tongue"], object)
    for session in "TE":
        run = {"X": rng.normal(0, 10, (10_500, 25)), "trial": 251 + 2000 * np.arange(5), "y": [1, 2, 3, 4, 1]}
        run |= {"fs": 250, "classes": classes, "artifacts": np.zeros(5), "gender": "female", "age": 22}
        path = moabb_path(folder, "bnci", f"{BNCI_URL}001-2014/A0{subject}{session}.mat")
        savemat(path, {"data": np.array([run, run | {"X": rng.normal(0, 10, (10_500, 25))}], object)})


def write_epfl(folder, subject, rng):
    from moabb.datasets.epfl import EPFLP300_URL

    (packed := moabb_path(folder, "epflp300", f"{EPFLP300_URL}subject{subject}.zip")).touch()
    for session in (1, 2, 3):
        (own := packed.parent / f"subject{subject}/session{session}").mkdir(parents=True)
        data = np.hstack((rng.normal(0, 10, (34, 9 * 2048)), np.zeros((34, 9))))
        events = [[2006, 1, 1, 10, 0, 0.4 * flash] for flash in range(18)]
        savemat(
            own / "eeg_1.mat", {"data": data, "stimuli": 1 + np.arange(18) % 6, "events": events, "target": 3}
        )


def write_kaggle(folder, subject, rng):
    steps, labels = np.arange(3000), folder / "TrainLabels.csv"
    header = ",".join(["Time", *(f"E{row}" for row in range(56)), "EOG", "FeedBackEvent"])
    lines = labels.read_text() if labels.exists() else "IdFeedBack,Prediction\n"
    for name in (f"S{subject:02}_Sess{session:02}" for session in range(1, 6)):
        table = np.column_stack((steps / 200, rng.normal(300, 10, (3000, 57)), steps % 700 == 400))
        np.savetxt(folder / f"Data_{name}.csv", table, "%g", ",", header=header, comments="")
        lines += "".join(f"{name}_FB{number:03},{number % 2}\n" for number in range(1, 5))
    labels.write_text(lines)


@pytest.mark.parametrize(
    ("name", "write", "shape", "clean"),
    [
        ("mi", write_iv2a, "22 channels x 256", 0.61),
        ("p300", write_epfl, "32 channels x 256", 0.81),
        ("ern", write_kaggle, "56 channels x 260", 0.76),
    ],
)
def test_the_recipe_runs_to_the_end_beside_the_papers_numbers(
    tmp_path, monkeypatch, name, write, shape, clean
):
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings(action="ignore"):
        pytest.importorskip("moabb.datasets")
    monkeypatch.setenv("MOABB_DOWNLOAD_PROVIDER", "upstream")
    monkeypatch.setenv("_MNE_FAKE_HOME_DIR", str(tmp_path))
    monkeypatch.setattr("socket.getaddrinfo", lambda *args: pytest.fail("tried to download"))
    for subject in (1, 2):
        write(tmp_path, subject, np.random.default_rng(subject))
    (tmp_path / "small.toml").write_text(f"""
        extends = "paper-{name}.toml"
        data.{name.upper()}.subjects = [1, 2]
        train.steps = 1
        [defaults]
        subject = 1
        fold = 1
        steps = 1
        placements = 1
        {"" if EVERY_NETWORK else 'network = "eegnet"'}
    """)
    only = "" if EVERY_NETWORK or name == "p300" else "table-4"
    study = run_study("small.toml", "out", data=tmp_path, only=only, workers=0)
    assert not study.first_failure and all(row["accuracy"] is not None for row in study)
    assert shape in read_report("out").facts[-2]
    if EVERY_NETWORK:
        write_report(study, "report")

    design = run_study("small.toml", "out", data=tmp_path, dry_run=True).design if only else study.design
    tables = {title: list(records(section_of(study.store, design, title).table)) for title in design.tables}
    assert len(tables) == 13
    assert tables["table-2"][0]["paper"] == clean
    for title, lines in tables.items():
        assert only or all(own["mean"] is not None for own in lines)
        unpublished = [own for own in lines if own["paper"] is None and title.startswith("table")]
        assert all(title == "table-5" and own["penalty"] == "-" for own in unpublished)


@pytest.mark.parametrize("name", ["paper-2b", "paper-physionet", "paper-gtec", "paper-singles"])
def test_the_recipes_for_open_data_are_sound(tmp_path, real_data, name):
    assert run_study(f"{name}.toml", tmp_path, data=real_data, dry_run=True).cells >= 60
