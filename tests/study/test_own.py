"""A user's own defence, attack and model in a study."""

import sys
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest

from stream_uap import InputError, evaluate, load_model, train
from stream_uap.data.simulate import simulate
from stream_uap.report.write import read_report
from stream_uap.study.own_code import code_of, importable
from tests.study import kit

ONE = "[table.t]\nfold = 1\nsubject = 1\nfigures = []\n"
NET = """
from torch import nn

def Net(n_chans, n_times, n_outputs):
    return nn.Sequential(nn.BatchNorm1d(n_chans), nn.Flatten(), nn.Linear(n_chans * n_times, n_outputs))
"""


def rows(study, *axes):
    return {tuple(row[axis] for axis in axes): row for row in study}


def test_own_work_has_its_own_names_and_an_edit_redoes_only_its_cells(tmp_path):
    kit.own_work(tmp_path)
    study = kit.run(tmp_path, kit.OWN)
    assert not study.first_failure
    before = rows(study, "defence", "method")
    assert set(before) == {
        (name, method) for name in ("none", "damp", "damp+nullify-test") for method in ("push", "fgsm")
    }
    report = read_report(tmp_path / "out")
    assert {line.row[1] for line in report.sections[0].table.lines} == {"none", "damp", "damp+nullify-test"}
    assert any(fact.startswith("mydef:Damp is the user's") for fact in report.facts)
    assert not kit.run(tmp_path, kit.OWN).planned and "mydef" not in sys.modules

    (tmp_path / "parts/factor.py").write_text("FACTOR = 0.0")
    study = kit.run(tmp_path, kit.OWN)
    assert (study.kept, study.done["victim"], study.done["cell"]) == (2, 2, 4)
    assert rows(study, "defence", "method")["damp", "fgsm"]["asr"] == 0 < before["damp", "fgsm"]["asr"]


def test_a_defence_that_fails_takes_no_other_with_it(tmp_path):
    kit.own_work(tmp_path)
    (tmp_path / "parts/factor.py").write_text("FACTOR = 'text'")
    study = kit.run(tmp_path, kit.OWN)
    assert (study.done["cell"], study.failed["cell"]) == (2, 4) and "damp" in study.first_failure


def test_the_code_runs_where_its_files_are_not(tmp_path):
    kit.own_work(tmp_path)
    code = code_of("mydef:Damp", [tmp_path])
    assert set(code) == {"mydef", "parts", "parts.factor"}
    for source in code.values():
        if source.text:
            Path(source.path).unlink()
    with importable(code):
        assert __import__("mydef").FACTOR == 0.5


def test_an_attack_cannot_pass_for_a_built_in_one(tmp_path):
    (tmp_path / "mine.py").write_text("def tlm(problem, rng): pass")
    study = kit.run(tmp_path, ONE + 'method = ["tlm", "mine:tlm"]', dry_run=True)
    assert [row["method"] for row in study] == ["tlm", "mine:tlm"]


def test_a_class_is_trained_on_each_fold(tmp_path):
    (tmp_path / "mynet.py").write_text(NET)
    table = ONE.replace("fold = 1", "fold = [1, 2]").replace("figures = []", 'figures = ["features"]')
    study = kit.run(tmp_path, table + 'network = "mynet:Net"\nxi = 1')
    assert (study.first_failure, study.done["victim"]) == (None, 2)
    assert rows(study, "network")["Net",]["asr"] > 0.2
    # Both start from the same weights, so only training sets them apart.
    assert len({load_model(path).digest for path in (tmp_path / "out/victims").iterdir()}) == 2
    assert not read_report(tmp_path / "out").sections[0].pictures


def test_a_trained_file_is_scored_only_where_it_cannot_leak(tmp_path):
    recording = simulate("ern", trials=60, subject=1)
    (model := train(recording, steps=6)).save(tmp_path / "1.model.npz")
    table = '[table.t]\nsubject = 1\nmethod = "none"\nnetwork = "{subject}.model.npz"\n'
    with pytest.raises(InputError, match='use protocol = "split"'):
        kit.run(tmp_path, table)
    table += 'protocol = "split"'
    with pytest.raises(InputError, match=r"no 2\.model\.npz"):
        kit.run(tmp_path, table.replace("subject = 1", ""))
    (row,) = kit.run(tmp_path, table)
    assert row["accuracy"] == evaluate(recording, model)["defences"]["none"]["clean"]["accuracy"]

    other = {"train": "test", "validation": "validation", "test": "train"}
    swapped = (msgspec.structs.replace(run, split=other[run.split]) for run in recording.runs)
    train(replace(recording, runs=tuple(swapped)), steps=6).save(tmp_path / "1.model.npz", overwrite=True)
    assert "was trained on" in kit.run(tmp_path, table).first_failure


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('defence = "gone:Thing"', "cannot import gone:Thing"),
        ('defence = "mydef:Damp+gaurd"', "did you mean 'guard'"),
        ('method = "__main__:attack"', "move it into a .py file"),
        ('network = "mydef:finished"', "may have seen the test data"),
        ('substitute = "other.model.npz"', "trained on each fold"),
    ],
)
def test_wrong_own_work_is_refused_before_any_work(tmp_path, line, said):
    kit.own_work(tmp_path)
    with pytest.raises(InputError, match=said):
        kit.run(tmp_path, ONE + line)
    assert not (tmp_path / "out").exists()
