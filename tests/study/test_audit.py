import json
from pathlib import Path

import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import stream_uap
from stream_uap import InputError, run_study
from stream_uap.report.write import read_report
from tests.study import kit

TABLE = """
[train]
steps = 6
[table.board]
protocol = "split"
subject = 1
method = "audit"
steps = 1
tier = ["clean", "live", "per_input"]
columns = ["tier"]
"""


def drawn(picture):
    picture.draw(figure := Figure())
    return figure


def test_the_tiers_of_a_table_share_one_audit(tmp_path, monkeypatch):
    audits = []
    monkeypatch.setattr(
        "stream_uap.study.work.audit", lambda *a, **k: audits.append(stream_uap.audit(*a, **k)) or audits[-1]
    )
    (recipe := tmp_path / "board.toml").write_text(kit.DATA + TABLE)
    assert not run_study(recipe, tmp_path / "out", workers=0).failed
    (found,), (section,) = audits, read_report(tmp_path / "out").sections
    live, each = found["defences"]["none"], found["tiers"]["per_input"]["defences"]["none"]
    assert [line.values["balanced_accuracy"].mean for line in section.table.lines] == [
        stream["balanced_accuracy"] for stream in (live["clean"], live["attacked"], each["attacked"])
    ]
    assert any("chosen on validation data" in note for note in section.table.notes)
    titles = [axes.get_title() for axes in drawn(section.pictures[-1]).axes]
    assert titles == ["sim live", "sim per input"]
    assert found.plot().axes[0].patches[-1].get_width() == live["attacked"]["balanced_accuracy"]
    pyplot.close()


def test_a_table_shows_an_audits_lowest_and_proven_floor(tmp_path):
    (recipe := tmp_path / "board.toml").write_text(
        f'{kit.DATA}{TABLE}network = "linear"\nshow = ["lowest", "proven"]'
    )
    clean, live, each = run_study(recipe, tmp_path / "out", workers=0)
    assert "lowest" not in clean and "proven" not in live and live["lowest"] <= live["balanced_accuracy"]
    assert each["proven"] <= each["lowest"] < clean["balanced_accuracy"]
    assert read_report(tmp_path / "out").sections[0].table.lines[-1].values["proven"].mean == each["proven"]


def test_defences_share_a_substitute_and_score_as_they_do_alone(tmp_path, monkeypatch):
    trained = []
    monkeypatch.setattr(
        "stream_uap.experiments.audit.attackers.train",
        lambda *a, **k: trained.append(stream_uap.train(*a, **k)) or trained[-1],
    )
    for name, defences in (("both", '["none", "nullify-test"]'), ("alone", '"nullify-test"')):
        monkeypatch.setattr("stream_uap.study.work._latest", {})
        (recipe := tmp_path / "board.toml").write_text(f"{kit.DATA}{TABLE}defence = {defences}")
        assert not run_study(recipe, tmp_path / name, workers=0).failed
    assert len(trained) == 2
    assert kit.cells(tmp_path / "alone").items() < kit.cells(tmp_path / "both").items()


def test_an_audit_chooses_its_own_attack(tmp_path):
    (recipe := tmp_path / "board.toml").write_text(f'{kit.DATA}{TABLE}schedule = "flip"')
    with pytest.raises(InputError, match="chooses its own schedule"):
        run_study(recipe, tmp_path / "out", dry_run=True)


def test_the_leaderboard_takes_a_users_defence_and_data_in_two_lines(real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    lines = ['defaults.defence = ["examples.notch:Notch"]', 'data.mine.files = { anna = "p300.rec.npz" }']
    (recipe := tmp_path / "mine.toml").write_text("\n".join(['extends = "benchmark.toml"', *lines]))
    planned = run_study(recipe, tmp_path / "out", data=real_data, only="leaderboard", dry_run=True).planned
    assert planned["cell"] % 15 == 0 and planned["cell"] >= 11 * 15


def test_the_leaderboard_reads_only_the_data_that_it_uses_and_downloads_none_in_vain(tmp_path, monkeypatch):
    monkeypatch.setattr("stream_uap.study.sources.fetch", lambda **_: pytest.fail("it downloads"))
    text = 'extends = "benchmark.toml"\ndata.mine.files = { anna = "p300.rec.npz" }\n'
    (recipe := tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match="give the folder that holds it with --data"):
        run_study(recipe, tmp_path / "out", dry_run=True)
    recipe.write_text(text + 'defaults.data = "mine"')
    assert list(run_study(recipe, tmp_path / "out", dry_run=True).design.data) == ["mine"]


def test_warnings_that_differ_in_their_figures_are_given_once(tmp_path):
    study = kit.run(tmp_path)
    for number, path in enumerate(sorted(study.store.folder.glob("cells/*.json"))):
        warnings = [f"it left {number}%; so beware"]
        path.write_text(json.dumps(json.loads(path.read_text("utf-8")) | {"warnings": warnings}))
    (note,) = (note for note in read_report(study).sections[0].table.notes if "beware" in note)
    assert note.startswith("Warning in 12 cells, such as: it left")
