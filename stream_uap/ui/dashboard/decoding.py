"""The panels of a run without a jammer: what is being decided, and whether the signal deserves trust."""

import math
from statistics import median

from rich.text import Text

from stream_uap.core.amplitude import FARTHEST
from stream_uap.core.outcome import Lost, Outcome, leading_defence
from stream_uap.live.transport.messages import Score, View
from stream_uap.ui.dashboard import panels
from stream_uap.ui.dashboard.glyphs import gauge
from stream_uap.ui.dashboard.panels import ADDED, CLEAN, FAINT, GOOD, JAMMED, Panel, cell, note
from stream_uap.ui.text import plain

FLAT = 0.01  # of the usual amplitude
CHANNEL_WIDTH = 22


def decisions(score: Score, width: int, height: int) -> Panel:
    """Those of the defence that an application acts on, the latest first."""
    classes, name = score.summary["classes"], leading_defence(list(score.summary["defences"]))
    title = Text.assemble("decisions", (plain(f"  of {name}"), FAINT))
    if score.alarm is not None:
        title += Text("  ALARM", f"bold {JAMMED}") if score.alarm else Text("  no alarm", GOOD)
    if not score.recent:
        return title, note("no trial yet", width, height)
    word = min(max([8, *map(len, classes)]), 14) + 1
    labelled = any(isinstance(event, Outcome) and event.label >= 0 for event in score.recent)
    truth = word if labelled else 0
    bar = min(20, max(0, width - word - truth - 20))
    lines = [
        Text.assemble(cell("trial", 7), cell("truth", truth), cell("decided", word), "score", style=FAINT)
    ]
    for event in score.recent[::-1][: height - 1]:
        line = Text.assemble(cell(str(event.trial + 1), 7, FAINT))
        if isinstance(event, Lost):
            lines.append(line + Text(f"{event.count} lost", f"bold {JAMMED}"))
            continue
        made = event.clean[name]
        wrong = event.label not in (made.predicted, -1)
        line += cell(panels.class_name(classes, event.label), truth, FAINT)
        style = ADDED if not made.accepted else JAMMED if wrong else "bold"
        line += cell(panels.decided(classes, made), word, style)
        if best := max(made.scores, default=0):
            line += Text(f"{best:4.0%} ") + gauge(best, bar, CLEAN if made.accepted else ADDED)
        if made.alarm:
            line.append(" alarm", JAMMED)
        lines.append(line)
    return title, lines


def condition(rms: float | None, usual: float) -> str:
    if rms is None:
        return "gaps"
    if rms <= FLAT * usual:
        return "flat"
    if rms < usual / FARTHEST:
        return "weak"
    return "noisy" if rms > usual * FARTHEST else "ok"


def quality(view: View | None, width: int, height: int) -> Panel:
    """Channels in trouble come first, so that they show however many there are."""
    if not (view and view.quality and view.quality.rms):
        return Text("signal quality"), note("not known", width, height)
    rms, unit = view.quality.rms, view.quality.unit
    usual = view.quality.trained or median([size for size in rms.values() if size] or [0.0])
    conditions = {name: condition(size, usual) for name, size in rms.items()}
    good = sum(found == "ok" for found in conditions.values())
    title = Text.assemble("signal quality  ", (f"{good}/{len(rms)} ok", GOOD if good == len(rms) else ADDED))
    cells = []
    for name in sorted(rms, key=lambda name: conditions[name] == "ok"):
        size, colour = rms[name], GOOD if conditions[name] == "ok" else f"bold {JAMMED}"
        measured = cell("-" if size is None else f"{size:.3g} {unit}", 8, FAINT, align="right")
        cells.append(Text.assemble(cell(name, 6), measured, " ", cell(conditions[name], 5, colour)))
    columns = max(1, min((width + 2) // CHANNEL_WIDTH, math.ceil(len(cells) / max(1, height - 1))))
    lines = [Text("  ").join(cells[at : at + columns]) for at in range(0, len(cells), columns)]
    if view.quality.trained:
        lines = [*lines[: height - 1], Text(plain(f"trained on {usual:.3g} {unit}"), FAINT)]
    return title, lines
