"""The figures behind the `.plot()` of each result. They belong to pyplot, so `plt.show()` shows them."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, cast

from stream_uap.core.errors import InputError, choose
from stream_uap.core.score import Summary
from stream_uap.experiments.results import MarginResult, OffsetsResult, Result
from stream_uap.report import charts
from stream_uap.report.of_run import headline
from stream_uap.report.of_study import section_of
from stream_uap.report.write import STYLE, mark_simulated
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
    if isinstance(result, MarginResult):
        return _figure(partial(_margin, result), result["test"]["simulated"])
    if isinstance(result, OffsetsResult):
        lines = [
            line._replace(column=(f"{offset:g}",))
            for offset, score in result.items()
            for line in headline(score).lines
        ]
        first = next(iter(result.values()))
        return _figure(
            charts.curve(headline(first)._replace(columns=["offset"], lines=lines)).draw, first["simulated"]
        )
    return _figure(charts.scores(headline(cast(Summary, result))).draw, result["simulated"])


def _margin(result: MarginResult, figure: "Figure") -> None:
    figure.set_size_inches(5, 3.2)
    axes = figure.subplots()
    axes.semilogx(*zip(*result["tried"], strict=True), "o-", color=charts.ATTACKED, label="attacked")
    axes.axhline(result["broken_at"], color="grey", linewidth=0.9, label="broken")
    axes.axhline(1 / len(result["test"]["classes"]), label="chance", **charts.CHANCE)
    if result["xi"]:
        axes.axvline(result["xi"], color=charts.CLEAN, linestyle="--", label=f"margin {result['xi']:.3g}")
    axes.set(xlabel=charts.AXIS_TITLES["xi"], ylabel="validation balanced accuracy", ylim=(-0.02, 1.02))
    figure.legend(loc="outside upper center", ncols=4)


def plot_study(store: Store, design: StudyDesign, name: str | None) -> "Figure":
    name = choose("table", name or next(iter(design.tables)), design.tables)
    table, pictures = section_of(store, design, name)
    if not any(line.trials for line in table.lines):
        raise InputError(f"no cell of the table {table.name} has been run")
    overview = next((own for own in pictures if own.name in ("curve", "grid")), charts.scores(table))
    return _figure(overview.draw, any(data.simulated for data in design.data.values()))
