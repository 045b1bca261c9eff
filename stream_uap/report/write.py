"""Write a report: one page that needs no other file, and each table and figure as a file for a paper."""

import io
import os
from base64 import b64encode
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stream_uap.core.errors import InputError, as_list
from stream_uap.core.files import PathLike, find
from stream_uap.core.progress import Progress, silent
from stream_uap.experiments.results import OffsetsResult
from stream_uap.report.folder import ReportFolder
from stream_uap.report.formats import as_csv, as_html, as_latex, html_text
from stream_uap.report.of_run import result_report, run_report
from stream_uap.report.of_study import study_report
from stream_uap.report.several import joined
from stream_uap.report.table import Picture, Report, simulated_note
from stream_uap.study.store import MANIFEST, Store
from stream_uap.study.tally import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Source = PathLike | dict[Any, Any] | Study

MEDIA = {"csv": "text/csv", "tex": "application/x-tex", "png": "image/png", "pdf": "application/pdf"}
STYLE = {
    "text.parse_math": False,  # a $ in a name is a dollar
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "savefig.dpi": 160,
}
HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1b1f24; background: white }
body { max-width: 76rem; margin: 2rem auto; padding: 0 1rem }
h1, h2, p, li, figcaption { overflow-wrap: anywhere; max-width: 56rem }
h2 { margin-top: 3rem; font-size: 1.2rem }
a { color: #0072b2 }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .55rem; text-align: left; vertical-align: top; border-bottom: 1px solid #e1e4e8 }
th { border-bottom: 2px solid #1b1f24; vertical-align: bottom }
td { white-space: nowrap }
.value { text-align: right }
small { display: block; font-size: .75rem; color: #59636e }
.paper { color: #9a4100 }
.note, figcaption { font-size: .875rem; color: #59636e }
.simulated { background: #fff3cd; padding: .5rem .8rem; font-weight: 600 }
figure { margin: 1.5rem 0 }
img { max-width: 100% }
</style>
"""


def read_report(source: Source | Sequence[Source]) -> Report:
    several = as_list(source)
    reports = dict(_named(one, number) for number, one in enumerate(several, 1))
    if not reports:
        raise InputError("source must name at least one study's folder, score file or log")
    return joined(reports) if len(reports) > 1 else reports.popitem()[1]


def _named(source: Any, number: int) -> tuple[str, Report]:
    if isinstance(source, dict):
        name, written = f"score {number}", source.as_json() if isinstance(source, OffsetsResult) else source
        try:
            return name, result_report(name, written)
        except ValueError as error:
            raise InputError(f"source is a dict, but no result of stream-uap's ({error})") from error
    path = source.store.folder if isinstance(source, Study) else source
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"source must be a study, a result or a file's name, got a {type(path).__name__}")
    return os.fspath(path), _read(Path(path).expanduser())


def _read(path: Path) -> Report:
    folder = path.parent if path.name == MANIFEST else path
    if (folder / MANIFEST).is_file():
        return study_report(Store(folder))
    if path.is_dir():
        raise InputError(f"{path} holds no {MANIFEST}; name a study's folder, an audit's JSON or a log")
    return run_report(find(path))


def write_report(
    source: Source | Sequence[Source] | Report,
    out: PathLike,
    *,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Path:
    """Write into the folder `out` and return the page. A name with .html gets a folder beside it.

    source: a study or a result, its folder or file, a log, or a list of these.
    overwrite: replace an earlier report. Files that it did not write stay as they are.
    """
    place, files = ReportFolder(Path(out).expanduser()), dict[str, bytes]()
    place.check(overwrite=overwrite)
    report = source if isinstance(source, Report) else read_report(source)
    place.replace("".join(part + "\n" for part in _page(report, files, progress)), files)
    return place.page


def _page(report: Report, files: dict[str, bytes], progress: Progress) -> Iterator[str]:
    """The lines of the page. Each table and figure also goes into `files`."""

    def saved(name: str, suffix: str, content: bytes) -> str:
        files[f"{name}.{suffix}"] = content
        return f"data:{MEDIA[suffix]};base64,{b64encode(content).decode()}"

    def link(name: str, suffix: str, content: bytes) -> str:
        return f'<a download="{name}.{suffix}" href="{saved(name, suffix, content)}">{name}.{suffix}</a>'

    yield f"{HEAD}<title>{html_text(report.title)}</title><h1>{html_text(report.title)}</h1>"
    if report.simulated:
        yield f'<p class="simulated">Holds {simulated_note()}</p>'
    yield from (f"<p>{html_text(fact)}</p>" for fact in report.facts)
    if len(report.sections) > 2:
        items = (
            f'<li><a href="#{table.name}">{html_text(table.title)}</a></li>' for table, _ in report.sections
        )
        yield f"<nav><ul>{''.join(items)}</ul></nav>"
    done, total = 0, sum(len(section.pictures) for section in report.sections)
    for table, pictures in report.sections:
        yield f'<h2 id="{table.name}">{html_text(table.title)}</h2><div class="scroll">{as_html(table)}</div>'
        links = (
            link(table.name, "csv", as_csv(table, report.simulated).encode("utf-8-sig")),
            link(table.name, "tex", as_latex(table).encode()),
        )
        yield f'<p class="note">{html_text(" ".join(table.notes))} {" ".join(links)}</p>'
        for picture in pictures:
            name, caption = f"{table.name}.{picture.name}", html_text(picture.caption)
            png, pdf, width = _rendered(picture, report.simulated)
            yield f'<figure><img alt="{caption}" width="{width}" src="{saved(name, "png", png)}">'
            yield f"<figcaption>{caption} {link(name, 'pdf', pdf)}</figcaption></figure>"
            progress("drawing figures", done := done + 1, total)


def mark_simulated(figure: "Figure", simulated: bool) -> None:
    if simulated:
        figure.supxlabel("simulated data", x=0.99, ha="right", fontsize=8, color="grey")


def _rendered(picture: Picture, simulated: bool) -> tuple[bytes, bytes, int]:
    """A figure as PNG and PDF, the same bytes every time, and its width on the page."""
    from matplotlib import style
    from matplotlib.figure import Figure

    png, pdf = io.BytesIO(), io.BytesIO()
    with style.context(["default", STYLE]):
        figure = Figure(layout="constrained")
        picture.draw(figure)
        mark_simulated(figure, simulated)
        figure.savefig(png, format="png")
        figure.set_layout_engine("none")  # laying out again would take as long as drawing
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return png.getvalue(), pdf.getvalue(), round(100 * figure.get_figwidth())
