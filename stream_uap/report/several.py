"""Several reports as one."""

from collections.abc import Mapping

from stream_uap.report import charts
from stream_uap.report.table import Report, Section, simulated_note


def joined(reports: Mapping[str, Report]) -> Report:
    """An overview of the single runs, and then each report's own tables. The keys name the files."""
    sections = [
        Section(table._replace(name=f"{number}-{table.name}", title=f"{name}: {table.title}"), pictures)
        for number, (name, report) in enumerate(reports.items(), 1)
        for table, pictures in report.sections
    ]
    facts = [f"{name}: {' '.join(report.facts)}" for name, report in reports.items()]
    simulated = [name for name, report in reports.items() if report.simulated]
    if headlines := {name: report.headline for name, report in reports.items() if report.headline}:
        lines = [
            line._replace(row=(name, *line.row)) for name, own in headlines.items() for line in own.lines
        ]
        notes = [f"{name}: {reports[name].facts[0]}" for name in headlines]
        if simulated:
            notes.insert(0, simulated_note(simulated))
        first = next(iter(headlines.values()))
        table = first._replace(rows=["file", *first.rows], lines=lines, notes=notes)
        sections.insert(0, Section(table, [charts.scores(table)]))
    return Report(", ".join(reports), facts, bool(simulated), sections)
