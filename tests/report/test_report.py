import csv
import io
import json
import re
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import msgspec
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

from stream_uap import Task, audit, evaluate, load_model, load_recording, load_template
from stream_uap.core.log import logging_to
from stream_uap.core.outcome import Decision, Outcome, Setting
from stream_uap.data.simulate import simulate
from stream_uap.report import signals, statistics
from stream_uap.report.formats import spreadsheet_text
from stream_uap.report.table import records
from stream_uap.report.write import read_report, write_report
from stream_uap.study.store import Example
from tests.data import made
from tests.study import kit

CLASSES = ('=1+1,"x"', r"<script>$\bad{$ & 5%_#^~")
DATA = "[1]<b>*\\input{x}"
TABLES = """
[table.all]
title = "</h2><img src=x>"
protocol = "split"
defence = "admit"
target = "*"
xi = [0.1, 0.2]
columns = ["xi"]
show = ["target_rate"]
figures = ["grid", "curve", "predictions", "trial", "templates", "features", "roc"]
subject = "a"
"""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """A study whose class, channel and file names would all run as code somewhere, and its report."""
    folder = tmp_path_factory.mktemp("odd")
    recording = simulate("ern", trials=60)
    names = (r"$\oops$", *recording.task.ch_names[1:-1], "\x1b[2J<i>")
    task = msgspec.structs.replace(recording.task, classes=CLASSES, ch_names=names)
    replace(recording, task=task, source="<u>source.edf").save(folder / "a.rec.npz")
    assert not kit.run(folder, TABLES, f"[data.'{DATA}']\nfiles.a = 'a.rec.npz'\n").failed
    write_report(folder / "out", folder / "report")
    return folder


def test_the_page_stands_alone_and_names_stay_text(odd):
    page = Page(odd / "report/index.html")
    assert not page.tags & {"script", "b", "u", "i"}
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert all(
        name in page.text for name in (*CLASSES, DATA, "</h2><img src=x>", "<u>source.edf", "SIMULATED")
    )


