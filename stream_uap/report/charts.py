"""Figures of scores."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_uap.core.microvolts import MICROVOLTS
from stream_uap.core.score import Summary, rates_of
from stream_uap.report.statistics import roc
from stream_uap.report.table import NOT_RUN, Line, Picture, Table, laid_out, number
from stream_uap.study.design import MEASURES, METRICS, UNBOUNDED, heading
from stream_uap.ui.text import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

CLEAN, ATTACKED = "#0072b2", "#d55e00"
FATES = {"right": "#56b4e9", "hijacked": ATTACKED, "refused": "#f0e442", "wrong": "0.7"}
MOST_PANELS, MOST_ROWS = 12, 60
SLANTED: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
WITH_CHANCE = ("balanced_accuracy", "accuracy", "target_rate", "lowest", "proven")
CHANCE: dict[str, Any] = {"color": "0.3", "linestyle": ":", "linewidth": 1.2}
MANY_REJECTED = 0.1
AXIS_TITLES = {
    "xi": "budget (normalised units)",
    "trials": "training trials",
    "size": "template size (channels x samples)",
    "offset": "offset (s)",
    "latency": "latency (s)",
    "every": "slot (s)",
    "robust_xi": "training budget (normalised units)",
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


def _chances(metric: str, lines: Iterable[Line]) -> set[float]:
    """What guessing scores: one over the number of classes."""
    return {line.chance for line in lines if line.chance} if metric in WITH_CHANCE else set()


def _refusals(line: Line) -> str:
    """A score that is low for its rejections must not pass for one that is low for its errors."""
    share = line.values["rejected"].mean if "rejected" in line.values else None
    return f"{share:.0%} rejected" if share and share >= MANY_REJECTED else ""


def scores(table: Table) -> Picture:
    """The first metric of each line, beside the same victim's clean score."""
    metric, lines = table.metrics[0], table.lines[:MOST_ROWS]

    def draw(figure: "Figure") -> None:
        figure.set_size_inches(7.2, 1.2 + 0.4 * len(lines))
        axes, handles = figure.subplots(), dict[str, Any]()

        def value(text: str, y: float, colour: str) -> None:
            """In the margin, since at the end of an interval it would be read as that end."""
            axes.text(1.02, y, text, transform=axes.get_yaxis_transform(), va="center", size=8, color=colour)

        for y, line in enumerate(lines):
            mean, low, high, *_, clean = line.values[metric]
            if mean is None:
                axes.text(0.01, y, "-" if line.trials else NOT_RUN, va="center", color="grey")
                continue
            stream, colour = ("attacked", ATTACKED) if line.attacked else ("clean", CLEAN)
            beside = 0.18 if line.attacked and clean is not None else 0
            if beside:
                handles["clean"] = axes.barh(y - beside, clean or 0, 0.36, color=CLEAN)
                value(number(metric, clean), y - beside, CLEAN)
            spread = None if low is None or high is None else [[mean - low], [high - mean]]
            handles[stream] = axes.barh(y + beside, mean, 0.36, color=colour, xerr=spread)
            value(", ".join(filter(None, (number(metric, mean), _refusals(line)))), y + beside, colour)
        for y, line in enumerate(lines):
            for chance in _chances(metric, [line]):
                (handles["chance"],) = axes.plot((chance, chance), (y - 0.5, y + 0.5), **CHANCE)
        names = [wrapped(table.name_of(line), 44) for line in lines]
        axes.set_yticks(range(len(lines)), names)
        axes.set(xlabel=METRICS[metric], ylim=(len(lines) - 0.5, -0.5))
        axes.set_xlim(None if metric in UNBOUNDED else (0, 1))
        figure.legend(handles.values(), handles, loc="outside upper right", ncols=3)

    return Picture(
        "scores", f"The {METRICS[metric]} of each condition." + first_of(len(table.lines), MOST_ROWS), draw
    )


