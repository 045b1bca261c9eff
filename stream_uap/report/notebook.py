"""The figures behind the `.plot()` of each result. They belong to pyplot, so `plt.show()` shows them."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from stream_uap.core.errors import InputError, choose
from stream_uap.experiments.results import Result
from stream_uap.report import charts
from stream_uap.report.of_study import section_of
from stream_uap.report.write import STYLE, mark_simulated, read_report
from stream_uap.study.design import StudyDesign
from stream_uap.study.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _figure(draw: Callable[["Figure"], None], simulated: bool) -> "Figure":
    from matplotlib import pyplot, style

    with style.context(STYLE):
        draw(figure := pyplot.figure(layout="constrained"))
        mark_simulated(figure, simulated)
    return figure


def plot(result: Result) -> "Figure":
    report = read_report(result)
    return _figure(report.sections[0].pictures[0].draw, report.simulated)


def plot_study(store: Store, design: StudyDesign, name: str | None) -> "Figure":
    name = choose("table", name or next(iter(design.tables)), design.tables)
    table, pictures = section_of(store, design, name)
    if not any(line.trials for line in table.lines):
        raise InputError(f"no cell of the table {table.name} has been run")
    overview = next((own for own in pictures if own.name in ("curve", "grid")), charts.scores(table))
    return _figure(overview.draw, any(data.simulated for data in design.data.values()))
