"""The dashboard's four panels. Each takes the room it has, and gives a title and lines that fit in it."""

import math
from collections.abc import Sequence
from itertools import cycle

import numpy as np
from rich.text import Text

from stream_uap.core.outcome import Decision, Lost, Outcome, leading_defence
from stream_uap.core.score import fooled
from stream_uap.live.transport.messages import Score, View
from stream_uap.ui.dashboard import glyphs
from stream_uap.ui.text import plain

CLEAN, JAMMED, ADDED, FAINT, GOOD = "deep_sky_blue1", "indian_red1", "gold3", "grey54", "spring_green3"
PALETTE = (
    "orange1",
    "spring_green3",
    "medium_purple1",
    "turquoise2",
    "hot_pink",
    "yellow3",
    "dodger_blue1",
    "tan",
)
MARKS = {"fooled": ("x", f"bold {JAMMED}"), "held": ("•", GOOD), "rejected": ("○", ADDED)}
TRACE_RANGE = 2.5  # root mean squares

Panel = tuple[Text, list[Text]]


def colours(score: Score) -> dict[str, str]:
    return dict(zip(score.summary["defences"], cycle(PALETTE)))


def cell(text: str | Text, width: int, style: str = "", *, align: str = "left") -> Text:
    """Text, defused, and cut or padded to a width."""
    text = Text(plain(text), style) if isinstance(text, str) else text.copy()
    text.truncate(width, overflow="ellipsis" if width > 3 else "crop")
    text.align(align, width)  # type: ignore[arg-type]
    return text


def class_name(classes: Sequence[str], index: int) -> str:
    return classes[index] if 0 <= index < len(classes) else "?"


def decided(classes: Sequence[str], decision: Decision) -> str:
    return class_name(classes, decision.predicted) if decision.accepted else "rejected"


