"""A report's content, and the layout of a table that all its formats share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from stream_uap.study.design import METRICS, heading
from stream_uap.ui.text import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SIGNIFICANT = 0.01  # the attack paper's level
MOST_COLUMNS = 8
NOT_RUN = "not run"
Labels = tuple[str, ...]
Texts = tuple[str, str, str]


class Estimate(NamedTuple):
    """A mean, its 95% interval, the paper's number as printed, and the p against another condition.

    clean: the same victim's mean without the attack.
    """

    mean: float | None
    low: float | None = None
    high: float | None = None
    paper: str | None = None
    p: float | None = None
    p_uncorrected: float | None = None
    clean: float | None = None


class Line(NamedTuple):
    """One condition, with intervals over `n` of `unit`. `missing` cells failed or have not run.

    microvolts: what one unit of its budget is worth, at the raw tap.
    """

    row: Labels
    column: Labels
    values: dict[str, Estimate]
    n: int
    unit: str
    trials: int
    missing: int = 0
    attacked: bool = True
    chance: float | None = None
    microvolts: float | None = None


class Table(NamedTuple):
    name: str
    title: str
    rows: Sequence[str]
    columns: Sequence[str]
    metrics: Sequence[str]
    lines: Sequence[Line]
    notes: Sequence[str]

    def name_of(self, line: Line) -> str:
        return heading([*self.rows, *self.columns], line.row + line.column)


class Picture(NamedTuple):
    """`draw` fills an empty figure. Figures are drawn one at a time, as they are written."""

    name: str
    caption: str
    draw: Callable[["Figure"], None]


class Section(NamedTuple):
    table: Table
    pictures: Sequence[Picture] = ()


class Report(NamedTuple):
    """headline: for a single run, a line for each defence, to set beside those of other runs."""

    title: str
    facts: Sequence[str]
    simulated: bool
    sections: Sequence[Section]
    headline: Table | None = None


def number(metric: str, value: float | None) -> str:
    return "-" if value is None else f"{value:.{1 if metric == 'spr_db' else 2}f}"


def texts(metric: str, line: Line | None) -> Texts:
    """An estimate as people read it: its value, its interval, and what it is held against."""
    if line is None or not line.trials:
        return NOT_RUN, "", ""
    mean, low, high, paper, p, *_ = line.values[metric]
    against = {
        f"paper {paper}": paper is not None,
        f"p={p or 0:.2g}": p is not None,
        f"{line.missing} missing": line.missing > 0,
    }
    return (
        number(metric, mean) + ("*" if p is not None and p < SIGNIFICANT else ""),
        "" if low is None else f"[{number(metric, low)}, {number(metric, high)}]",
        ", ".join(text for text, shown in against.items() if shown),
    )


def simulated_note(names: Iterable[str] = ()) -> str:
    """names: of the data that is simulated, where not all is."""
    which = ", ".join(names)
    return f"SIMULATED data{which and f' ({which})'}, which is no evidence about real EEG."


def sample(lines: Iterable[Line]) -> str:
    """The n of some lines, such as "4 subjects"."""
    return " or ".join(counted(*size) for size in sorted({(line.n, line.unit) for line in lines if line.n}))


def records(table: Table) -> Iterator[dict[str, Any]]:
    """One record for each condition and metric, with every digit: the lines of the CSV and of --json."""
    for line in table.lines:
        labels = dict(zip([*table.rows, *table.columns], line.row + line.column, strict=True))
        counts = {"n": line.n, "unit": line.unit, "test_trials": line.trials, "missing_cells": line.missing}
        for metric, estimate in line.values.items():
            numbers = estimate._asdict() | {"paper": estimate.paper and float(estimate.paper)}
            yield labels | {"metric": metric} | numbers | counts


def laid_out(table: Table) -> tuple[list[Labels], dict[Labels, list[Line | None]]]:
    """The columns, and each row's lines. Columns are grouped by their first label, also where a row lacks some."""
    lines = {(line.row, line.column): line for line in table.lines}
    columns = list(dict.fromkeys(column for _, column in lines))
    firsts = [column[:1] for column in columns]
    columns.sort(key=lambda column: firsts.index(column[:1]))
    rows = dict.fromkeys(row for row, _ in lines)
    return columns, {row: [lines.get((row, column)) for column in columns] for row in rows}


def pivot(table: Table) -> tuple[list[str], list[str], list[tuple[list[str], list[Texts]]]]:
    """The titles of the labels and of the values, then both for each row. Metrics go across if there is room."""
    columns, rows = laid_out(table)
    across = len(columns) * len(table.metrics) <= MOST_COLUMNS
    groups = [list(table.metrics)] if across else [[metric] for metric in table.metrics]
    titles = [
        ": ".join(filter(None, (heading(table.columns, column), METRICS[metric] if across else "")))
        for column in columns
        for metric in groups[0]
    ]
    body = []
    for row, own in rows.items():
        for group in groups:
            labels = [*row, sample(filter(None, own))] + ([] if across else [METRICS[group[0]]])
            body.append((labels, [texts(metric, line) for line in own for metric in group]))
    return [*table.rows, "n"] + ([] if across else ["metric"]), titles, body
