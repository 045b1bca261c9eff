"""A study's folder as a report."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import getitem
from statistics import fmean

import numpy as np

from stream_uap.report import charts, provenance, signals
from stream_uap.report.statistics import TESTS, counts_of, holm, over_trials, over_units, p_value
from stream_uap.report.table import SIGNIFICANT, Labels, Line, Picture, Report, Section, Table, counted
from stream_uap.study.design import OTHER_PEOPLE, Condition, StudyDesign, TableDesign, has_template, heading
from stream_uap.study.plan import Job, first_job, job_for, repeats_of
from stream_uap.study.store import CellScore, Store
from stream_uap.ui.score import ceiling, ceiling_text

Tests = dict[tuple[Labels, str], tuple[float, float]]
"""By a condition's place and metric, its p after and before any correction."""


@dataclass
class Gathered:
    """What a table keeps of one condition's cells. values: by rate and unit, one for each fold and seed."""

    condition: Condition
    place: Labels
    name: str
    unit: str
    values: defaultdict[str, dict[object, list[float]]] = field(default_factory=lambda: defaultdict(dict))
    trials: dict[object, int] = field(default_factory=dict)
    labels: Sequence[int] = ()  # of the latest cell
    missing: int = 0
    predictions: np.ndarray | int = 0
    detector: list[np.ndarray] = field(default_factory=list)
    ceilings: list[float] = field(default_factory=list)
    warnings: Counter[str] = field(default_factory=Counter)

    def means(self, rate: str) -> dict[object, float]:
        return {unit: fmean(values) for unit, values in self.values[rate].items()}

    def mean(self, rate: str) -> float | None:
        return fmean(means.values()) if (means := self.means(rate)) else None


def study_report(store: Store) -> Report:
    design = store.design()
    sections = [section_of(store, design, name) for name in design.tables]
    simulated = any(data.simulated for data in design.data.values())
    return Report(design.title, provenance.facts_of(design), simulated, sections)


def section_of(store: Store, design: StudyDesign, name: str) -> Section:
    grid = design.tables[name]
    # An ASR never stands without the reject rate, except where no defence could reject anything.
    defended = any(own["defence"] != "none" for own in grid.conditions)
    metrics = list(dict.fromkeys([*grid.show, "rejected"] if defended else grid.show))
    found = [_gather(store, design, grid, own) for own in _in_order(grid)]
    tests = _compared(grid, found)
    lines = [_line(design, grid, own, metrics, tests) for own in found]
    notes = list(_notes(design, grid, metrics, found))
    table = Table(name, grid.title or name, grid.rows or (), grid.columns, metrics, lines, notes)
    return Section(table, list(_pictures(store, design, grid, table, found)))


def _in_order(grid: TableDesign) -> list[Condition]:
    """The cases interleaved, with each axis's labels in the order in which the recipe first gives them."""
    by_axis = zip(*map(grid.labels, grid.conditions), strict=True)
    ranks = [{text: at for at, text in enumerate(dict.fromkeys(texts))} for texts in by_axis]
    return sorted(grid.conditions, key=lambda own: list(map(getitem, ranks, grid.labels(own))))


def _gather(store: Store, design: StudyDesign, grid: TableDesign, condition: Condition) -> Gathered:
    classes = design.data[condition["data"]].task.classes
    by_block = len(condition["fold"]) > 1 and (grid.over == "block" or len(condition["subject"]) == 1)
    unit = "block" if by_block else "subject" if len(condition["subject"]) > 1 else "trial"
    own = Gathered(condition, place := grid.labels(condition), heading(grid.axes, place), unit)
    for fold, seed in repeats_of(condition):
        cell: CellScore | None = store.get(job_for(design, condition, fold, seed))
        if cell is None:
            own.missing += 1
            continue
        own.trials[fold], own.labels = cell.trials, cell.score["clean"].get("labels", ())
        key = (fold.subject, fold.block) if by_block else fold.subject
        for rate, value in cell.rates(classes, condition["target"]).items():
            if value is not None:
                own.values[rate].setdefault(key, []).append(value)
        own.predictions = own.predictions + counts_of(cell.score, cell.trials) / len(condition["seed"])
        if cell.detector and "roc" in (grid.figures or ()):
            own.detector.append(np.array(cell.detector, np.float32))
        if most := ceiling(cell.score):
            own.ceilings.append(most)
        own.warnings.update(warning.partition(" (")[0] for warning in cell.warnings if condition["xi"] != 0)
    return own


