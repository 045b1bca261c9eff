"""A study's folder as a report."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import getitem

import numpy as np

from stream_uap.report import charts, signals
from stream_uap.report.statistics import counts_of, mann_whitney, over_trials, over_units, rate_of
from stream_uap.report.table import SIGNIFICANT, Line, Picture, Report, Section, Table
from stream_uap.study.design import Condition, DataSet, Design, Grid, has_template, heading
from stream_uap.study.plan import Job, first_job, job_for, repeats_of
from stream_uap.study.store import Cell, Store

MOST_NOTES = 6


@dataclass
class Gathered:
    """What a table keeps of one condition's cells. values: by metric and unit, one for each fold and seed."""

    condition: Condition
    name: str
    unit: str
    values: dict[str, defaultdict[object, list[float]]]
    trials: dict[object, int] = field(default_factory=dict)
    missing: int = 0
    predictions: np.ndarray | int = 0
    detector: list[np.ndarray] = field(default_factory=list)
    warnings: Counter[str] = field(default_factory=Counter)

    def means(self, metric: str) -> list[float]:
        return [float(np.mean(values)) for values in self.values[metric].values()]


def study_report(store: Store) -> Report:
    design = store.design()
    sections = [_section(store, design, name, grid) for name, grid in design.tables.items()]
    facts = [design.note] * bool(design.note) + [_describe(name, data) for name, data in design.data.items()]
    if design.train:
        facts.append(
            "Training: " + ", ".join(f"{key} = {value}" for key, value in design.train.items()) + "."
        )
    return Report(design.title, facts, any(data.simulated for data in design.data.values()), sections)


def _describe(name: str, data: DataSet) -> str:
    task = data.task
    return (
        f"{name}: {'SIMULATED, ' * data.simulated}subjects {', '.join(data.subjects)}; "
        f"{task.n_channels} channels x {task.n_times} samples at {task.sfreq:g} Hz; "
        f"classes {', '.join(task.classes)}; {task.describe_preprocessing()}. "
        f"Source: {data.source or 'not stated'}."
        + (f" On import: {'; '.join(data.notes[:MOST_NOTES])}." if data.notes else "")
    )


def _section(store: Store, design: Design, name: str, grid: Grid) -> Section:
    # An ASR never stands without the reject rate, except where no defence could reject anything.
    defended = any(own["defence"] != "none" for own in grid.conditions)
    metrics = list(dict.fromkeys(grid.show + ["rejected"] * defended))
    found = {grid.labels(own): _gather(store, design, grid, own, metrics) for own in _in_order(grid)}
    axes, published, lines = [*(grid.rows or ()), *grid.columns], grid.published(), []
    for (row, column), own in found.items():
        paradigm = design.data[own.condition["data"]].task.paradigm
        labels = [paradigm if axis == "data" else text for axis, text in zip(axes, row + column, strict=True)]
        place = heading(grid.rows or (), labels[: len(row)]), heading(grid.columns, labels[len(row) :])
        paper, rival = dict(zip(grid.show, published.get(place, ()), strict=False)), None
        if grid.compare and (row + column)[at := axes.index(grid.compare[0])] == grid.compare[2]:
            other = (*(row + column)[:at], grid.compare[1], *(row + column)[at + 1 :])
            rival = found.get((other[: len(row)], other[len(row) :]))
        lines.append(_line(row, column, own, paper, rival))
    table = Table(name, grid.title or name, grid.rows or (), grid.columns, metrics, lines, [])
    table = table._replace(notes=list(_notes(design, grid, table, list(found.values()))))
    return Section(table, list(_pictures(store, design, grid, table, list(found.values()))))


def _in_order(grid: Grid) -> list[Condition]:
    """The cases interleaved, with each axis's labels in the order in which the recipe first gives them."""
    labels = [sum(grid.labels(own), ()) for own in grid.conditions]
    ranks = [
        {text: at for at, text in enumerate(dict.fromkeys(texts))} for texts in zip(*labels, strict=True)
    ]
    return sorted(grid.conditions, key=lambda own: list(map(getitem, ranks, sum(grid.labels(own), ()))))