def curve(table: Table) -> Picture:
    """The first metric along the last column axis, in a panel for each data set, protocol and tap."""
    metric, axes_of, along = table.metrics[0], [*table.rows, *table.columns[:-1]], table.columns[-1]
    apart = [at for at, axis in enumerate(axes_of) if axis in ("data", "protocol", "tap")]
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
        handles: dict[str, Any] = {}
        for axes, (title, series) in zip(_panels(figure, len(panels), 3.6, 3), panels.items(), strict=False):
            handles |= _curves(axes, series, names, metric, along)
            axes.set(title=wrapped(title), ylabel=METRICS[metric])
            axes.set_ylim(None if metric in UNBOUNDED else (-0.02, 1.02))
        labels = [wrapped(name or "under the attack") for name in handles]
        figure.legend(handles.values(), labels, loc="outside upper center", ncols=2 * min(2, len(panels)))

    caption = f"Mean {METRICS[metric]} against {AXIS_TITLES.get(along, along).partition(' (')[0]}"
    caption += (
        ", with 95% intervals." if any(line.values[metric].low is not None for line in table.lines) else "."
    )
    if not all(line.trials for line in table.lines):
        caption += " A gap is a condition that was not run."
    return Picture("curve", caption + first_of(len(panels)), draw)


def _curves(
    axes: "Axes", series: Mapping[str, list[Line]], names: list[str], metric: str, along: str
) -> dict[str, Any]:
    """Draw one panel, and return the entries of its legend."""
    every = [line for lines in series.values() for line in lines]
    ticks = list(dict.fromkeys(line.column[-1] for line in every))
    worth = [line.microvolts for line in every if line.attacked and line.trials]
    microvolts = fmean(filter(None, worth)) if along == "xi" and worth and all(worth) else None
    stated = {tick.endswith(MICROVOLTS) for tick in ticks}
    title = "budget (µV)" if microvolts and True not in stated else AXIS_TITLES.get(along, along)
    axes.set_xlabel(title.replace("normalised units", MICROVOLTS) if stated == {True} else title)
    if along in (*MEASURES, "rounds") and "-" not in ticks and len(stated) == 1:
        worth_of_one = 1 if True in stated else microvolts or 1
        place = {tick: float(tick.removesuffix(MICROVOLTS)) * worth_of_one for tick in ticks}
        axes.locator_params("x", integer=along == "rounds")
    else:
        place = {tick: at for at, tick in enumerate(ticks)}
        axes.set_xticks(range(len(ticks)), map(plain, ticks), rotation=45 if len("".join(ticks)) > 24 else 0)
    handles, marks = {}, {}
    for name, lines in series.items():
        lines, style = sorted(lines, key=lambda line: place[line.column[-1]]), names.index(name)
        # A little apart, so that no series hides another, nor its intervals.
        beside = (style - (len(names) - 1) / 2) * np.ptp(list(place.values())) * 0.04 / max(4, len(names))
        x, colour = [place[line.column[-1]] + beside for line in lines], f"C{style}"
        estimates = (line.values[metric] for line in lines)
        mean, low, high, clean = np.array([(*own[:3], own.clean) for own in estimates], float).T
        (handles[name],) = axes.plot(x, mean, "os^Dv"[style % 5] + "-", color=colour, markersize=4)
        axes.vlines(x, low, high, color=colour, alpha=0.5, linewidth=0.9)
        if lines[0].attacked and np.isfinite(clean).any():
            axes.plot(x, clean, "--", color=colour, linewidth=0.9)
            (marks["without the attack"],) = axes.plot([], [], "--", color="0.3", linewidth=0.9)
    for chance in _chances(metric, every):
        marks["chance"] = axes.axhline(chance, **CHANCE)
    return handles | marks


