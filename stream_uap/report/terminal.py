"""A report's tables on stdout: a line for each condition, so that no width hides a number, or as JSON."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from stream_uap.report.table import Report, Table, records, sample, texts
from stream_uap.study.design import METRICS
from stream_uap.ui.text import plain


def as_object(report: Report) -> dict[str, Any]:
    tables = {table.name: list(records(table)) for table, _ in report.sections}
    return {"simulated": report.simulated, "tables": tables}


def print_tables(report: Report) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    for table, _ in report.sections:
        console.print(Text("\n" + plain(table.title), style="bold"), _view(table))
        console.print(Text(" ".join(map(plain, table.notes)), style="dim"), width=min(console.width, 110))


def _view(table: Table) -> RichTable:
    view = RichTable(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), header_style="dim"
    )
    for title in ("condition", "n", *(METRICS[metric] for metric in table.metrics)):
        view.add_column(title, overflow="fold")
    for line in table.lines:
        cells = []
        for metric in table.metrics:
            value, interval, against = texts(metric, line)
            parts = Text(value, "bold"), Text(interval.replace(" ", ""), "dim"), Text(against)
            cells.append(Text(" ").join(filter(None, parts)))
        view.add_row(Text(plain(table.name_of(line))), sample([line]), *cells)
    return view