def _line(design: StudyDesign, grid: TableDesign, own: Gathered, metrics: list[str], tests: Tests) -> Line:
    task, down = design.data[own.condition["data"]].task, len(grid.rows or ())
    labels = [
        task.paradigm if axis == "data" else text for axis, text in zip(grid.axes, own.place, strict=True)
    ]
    headings = heading(grid.axes[:down], labels[:down]), heading(grid.columns, labels[down:])
    paper = dict(zip(grid.show, grid.published().get(headings, ()), strict=False))
    trials, values = sum(own.trials.values()), {}
    for metric in metrics:
        estimate = over_units(metric, list(own.means(metric).values()))
        if own.unit == "trial":
            estimate = over_trials(metric, estimate.mean, trials, own.labels)
        estimate = estimate._replace(paper=paper.get(metric) or None, clean=own.mean(f"clean_{metric}"))
        p, uncorrected = tests.get((own.place, metric), (None, None))
        values[metric] = estimate._replace(p=p, p_uncorrected=uncorrected)
    n = trials if own.unit == "trial" else max(map(len, own.values.values()))
    attacked = own.condition["method"] != "none" and own.condition.get("tier") != "clean"
    row, column, chance = own.place[:down], own.place[down:], 1 / len(task.classes)
    return Line(
        row, column, values, n, own.unit, trials, own.missing, attacked, chance, own.mean("microvolts")
    )


def _test_of(grid: TableDesign) -> tuple[str, bool]:
    """The test, and whether Holm's correction follows. Tables with the paper's numbers keep the paper's test."""
    if grid.test is None and grid.paper:
        return "mann-whitney", False
    return grid.test or ("mann-whitney" if grid.compare[0] in OTHER_PEOPLE else "paired"), True


def _compared(grid: TableDesign, found: list[Gathered]) -> Tests:
    if not grid.compare:
        return {}
    (axis, first, second), (test, corrects), tests = grid.compare, _test_of(grid), {}
    at, placed = grid.axes.index(axis), {own.place: own for own in found}
    for place, own in placed.items():
        if place[at] == second and (rival := placed.get((*place[:at], first, *place[at + 1 :]))):
            for metric in grid.show:
                if (p := p_value(test, own.means(metric), rival.means(metric))) is not None:
                    tests[place, metric] = p
    plain = list(tests.values())
    return dict(zip(tests, zip(holm(plain) if corrects else plain, plain, strict=True), strict=True))


def _notes(
    design: StudyDesign, grid: TableDesign, metrics: list[str], found: list[Gathered]
) -> Iterator[str]:
    if simulated := dict.fromkeys(
        own["data"] for own in grid.conditions if design.data[own["data"]].simulated
    ):
        yield f"SIMULATED data ({', '.join(simulated)}), which is no evidence about real EEG."
    if missing := sum(own.missing for own in found):
        yield f"INCOMPLETE: {missing} cells failed or have not run, and the means leave them out."
    if grid.note:
        yield grid.note
    yield provenance.setting_of(grid)
    yield "Means with 95% intervals over the n subjects or blocks (Student's t) or trials (Wilson)."
    if grid.compare:
        (axis, first, second), (test, corrects) = grid.compare, _test_of(grid)
        correction = "with Holm's correction over the table" if corrects else "uncorrected, as in the paper"
        yield f"p: {TESTS[test]} of {axis} {second} against {first}, {correction}; * marks p < {SIGNIFICANT}."
    if "asr" in metrics and (ceilings := [most for own in found for most in own.ceilings]):
        yield ceiling_text(f"in {counted(len(ceilings), 'cell')}", fmean(ceilings))
    if "asr" in metrics and "rejected" not in metrics:
        yield "No trial was rejected."
    for warning, count in sum((own.warnings for own in found), Counter[str]()).items():
        yield f"In {counted(count, 'cell')} {warning}."


def _pictures(
    store: Store, design: StudyDesign, grid: TableDesign, table: Table, found: list[Gathered]
) -> Iterator[Picture]:
    wanted, examples = grid.figures or (), grid.examples()
    attacked = [own for own in found if own.trials and own.condition["method"] != "none"]
    if not any(own.trials for own in found):
        return
    for name, chart in (("scores", charts.scores), ("grid", charts.grid), ("curve", charts.curve)):
        if name in wanted:
            yield chart(table)
    if "predictions" in wanted and attacked:
        yield charts.predictions(
            [(own.name, design.data[own.condition["data"]].task.classes, own.predictions) for own in attacked]
        )
    if scores := {own.name: np.hstack(own.detector) for own in attacked if own.detector}:
        yield charts.detector_roc(scores)
    for position, data in enumerate(design.data, 1):
        task, suffix = design.data[data].task, f"-{position}" if len(design.data) > 1 else ""
        mine = [own for own in attacked if own.condition["data"] == data]
        pictures = []
        for own in (own for own in mine if own.condition in examples):
            job = first_job(design, own.condition, "example")
            if example := store.get(job):
                about = f"{own.name}; test trial {example.number + 1} of subject {job.fold.subject}"
                if "trial" in wanted:
                    pictures.append(signals.trial(example, task, about))
                if "features" in wanted and example.features.size:
                    pictures.append(signals.features(example, about))
        if "templates" in wanted:
            first: dict[str, tuple[str, Job]] = {}
            drawn = (own for own in mine if own.condition["method"] not in ("matched", "reactive"))
            for own in (own for own in drawn if has_template(own.condition)):
                job = first_job(design, own.condition).needs[1]
                first.setdefault(job.key, (own.name, job))
            if templates := {name: made for name, job in first.values() if (made := store.get(job))}:
                pictures.append(signals.templates(templates))
        yield from (picture._replace(name=picture.name + suffix) for picture in pictures)