def grid(table: Table) -> Picture:
    metric, (columns, lines) = table.metrics[0], laid_out(table)
    caption = f"Mean {METRICS[metric]} of each condition"
    beneath = all(line.attacked for line in table.lines)  # otherwise the clean scores have cells of their own
    if beneath and any(line.values[metric].clean is not None for line in table.lines):
        caption += ", above the same victim's clean score"
    caption += "." + first_of(max(len(lines), len(columns)), MOST_ROWS)
    rows, columns = list(lines)[:MOST_ROWS], columns[:MOST_ROWS]

    def draw(figure: "Figure") -> None:
        figure.set_size_inches(3.4 + 0.7 * len(columns), 1.9 + 0.4 * len(rows))
        axes = figure.subplots()
        axes.patch.set(hatch="///", edgecolor="0.8")  # shows where there is no value
        placed = [[line if line and line.trials else None for line in lines[row][:MOST_ROWS]] for row in rows]
        values = np.array([[line and line.values[metric].mean for line in own] for own in placed], float)
        limits: dict[str, Any] = {} if metric in UNBOUNDED else {"vmin": 0, "vmax": 1}
        harm = metric in ("asr", "target_rate", "rejected", "hijacked", "refused")
        image = axes.imshow(values, "Oranges" if harm else "Blues", aspect="auto", **limits)
        for (y, x), value in np.ndenumerate(values):
            dark = value > np.interp(0.6, (0, 1), image.get_clim())
            style: dict[str, Any] = {"ha": "center", "va": "center", "color": "white" if dark else "black"}
            line = placed[y][x]
            axes.text(x, y, number(metric, line.values[metric].mean) if line else NOT_RUN, **style)
            if line and beneath and (clean := line.values[metric].clean) is not None:
                axes.text(x, y + 0.32, f"clean {number(metric, clean)}", size=6, **style)
            if line and metric != "rejected":
                axes.text(x, y - 0.32, _refusals(line), size=6, **style)
        across = [wrapped(heading(table.columns, column)) for column in columns]
        axes.set_xticks(range(len(columns)), across, **SLANTED)
        bar, chances = figure.colorbar(image, label=METRICS[metric]), _chances(metric, table.lines)
        down = [heading(table.rows, row) for row in rows]
        for at, row in enumerate(rows):
            if len(own := _chances(metric, filter(None, lines[row]))) == 1 < len(chances):
                down[at] += f" (chance {own.pop():.2g})"
        axes.set_yticks(range(len(rows)), [wrapped(name, 44) for name in down])
        for chance in chances:
            bar.ax.axhline(chance, **CHANCE)
        if chances:
            bar.set_ticks([0, *chances, 1], labels=["0", *(f"{one:.2g}, chance" for one in chances), "1"])

    return Picture("grid", caption, draw)


def characters(table: Table) -> Picture:
    lines = table.lines[:MOST_ROWS]

    def draw(figure: "Figure") -> None:
        figure.set_size_inches(7.2, 1.2 + 0.3 * len(lines))
        axes, left = figure.subplots(), np.zeros(len(lines))
        for fate, colour in FATES.items():
            shares = 1 - left if fate == "wrong" else np.array([line.values[fate].mean for line in lines])
            bars = axes.barh(range(len(lines)), shares, 0.7, left, color=colour, label=fate)
            axes.bar_label(
                bars, [f"{own:.2f}" if own > 0.06 else "" for own in shares], label_type="center", size=8
            )
            left = left + shares
        axes.set_yticks(range(len(lines)), [wrapped(table.name_of(line), 44) for line in lines])
        axes.set(xlabel="share of characters", xlim=(0, 1), ylim=(len(lines) - 0.5, -0.5))
        figure.legend(loc="outside upper right", ncols=len(FATES))

    return Picture(
        "fates", "What became of the user's characters." + first_of(len(table.lines), MOST_ROWS), draw
    )


def margin(found: Mapping[str, Any]) -> Picture:
    """In microvolts, where the margin is known in them."""
    worth = found["xi_microvolts"] / found["xi"] if found["xi_microvolts"] else None

    def draw(figure: "Figure") -> None:
        figure.set_size_inches(5.4, 3.2)
        axes, (budgets, left) = figure.subplots(), np.transpose(found["tried"])
        axes.semilogx(budgets * (worth or 1), left, "o-", color=ATTACKED, label="attacked")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.axhline(found["broken_at"], color="grey", linewidth=0.9, label="broken")
        axes.axhline(1 / len(found["test"]["classes"]), label="chance", **CHANCE)
        if least := found["xi_microvolts"] or found["xi"]:
            axes.axvline(least, color=CLEAN, linestyle="--", label=f"margin {least:.3g}")
        axes.set_xlabel("budget (µV)" if worth else AXIS_TITLES["xi"])
        axes.set(ylabel="validation balanced accuracy", ylim=(-0.02, 1.02))
        figure.legend(loc="outside upper center", ncols=4)

    return Picture("margin", "Balanced accuracy on validation data at each budget that was tried.", draw)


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
        figure.set_size_inches(10, 2.8)
        trials, names = [point["trials"] for point in points], list(points[0]["defences"])
        for axes, metric in zip(figure.subplots(1, 3), ("balanced_accuracy", "asr", "rejected"), strict=True):
            rates = [[rates_of(point["defences"][name])[metric] for name in names] for point in points]
            handles = axes.plot(trials, np.array(rates, float))
            axes.set(xlabel="trials so far", ylabel=METRICS[metric], ylim=(-0.02, 1.02))
        axes.legend(handles, map(wrapped, names), loc="center left", bbox_to_anchor=(1, 0.5))

    return Picture("timeline", "Each defence's scores as the run went on.", draw)
