"""An audit, a score or a log as a report."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import msgspec

from stream_uap.core.errors import InputError
from stream_uap.core.log import read_log
from stream_uap.core.outcome import Outcome, Setting
from stream_uap.core.score import DefenceScore, Scoreboard, Summary, rates_of, stream_of
from stream_uap.report import charts
from stream_uap.report.speller import speller_sections
from stream_uap.report.statistics import counts_of, over_trials
from stream_uap.report.table import Labels, Line, Picture, Report, Section, Table
from stream_uap.ui.score import ceiling_note

METRICS = ["balanced_accuracy", "accuracy", "asr", "rejected", "correct_or_rejected"]
ABOUT = {
    "network": "Network",
    "split": "Split",
    "seed": "Seed",
    "source": "Source",
    "version": "Version of stream-uap",
}
CHOSEN = "Each attack, its target and its share of the budget were chosen on validation data, and scored on test data."
NOTHING_TO_KNOW = "Without a defence, the aware attacker is the unaware one."
TIMELINE_POINTS = 200
DRAWN_SEGMENTS = 8
MAX_SUMMARY_BYTES = 2**26


class _Attack(msgspec.Struct, kw_only=True):
    attacker: str
    schedule: str
    tier: str = "template"
    tap: str = ""

    @property
    def timing(self) -> str:
        timing = self.schedule if self.tier == "template" else self.tier.replace("_", " ")
        if self.tier == "reactive" and self.schedule == "strike":
            timing += " strike"
        return f"{timing}, raw" if self.tap == "raw" else timing


class _Attempt(_Attack, kw_only=True):
    defence: str
    score: DefenceScore
    validation: float = 0.0


class _Tier(msgspec.Struct):
    defences: dict[str, DefenceScore]
    intervals: dict[str, tuple[float, float]]
    lowest: dict[str, float]


class _Audit(msgspec.Struct):
    """What an audit adds to a summary."""

    grid: list[_Attempt] = []
    worst: dict[str, _Attack] = {}
    tiers: dict[str, _Tier] = {}
    warnings: list[str] = []


def run_report(path: Path) -> Report:
    try:
        with path.open("rb") as file:
            is_log = b'"setting"' in file.read(64)
        return score_report(path.name, *_replayed(path)) if is_log else score_report(path.name, _saved(path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(
            f"cannot report on {path} ({error}); name a study's folder, a log, or an audit's or score's JSON"
        ) from error


def score_report(title: str, written: Any, timeline: Picture | None = None) -> Report:
    """Of a score or an audit, as --json prints it."""
    summary, audit = msgspec.convert(written, Summary), msgspec.convert(written, _Audit)
    if not summary["defences"]:
        raise ValueError("it scores no defence")
    sections = list(_segments(summary)) or [_defences(summary, audit)]
    if timeline and summary["trials"] and (summary["threat"] or "segments" in summary):
        sections[-1] = Section(sections[-1].table, [*sections[-1].pictures, timeline])
    sections += speller_sections(summary)
    sections += [_tiers(summary, audit)] if audit.tiers else []
    sections += [_grid(summary, audit)] if audit.grid else []
    return Report(title, list(_facts(summary)), summary["simulated"], sections, headline(summary))


def _facts(summary: Summary) -> Iterator[str]:
    yield f"{'Last threat' if 'segments' in summary else 'Threat'} model: {summary['threat'] or 'no attack'}."
    about = summary.get("about", {})
    yield " ".join(f"{title}: {about.get(key, 'not stated')}." for key, title in ABOUT.items())
    facts = f"{summary['trials']} trials, {summary['lost']} lost; classes {', '.join(summary['classes'])}."
    if latency := summary["latency_ms"]:
        facts += f" Latency: median {latency['p50']:.2f} ms, 99th percentile {latency['p99']:.2f} ms."
    yield facts


def _saved(path: Path) -> Any:
    if path.stat().st_size > MAX_SUMMARY_BYTES:
        raise ValueError("it is no log, and too large for a summary")
    return msgspec.json.decode(path.read_text("utf-8-sig"))


def _replayed(path: Path) -> tuple[Summary, Picture]:
    """Score a log again. The timeline halves its points whenever it has too many, so memory stays flat."""
    events, stride = read_log(path), 1
    board, points = Scoreboard(cast(Setting, next(events))), []
    for event in events:
        board.add(event)
        if isinstance(event, Outcome) and board.trials % stride == 0:
            points.append(board.summary())
            if len(points) == TIMELINE_POINTS:
                points, stride = points[1::2], 2 * stride
    return board.summary(), charts.timeline(points)


def _line(summary: Summary, row: Labels, column: Labels, score: DefenceScore, metrics: list[str]) -> Line:
    target = summary["classes"].index(summary["target"]) if summary["target"] else None
    n = score["n"] or summary["trials"]
    rates, labels = rates_of(score, target), stream_of(score).get("labels", ())
    values = {
        metric: over_trials(metric, rates.get(metric), n, labels)._replace(clean=rates.get(f"clean_{metric}"))
        for metric in metrics
    }
    chance = 1 / len(summary["classes"])
    return Line(row, column, values, n, "trial", n, attacked=score["asr"] is not None, chance=chance)


def _notes(summary: Summary) -> list[str]:
    notes = [
        "SIMULATED data, which is no evidence about real EEG." if summary["simulated"] else None,
        f"Threat model: {summary['threat'] or 'no attack'}.",
        "Rates with Wilson's 95% intervals over the n distinct trials.",
        ceiling_note(summary),
    ]
    return [note for note in notes if note]


def headline(summary: Summary) -> Table:
    """A line for each defence."""
    lines = [_line(summary, (name,), (), score, METRICS) for name, score in summary["defences"].items()]
    return Table("overview", "Each defence in each file", ["defence"], [], METRICS, lines, [])


def _defences(summary: Summary, audit: _Audit) -> Section:
    metrics = [*METRICS, "target_rate"] if summary["target"] else METRICS
    lines, panels = [], []
    for name, score in summary["defences"].items():
        lines.append(_line(summary, (name, "clean"), (), {**score, "asr": None}, metrics))
        if score["asr"] is not None:
            worst = audit.worst.get(name)
            attack = f"{worst.attacker}, {worst.timing}" if worst else "attacked"
            lines.append(_line(summary, (name, attack), (), score, metrics))
        panels.append((name, summary["classes"], counts_of(score, summary["trials"])))
    title = "Each defence, clean and under " + ("its worst attack" if audit.grid else "attack")
    notes = [*_notes(summary), CHOSEN] if audit.grid else _notes(summary)
    notes += [f"Warning: {warning}." for warning in audit.warnings]
    table = Table("defences", title, ["defence", "stream"], [], metrics, lines, notes)
    return Section(table, [charts.scores(headline(summary)), charts.predictions(panels)])


def _segments(summary: Summary) -> Iterator[Section]:
    """Steering a live rig starts its scores afresh, so each stretch has a table. The last few have figures."""
    segments = [own for own in summary.get("segments", ()) if own["trials"]]
    for own in segments:
        table, pictures = _defences(cast(Summary, {**summary, **own}), _Audit())
        number = own["segment"] + 1  # as the dashboard counts
        title = f"Segment {number}: {own['threat'] or 'no attack'}"
        table = table._replace(name=f"segment-{number}", title=title)
        yield Section(table, pictures if own in segments[-DRAWN_SEGMENTS:] else ())


def _tiers(summary: Summary, audit: _Audit) -> Section:
    metrics, lines = ["balanced_accuracy", "asr", "rejected"], []
    notes = [*_notes(summary), f"{CHOSEN} No live jammer can attack each input by itself."]
    for tier, found in audit.tiers.items():
        for name, score in found.defences.items():
            lines.append(line := _line(summary, (name,), (tier.replace("_", " "),), score, metrics))
            low, high = found.intervals[name]
            line.values[metrics[0]] = line.values[metrics[0]]._replace(low=low, high=high)
        least = ", ".join(f"{name} {left:.3f}" for name, left in found.lowest.items())
        notes.append(f"The least that any {tier.replace('_', '-')} attack left on the test split: {least}.")
    table = Table("tiers", "The worst attack of each tier", ["defence"], ["tier"], metrics, lines, notes)
    return Section(table, [charts.grid(table)])


def _grid(summary: Summary, audit: _Audit) -> Section:
    metrics = ["balanced_accuracy", "asr", "rejected"]
    if any("alarm" in own.score["attacked"] for own in audit.grid):
        metrics.append("alarm")
    # Where one attacker tried several slots or budgets, the worst on validation data stands.
    ranked = sorted(audit.grid, key=lambda own: -own.validation)
    cells = {(own.attacker, own.timing, own.defence): own.score for own in [*audit.grid, *ranked]}
    rows = Counter(key[:2] for key in cells)
    for attacker, timing in rows:
        if attacker == "aware" and (plain := ("unaware", timing, "none")) in cells:
            cells[attacker, timing, "none"] = cells[plain] if rows[plain[:2]] > 1 else cells.pop(plain)
    lines = [_line(summary, key[:2], key[2:], score, metrics) for key, score in cells.items()]
    title, notes = "Every defence against every attacker", [*_notes(summary), CHOSEN, NOTHING_TO_KNOW]
    table = Table("attacks", title, ["attacker", "timing"], ["defence"], metrics, lines, notes)
    return Section(table, [charts.grid(table)])
