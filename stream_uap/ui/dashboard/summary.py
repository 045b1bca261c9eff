"""A live run's final score, with a table for each segment if it was steered."""

from contextlib import suppress

from rich.console import Console
from rich.text import Text

from stream_uap.core.score import Segment, Summary
from stream_uap.ui.score import defence_table, print_summary
from stream_uap.ui.text import plain


def segment_title(segment: Segment) -> str:
    return f"segment {segment['segment'] + 1}, from sample {segment['start']}, {segment['trials']} trials"


def print_run(summary: Summary, *, as_json: bool) -> None:
    with suppress(OSError):  # the terminal may have been closed
        if not as_json and (segments := summary.get("segments")):
            console = Console(highlight=False)
            for segment in (segment for segment in segments[:-1] if segment["trials"]):
                console.print(Text(segment_title(segment), "dim"))
                console.print(Text(plain(segment["threat"] or "no jammer"), "bold"))
                console.print(defence_table(segment["defences"]), "")
            console.print(Text(f"{segment_title(segments[-1])}; the totals are the whole run's", "dim"))
        print_summary(summary, as_json=as_json)