def _gather(store: Store, design: Design, grid: Grid, condition: Condition, metrics: list[str]) -> Gathered:
    classes = design.data[condition["data"]].task.classes
    target = classes.index(condition["target"]) if condition["target"] else None
    by_block = len(condition["fold"]) > 1 and (grid.over == "block" or len(condition["subject"]) == 1)
    unit = "block" if by_block else "subject" if len(condition["subject"]) > 1 else "trial"
    name = heading([*(grid.rows or ()), *grid.columns], sum(grid.labels(condition), ()))
    own = Gathered(condition, name, unit, {metric: defaultdict(list) for metric in metrics})
    for fold, seed in repeats_of(condition):
        cell: Cell | None = store.get(job_for(design, condition, fold, seed))
        if cell is None:
            own.missing += 1
            continue
        own.trials[fold] = cell.trials
        for metric in metrics:
            value = cell.spr_db if metric == "spr_db" else rate_of(cell.score, metric, target)
            if value is not None:
                own.values[metric][fold if by_block else fold.subject].append(value)
        own.predictions = own.predictions + counts_of(cell.score, cell.trials) / len(condition["seed"])
        if cell.detector and "roc" in (grid.figures or ()):
            own.detector.append(np.array(cell.detector, np.float32))
        own.warnings.update(warning.partition(" (")[0] for warning in cell.warnings if condition["xi"])
    return own


def _line(
    row: tuple[str, ...],
    column: tuple[str, ...],
    own: Gathered,
    paper: dict[str, str],
    rival: Gathered | None,
) -> Line:
    trials, values = sum(own.trials.values()), {}
    for metric in own.values:
        estimate = over_units(metric, own.means(metric))
        if own.unit == "trial":
            estimate = over_trials(metric, estimate.mean, trials)
        p = mann_whitney(own.means(metric), rival.means(metric)) if rival else None
        values[metric] = estimate._replace(paper=paper.get(metric) or None, p=p)
    n = trials if own.unit == "trial" else max(map(len, own.values.values()))
    return Line(row, column, values, n, own.unit, trials, own.missing)


def _notes(design: Design, grid: Grid, table: Table, found: list[Gathered]) -> Iterator[str]:
    if simulated := dict.fromkeys(
        own["data"] for own in grid.conditions if design.data[own["data"]].simulated
    ):
        yield f"SIMULATED data ({', '.join(simulated)}), which is no evidence about real EEG."
    if missing := sum(own.missing for own in found):
        yield f"INCOMPLETE: {missing} cells failed or have not run, and the means leave them out."
    if grid.note:
        yield grid.note
    yield "Means with 95% intervals over the n subjects or blocks (Student's t) or trials (Wilson)."
    if grid.compare:
        axis, first, second = grid.compare
        yield f"p: two-sided Mann-Whitney U of {axis} {second} against {first}; * marks p < {SIGNIFICANT}."
    if "asr" in table.metrics:
        yield charts.CEILING + (" No trial was rejected." if "rejected" not in table.metrics else "")
    for warning, count in sum((own.warnings for own in found), Counter[str]()).items():
        yield f"In {count} cell{'s' * (count > 1)} {warning}."


def _pictures(
    store: Store, design: Design, grid: Grid, table: Table, found: list[Gathered]
) -> Iterator[Picture]:
    wanted, examples = grid.figures or (), grid.examples()
    attacked = [own for own in found if own.trials and own.condition["method"] != "none"]
    if not any(own.trials for own in found):
        return
    if "grid" in wanted:
        yield charts.grid(table)
    if "curve" in wanted:
        yield charts.curve(table)
    if "predictions" in wanted and attacked:
        yield charts.predictions(
            [(own.name, design.data[own.condition["data"]].task.classes, own.predictions) for own in attacked]
        )
    if scores := {own.name: np.hstack(own.detector) for own in attacked if own.detector}:
        yield charts.detector_roc(scores)
    for position, data in enumerate(design.data, 1):
        task, suffix = design.data[data].task, f"-{position}" * (len(design.data) > 1)
        mine = [own for own in attacked if own.condition["data"] == data]
        pictures = []
        for own in (own for own in mine if own.condition in examples):
            job = first_job(design, own.condition, "example")
            if example := store.get(job):
                about = f"{own.name}; test trial {example.number + 1} of subject {job.fold.subject}"
                pictures += [signals.trial(example, task, about)] * ("trial" in wanted)
                pictures += [signals.features(example, about)] * ("features" in wanted)
        if "templates" in wanted:
            first: dict[str, tuple[str, Job]] = {}
            for own in (
                own for own in mine if has_template(own.condition) and own.condition["method"] != "matched"
            ):
                job = first_job(design, own.condition).needs[1]
                first.setdefault(job.key, (own.name, job))
            if templates := {name: made for name, job in first.values() if (made := store.get(job))}:
                pictures.append(signals.templates(templates))
        yield from (picture._replace(name=picture.name + suffix) for picture in pictures)
