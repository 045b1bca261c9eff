"""What reports state and draw, and what their folder holds, from scores that are made up here."""

import json
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from stream_uap import InputError
from stream_uap.core.outcome import Decision, Outcome, Setting
from stream_uap.core.score import Scoreboard
from stream_uap.report import charts
from stream_uap.report.formats import as_html
from stream_uap.report.statistics import over_trials
from stream_uap.report.table import Estimate, Line, Report, Section, Table
from stream_uap.report.write import write_report
from stream_uap.study.design import heading
from stream_uap.ui.attacks import attack_rows, timing
from stream_uap.ui.score import ceiling_note, facts


def summary(clean, attacked, threat="a threat"):
    """Of trials whose clean and attacked decisions are these digits."""
    board = Scoreboard(Setting(classes=("a", "b"), defences=("none",), threat=threat))
    for trial, twins in enumerate(zip(clean, attacked, strict=True)):
        before, after = ({"none": Decision(int(digit))} for digit in twins)
        board.add(Outcome(trial=trial, onset=0, label=before["none"].predicted, clean=before, attacked=after))
    return board.summary()


@pytest.mark.parametrize(
    ("clean", "attacked", "ceiling"),
    [
        ("000111", "111111", "50%"),
        ("000001", "111111", "83%"),
        ("000001", "000000", "17%"),
        ("000111", "000111", None),
        ("000111", "111000", None),
        ("0" * 11 + "1", "0" * 11 + "1", None),
        ("0" * 11 + "1", "1" * 11 + "0", None),
    ],
)
def test_the_ceiling_is_given_only_where_it_explains_the_asr(clean, attacked, ceiling):
    note = ceiling_note(summary(clean, attacked))
    assert note is None if ceiling is None else note.endswith(f"tops out near {ceiling}.")


def test_a_threat_that_no_trial_met_is_not_shown_as_if_one_had():
    board = Scoreboard(Setting(classes=("a", "b"), defences=("none",), threat="a threat"))
    board.add(Outcome(trial=0, onset=0, label=0, clean={"none": Decision(0)}))
    assert "none scored under this attack" in facts(board.summary())
    assert "none scored" not in facts(summary("01", "11"))


def test_the_interval_of_balanced_accuracy_goes_by_the_rarer_class_and_not_by_passes():
    even, rare, twice = (
        over_trials("balanced_accuracy", 0.8, 100, own) for own in ([50, 50], [95, 5], [190, 10])
    )
    assert even == over_trials("accuracy", 0.8, 100)
    assert twice == rare and rare.low < even.low - 0.1


def line(xi, mean, **more):
    estimate, trials = Estimate(mean, clean=mean and 0.9), 0 if mean is None else 10
    return Line(("x",), (xi,), {"accuracy": estimate}, trials, "trial", trials, chance=0.25, **more)


def table(*lines, name="t"):
    return Table(name, name, ["network"], ["xi"], ["accuracy"], lines or [line("0.1", 0.5)], [])


def drawn(picture):
    picture.draw(figure := Figure())
    return figure.axes[0]


@pytest.mark.parametrize(("worth", "unit", "x"), [(None, "normalised", [0.1, 0.2]), (10, "µV", [1, 2])])
def test_a_curve_has_the_clean_score_chance_and_the_taps_unit(worth, unit, x):
    axes = drawn(charts.curve(table(line("0.1", 0.7, microvolts=worth), line("0.2", 0.6, microvolts=worth))))
    assert unit in axes.get_xlabel() and list(axes.lines[0].get_xdata()) == x
    assert {tuple(own.get_ydata()) for own in axes.lines} >= {(0.7, 0.6), (0.9, 0.9), (0.25, 0.25)}


def test_a_cell_that_was_not_run_does_not_look_like_zero():
    both = table(line("0.1", 0.0), line("0.2", None, missing=1))
    for picture in (charts.grid(both), charts.scores(both)):
        assert {"0.00", "not run"} <= {text.get_text().strip() for text in drawn(picture).texts}
    assert as_html(both).count("not run") == 1


