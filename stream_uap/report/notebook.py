"""The figures behind the `.plot()` of each result. They belong to pyplot, so `plt.show()` shows them."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from stream_uap.core.errors import InputError, choose
from stream_uap.report import charts
from stream_uap.report.of_run import scores_picture
from stream_uap.report.of_study import section_of
from stream_uap.report.write import STYLE, mark_simulated
from stream_uap.study.design import Design
from stream_uap.study.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _figure(draw: Callable[["Figure"], None], simulated: bool) -> "Figure":
    from matplotlib import pyplot, style

    with style.context(STYLE):
        draw(figure := pyplot.figure(layout="constrained"))
        mark_simulated(figure, simulated)
    return figure


def plot_score(score: Mapping[str, Any]) -> "Figure":
    return _figure(scores_picture(score).draw, score["simulated"])


def plot_study(store: Store, design: Design, name: str | None) -> "Figure":
    table, pictures = section_of(
        store, design, choose("table", name or next(iter(design.tables)), design.tables)
    )
    if not any(line.trials for line in table.lines):
        raise InputError(f"no cell of the table {table.name} has been run")
    overview = next((own for own in pictures if own.name in ("curve", "grid")), charts.scores(table))
    return _figure(overview.draw, any(data.simulated for data in design.data.values()))
