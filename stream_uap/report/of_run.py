"""An audit, a score or a log as a report."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

import msgspec

from stream_uap.core.errors import InputError
from stream_uap.core.log import read_log
from stream_uap.core.outcome import Outcome, Setting
from stream_uap.core.score import DefenceScore, Scoreboard, Summary, rates_of, stream_of
from stream_uap.experiments.results import MarginResult, bounds_of
from stream_uap.report import charts, provenance
from stream_uap.report.speller import speller_sections
from stream_uap.report.statistics import counts_of, over_trials
from stream_uap.report.table import Estimate, Labels, Line, Picture, Report, Section, Table, simulated_note
from stream_uap.ui.attacks import attack_name, attack_rows, tier_name, timing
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
NOT_ALL = (
    "Without a defence, the aware attacker is the unaware one. "
    "The audit runs the weaker attackers at some taps and timings only."
)
TIMELINE_POINTS = 200
DRAWN_SEGMENTS = 8
MAX_SUMMARY_BYTES = 2**26


class _Attack(TypedDict):
    attacker: str
    schedule: str
    tier: NotRequired[str]
    tap: NotRequired[str]


class _Attempt(_Attack):
    defence: str
    score: DefenceScore
    validation: NotRequired[float]


class _Tier(TypedDict):
    defences: dict[str, DefenceScore]
    lowest: dict[str, float]


class _Audit(TypedDict, total=False):
    """What an audit adds to a summary."""

    xi: float
    grid: list[_Attempt]
    worst: dict[str, _Attack]
    tiers: dict[str, _Tier]
    proven: dict[str, dict[str, Any]]


class _Offset(Summary):
    offset: float


class _Margin(TypedDict):
    xi: float | None
    xi_microvolts: float | None
    broken_at: float
    tried: list[tuple[float, float]]
    test: Summary


def run_report(path: Path) -> Report:
    try:
        with path.open("rb") as file:
            is_log = b'"setting"' in file.read(64)
        return (
            _score_report(path.name, *_replayed(path)) if is_log else result_report(path.name, _saved(path))
        )
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(
            f"cannot report on {path} ({error}); name a study's folder, a log, or a command's JSON"
        ) from error


def result_report(title: str, written: Any) -> Report:
    """Of the --json object of any command that scores."""
    if isinstance(written, Mapping) and "tried" in written:
        return _margin_report(title, MarginResult(msgspec.convert(written, _Margin)))
    if isinstance(written, Mapping) and "offsets" in written:
        return _offsets_report(title, msgspec.convert(written["offsets"], list[_Offset]))
    return _score_report(title, written)


def _score_report(title: str, written: Any, timeline: Picture | None = None) -> Report:
    summary, audit = msgspec.convert(written, Summary), msgspec.convert(written, _Audit)
    if not summary["defences"]:
        raise ValueError("it scores no defence")
    sections = list(_segments(summary)) or [_defences(summary, audit)]
    if timeline and summary["trials"] and (summary["threat"] or "segments" in summary):
        sections[-1] = Section(sections[-1].table, [*sections[-1].pictures, timeline])
    sections = [*speller_sections(summary), *sections]  # its user sees characters, not flashes
    sections += [_tiers(summary, audit)] if audit.get("tiers") else []
    sections += [_grid(summary, audit)] if audit.get("grid") else []
    return Report(title, list(_facts(summary)), summary["simulated"], sections, _headline(summary))


def _margin_report(title: str, found: MarginResult) -> Report:
    report = _score_report(title, found["test"])
    (table, pictures), *others = report.sections
    table = table._replace(title=found.verdict[0].upper() + found.verdict[1:])
    return report._replace(sections=[Section(table, [charts.margin(found), *pictures]), *others])


def _offsets_report(title: str, scores: list[_Offset]) -> Report:
    if not scores:
        raise ValueError("it scores no offset")
    nearest = min(scores, key=lambda own: abs(own["offset"]))
    lines = [line._replace(column=(f"{own['offset']:g}",)) for own in scores for line in _headline(own).lines]
    title_of_table, notes = "Each defence, by the jammer's offset in seconds", _notes(nearest)
    table = Table("offsets", title_of_table, ["defence"], ["offset"], METRICS, lines, notes)
    return Report(title, list(_facts(nearest)), nearest["simulated"], [Section(table, [charts.curve(table)])])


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


def _notes(summary: Summary, threat: str | None = None) -> list[str]:
    return [
        *([simulated_note()] if summary["simulated"] else []),
        f"Threat model: {threat or summary['threat'] or 'no attack'}.",
        "Rates with Wilson's 95% intervals over the n distinct trials.",
    ]


def _headline(summary: Summary) -> Table:
    """A line for each defence."""
    lines = [_line(summary, (name,), (), score, METRICS) for name, score in summary["defences"].items()]
    return Table("overview", "Each defence in each file", ["defence"], [], METRICS, lines, [])


def _defences(summary: Summary, audit: _Audit) -> Section:
    metrics = [*METRICS, "target_rate"] if summary["target"] else METRICS
    lines, panels, worst = [], [], audit.get("worst", {})
    for name, score in summary["defences"].items():
        lines.append(_line(summary, (name, "clean"), (), {**score, "asr": None}, metrics))
        if score["asr"] is not None:
            attack = attack_name(worst[name]) if name in worst else "attacked"
            lines.append(_line(summary, (name, attack), (), score, metrics))
            panels.append((name, summary["classes"], counts_of(score, summary["trials"])))
    title = "Each defence" + (
        f", clean and under {'its worst attack' if worst else 'attack'}" if panels else ""
    )
    notes = [*_notes(summary), ceiling_note(summary), CHOSEN if worst else None]
    notes += [f"Warning: {warning}." for warning in summary.get("warnings", ())]
    table = Table("defences", title, ["defence", "stream"], [], metrics, lines, list(filter(None, notes)))
    return Section(
        table, [charts.scores(_headline(summary)), *([charts.predictions(panels)] if panels else [])]
    )


def _segments(summary: Summary) -> Iterator[Section]:
    """Steering a live rig starts its scores afresh, so each stretch has a table. The last few have figures."""
    segments = [own for own in summary.get("segments", ()) if own["trials"]]
    for own in segments:
        table, pictures = _defences(cast(Summary, {**summary, **own, "warnings": []}), {})
        number = own["segment"] + 1  # as the dashboard counts
        title = f"Segment {number}: {own['threat'] or 'no attack'}"
        table = table._replace(name=f"segment-{number}", title=title)
        yield Section(table, pictures if own in segments[-DRAWN_SEGMENTS:] else ())


def _audit_notes(summary: Summary, audit: _Audit) -> list[str]:
    threat = f"the audit's attackers, within L∞ {audit['xi']:g}" if "xi" in audit else None
    return [*_notes(summary, threat), CHOSEN, "No live jammer can act per input."]


def _tiers(summary: Summary, audit: _Audit) -> Section:
    bounds = ["lowest", "proven"] if "proven" in audit else ["lowest"]
    metrics, lines = ["balanced_accuracy", *bounds, "asr", "rejected"], []
    for tier, found in audit["tiers"].items():
        for name, score in found["defences"].items():
            lines.append(line := _line(summary, (name,), (tier_name(tier),), score, metrics))
            line.values.update(
                (bound, Estimate(left)) for bound, left in bounds_of(audit, name, tier).items()
            )
    notes = [*_audit_notes(summary, audit), *(provenance.BOUNDS[bound] for bound in bounds)]
    table = Table("tiers", "The worst attack of each tier", ["defence"], ["tier"], metrics, lines, notes)
    return Section(table, [charts.grid(table)])


def _grid(summary: Summary, audit: _Audit) -> Section:
    metrics, notes = ["balanced_accuracy", "asr", "rejected"], [*_audit_notes(summary, audit), NOT_ALL]
    if any("alarm" in own["score"]["attacked"] for own in audit["grid"]):
        metrics.append("alarm")
        notes.append("Alarm: the share of attacked trials at which it sounded. Its silence is not safety.")
    lines = [
        _line(summary, (attacker, kind), (name,), cells[name]["score"], metrics)
        for (kind, attacker), cells in attack_rows(audit["grid"], timing).items()
        for name in summary["defences"]
        if name in cells
    ]
    title = "Every defence against every attacker"
    table = Table("attacks", title, ["attacker", "timing"], ["defence"], metrics, lines, notes)
    return Section(table, [charts.grid(table)])
