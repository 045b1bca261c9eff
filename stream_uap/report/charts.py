"""Figures of scores."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_uap.core.score import Summary
from stream_uap.report.statistics import rate_of, roc
from stream_uap.report.table import Line, Picture, Table, number, places
from stream_uap.study.design import METRICS, heading
from stream_uap.ui.text import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

CLEAN, ATTACKED = "#0072b2", "#d55e00"
MOST_PANELS, MOST_ROWS = 12, 60
SLANTED: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
CEILING = "A template pushes all trials into one class, so with K even classes ASR tops out near 1 - 1/K."
AXIS_TITLES = {
    "xi": "budget (normalised units)",
    "trials": "training trials",
    "size": "template size (channels x samples)",
    "offset": "offset (s)",
}


def wrapped(text: str, width: int = 34) -> str:
    return textwrap.fill(plain(text), width, max_lines=3, placeholder="...")


def first_of(count: int, most: int = MOST_PANELS) -> str:
    return f" Only the first {most} of {count} are drawn." if count > most else ""


def _panels(figure: "Figure", count: int, width: float = 3.2, height: float = 2.6) -> list["Axes"]:
    count = min(count, MOST_PANELS)
    across = count if count <= 3 else 2 if count == 4 else 3
    down = math.ceil(count / across)
    figure.set_size_inches(max(4.6, width * across), height * down + 0.3)
    return [figure.add_subplot(down, across, at + 1) for at in range(count)]


def predictions(panels: Sequence[tuple[str, Sequence[str], Any]]) -> Picture:
    """A panel is a title, classes, and (clean, attacked) counts for each class and then for rejections."""

    def draw(figure: "Figure") -> None:
        for axes, (title, classes, counts) in zip(_panels(figure, len(panels)), panels, strict=False):
            names = [*classes, "rejected"] if np.any(np.array(counts)[:, -1]) else classes
            at = np.arange(len(names))
            for own, shift, name, colour in zip(
                counts, (-0.2, 0.2), ("clean", "attacked"), (CLEAN, ATTACKED), strict=True
            ):
                axes.bar(at + shift, own[: len(names)], 0.4, label=name, color=colour)
            crowded = len(names) * max(map(len, names)) > 32
            axes.set_xticks(at, [wrapped(name, 14) for name in names], **(SLANTED if crowded else {}))
            axes.set(title=wrapped(title), ylabel="trials")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=2)

    return Picture(
        "predictions", "Predictions per class before and after the attack." + first_of(len(panels)), draw
    )


def curve(table: Table) -> Picture:
    """The first metric along the last column axis, in a panel for each data set and protocol."""
    metric, axes_of, along = table.metrics[0], [*table.rows, *table.columns[:-1]], table.columns[-1]
    apart = [at for at, axis in enumerate(axes_of) if axis in ("data", "protocol")]
    together = [at for at in range(len(axes_of)) if at not in apart]
    panels: dict[str, dict[str, list[Line]]] = defaultdict(lambda: defaultdict(list))
    for line in table.lines:
        labels = line.row + line.column
        panel, series = (
            heading([axes_of[at] for at in own], [labels[at] for at in own]) for own in (apart, together)
        )
        panels[panel][series].append(line)
    names = list(dict.fromkeys(name for series in panels.values() for name in series))

    def draw(figure: "Figure") -> None:
        handles = {}
        for axes, (title, series) in zip(_panels(figure, len(panels), 3.6, 3), panels.items(), strict=False):
            ticks = list(dict.fromkeys(line.column[-1] for lines in series.values() for line in lines))
            numeric = along in ("xi", "offset", "gain")
            place = {tick: float(tick) if numeric else at for at, tick in enumerate(ticks)}
            for name, lines in series.items():
                lines = sorted(lines, key=lambda line: place[line.column[-1]])
                x = [place[line.column[-1]] for line in lines]
                mean, low, high = np.array([line.values[metric][:3] for line in lines], float).T
                style = names.index(name)
                (handles[name],) = axes.plot(
                    x, mean, "os^Dv"[style % 5] + "-", color=f"C{style}", markersize=4
                )
                axes.fill_between(x, low, high, color=f"C{style}", alpha=0.12, linewidth=0)
            if not numeric:
                axes.set_xticks(
                    range(len(ticks)), map(plain, ticks), rotation=45 * (len("".join(ticks)) > 24)
                )
            axes.set(title=wrapped(title), xlabel=AXIS_TITLES.get(along, along), ylabel=METRICS[metric])
            axes.set_ylim(None if metric == "spr_db" else (-0.02, 1.02))
        if together:
            figure.legend(handles.values(), map(wrapped, handles), loc="outside upper center", ncols=3)

    caption = f"Mean {METRICS[metric]} against {AXIS_TITLES.get(along, along)}, with 95% intervals."
    return Picture("curve", caption + first_of(len(panels)), draw)


def grid(table: Table) -> Picture:
    metric = table.metrics[0]
    means = {(line.row, line.column): line.values[metric].mean for line in table.lines}
    rows, columns = places(table)
    caption = f"Mean {METRICS[metric]} of each condition." + first_of(max(len(rows), len(columns)), MOST_ROWS)
    rows, columns = rows[:MOST_ROWS], columns[:MOST_ROWS]

    def draw(figure: "Figure") -> None:
        figure.set_size_inches(3.4 + 0.62 * len(columns), 1.9 + 0.32 * len(rows))
        axes = figure.subplots()
        values = np.array([[means.get((row, column)) for column in columns] for row in rows], float)
        limits: dict[str, Any] = {} if metric == "spr_db" else {"vmin": 0, "vmax": 1}
        image = axes.imshow(values, "Blues" if "accuracy" in metric else "Oranges", aspect="auto", **limits)
        for (y, x), value in np.ndenumerate(values):
            if np.isfinite(value):
                colour = "white" if value > np.interp(0.6, (0, 1), image.get_clim()) else "black"
                axes.text(x, y, number(metric, value), ha="center", va="center", color=colour)
        across = [wrapped(heading(table.columns, column)) for column in columns]
        axes.set_xticks(range(len(columns)), across, **SLANTED)
        axes.set_yticks(range(len(rows)), [wrapped(heading(table.rows, row), 44) for row in rows])
        figure.colorbar(image, label=METRICS[metric])

    return Picture("grid", caption, draw)


def detector_roc(scores: Mapping[str, np.ndarray]) -> Picture:
    """Each entry holds the detector's scores of clean and of attacked trials; above 1 it rejects."""

    def draw(figure: "Figure") -> None:
        figure.set_size_inches(7.2, 3.8)
        axes = figure.subplots()
        axes.plot((0, 1), (0, 1), ":", color="grey")
        handles, names = [], []
        for name, (clean, attacked) in list(scores.items())[:10]:
            x, y, area = roc(clean, attacked)
            handles += axes.plot(x, y)
            axes.plot(np.mean(clean > 1), np.mean(attacked > 1), "o", color=handles[-1].get_color())
            names.append(f"{wrapped(name, 40)} (AUC {area:.2f})")
        axes.set(xlabel="clean trials rejected", ylabel="attacked trials rejected")
        axes.legend(handles, names, loc="center left", bbox_to_anchor=(1, 0.5))

    caption = "The detector's ROC over all folds. A dot marks the threshold that was set on validation data."
    return Picture("roc", caption + first_of(len(scores), 10), draw)


def timeline(points: Sequence[Summary]) -> Picture:
    def draw(figure: "Figure") -> None:
        figure.set_size_inches(8, 2.8)
        trials, names = [point["trials"] for point in points], list(points[0]["defences"])
        for axes, metric in zip(figure.subplots(1, 2), ("asr", "rejected"), strict=True):
            rates = [[rate_of(point["defences"][name], metric) for name in names] for point in points]
            handles = axes.plot(trials, np.array(rates, float))
            axes.set(xlabel="trials so far", ylabel=METRICS[metric], ylim=(-0.02, 1.02))
        axes.legend(handles, map(wrapped, names), loc="center left", bbox_to_anchor=(1, 0.5))

    return Picture("timeline", "Each defence's ASR and reject rate as the run went on.", draw)
