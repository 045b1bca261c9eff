"""One frame of the dashboard: a pure function from what is known of a rig, and a size, to lines."""

from collections.abc import Callable, Sequence
from functools import partial
from textwrap import wrap

from rich.text import Text

from stream_uap.core.speller.score import SpellerFacts
from stream_uap.live.transport.messages import Score, SteerReplay
from stream_uap.ui.dashboard import decoding, panels, speller
from stream_uap.ui.dashboard.keys import legend
from stream_uap.ui.dashboard.panels import ADDED, CLEAN, FAINT, GOOD, JAMMED, cell
from stream_uap.ui.dashboard.table import defence_table
from stream_uap.ui.dashboard.watch import RigState
from stream_uap.ui.score import ceiling_note
from stream_uap.ui.text import interval, percent, plain

NODES = ("replay", "jam", "classify")
HEALTH = {
    "absent": ("○", FAINT),
    "waiting": ("◐", ADDED),
    "running": ("●", GOOD),
    "silent": ("●", f"bold {JAMMED}"),
    "ended": ("○", FAINT),
}
GAP = 2
MIN_WIDTH = 60


def frame(state: RigState, width: int, height: int) -> list[Text]:
    """Exactly `height` lines of `width` cells. When room is short, the panels give way to the table."""
    lines, score = [_title(state, width)], state.score
    if score is None:
        lines += _waiting(state, width, height - 3)
    elif facts := score.summary.get("speller"):
        lines += _threat(score, width)
        lines += _speller(state, score, facts, width, height - len(lines) - 2)
    else:
        air = [Text()] if height >= 36 else []
        lines += _threat(score, width) + air + defence_table(score, width) + _ceiling(score, width)
        lines += _earlier(score, (height - 26) // 6) + air
        lines += _panels(state, score, width - 2, height - len(lines) - 2, air)
    lines += [Text()] * (height - len(lines))
    lines = [*lines[: max(1, height - 2)], _footer(state, width), legend(state, width)]
    return [cell(line, width) for line in lines[:height]]


def _speller(state: RigState, score: Score, facts: SpellerFacts, width: int, height: int) -> list[Text]:
    rows = len(facts["grid"])
    typed = speller.typed(
        facts, score, width, spaced=height >= 2 * (rows + len(score.summary["defences"])) + 4
    )
    if (room := height - len(typed)) <= rows or width < MIN_WIDTH:
        return typed
    left = min(width // 2, 5 * len(facts["grid"][0]) + 6)
    top = [
        partial(speller.flashing_grid, facts, score),
        partial(panels.signal, state.view, score, state.saved),
    ]
    air = [Text()] if room > 2 * rows + 1 else []
    return _side_by_side(top, (left, width - 2 - left - GAP), room - len(air)) + typed + air


def _threat(score: Score, width: int) -> list[Text]:
    threat = plain(score.summary["threat"] or "no jammer: decoding the stream as it comes")
    if segments := score.summary.get("segments"):
        threat = f"segment {segments[-1]['segment'] + 1}: {threat}"
    lines = [Text(f" {part}", "bold") for part in wrap(threat, max(width - 2, 20), max_lines=2)]
    for line in lines:
        line.highlight_regex(r"\b(OVER|BUDGET)\b ?", f"bold black on {JAMMED}")
    return lines


def _earlier(score: Score, room: int) -> list[Text]:
    """The segments before this one, by their first defence."""
    lines = []
    for segment in score.summary.get("segments", [])[-2::-1]:
        name, row = next(iter(segment["defences"].items()))
        rates = f"ASR {percent(row['asr']):>6} ({interval(row['asr_interval'])}, n={row['n']})"
        rates += f", rejected {percent(row['attacked']['rejected'])}"
        text = f" segment {segment['segment'] + 1}, {name}: {rates}  {segment['threat'] or 'no jammer'}"
        if row["n"]:
            lines.append(Text(plain(text), FAINT))
    return lines[: max(0, room)]


def troubles(state: RigState) -> list[str]:
    """What is wrong, with the likeliest cause first."""
    score, replay = state.score, state.knobs(SteerReplay)
    statuses = [status for status, _ in state.statuses.values()]
    found = [f"{status.node} failed" for status in statuses if status.phase == "failed"]
    if state.trouble:
        return [*found, state.trouble]
    if state.saved or (score and score.finished):
        return found
    found += [f"{node} silent" for node in NODES if state.health(node) == "silent"]
    found += [status.text for status in statuses if status.trouble]
    if score and score.trouble:
        found.append(score.trouble)
    if score and score.behind and not (replay and replay.speed == "max"):
        found.append("classify is over a second behind")
    return list(dict.fromkeys(found))


def _spread(left: Text, right: Text, width: int) -> Text:
    return Text.assemble(cell(left, max(0, width - right.cell_len)), right)


def _title(state: RigState, width: int) -> Text:
    left, score = Text.assemble((" stream-uap ", f"bold black on {CLEAN}"), " "), state.score
    if score and score.summary["simulated"]:
        left += Text.assemble((" SIMULATED ", f"bold black on {ADDED}"), " ")
    replay = state.knobs(SteerReplay)
    if score:
        speed = replay.speed if replay else score.speed
        left.append(plain(f"{score.stream}, {f'{speed:g}x' if speed and speed != 'max' else 'full'} speed  "))
    left.append(plain(f"{'log' if state.saved else 'rig'} {state.rig}"), FAINT)
    if found := troubles(state):
        news, colour = found[0], JAMMED
    elif score and score.finished:
        news, colour = "FINISHED", "grey74"
    elif refusal := state.refusal():
        news, colour = refusal, ADDED
    elif replay and replay.paused:
        news, colour = "PAUSED", ADDED
    elif score and score.alarm:
        news, colour = "ALARM: ATTACK DETECTED", JAMMED
    else:
        news, colour = ("PLAYING" if state.saved else "LIVE", GOOD) if score else ("WAITING", ADDED)
    badge = Text.assemble(" ", (f" {plain(news)} ", f"bold black on {colour}"))
    # SIMULATED stays in sight, however long the news.
    badge.truncate(max(12, width - 25), overflow="ellipsis")
    return _spread(left, badge, width)


def _waiting(state: RigState, width: int, height: int) -> list[Text]:
    lines = []
    for node in NODES:
        mark, style = HEALTH[state.health(node)]
        text = state.statuses[node][0].text if node in state.statuses else "not heard yet"
        for at, part in enumerate(wrap(plain(text), max(10, min(width - 18, 70)), max_lines=3)):
            name = Text.assemble((f"{mark} ", style), (node, "bold")) if at == 0 else Text()
            lines.append(Text.assemble(" " * max(3, (width - 76) // 2), cell(name, 12), (part, FAINT)))
        lines.append(Text())
    return [Text()] * ((height - len(lines)) // 2) + lines


def _ceiling(score: Score, width: int) -> list[Text]:
    note = ceiling_note(score.summary)
    if note and len(note) >= width:
        note = note.rpartition(": ")[2]
        note = note[0].upper() + note[1:]
    return [Text(f" {note}", f"italic {FAINT}")] if note else []


def _panels(state: RigState, score: Score, width: int, height: int, air: list[Text]) -> list[Text]:
    if height < 4 or width < MIN_WIDTH:
        return []
    left = width * 58 // 100
    widths = (left, width - left - GAP)
    low = 0 if height < 9 else 3 if height < 15 else 4 if height < 19 else height // 3
    signal = partial(panels.signal, state.view, score, state.saved)
    predictions = partial(panels.predictions, score)
    if score.attacked:
        top = [signal, partial(panels.asr_over_time, score)]
        bottom = [partial(panels.recent_trials, score), predictions]
    else:
        top = [partial(decoding.decisions, score), partial(decoding.quality, state.view)]
        bottom = [signal, predictions]
        low = height // 2 if low else 0
    lines = _side_by_side(top, widths, height - low - len(air)) + air
    return lines + _side_by_side(bottom, widths, low) if low else lines


def _side_by_side(
    drawers: Sequence[Callable[[int, int], panels.Panel]], widths: tuple[int, int], height: int
) -> list[Text]:
    columns = []
    for draw, width in zip(drawers, widths, strict=True):
        title, lines = draw(width, height - 1)
        rule = Text.assemble(("── ", "grey30"), title, (" " + "─" * width, "grey30"))
        rule.truncate(width)
        lines = [rule, *lines, *[Text()] * height][:height]
        columns.append([cell(line, width) for line in lines])
    return [Text.assemble(" ", one, " " * GAP, other) for one, other in zip(*columns, strict=True)]


def _footer(state: RigState, width: int) -> Text:
    right = Text()
    for node in () if state.saved else NODES:
        mark, style = HEALTH[state.health(node)]
        right += Text.assemble((f" {mark} ", style), (node, FAINT))
    left, score = Text(" "), state.score
    if score:
        summary = score.summary
        planned = f"/{score.planned}" if score.planned and summary["trials"] <= score.planned else ""
        left.append(f"{summary['trials']}{planned} trials  ")
        left.append(f"{summary['lost']} lost  ", f"bold {JAMMED}" if summary["lost"] else "")
        if latency := summary["latency_ms"]:
            left.append("latency " if width >= 100 else "", FAINT)
            left.append(f"p50 {latency['p50']:.3g} p99 {latency['p99']:.3g} ms  ")
    return _spread(left, right + " ", width)
