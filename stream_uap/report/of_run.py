"""An audit, a score or a log as a report."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from stream_uap.core.errors import InputError
from stream_uap.core.outcome import Event, Outcome, Setting
from stream_uap.core.score import DefenceScore, Scoreboard, Summary
from stream_uap.report import charts
from stream_uap.report.statistics import counts_of, over_trials, rate_of
from stream_uap.report.table import Labels, Line, Picture, Report, Section, Table

METRICS = ["asr", "accuracy", "balanced_accuracy", "rejected", "correct_or_rejected"]
TIMELINE_POINTS = 200
MAX_SUMMARY_BYTES = 2**26


class _Attack(msgspec.Struct):
    attacker: str
    schedule: str


class _Attempt(_Attack):
    defence: str
    score: DefenceScore


class _Audit(msgspec.Struct):
    """What an audit adds to a summary."""

    grid: list[_Attempt] = []
    worst: dict[str, _Attack] = {}
    warnings: list[str] = []


def run_report(path: Path) -> Report:
    try:
        with path.open("rb") as file:
            is_log = b'"setting"' in file.read(64)
        if is_log:
            summary, timeline = _replayed(path)
            sections = [
                _defences(summary, _Audit(), [timeline] if summary["threat"] and summary["trials"] else [])
            ]
        else:
            summary, audit = _saved(path)
            sections = [_defences(summary, audit, []), *([_grid(summary, audit)] if audit.grid else [])]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(
            f"cannot report on {path} ({error}); name a study's folder, a log, or an audit's or score's JSON"
        ) from error
    facts = f"{summary['trials']} trials, {summary['lost']} lost; classes {', '.join(summary['classes'])}."
    if latency := summary["latency_ms"]:
        facts += f" Latency: median {latency['p50']:.2f} ms, 99th percentile {latency['p99']:.2f} ms."
    return Report(
        path.name, [f"Attack: {summary['threat'] or 'none'}.", facts], summary["simulated"], sections
    )


def _saved(path: Path) -> tuple[Summary, _Audit]:
    if path.stat().st_size > MAX_SUMMARY_BYTES:
        raise ValueError("it is no log, and too large for a summary")
    written = msgspec.json.decode(path.read_text("utf-8-sig"))
    summary = msgspec.convert(written, Summary)
    if not summary["defences"]:
        raise ValueError("it scores no defence")
    return summary, msgspec.convert(written, _Audit)


def _events(path: Path) -> Iterator[Event]:
    decoder = msgspec.json.Decoder(Event)
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            try:
                if line.strip():
                    yield decoder.decode(line)
            except msgspec.DecodeError as error:
                if line.endswith("\n"):  # a last line without its end is still being written
                    raise ValueError(f"line {number}: {error}") from error


def _replayed(path: Path) -> tuple[Summary, Picture]:
    """Score a log again. The timeline halves its points whenever it has too many, so memory stays flat."""
    events, stride = _events(path), 1
    if not isinstance(setting := next(events, None), Setting):
        raise ValueError("it does not begin with a run's setting")
    board, points = Scoreboard(setting), []
    for event in events:
        if isinstance(event, Outcome) and not {*event.clean} == {*(event.attacked or event.clean)} == {
            *setting.defences
        }:
            raise ValueError("it holds runs with different defences")
        board.add(event)
        if isinstance(event, Outcome) and board.trials % stride == 0:
            points.append(board.summary())
            if len(points) == TIMELINE_POINTS:
                points, stride = points[1::2], 2 * stride
    return board.summary(), charts.timeline(points)


def _line(summary: Summary, row: Labels, column: Labels, score: DefenceScore, metrics: list[str]) -> Line:
    target = summary["classes"].index(summary["target"]) if summary["target"] else None
    n = score["n"] or summary["trials"]
    values = {metric: over_trials(metric, rate_of(score, metric, target), n) for metric in metrics}
    return Line(row, column, values, n, "trial", n)


def _notes(summary: Summary) -> list[str]:
    simulated = ["SIMULATED data, which is no evidence about real EEG."] * summary["simulated"]
    return [*simulated, "Rates with Wilson's 95% intervals over the n distinct trials.", charts.CEILING]


def _defences(summary: Summary, audit: _Audit, pictures: list[Picture]) -> Section:
    metrics = METRICS + ["target_rate"] * bool(summary["target"])
    lines, panels = [], []
    for name, score in summary["defences"].items():
        lines.append(_line(summary, (name, "clean"), (), {**score, "asr": None}, metrics))
        if score["asr"] is not None:
            worst = audit.worst.get(name)
            attack = f"{worst.attacker}, {worst.schedule}" if worst else "attacked"
            lines.append(_line(summary, (name, attack), (), score, metrics))
        panels.append((name, summary["classes"], counts_of(score, summary["trials"])))
    title = "Each defence, clean and under " + ("its worst attack" if audit.grid else "attack")
    notes = _notes(summary) + [f"Warning: {warning}." for warning in audit.warnings]
    table = Table("defences", title, ["defence", "stream"], [], metrics, lines, notes)
    return Section(table, [charts.predictions(panels), *pictures])


def _grid(summary: Summary, audit: _Audit) -> Section:
    metrics = ["balanced_accuracy", "asr", "rejected"]
    lines = [
        _line(summary, (own.attacker, own.schedule), (own.defence,), own.score, metrics) for own in audit.grid
    ]
    title = "Every defence against every attacker"
    table = Table("attacks", title, ["attacker", "schedule"], ["defence"], metrics, lines, _notes(summary))
    return Section(table, [charts.grid(table)])