def test_every_figure_is_written_as_png_and_pdf(odd):
    for name in ("grid", "curve", "predictions", "trial", "templates", "features", "roc"):
        assert (odd / f"report/all.{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (odd / f"report/all.{name}.pdf").read_bytes().startswith(b"%PDF")


def test_the_csv_holds_no_formula(odd):
    lines = list(csv.DictReader(io.StringIO((odd / "report/all.csv").read_text("utf-8-sig"))))
    assert {line["target"] for line in lines} == {"'" + CLASSES[0], CLASSES[1]}
    assert {line["simulated"] for line in lines} == {"True"}
    cases = {" =A1": "' =A1", "@x": "'@x", "-1+A1": "'-1+A1", "-0.5": "-0.5", "\t=1": "?=1", "a=b": "a=b"}
    assert {text: spreadsheet_text(text) for text in cases} == cases


def test_the_latex_holds_no_command_of_a_names(odd):
    text = (odd / "report/all.tex").read_text("utf-8")
    assert not re.search(r"\\(input|bad)|^\[", text, re.MULTILINE)
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex to compile the table")
    document = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    document += r"\begin{document}\input{report/all}\end{document}"
    done = subprocess.run(["pdflatex", "-halt-on-error", document], cwd=odd, capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout


def test_intervals_and_tests_are_over_subjects_or_blocks(tmp_path):
    common = 'fold = [1, 3]\nmethod = ["noise", "tlm"]\nxi = 1\nshow = ["asr"]\n'
    common += 'figures = []\ncolumns = ["method"]\n'
    compared = common + 'compare = ["method", "noise", "tlm"]\n'
    tables = f'[table.each]\n{common}rows = ["subject", "fold"]\n[table.subjects]\n{compared}'
    compared += 'over = "block"\n'
    tables += f'[table.blocks]\n{compared}[table.paper]\n{compared}paper = "| tlm\\nern | .5"\n'
    tables += f"[table.lone]\n{compared.replace('[1, 3]', '1')}subject = 1\n"
    kit.run(tmp_path, tables + "[table.twice]\n" + compared.replace('["asr"]', '["asr", "accuracy"]'))
    shown = [table for table, _ in read_report(tmp_path / "out").sections]
    each, subjects, blocks, papers, _, twice = (list(records(table)) for table in shown)
    assert [any("Nothing is compared" in note for note in table.notes) for table in shown[3:5]] == [
        False,
        True,
    ]
    noise, tlm = (
        np.array([own["mean"] for own in each if own["method"] == name]) for name in ("noise", "tlm")
    )
    assert {(own["n"], own["unit"]) for own in each} == {(11, "trial"), (12, "trial")}
    for found, values in ((subjects[1], tlm.reshape(2, 2).mean(1)), (blocks[1], tlm)):
        interval = np.clip(stats.ttest_1samp(values, 0).confidence_interval(), 0, 1)
        assert [found[key] for key in ("n", "mean", "low", "high")] == pytest.approx(
            [len(values), values.mean(), *interval]
        )
    assert blocks[1]["p"] == pytest.approx(stats.ttest_rel(tlm, noise).pvalue)
    assert papers[1]["p"] == pytest.approx(stats.mannwhitneyu(tlm, noise).pvalue)
    assert subjects[0]["p"] is None
    tested = [own for own in twice if own["p"] is not None]
    assert [own["p"] for own in tested] == statistics.holm([own["p_uncorrected"] for own in tested])
    assert len(tested) == 2 and any(own["p"] > own["p_uncorrected"] for own in tested)


def test_holm_steps_down_and_keeps_the_order():
    assert statistics.holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_a_paired_test_pairs_by_subject_and_sees_a_small_steady_gap():
    first, second = {"a": 0.6, "b": 0.9, "c": 0.7, "d": 0.1}, {"c": 0.69, "a": 0.589, "b": 0.891}
    assert (
        statistics.p_value("paired", first, second) < 0.01 < statistics.p_value("mann-whitney", first, second)
    )
    assert statistics.p_value("paired", first, {own: value + 0.1 for own, value in first.items()}) == 1 / 8


def test_the_roc_area_is_the_chance_that_an_attacked_score_is_higher():
    clean, attacked = np.random.default_rng(0).integers(0, 9, (2, 50)) + np.array([[0], [2]])
    assert statistics.roc(clean, attacked)[2] == pytest.approx(
        stats.mannwhitneyu(attacked, clean).statistic / 2500
    )


def test_a_log_gives_the_scores_of_its_run(cli, odd, tmp_path):
    model, template = (
        load_model(next((odd / "out/victims").iterdir())),
        load_template(min((odd / "out/templates").iterdir())),
    )
    summary = evaluate(load_recording(odd / "a.rec.npz"), model, template, log=tmp_path / "run.jsonl")
    with (tmp_path / "run.jsonl").open("a") as log:
        log.write('{"type":"trial","tri')
    (tmp_path / "score.json").write_text(json.dumps(summary))
    code, out, _ = cli("report", "run.jsonl", "--json", "--out", "run.html")
    found = json.loads(out)["tables"]["defences"]
    asr = next(
        own for own in found if (own["defence"], own["stream"], own["metric"]) == ("none", "attacked", "asr")
    )
    assert [asr["mean"], asr["low"], asr["high"]] == [
        summary["defences"]["none"]["asr"],
        *summary["defences"]["none"]["asr_interval"],
    ]
    assert (code, (tmp_path / "run-files/defences.timeline.pdf").exists()) == (0, True)
    assert found == list(records(read_report("score.json").sections[0].table))
    assert "--overwrite" in cli("report", "run.jsonl", "--out", "run.html")[2]


def test_a_steered_run_has_a_table_for_each_segment(tmp_path):
    with logging_to(tmp_path / "run.jsonl") as write:
        for segment, threat in enumerate(("weak", "strong")):
            write(Setting(classes=("a", "b"), defences=("none",), threat=threat, segment=segment))
            attacked = {"none": Decision(segment)}
            write(Outcome(trial=segment, onset=0, label=0, clean={"none": Decision(0)}, attacked=attacked))
    tables = [table for table, _ in read_report(tmp_path / "run.jsonl").sections]
    assert [(own.title, own.lines[1].values["asr"].mean) for own in tables] == [
        ("Segment 1: weak", 0),
        ("Segment 2: strong", 1),
    ]


def test_an_audit_gives_its_grid(odd, tmp_path):
    model = load_model(next((odd / "out/victims").iterdir()))
    found = audit(load_recording(odd / "a.rec.npz"), model, schedules="locked", steps=2, device="cpu")
    (tmp_path / "audit.json").write_text(json.dumps(found))
    assert list(found.to_frame().template) == [
        own["attacked"]["balanced_accuracy"] for own in found["tiers"]["template"]["defences"].values()
    ]
    worst, tiers, grid = read_report(tmp_path / "audit.json").sections
    assert [line.values["lowest"].mean for line in tiers.table.lines] == [
        left for tier in found["tiers"].values() for left in tier["lowest"].values()
    ]
    assert list(found.to_frame().balanced_accuracy_low) == [low for low, _ in found["intervals"].values()]
    assert f"{found['tiers']['reactive']['intervals']['admit'][1]:.3f}" in repr(found)
    assert worst.table.lines[-1].row[1].startswith(found["worst"]["admit"]["attacker"])
    assert {line.column[0] for line in tiers.table.lines} == {"template", "reactive", "per input"}
    asr = {(*line.row, *line.column): line.values["asr"].mean for line in grid.table.lines}
    for timing in ("locked", "locked, raw", "reactive", "per input"):
        assert asr["aware", timing, "none"] == asr["unaware", timing, "none"]
    run = [value for (attacker, _, defence), value in asr.items() if (attacker, defence) != ("aware", "none")]
    assert sorted(run) == sorted(own["score"]["asr"] for own in found["grid"])


@pytest.mark.parametrize(
    "content", [b"", b"[1]", b'{"trials": 3}', b"PK\x03\x04\xff", b'{"type":"setting"}\n']
)
def test_another_file_is_refused(cli, tmp_path, content):
    (tmp_path / "other").write_bytes(content)
    code, _, err = cli("report", "other")
    assert (code, "cannot report on other" in err, len(list(tmp_path.iterdir()))) == (2, True, 1)


@pytest.mark.parametrize("names", ["Fz,Cz,Pz,Oz", "TP9,AF7,AF8,TP10", "T3,T7,Cz,Pz,Fz", "a"])
def test_a_trial_is_drawn_for_any_montage(names):
    task = Task.of("p300", ch_names=names.split(","), sfreq=128, classes=["a", "b"])
    trial = np.random.default_rng(0).normal(size=(2, task.n_channels, task.n_times))
    picture = signals.trial(Example(0, 0, [(0, True), (1, True)], trial, trial[:0], trial), task, "")
    picture.draw(figure := Figure())
    assert [axes.get_title() for axes in figure.axes].count("difference") == 1


def test_images_are_shown_clean_attacked_and_reconstructed(tmp_path):
    made.idx(tmp_path / "images-ubyte", np.random.default_rng(0).integers(0, 256, (60, 28, 28)))
    made.idx(tmp_path / "labels-ubyte", np.arange(60) % 2)
    data = '[data.d]\nfiles.a = ["images-ubyte", "labels-ubyte"]\n'
    kit.run(tmp_path, '[table.t]\nfold = 1\ndefence = "admit"\nfigures = ["trial"]', data)
    (picture,) = read_report(tmp_path / "out").sections[0].pictures
    picture.draw(figure := Figure())
    assert len(figure.axes) == 5
    assert np.abs(figure.axes[2].images[0].get_array()).max() == pytest.approx(0.2)
