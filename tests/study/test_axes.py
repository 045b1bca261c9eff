"""Per-input methods, training settings, the attacker's data, and what a study hands back."""

import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from stream_uap import InputError, attack, train
from stream_uap.core.rates import wilson
from stream_uap.data.simulate import simulate
from stream_uap.data.simulate.speller import simulate_speller
from stream_uap.report.table import records
from stream_uap.report.write import read_report
from stream_uap.study import work
from stream_uap.study.folds import cross_subject, within_subject
from stream_uap.study.plan import batches_of, first_job
from tests.study import kit

ONE = "[table.t]\nfold = 1\nsubject = 1\nfigures = []\n"


def test_a_per_input_attack_is_crafted_once_for_all_defences(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(
        work, "attack", lambda *args, **options: calls.append(args) or attack(*args, **options)
    )
    study = kit.run(
        tmp_path, ONE + 'method = "bim"\nxi = 1\ndefence = ["none", "nullify-test"]\ntest_trials = 9'
    )
    ((_, model),) = calls
    recording = within_subject(simulate("ern", trials=60, subject=1), 1)
    scores = attack(recording, model, method="bim", xi=1, steps=2, trials=9)["defences"]
    assert {row["defence"]: (row["asr"], row["n"]) for row in study} == {
        name: (score["asr"], 9) for name, score in scores.items()
    }


def test_no_label_claims_a_budget_or_a_tap_that_the_method_ignores(tmp_path):
    table = ONE + 'method = ["tlm", "fgsm", "deepfool-each"]\nxi = [0.1, 0.2]\ntap = "raw"\nschedule = "loop"'
    grid = kit.run(tmp_path, table, dry_run=True).design.tables["t"]
    assert grid.rows == ["data", "method", "xi"]
    assert [(own["xi"], own["tap"]) for own in grid.conditions[::2]] == [
        (0.1, "raw"),
        (0.1, None),
        (None, None),
    ]


def test_one_template_serves_a_sweep_of_a_defences_training(tmp_path):
    study = kit.run(tmp_path, ONE + 'defence = "nullify"\nnullify = [[3, 4], [30, 4]]')
    assert study.done["template"] == 1
    victims = (first_job(study.design, own).needs[0] for own in study.design.tables["t"].conditions)
    assert [own.options["nullify"] for own in victims] == [(3, 4), (30, 4)]


def test_an_attacker_with_other_peoples_data_never_sees_the_victims(tmp_path):
    study = kit.run(tmp_path, ONE.replace("fold = 1", "fold = [1, 2]") + 'protocol = ["within", "others"]')
    assert study.done == {"victim": 3, "template": 3, "cell": 4}
    job = next(own for own in next(batches_of(study.design)) if own.needs[1].fold.protocol == "cross")
    assert job.needs[0].fold.protocol == "within"
    substitute, template = map(study.store.load, (job.needs[1].needs[0], job.needs[1]))
    people = [simulate("ern", trials=60, subject=number) for number in (1, 2)]
    alone = train(cross_subject(people, 0), steps=6, seed=substitute.settings["seed"])
    assert substitute.digest == alone.digest and substitute.settings["seed"] != 0
    assert template.seen == alone.seen


def test_a_study_gives_a_row_for_each_subject_and_condition(tmp_path):
    study = kit.run(tmp_path)
    frame = study.to_frame()
    assert frame.equals(pd.DataFrame(study)) and "12/12 cells" in repr(study)
    assert sorted(zip(frame.method, frame.subject, strict=True)) == [
        (method, subject) for method in ("noise", "none", "tlm") for subject in "12"
    ]
    table = pd.DataFrame(records(read_report(tmp_path / "out").sections[0].table)).query(
        "metric == 'accuracy'"
    )
    assert dict(frame.groupby("method").accuracy.mean()) == pytest.approx(
        dict(zip(table.method, table["mean"], strict=True))
    )
    assert study.plot().axes[0].get_xlabel() == "balanced accuracy"


def test_a_damaged_victim_is_made_again(tmp_path):
    kit.run(tmp_path, ONE)
    (victim,) = (tmp_path / "out/victims").iterdir()
    content = bytearray(victim.read_bytes())
    content[len(content) // 2] ^= 255
    victim.write_bytes(content)
    assert kit.run(tmp_path, ONE + "xi = 0.5").failed
    assert kit.run(tmp_path, ONE + "xi = 0.5").done == {"victim": 1, "template": 1, "cell": 1}


def test_a_folder_of_the_first_release_gives_its_whole_report(tmp_path):
    shutil.copytree(Path(__file__).with_name("first.study"), tmp_path / "study")
    ((table, pictures),) = read_report(tmp_path / "study").sections
    assert [(line.missing, line.trials) for line in table.lines] == [(0, 11)] * 3
    assert [own.name for own in pictures] == ["predictions", "templates"]


def test_a_table_states_what_its_labels_leave_out(tmp_path):
    table = '[table.t]\nfold = 1\nsubject = 1\ndefence = "nullify-test"\nnullify = [5, 1]\ntest_trials = 4\n'
    kit.run(tmp_path, table + 'schedule = "loop"\nmethod = "reactive"\nmissing = 0.5\nfigures = []')
    notes = " ".join(read_report(tmp_path / "out").sections[0].table.notes)
    stated = ("latency 0.04; missing 0.5; steps 2;", "Defence: nullify-test; nullify 5,1.", "test trials 4")
    assert all(fact in notes for fact in stated), notes


SPELLER = """
[table.t]
fold = 2
schedule = "loop"
try_classes = true
defence = "witness"
method = "speller"
against = "same"
show = ["hijacked", "right"]
figures = []
"""


def test_a_speller_is_hijacked_and_scored_in_whole_characters(tmp_path):
    simulate_speller(("ABC", "DE", "FG"), rounds=3).save(tmp_path / "a.rec.npz")
    (row,) = kit.run(tmp_path, SPELLER, '[data.d]\nfiles.a = "a.rec.npz"\n')
    assert (row["characters"], row["n"]) == (2, 2 * 3 * 12)
    table = read_report(tmp_path / "out").sections[0].table
    (line,) = table.lines
    assert (line.n, line.unit, table.metrics) == (row["characters"], "character", ["hijacked", "right"])
    assert list(line.values["right"][:3]) == [row["right"], *wilson(row["right"], line.n)]
    with pytest.raises(InputError, match="needs a speller's flashes"):
        kit.run(tmp_path, SPELLER.replace("witness", "none"))


def test_the_same_trials_with_other_codes_share_no_cell(tmp_path):
    whole = simulate_speller(("ABC", "DE", "FG"), rounds=3)
    mirrored = replace(whole.speller, codes=13 - whole.speller.codes)
    digests = set()
    for speller in (whole.speller, mirrored, None):
        replace(whole, speller=speller).save(tmp_path / "a.rec.npz", overwrite=True)
        study = kit.run(tmp_path, kit.TABLE, '[data.d]\nfiles.a = "a.rec.npz"\n', dry_run=True)
        digests.add(study.design.data["d"].subjects["a"])
    assert len(digests) == 3