def test_a_score_that_is_low_for_its_rejections_says_so():
    refusing = line("0.1", 0.0)
    refusing.values["rejected"] = Estimate(0.98)
    for chart in (charts.grid, charts.scores):
        assert any("98% rejected" in text.get_text() for text in drawn(chart(table(refusing))).texts)


def test_a_grid_gives_each_row_its_chance_where_they_differ():
    both = table(line("0.1", 0.5), line("0.1", 0.5)._replace(row=("y",), chance=0.5))
    labels = [
        [own.get_text() for own in drawn(charts.grid(one)).get_yticklabels()] for one in (both, table())
    ]
    assert labels == [["x (chance 0.25)", "y (chance 0.5)"], ["x"]]


def test_a_heading_names_only_what_applies():
    axes = ["schedule", "method", "gain_error", "target"]
    assert heading(axes, ["loop", "none", "0.3", "a"]) == "clean target a"
    assert heading(axes, ["loop", "tlm", "0", "a"]) == "loop tlm target a"
    assert heading(["gain_error"], ["0"]) == "gain_error 0"


def test_an_audits_rows_hold_the_worst_on_validation_data_and_none_is_as_aware_as_it_can_be():
    keys = ("defence", "tier", "attacker", "schedule", "validation")
    grid = [
        dict(zip(keys, cell, strict=True))
        for cell in [
            ("none", "template", "unaware", "loop", 0.7),
            ("none", "template", "unaware", "loop", 0.6),
            ("none", "reactive", "unaware", "strike", 0.2),
            ("guard", "template", "aware", "loop", 0.8),
            ("guard", "template", "unaware", "loop", 0.9),
            ("guard", "reactive", "aware", "strike", 0.5),
        ]
    ]
    rows = attack_rows(grid, timing)
    assert [
        (*row, cells["none"]["validation"], cells["guard"]["validation"]) for row, cells in rows.items()
    ] == [
        ("loop", "unaware", 0.6, 0.9),
        ("loop", "aware", 0.6, 0.8),
        ("reactive strike", "aware", 0.2, 0.5),
    ]


def test_several_scores_make_one_report(cli):
    about = {"network": "deep", "split": "test", "seed": 7, "source": "my lab", "version": "9.9"}
    Path("a.json").write_text(json.dumps(summary("0011", "1111", "strong") | {"about": about}))
    Path("b.json").write_text(json.dumps(summary("0011", "0011", "weak")))
    code, out, _ = cli("report", "a.json", "b.json", "--json")
    overview = json.loads(out)["tables"]["overview"]
    first = [(own["file"], own["mean"]) for own in overview if own["metric"] == overview[0]["metric"]]
    assert (code, overview[0]["metric"], first) == (0, "balanced_accuracy", [("a.json", 0.5), ("b.json", 1)])
    page = Path("a-report/index.html").read_text("utf-8")
    assert all(fact in page for fact in ("strong", "weak", "Network: deep", "Seed: 7", "my lab", "9.9"))


def report(*names):
    return Report("title", [], False, [Section(table(name=name)) for name in names])


def test_a_folder_keeps_only_its_present_results_and_other_peoples_files(tmp_path):
    write_report(report("kept", "dropped", "edited"), tmp_path)
    (tmp_path / "notes.csv").write_bytes((tmp_path / "dropped.csv").read_bytes())
    (tmp_path / "edited.tex").write_text("my words")
    write_report(report("kept"), tmp_path, overwrite=True)
    left = {path.name for path in tmp_path.iterdir()}
    assert left == {"index.html", "kept.csv", "kept.tex", "notes.csv", "edited.tex"}


@pytest.mark.parametrize("name", ["index.html", "t.csv"])
def test_a_file_that_it_did_not_write_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        write_report(report("t"), tmp_path, overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
