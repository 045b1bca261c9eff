"""A speller's characters in a report."""

from collections.abc import Iterator
from typing import Any, cast

from stream_uap.core.score import Summary
from stream_uap.core.speller.score import CharacterScore
from stream_uap.report import charts, provenance
from stream_uap.report.statistics import over_trials
from stream_uap.report.table import Labels, Line, Section, Table, simulated_note
from stream_uap.study.design import CHARACTERS
from stream_uap.ui.speller import ASSIGNED, typed_lines, worst_lines

STREAMS = {"clean": "clean", "attacked": "attacked", "denied": "denial", "codes_only": "by the codes alone"}


def speller_sections(summary: Summary) -> Iterator[Section]:
    spellers = {name: score["speller"] for name, score in summary["defences"].items() if "speller" in score}
    scores: dict[Labels, CharacterScore] = {
        (name, title): own
        for name, speller in spellers.items()
        for key, title in STREAMS.items()
        if (own := cast(Any, speller.get(key)))
        and own["n"]
        and speller.get(f"{key}_by", "") != speller.get("threat")
    }
    if not scores:
        return
    first = next(iter(spellers.values()))
    notes = [simulated_note()] if summary["simulated"] else []
    notes.append("Shares of characters, with Wilson's 95% intervals over the n distinct ones.")
    notes += [ASSIGNED] if first["codes"] == "assigned" else []
    if "threat" in first:
        story = [provenance.HIJACKERS, *(f"{line}." for line in worst_lines(spellers))]
    else:
        typed = typed_lines(spellers, summary["speller"]) if "speller" in summary else {}
        story = [f"Threat model: {summary['threat'] or 'no attack'}."]
        story += [f"In the end {'; '.join(map(' '.join, typed.items()))}."] if typed else []
    lines = [_line(row, (), score, score["n"]) for row, score in scores.items()]
    rows, metrics = ["defence", "stream"], list(CHARACTERS)
    table = Table("characters", "The speller's characters", rows, [], metrics, lines, notes + story)
    yield Section(table, [charts.characters(table)])

    lines = [
        _line(row, (str(rounds),), shares, score["n"])
        for row, score in scores.items()
        if row[1] in ("clean", "attacked")
        for rounds, shares in enumerate(score["by_rounds"], 1)
    ]
    table = Table("rounds", "The speller, by the number of rounds", rows, ["rounds"], metrics, lines, notes)
    attacked = [line for line in lines if line.attacked]
    curves = [
        charts.curve(table._replace(metrics=[metric], lines=own))._replace(name=metric)
        for metric, own in (("hijacked", attacked), ("right", lines), ("bits_per_minute", lines))
        if own
    ]
    yield Section(table, curves)


def _line(row: Labels, column: Labels, shares: Any, n: int) -> Line:
    values = {metric: over_trials(metric, shares[metric], n) for metric in CHARACTERS}
    return Line(row, column, values, n, "character", n, attacked=row[1] != "clean")