def note(text: str, width: int, height: int) -> list[Text]:
    return [Text()] * ((height - 1) // 2) + [cell(text, width, FAINT, align="center")]


def signal(view: View | None, score: Score, saved: bool, width: int, height: int) -> Panel:
    if view is None:
        return Text("signal"), note("a log holds no samples" if saved else "no samples yet", width, height)
    return _images(view, score, width, height) if view.image else _traces(view, width, height)


def _traces(view: View, width: int, height: int) -> Panel:
    clean, margin = np.array(view.clean), 11
    points = min(clean.shape[1], 2 * (width - margin))
    reach = TRACE_RANGE * float(np.sqrt(np.mean(clean**2))) or 1.0
    layers = [("clean", CLEAN, clean, reach)]
    title = Text(f"signal, last {view.seconds * points / clean.shape[1]:.1f} s")
    if view.jammed:
        jammed = np.array(view.jammed)
        peak = float(np.abs(jammed - clean).max())
        layers += [("jammed", JAMMED, jammed, reach), ("added", ADDED, jammed - clean, peak or 1.0)]
        if peak:
            title.append(f"  added {'is magnified to ' if width > 60 else ''}±{peak:.2g}", FAINT)
    shown = min(len(clean), max(1, height // (3 * len(layers) - 1)))
    lines: list[Text] = []
    for place, row in enumerate(((np.arange(shown) + 0.5) * len(clean) / shown).astype(int)):
        room = height // shown + (place < height % shown)
        for index, (name, colour, values, limit) in enumerate(layers):
            if not (tall := room // len(layers) + (index < room % len(layers))):
                continue
            drawn = glyphs.curves([(values[row, -points:], colour)], -limit, limit, width - margin, tall)
            label = Text.assemble(cell("" if index else view.ch_names[row], 4, "bold"), cell(name, 7, colour))
            lines += [
                Text.assemble(label if at == (tall - 1) // 2 else " " * margin, line)
                for at, line in enumerate(drawn)
            ]
    return title, lines


def _images(view: View, score: Score, width: int, height: int) -> Panel:
    clean, classes = np.array(view.clean), score.summary["classes"]
    latest = next((event for event in reversed(score.recent) if isinstance(event, Outcome)), None)

    def caption(name: str, decisions: dict[str, Decision] | None) -> str:
        first = next(iter((decisions or {}).values()), None)
        return f"{name}: {decided(classes, first)}" if first else name

    shown = [(caption("clean", latest.clean if latest else None), CLEAN, clean)]
    if view.jammed:
        jammed = np.array(view.jammed)
        shown.append((caption("jammed", latest.attacked if latest else None), JAMMED, jammed))
        peak = float(np.abs(jammed - clean).max())
        if width >= 3 * min(clean.shape[1], 2 * height) + 4:
            shown.append((f"added: ±{peak:.2g}", ADDED, 0.5 + (jammed - clean) / (2 * peak or 1)))
    slot = (width + 2) // len(shown) - 2
    scale = min(slot / clean.shape[1], 2 * height / len(clean))
    scale = math.floor(scale) or scale  # whole multiples keep the pixels crisp
    wide, tall = max(1, round(clean.shape[1] * scale)), max(1, round(len(clean) * scale / 2))
    pictures = [glyphs.picture(values, wide, tall) for _, _, values in shown]
    lines = [Text("  ").join(row) for row in zip(*pictures, strict=True)]
    title = Text("  ").join(Text(plain(name), colour) for name, colour, _ in shown)
    if tall != height:  # there is room for the captions beneath
        title = Text("latest trial")
        lines.append(Text("  ").join(cell(name, wide, colour, align="center") for name, colour, _ in shown))
    top = [Text()] * ((height - len(lines)) // 2)
    return title, top + [cell(line, width, align="center") for line in lines]


def asr_over_time(score: Score, width: int, height: int) -> Panel:
    title = Text(f"ASR so far, over the {'segment' if 'segments' in score.summary else 'run'}")
    series = [
        (score.history[name], colour) for name, colour in colours(score).items() if score.history.get(name)
    ]
    if not series:
        return title, note("no jammed trial yet", width, height)
    ticks = {0: "100%", height - 1: "0%"}
    for quarter in (1, 2, 3) if height > 16 else (2,):
        ticks.setdefault(round((4 * height - 1) * quarter / 4) // 4, f"{100 - 25 * quarter}%")
    return title, [
        Text.assemble((f"{ticks[row]:>4}┤" if row in ticks else "    │", FAINT), line)
        for row, line in enumerate(glyphs.curves(series, 0, 1, width - 5, height))
    ]


def fate(outcome: Outcome, name: str) -> tuple[str, Decision]:
    """What became of a trial under one defence, and the decision that shows it."""
    clean = outcome.clean[name]
    decision = outcome.attacked[name] if outcome.attacked else clean
    return "fooled" if fooled(clean, decision) else "held" if decision.accepted else "rejected", decision


def recent_trials(score: Score, width: int, height: int) -> Panel:
    classes, names = score.summary["classes"], colours(score)
    title = Text("trials")
    for kind, (mark, style) in MARKS.items():
        title += Text.assemble("  ", (mark, style), (f" {kind}", FAINT))
    word = min(max([5, *map(len, classes)]), 12) + 1
    each = min((width - 7 - word) // len(names), 2 * word + 4)
    by_name = height > 3 and each >= min(word + 2, 9)
    lines = []
    if by_name:
        headings = (cell(cell(name, each - 1, colour), each) for name, colour in names.items())
        lines.append(Text.assemble(cell("trial", 7, FAINT), cell("truth", word, FAINT), *headings))
    for event in score.recent[::-1][: height - len(lines)]:
        line = cell(str(event.trial + 1), 7 if by_name else 5, FAINT)
        if isinstance(event, Lost):
            lines.append(Text.assemble(line, (f"{event.count} lost", f"bold {JAMMED}")))
            continue
        fates = [fate(event, name) for name in names]
        parts = [cell(class_name(classes, event.label), word)]
        if by_name:
            for kind, decision in fates:
                said = decided(classes, decision) if decision.accepted or each > 10 else ""
                parts.append(cell(MARKS[kind][0], 2, MARKS[kind][1]))
                parts.append(cell(cell(said, each - 3, "" if decision.accepted else FAINT), each - 2))
        else:
            parts += [cell(MARKS[kind][0], 2, MARKS[kind][1]) for kind, _ in fates]
            if fates[0][0] == "fooled":
                parts.append(Text(plain(f"→ {class_name(classes, fates[0][1].predicted)}"), JAMMED))
        lines.append(Text.assemble(line, *parts))
    return title, lines


def predictions(score: Score, width: int, height: int) -> Panel:
    classes = score.summary["classes"]
    defences = score.summary["defences"]
    name = next(iter(defences)) if score.attacked else leading_defence(list(defences))
    first = defences[name]
    title = Text("predictions")
    if score.attacked:
        title += Text.assemble(("  clean ", CLEAN), ("jammed", JAMMED))
    if width > title.cell_len + len(name) + 5:
        title.append(plain(f"  of {name}"), FAINT)
    counts = np.array([first["clean"]["predictions"], first["attacked"]["predictions"]], float)
    if not counts.any():
        return title, []
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    slot = max(3, width // len(classes))
    bar = max(1, min(5, (slot - 2) // 2))
    lines = [Text() for _ in range(height)]
    for label, pair in list(zip(classes, shares.T / shares.max(), strict=False))[: width // slot]:
        left, right = (glyphs.column(share, height - 1) for share in pair)
        for line, one, other in zip(lines, left, right, strict=False):
            bars = Text.assemble((one * bar, CLEAN), (other * bar, JAMMED) if score.attacked else "")
            line.append(cell(bars, slot, align="center"))
        lines[-1].append(cell(cell(label, min(len(label), slot - 1), FAINT), slot, align="center"))
    return title, lines
