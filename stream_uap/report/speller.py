"""A speller's characters in a report."""

from collections.abc import Iterator
from typing import Any, cast

from stream_uap.core.score import Summary
from stream_uap.core.speller.score import CharacterScore
from stream_uap.report import charts
from stream_uap.report.statistics import over_trials
from stream_uap.report.table import Estimate, Labels, Line, Section, Table
from stream_uap.ui.speller import ASSIGNED

SHARES = ["hijacked", "right", "refused"]
STREAMS = {"clean": "clean", "attacked": "attacked", "denied": "denial", "codes_only": "by the codes alone"}


def speller_sections(summary: Summary) -> Iterator[Section]:
    scores: dict[Labels, CharacterScore] = {}
    for name, score in summary["defences"].items():
        speller = cast(dict[str, Any], score.get("speller", {}))
        scores |= {
            (name, title): speller[key] for key, title in STREAMS.items() if speller.get(key, {}).get("n")
        }
    if not scores:
        return
    notes = ["SIMULATED data, which is no evidence about real EEG."] if summary["simulated"] else []
    notes.append("Shares of characters, with Wilson's 95% intervals over the n distinct ones.")
    notes += [ASSIGNED] if speller["codes"] == "assigned" else []
    metrics, rows = [*SHARES, "bits_per_minute"], ["defence", "stream"]
    lines = [_line(row, (), score, score["n"]) for row, score in scores.items()]
    by_rounds = [
        _line(row, (str(rounds),), shares, score["n"])
        for row, score in scores.items()
        if row[1] in ("clean", "attacked")
        for rounds, shares in enumerate(score["by_rounds"], 1)
    ]
    curves = [
        charts.curve(Table("", "", rows, ["rounds"], [metric], own, []))._replace(name=f"{metric}-by-rounds")
        for metric, own in (("right", by_rounds), ("hijacked", [one for one in by_rounds if one.attacked]))
        if own
    ]
    yield Section(Table("characters", "The speller's characters", rows, [], metrics, lines, notes), curves)


def _line(row: Labels, column: Labels, shares: Any, n: int) -> Line:
    values = {metric: over_trials(metric, shares[metric], n) for metric in SHARES}
    values["bits_per_minute"] = Estimate(shares["bits_per_minute"])
    return Line(row, column, values, n, "character", n, attacked=row[1] != "clean")
