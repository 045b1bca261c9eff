"""A study's folder as a report."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from operator import getitem
from statistics import fmean
from typing import NamedTuple

import numpy as np

from stream_uap.report import charts, provenance, signals
from stream_uap.report.statistics import TESTS, counts_of, holm, over_trials, over_units, p_value
from stream_uap.report.table import SIGNIFICANT, Labels, Line, Picture, Report, Section, Table, simulated_note
from stream_uap.study.design import (
    BOUNDS,
    CHARACTERS,
    OTHER_PEOPLE,
    Condition,
    StudyDesign,
    TableDesign,
    has_template,
    heading,
    is_attacked,
)
from stream_uap.study.plan import Job, first_job
from stream_uap.study.rates import Rates, cells_of
from stream_uap.study.store import Store
from stream_uap.ui.score import ceiling, ceiling_text
from stream_uap.ui.speller import ASSIGNED
from stream_uap.ui.text import counted

Tests = dict[tuple[Labels, str], tuple[float, float]]
"""By a condition's place and metric, its p after and before any correction."""


class Gathered(NamedTuple):
    """What a table keeps of one condition's cells. labels: the trials of each class in one of them."""

    condition: Condition
    place: Labels
    name: str
    unit: str
    rates: Rates
    labels: Sequence[int]
    predictions: np.ndarray | float
    detector: list[np.ndarray]
    ceilings: list[float]
    warnings: Counter[str]


def study_report(store: Store) -> Report:
    design = store.design()
    sections = [section_of(store, design, name) for name in design.tables]
    simulated = any(data.simulated for data in design.data.values())
    return Report(design.title, provenance.facts_of(design), simulated, sections)


def section_of(store: Store, design: StudyDesign, name: str) -> Section:
    grid = design.tables[name]
    # An ASR never stands without the reject rate, except where no defence could reject anything.
    defended = any(own["defence"] != "none" for own in grid.conditions) and grid.show[0] not in CHARACTERS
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
    by_block = len(condition["fold"]) > 1 and (grid.over == "block" or len(condition["subject"]) == 1)
    cells, place = cells_of(store, design, condition), grid.labels(condition)
    done = [cell for _, cell in cells if cell]
    detected = done if "roc" in (grid.figures or ()) else ()
    warned = done if condition["xi"] != 0 else ()
    return Gathered(
        condition,
        place,
        heading(grid.axes, place),
        unit="block" if by_block else "subject" if len(condition["subject"]) > 1 else "trial",
        rates=Rates(design, condition, cells, by_block),
        labels=done[0].score["clean"].get("labels", ()) if done else (),
        predictions=sum(counts_of(cell.score, cell.trials) for cell in done) / len(condition["seed"]),
        detector=[np.array(cell.detector, np.float32) for cell in detected if cell.detector],
        ceilings=[most for cell in done if (most := ceiling(cell.score))],
        warnings=Counter(warning.partition(" (")[0] for cell in warned for warning in cell.warnings),
    )


def _line(design: StudyDesign, grid: TableDesign, own: Gathered, metrics: list[str], tests: Tests) -> Line:
    task, down = design.data[own.condition["data"]].task, len(grid.rows or ())
    labels = [
        task.paradigm if axis == "data" else text for axis, text in zip(grid.axes, own.place, strict=True)
    ]
    headings = heading(grid.axes[:down], labels[:down]), heading(grid.columns, labels[down:])
    paper = dict(zip(grid.show, grid.published().get(headings, ()), strict=False))
    rates, values = own.rates, {}
    for metric in metrics:
        estimate = over_units(metric, list(rates.means(metric).values()))
        if own.unit == "trial":
            tested = rates.characters if metric in CHARACTERS else rates.trials
            estimate = over_trials(metric, estimate.mean, tested, own.labels)
        estimate = estimate._replace(paper=paper.get(metric) or None, clean=rates.mean(f"clean_{metric}"))
        p, uncorrected = tests.get((own.place, metric), (None, None))
        values[metric] = estimate._replace(p=p, p_uncorrected=uncorrected)
    n, unit = rates.units, own.unit
    if unit == "trial":
        n, unit = (rates.characters, "character") if metrics[0] in CHARACTERS else (rates.trials, unit)
    return Line(
        own.place[:down],
        own.place[down:],
        values,
        n,
        unit,
        rates.trials,
        rates.missing,
        is_attacked(own.condition),
        chance=1 / len(task.classes),
        microvolts=rates.mean("microvolts"),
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
                if (p := p_value(test, own.rates.means(metric), rival.rates.means(metric))) is not None:
                    tests[place, metric] = p
    plain = list(tests.values())
    return dict(zip(tests, zip(holm(plain) if corrects else plain, plain, strict=True), strict=True))


def _notes(
    design: StudyDesign, grid: TableDesign, metrics: list[str], found: list[Gathered]
) -> Iterator[str]:
    sets = {own["data"]: design.data[own["data"]] for own in grid.conditions}
    if simulated := [name for name, data in sets.items() if data.simulated]:
        yield simulated_note(simulated)
    if missing := sum(own.rates.missing for own in found):
        yield f"INCOMPLETE: {missing} cells failed or have not run, and the means leave them out."
    if grid.note:
        yield grid.note
    yield provenance.setting_of(grid)
    yield "Means with 95% intervals over the n subjects or blocks (Student's t) or trials (Wilson)."
    yield from (provenance.BOUNDS[metric] for metric in metrics if metric in BOUNDS)
    if CHARACTERS.keys() & metrics:
        tested = counted(max(own.rates.characters for own in found), "real character")
        yield f"A speller's shares are of up to {tested}; a hijacker wants each letter in turn."
        if any(own["method"] == "audit" for own in grid.conditions):
            yield provenance.HIJACKERS
        if any(data.grid and data.grid.assigned for data in sets.values()):
            yield ASSIGNED
    if grid.compare and max(own.rates.units for own in found) < 2:
        yield "Nothing is compared, since a test needs two subjects or blocks."
    elif grid.compare:
        (axis, first, second), (test, corrects) = grid.compare, _test_of(grid)
        correction = "with Holm's correction over the table" if corrects else "uncorrected, as in the paper"
        yield f"p: {TESTS[test]} of {axis} {second} against {first}, {correction}; * marks p < {SIGNIFICANT}."
    if "asr" in metrics and (ceilings := [most for own in found for most in own.ceilings]):
        yield ceiling_text(f"in {counted(len(ceilings), 'cell')}", fmean(ceilings))
    if "asr" in metrics and "rejected" not in metrics:
        yield "No trial was rejected."
    yield from _warnings(found)


def _warnings(found: list[Gathered]) -> Iterator[str]:
    """One for each defence and kind. A warning begins with its cell's own figures, and ends with what they mean."""
    kinds: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for own in found:
        for warning, count in own.warnings.items():
            kinds[own.condition["defence"], warning.rpartition("; ")[2]][warning] += count
    for texts in kinds.values():
        example = ", such as" if len(texts) > 1 else ""
        yield f"Warning in {counted(texts.total(), 'cell')}{example}: {next(iter(texts))}."


def _pictures(
    store: Store, design: StudyDesign, grid: TableDesign, table: Table, found: list[Gathered]
) -> Iterator[Picture]:
    wanted, examples = grid.figures or (), grid.examples()
    attacked = [own for own in found if own.rates.trials and is_attacked(own.condition)]
    if not any(own.rates.trials for own in found):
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
