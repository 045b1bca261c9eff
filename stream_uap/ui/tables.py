"""The look of a table in a terminal."""

from rich import box
from rich.table import Table


def bare_table(first: str, headings: list[str]) -> Table:
    """A column of names, then columns of numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0, header_style="dim")
    table.add_column(first, style="bold", no_wrap=True)
    for heading in headings:
        table.add_column(heading, justify="right", no_wrap=True)
    return table
