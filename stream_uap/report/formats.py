"""A table as CSV, LaTeX and HTML. In each, a name stays text whatever it holds."""

import csv
import io
import re
from collections.abc import Iterable
from html import escape
from textwrap import wrap

from stream_uap.report.table import Table, pivot, records
from stream_uap.ui.text import plain

_LATEX = str.maketrans(
    {char: "\\" + char for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[]*`"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "∞": r"$\infty$",
    }
)


def spreadsheet_text(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    text = plain(text)
    return "'" + text if re.match(r"\s*[-=+@]", text) and not re.fullmatch(r"-[\d.]*", text) else text


def as_csv(table: Table, simulated: bool) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    for number, record in enumerate(records(table)):
        if number == 0:
            writer.writerow([*record, "simulated"])
        writer.writerow(
            [*(spreadsheet_text(v) if isinstance(v, str) else v for v in record.values()), simulated]
        )
    return text.getvalue()


def latex_text(text: str) -> str:
    return plain(text).translate(_LATEX)


def as_latex(table: Table) -> str:
    labels, titles, body = pivot(table)

    def stacked(top: list[str], *under: str) -> str:
        lines = [*map(latex_text, top), *(rf"\scriptsize {latex_text(text)}" for text in under if text)]
        return r"\begin{tabular}[t]{@{}r@{}}" + r"\\".join(lines) + r"\end{tabular}"

    def row(names: list[str], cells: Iterable[str]) -> str:
        return " & ".join([*map(latex_text, names), *cells]) + r" \\"

    return "\n".join(
        [
            r"% \usepackage{booktabs,graphicx}",
            r"\begin{table}\centering",
            rf"\caption{{{latex_text(' '.join([table.title.rstrip('.') + '.', *table.notes]))}}}",
            rf"\label{{tab:{table.name}}}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            r"\resizebox*{!}{\ifdim\totalheight>.8\textheight.8\textheight\else\totalheight\fi}{%",
            rf"\begin{{tabular}}{{{'l' * len(labels)}{'r' * len(titles)}}}",
            r"\toprule",
            row(labels, (stacked(wrap(title.replace(": ", ", "), 14)) for title in titles)),
            r"\midrule",
            *(row(names, (stacked([value], *under) for value, *under in cells)) for names, cells in body),
            r"\bottomrule",
            r"\end{tabular}}}",
            r"\end{table}",
            "",
        ]
    )


def html_text(text: str) -> str:
    return escape(plain(text))


def as_html(table: Table) -> str:
    labels, titles, body = pivot(table)
    head = "".join(f"<th>{html_text(name)}</th>" for name in labels) + "".join(
        f'<th class="value">{"<br>".join(map(html_text, title.rsplit(": ", 1)))}</th>' for title in titles
    )
    rows = []
    for names, cells in body:
        values = (
            f'<td class="value">{value}<small>{interval}</small>'
            f'<small class="paper">{html_text(against)}</small></td>'
            for value, interval, against in cells
        )
        lead = "".join(f"<td>{html_text(name)}</td>" for name in names)
        rows.append(f"<tr>{lead}{''.join(values)}</tr>")
    return f"<table><thead><tr>{head}</tr></thead><tbody>\n" + "\n".join(rows) + "\n</tbody></table>"
