import json
from pathlib import Path

import click

from stream_uap.cli import options


@click.command("report")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option(
    "--out", metavar="FOLDER", help="A folder, or a page's name with .html.  [default: PATH-report]"
)
@options.together(options.overwrite, options.as_json)
def command(paths: tuple[str, ...], out: str | None, overwrite: bool, as_json: bool) -> None:
    """Make a page, tables and figures of a study, an audit or a log.

    PATH is a study's folder, the JSON of `audit`, `margin`, `offsets` or any score, or a --log.
    Several make one report, which begins with the scores side by side.
    """
    from stream_uap.report.terminal import as_object
    from stream_uap.report.write import read_report, write_report

    content = read_report(paths)
    out = out or f"{Path(paths[0]).resolve().stem}-report"
    page = options.watched(write_report, content, out, overwrite=overwrite)
    if as_json:
        print(json.dumps({"out": str(page)} | as_object(content)))
    else:
        options.tell(f"wrote {page}, with its tables as CSV and LaTeX and its figures as PNG and PDF")
