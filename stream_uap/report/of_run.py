"""An audit, a score or a log as a report."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from stream_uap.core.errors import InputError
from stream_uap.core.outcome import Event, Outcome, Setting
from stream_uap.core.score import DefenceScore, Scoreboard, StreamScore, Summary
from stream_uap.report import charts
from stream_uap.report.statistics import over_trials, rate_of
from stream_uap.report.table import Line, Picture, Report, Section, Table

METRICS = ["asr", "accuracy", "balanced_accuracy", "rejected", "correct_or_rejected"]
INTERVALS = "Rates with Wilson's 95% intervals over the n distinct trials."
TIMELINE_POINTS = 200
MAX_SUMMARY_BYTES = 2**26


def run_report(path: Path) -> Report:
    try:
        with path.open("rb") as file:
            is_log = b'"setting"' in file.read(64)
        summary, more = _replayed(path) if is_log else _saved(path)
        sections = _sections(summary, more)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, KeyError, IndexError) as error:
        raise InputError(
            f"cannot report on {path} ({error}); name a study's folder, a log, or an audit's or score's JSON"
        ) from error
    facts = f"{summary['trials']} trials, {summary['lost']} lost; classes {', '.join(summary['classes'])}."
    if latency := summary["latency_ms"]:
        facts += f" Latency: median {latency['p50']:.2f} ms, 99th percentile {latency['p99']:.2f} ms."
    return Report(
        path.name, [f"Attack: {summary['threat'] or 'none'}.", facts], summary["simulated"], sections
    )


def _saved(path: Path) -> tuple[Summary, dict[str, Any]]:
    if path.stat().st_size > MAX_SUMMARY_BYTES:
        raise ValueError("it is no log, and too large for a summary")
    written = msgspec.json.decode(path.read_text("utf-8-sig"))
    return msgspec.convert(written, Summary), written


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


def _replayed(path: Path) -> tuple[Summary, dict[str, Any]]:
    """Score a log again. The timeline halves its points whenever it has too many, so memory stays flat."""
    events, stride = _events(path), 1
    if not isinstance(setting := next(events, None), Setting):
        raise ValueError("it does not begin with a run's setting")
    board, points = Scoreboard(setting), []
    for event in events:
        board.add(event)
        if isinstance(event, Outcome) and board.trials % stride == 0:
            points.append(board.summary())
            if len(points) == TIMELINE_POINTS:
                points, stride = points[1::2], 2 * stride
    summary = board.summary()
    rates = {name: [point["defences"][name]["asr"] for point in points] for name in summary["defences"]}
    return summary, {"timeline": charts.timeline([point["trials"] for point in points], rates)}


def _sections(summary: Summary, more: Mapping[str, Any]) -> list[Section]:
    classes = summary["classes"]
    target = classes.index(summary["target"]) if summary["target"] else None
    metrics = METRICS + ["target_rate"] * (target is not None)
    notes = ["SIMULATED data, which is no evidence about real EEG."] * summary["simulated"] + [INTERVALS]

    def line(row: tuple[str, ...], column: tuple[str, ...], score: DefenceScore, metrics: list[str]) -> Line:
        n = score["n"] or summary["trials"]
        values = {metric: over_trials(metric, rate_of(score, metric, target), n) for metric in metrics}
        return Line(row, column, values, n, "trial", n)

    lines, panels = [], []
    for name, score in summary["defences"].items():
        lines.append(line((name, "clean"), (), {**score, "asr": None}, metrics))
        if score["asr"] is not None:
            lines.append(line((name, "attacked"), (), score, metrics))
        panels.append((name, classes, [_counts(score[stream]) for stream in ("clean", "attacked")]))
    title = "Each defence under its worst attack" if "grid" in more else "Each defence"
    pictures: list[Picture] = [charts.predictions(panels)] if panels else []
    if summary["threat"] and "timeline" in more:
        pictures.append(more["timeline"])
    scores = Table("defences", title, ["defence", "stream"], [], metrics, lines, [*notes, charts.CEILING])
    return [Section(scores, pictures)]


def _counts(stream: StreamScore) -> list[int]:
    return [*stream["predictions"], stream["counts"]["rejected"]]
